"""Families of components, such as the schemes, of which a scenario chooses one by its ``kind``."""

from importlib.metadata import entry_points
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import BeforeValidator, PrivateAttr, SerializeAsAny, ValidationInfo

from airfed.core import plugins
from airfed.core.access import UNRESTRICTED, Access
from airfed.core.errors import BadKeyError, suggest
from airfed.core.options import Options


class Component(Options):
    """A member of a family, such as a scheme. Giving ``kind`` a default is all it takes to add a built-in one."""

    families: ClassVar[dict[str, type["Component"]]] = {}
    family: ClassVar[str]
    default_kind: ClassVar[str]
    kinds: ClassVar[dict[str, Any]]
    """The family's built-in members."""
    rival_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that say one thing in different ways. Overriding one drops the others."""

    kind: str = ""
    _access: Access = PrivateAttr(UNRESTRICTED)
    """Through which it reaches the files and code that its keys name."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        if "family" in vars(cls):
            cls.kinds = {}
            Component.families[cls.family] = cls
        kind = cls.model_fields["kind"].default
        if kind and cls.__module__.startswith("airfed."):
            cls.kinds.setdefault(kind, cls)

    @classmethod
    def installed(cls) -> dict[str, str]:
        """The kinds that other packages offer through entry points, with where each is defined."""
        return {point.name.lower(): point.value for point in entry_points(group=f"airfed.{cls.family}s")}

    @classmethod
    def find(cls, kind: str, access: Access = UNRESTRICTED) -> type[Self]:
        """The class of a built-in kind, of an installed one, or of a reference like ``file.py:Class``."""
        if kind.lower() in cls.kinds:
            return cls.kinds[kind.lower()]
        reference = kind if ":" in kind else cls.installed().get(kind.lower())
        if reference is None:
            hint = suggest(kind, [*cls.kinds, *cls.installed()])
            if others := [name for name, family in cls.families.items() if kind.lower() in family.kinds]:
                hint = f"it is a kind of {others[0]}, so give it under that key."
            raise BadKeyError("kind", f"unknown {cls.family} {kind!r}; {hint} Your own is named as file.py:Class")
        found = plugins.load(reference, access)
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise BadKeyError("kind", f"{kind} is not a subclass of airfed.{cls.__name__}")
        return found

    @classmethod
    def inherited(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """Those of another kind's keys that still apply when a scenario is changed to this kind."""
        known = {name.lower() for name in cls.model_fields}
        return {key: value for key, value in keys.items() if key in known}

    @classmethod
    def choose(cls, section: Any, access: Access = UNRESTRICTED) -> Any:
        """Build the member that a section names. A bare name stands for ``{kind: name}``."""
        if section is None:
            section = {}
        elif isinstance(section, str):
            section = {"kind": section}
        elif not isinstance(section, dict):
            return section
        kind = next((str(value) for key, value in section.items() if str(key).lower() == "kind"), cls.default_kind)
        keys = {key: value for key, value in section.items() if str(key).lower() != "kind"}
        keys["kind"] = kind if ":" in kind else kind.lower()
        member = cls.find(kind, access).model_validate(keys, context=access)
        member._access = access
        return member


C = TypeVar("C", bound=Component)
AnyKind = Annotated[C, SerializeAsAny()]
"""Keeps a member's own keys when a scenario is written out."""


def by_kind(family: type[Component]) -> BeforeValidator:
    """Validates a key that holds a member of a family. The validation's context, if any, is the `Access`."""

    def choose(section: Any, validation: ValidationInfo) -> Any:
        return family.choose(section, validation.context or UNRESTRICTED)

    return BeforeValidator(choose)
