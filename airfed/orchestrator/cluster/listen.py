"""Where a run waits for nodes on other hosts."""

from dataclasses import dataclass
from pathlib import Path

from airfed.core.errors import InputError
from airfed.nodes.transport import security


@dataclass(frozen=True)
class Listen:
    """Where to wait for nodes that are started with ``airfed node``."""

    address: str
    """Such as ``tcp://0.0.0.0:5555``."""
    keys: Path | None = None
    """The folder from ``airfed keys``. It is needed beyond loopback."""
    remote: tuple[str, ...] = security.ROLES
    """The roles to wait for. The others are started here."""

    def __post_init__(self) -> None:
        security.check_address(self.address, bool(self.keys))
        if self.address.endswith(":0"):
            raise InputError(f"--listen: nodes could not find {self.address}; choose a port")
        if unknown := set(self.remote) - set(security.ROLES):
            raise InputError(f"--remote: {unknown.pop()} is not a role; choose from {', '.join(security.ROLES)}")
        if self.keys:
            security.load_keys(self.keys, "orchestrator")
