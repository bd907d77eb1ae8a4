"""From plain keys to their model, or to one message that names the key at fault."""

from typing import Any, TypeVar

import pydantic
from pydantic_core import ErrorDetails

from airfed.core.access import UNRESTRICTED, Access
from airfed.core.errors import BadKeyError, InputError
from airfed.core.options import Options

Model = TypeVar("Model", bound=Options)


def validate(model: type[Model], keys: dict[str, Any], access: Access = UNRESTRICTED) -> Model:
    try:
        return model.model_validate(keys, context=access)
    except pydantic.ValidationError as error:
        raise InputError(_message(_most_telling(error.errors()))) from None


def _most_telling(problems: list[ErrorDetails]) -> ErrorDetails:
    """A union reports once for each of its types; the deepest report is about the one that was meant."""
    first = _key_path(problems[0])
    about_first = [problem for problem in problems if _key_path(problem).startswith(first)]
    return max(about_first, key=lambda problem: (len(problem["loc"]), problem["type"] == "value_error"))


def _message(problem: ErrorDetails) -> str:
    key = _key_path(problem)
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, BadKeyError):
        return f"{key}.{cause}".lstrip(".")
    if cause:
        return f"{key}: {cause}"
    if problem["type"] == "missing":
        return f"{key}: this key has no default; give it"
    reason = problem["msg"].replace("Input should", "it must")
    if problem["type"] in ("model_type", "dict_type"):
        reason = "it must be a section of keys"
    if callable(problem["input"]):
        reason = "other processes must be able to load it, so put it in a file and name it as file.py:name"
    return f"{key}: {problem['input']!r:.80} cannot be used; {reason}"


def _key_path(problem: ErrorDetails) -> str:
    """Pydantic's location, without the names of the types that it tried."""
    steps = [str(step) for step in problem["loc"]]
    return ".".join(step for step in steps if "[" not in step and step not in ("bool", "float", "int"))
