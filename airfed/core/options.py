"""Validated parameters, and families of parts that a scenario chooses by ``kind``."""

import difflib
import inspect
from collections.abc import Iterable
from importlib.metadata import entry_points
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, SerializeAsAny, model_validator

from airfed.core import sources
from airfed.core.errors import InputError


class BadKeyError(InputError):
    """A fault in one key of a section. The loader puts the section's path before it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(f"{key}: {message}")


def suggest(name: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"


def per_device(value: float | list[float], devices: int, key: str) -> list[float]:
    """Expand a key that takes one number, or one for each device."""
    if not isinstance(value, list):
        return [value] * devices
    if len(value) != devices:
        raise InputError(f"{key}: {len(value)} values for {devices} devices; give one number, or one per device")
    return value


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
        if not isinstance(given, dict):
            return {} if given is None else given
        tidy, fields = {}, {name.lower(): name for name in cls.model_fields}
        for spelt, value in given.items():
            if (key := fields.get(str(spelt).lower())) is None:
                raise BadKeyError(spelt, f"unknown key; {suggest(str(spelt), cls.model_fields)}")
            if key in tidy:
                raise BadKeyError(spelt, "given twice; remove one")
            annotation = cls.model_fields[key].annotation
            if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
                raise BadKeyError(spelt, f"{str(value).lower()} is not a value for this key")
            if isinstance(value, str) and get_origin(annotation) is Literal:
                choices = {str(choice).lower(): choice for choice in get_args(annotation)}
                if value.lower() not in choices:
                    raise BadKeyError(spelt, f"unknown value {value!r}; {suggest(value, map(str, choices.values()))}")
                value = choices[value.lower()]
            tidy[key] = value
        return tidy


class Component(Options):
    """A member of a family, such as a scheme. Giving ``kind`` a default is all it takes to add a built-in one."""

    families: ClassVar[dict[str, type["Component"]]] = {}
    family: ClassVar[str]
    default_kind: ClassVar[str]
    kinds: ClassVar[dict[str, Any]]

    kind: str = ""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        if "family" in vars(cls):
            cls.kinds = {}
            Component.families[cls.family] = cls
        if cls.__module__.startswith("airfed.") and (kind := cls.model_fields["kind"].default):
            cls.kinds.setdefault(kind, cls)

    @classmethod
    def installed(cls) -> dict[str, str]:
        """The kinds that other packages offer through entry points, with where each is defined."""
        return {point.name.lower(): point.value for point in entry_points(group=f"airfed.{cls.family}s")}

    @classmethod
    def find(cls, kind: str) -> type[Self]:
        if kind.lower() in cls.kinds:
            return cls.kinds[kind.lower()]
        reference = kind if ":" in kind else cls.installed().get(kind.lower())
        if reference is None:
            hint = suggest(kind, [*cls.kinds, *cls.installed()])
            raise BadKeyError("kind", f"unknown {cls.family} {kind!r}; {hint} Your own is named as file.py:Class")
        found = sources.load(reference)
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise BadKeyError("kind", f"{kind} is not a subclass of airfed.{cls.__name__}")
        return found

    @classmethod
    def choose(cls, given: Any) -> Any:
        """Build the member that a section names. A bare name stands for ``{kind: name}``."""
        section = {"kind": given} if isinstance(given, str) else {} if given is None else given
        if not isinstance(section, dict):
            return given
        kind = next((str(value) for key, value in section.items() if str(key).lower() == "kind"), cls.default_kind)
        rest = {key: value for key, value in section.items() if str(key).lower() != "kind"}
        return cls.find(kind).model_validate({"kind": kind if ":" in kind else kind.lower(), **rest})


P = TypeVar("P", bound=Component)
AnyKind = Annotated[P, SerializeAsAny()]
"""Keeps a member's own keys when a scenario is written out."""


def by_kind(family: type[Component]) -> BeforeValidator:
    return BeforeValidator(family.choose)
