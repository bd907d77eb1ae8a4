"""Reading YAML and JSON as people write them."""

import re
from typing import Any

import yaml

from airfed.core.errors import InputError

_EXPONENT_WITHOUT_POINT = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
_DECIMAL_INTEGER = re.compile(r"[-+]?\d+(_\d+)*")


class _Loader(yaml.SafeLoader):
    """Reads ``1e-3`` as a number and ``010`` as ten, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            name = str(key.value).lower()
            if name in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice; remove one", problem_mark=key.start_mark
                )
            seen.add(name)
        return super().construct_mapping(node, deep)

    def text(self, node: yaml.ScalarNode) -> str:
        return whole_characters(node.value)

    def integer(self, node: yaml.ScalarNode) -> int | str:
        return int(node.value) if _DECIMAL_INTEGER.fullmatch(node.value) else node.value


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT_WITHOUT_POINT, list("-+.0123456789"))
_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.text)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.integer)


def whole_characters(text: str) -> str:
    """Join the two halves in which JSON writes an emoji. A half on its own is no character, and becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse(text: str | bytes, origin: str) -> Any:
    """``origin`` names the file or option in any error."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = error.problem
        if error.problem_mark and "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
            cause = f"{cause}; the text has no-break spaces, as pasted text does, so replace them with spaces"
        raise InputError(f"{origin}{line}: {cause}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not YAML in UTF-8: {' '.join(str(error).split())}") from error
