"""The one gate through which a scenario reaches files, code and radios."""

from dataclasses import dataclass
from pathlib import Path

from airfed.core.errors import InputError


@dataclass(frozen=True)
class Access:
    """What a scenario may use in this process. A node that joins from afar takes it from its operator's ``--allow``."""

    allowed: tuple[str, ...] | None
    """Files, folders, modules and kinds of radio. None allows all."""

    def permit(self, name: str) -> None:
        """Refuse a module or a kind of radio that is not allowed."""
        if self.allowed is None:
            return
        if not any(f"{name}.".startswith(f"{entry}.") for entry in self.allowed):
            raise InputError(f"the scenario asks for {name}; if you trust it, start this node with --allow {name}")

    def locate(self, path: Path) -> Path:
        """Find a scenario's file. On another host it is the allowed file of that name, wherever that lies."""
        if self.allowed is None:
            if not path.is_file():
                raise InputError(f"{path}: no such file")
            return path
        for entry in self.allowed:
            root = Path(entry).resolve()
            for candidate in (path, root / path.name, root.parent / path.name):
                if candidate.resolve().is_relative_to(root) and candidate.is_file():
                    return candidate.resolve()
        raise InputError(
            f"the scenario asks for the file {path.name}; start this node with --allow and your copy of it"
        )


UNRESTRICTED = Access(None)
