"""A section of a scenario, as validated keys."""

import inspect
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, model_validator

from airfed.core.errors import BadKeyError, InputError, suggest


class Options(BaseModel):
    """A section of a scenario: immutable, finite, and strict about its keys but not about letter case."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        for name in cls.model_fields:
            if isinstance(inspect.getattr_static(cls, name, None), property):
                raise TypeError(
                    f"the key {name} of {cls.__name__} is hidden by a property; override that, or rename it"
                )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        keys = {name.lower(): name for name in cls.model_fields}
        tidy = {}
        for spelt, value in given.items():
            key = keys.get(str(spelt).lower())
            if key is None:
                raise BadKeyError(spelt, f"unknown key; {suggest(str(spelt), cls.model_fields)}")
            if key in tidy:
                raise BadKeyError(spelt, "given twice; remove one")
            tidy[key] = _tidy_value(spelt, value, cls.model_fields[key].annotation)
        return tidy


def _tidy_value(key: str, value: Any, annotation: Any) -> Any:
    """Refuse `true` where pydantic would read it as 1, and match a choice in any letter case."""
    if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
        raise BadKeyError(key, f"{str(value).lower()} is not a value for this key")
    if isinstance(value, str) and get_origin(annotation) is Literal:
        choices = {str(choice).lower(): choice for choice in get_args(annotation)}
        if value.lower() not in choices:
            raise BadKeyError(key, f"unknown value {value!r}; {suggest(value, map(str, choices.values()))}")
        return choices[value.lower()]
    return value


def per_device(value: float | list[float], devices: int, key: str) -> list[float]:
    """Expand a key that takes one number, or one for each device."""
    if not isinstance(value, list):
        return [value] * devices
    if len(value) != devices:
        raise InputError(f"{key}: {len(value)} values for {devices} devices; give one number, or one per device")
    return value
