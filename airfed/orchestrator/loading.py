"""From files, built-in names and ``--set`` to a validated scenario."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic
import yaml

from airfed.core import sources
from airfed.core.errors import InputError
from airfed.core.options import BadKeyError, Component, suggest
from airfed.orchestrator.scenario import Scenario

BUILT_IN = Path(__file__).parents[1] / "scenarios"
LARGEST_FILE = 2**20
RIVALS = {"snr_db": "noise_power", "noise_power": "snr_db", "energy": "gain", "gain": "energy"}
"""Keys that say one thing in two ways. Overriding one drops the other."""
PATH_KEYS = ("file", "folder", "baseline")

Source = str | os.PathLike[str] | Mapping[str, Any] | Scenario


class _Loader(yaml.SafeLoader):
    """Reads ``1e-3`` as a number and ``010`` as ten, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value).lower() in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice; remove one", problem_mark=key.start_mark
                )
            seen.add(str(key.value).lower())
        return super().construct_mapping(node, deep)

    def text(self, node: yaml.ScalarNode) -> str:
        return whole_characters(node.value)

    def integer(self, node: yaml.ScalarNode) -> int | str:
        return int(node.value) if re.fullmatch(r"[-+]?\d+(_\d+)*", node.value) else node.value


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.text)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.integer)


def whole_characters(text: str) -> str:
    """Join the two halves in which JSON writes an emoji. A half on its own is no character, and becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not YAML in UTF-8: {' '.join(str(error).split())}") from error


def assignment(text: str, option: str = "--set") -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not all(key.strip().split(".")):
        raise InputError(f"{option} {text}: write it as key.path=value")
    return key.strip(), value


def built_in() -> dict[str, Path]:
    return {path.relative_to(BUILT_IN).with_suffix("").as_posix(): path for path in sorted(BUILT_IN.rglob("*.yaml"))}


def find(name: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """A scenario's file, given its path, the folder of its results or its built-in name."""
    path, known = folder / os.path.expanduser(name), built_in()
    for candidate in (path, known.get(str(name).lower()), path / "scenario.yaml"):
        if candidate and candidate.is_file():
            return candidate
    if Path(name).suffix:
        raise InputError(f"{path}: no such file")
    raise InputError(f"{name} is neither a file nor a built-in scenario; {suggest(str(name), known)}")


def is_built_in(source: Source) -> bool:
    return isinstance(source, str) and find(source).is_relative_to(BUILT_IN)


def name_of(source: Source) -> str:
    return Path(source).stem if isinstance(source, str | os.PathLike) else "run"


def load(source: Source, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """Validate a scenario. Paths in a file start at its folder, and those in ``overrides`` at the current one."""
    if isinstance(source, Scenario):
        keys = source.model_dump(mode="json")
    else:
        keys = _extended(_tidy(source, Path()), Path(), ()) if isinstance(source, Mapping) else _read(find(source), ())
    changes: dict[str, Any] = {}
    for path, value in (overrides or {}).items():
        for name in reversed(path.split(".")):
            value = {name: value}
        changes = _merge(changes, _tidy(value, Path()), replacing=False)
    keys = _merge(keys, changes)
    scenario = _validate(keys)
    implied: dict[str, Any] = scenario.task.defaults() | ({"csi": "estimated"} if scenario.live else {})
    tuned = {"ofdm": {"carrier": scenario.radio.carrier}} if scenario.radio.carrier else {}
    return _validate(_merge(implied | keys, tuned)) if implied or tuned else scenario


def _read(path: Path, parents: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in parents:
        raise InputError(f"{path}: extends leads back to this file")
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is larger than 1 MiB, which no scenario is")
        content = path.read_bytes()
        # JSON is YAML, except that it may be indented with tabs.
        keys = parse(content.replace(b"\t", b" ") if path.suffix.lower() == ".json" else content, str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not isinstance(keys, dict):
        raise InputError(f"{path} is {'empty' if keys is None else 'not a scenario'}; it needs keys such as rounds: 10")
    return _extended(_tidy(keys, path.parent), path.parent, (*parents, path.resolve()))


def _extended(keys: dict[str, Any], folder: Path, parents: tuple[Path, ...]) -> dict[str, Any]:
    if (base := keys.pop("extends", None)) is None:
        return keys
    return _merge(_read(find(str(base), folder), parents) | {"description": ""}, keys)


def _tidy(value: Any, folder: Path) -> Any:
    """Lower the keys' case and make paths absolute, so that layers from several places can be merged."""
    budget = iter(range(200_000))

    def visit(item: Any, key: str, depth: int) -> Any:
        if depth > 16 or next(budget, None) is None:
            raise InputError("the scenario is too deep or too large; does a YAML alias refer to itself?")
        if isinstance(item, Mapping):
            return {str(name).lower(): visit(inner, str(name).lower(), depth + 1) for name, inner in item.items()}
        if isinstance(item, list | tuple):
            return [visit(inner, "", depth + 1) for inner in item]
        if isinstance(item, str | os.PathLike):
            text = whole_characters(os.fspath(item))
            if key in PATH_KEYS or (key == "dataset" and text.lower().endswith(".npz")):
                return str(sources.absolute(text, folder))
            return text if key == "description" else sources.anchor(text, folder)
        return item.tolist() if hasattr(item, "tolist") else item

    return visit(value, "", 0)


def _merge(base: Any, top: Any, section: str = "", replacing: bool = True) -> Any:
    """Lay ``top`` over ``base``. Where the kind changes, the keys that the new kind lacks are dropped."""
    family = Component.families.get(section)
    base, top = ({"kind": layer} if family and isinstance(layer, str) else layer for layer in (base, top))
    if not (isinstance(base, dict) and isinstance(top, dict)) or (section == "expect" and not top):
        return top
    if replacing:
        base = {key: value for key, value in base.items() if top.get(RIVALS.get(key)) is None}
        if family and "kind" in top and str(top["kind"]).lower() != str(base.get("kind", family.default_kind)).lower():
            try:
                fields = family.find(str(top["kind"])).model_fields
            except InputError:
                return top  # Validation says what is wrong, and where.
            base = {key: value for key, value in base.items() if key in map(str.lower, fields)}
    return base | {key: _merge(base.get(key), value, key, replacing) for key, value in top.items()}


def _validate(keys: dict[str, Any]) -> Scenario:
    try:
        return Scenario.model_validate(keys)
    except pydantic.ValidationError as error:
        # A union reports once for each of its types; the deepest report is about the one that was meant.
        problems = error.errors()
        first = [p for p in problems if _path(p["loc"]).startswith(_path(problems[0]["loc"]))]
        problem = max(first, key=lambda p: len(p["loc"]))
        where, cause = _path(problem["loc"]), problem.get("ctx", {}).get("error")
        if isinstance(cause, BadKeyError):
            raise InputError(f"{where}.{cause}".lstrip(".")) from None
        if problem["type"] == "missing":
            raise InputError(f"{where}: this key has no default; give it") from None
        reason = problem["msg"].replace("Input should", "it must")
        if problem["type"] in ("model_type", "dict_type"):
            reason = "it must be a section of keys"
        raise InputError(
            f"{where}: {cause}" if cause else f"{where}: {problem['input']!r:.80} cannot be used; {reason}"
        ) from None


def _path(location: tuple[str | int, ...]) -> str:
    """Pydantic's location, without the names of the types that it tried."""
    return ".".join(str(step) for step in location if "[" not in str(step) and step not in ("float", "int"))
