"""The scenario's keys for a flowgraph."""

from typing import NamedTuple

from pydantic import Field

from airfed.core.errors import InputError
from airfed.core.paths import File
from airfed.nodes.radios.live import LiveFrontEnd


class Addresses(NamedTuple):
    """Where a node meets its flowgraph."""

    bursts: str
    stream: str
    reports: str | None = None


class GnuRadioKeys(LiveFrontEnd):
    folder: File | None = None
    """Where the ipc sockets `NODE-tx`, `NODE-rx` and, if any, `NODE-reports` lie, for nodes not in `nodes`."""
    nodes: dict[str, list[str]] = Field(default_factory=dict)
    """A node's addresses: those of the PULL source, of the PUSH sink and, if any, of the sink for its reports."""

    def addresses(self, name: str) -> Addresses:
        """The flowgraph makes a folder's sockets, so whether it has one for reports shows only once it runs."""
        if name in self.nodes:
            if len(self.nodes[name]) not in (2, 3):
                raise InputError(
                    f"radio.nodes.{name}: {self.nodes[name]} will not do; give the addresses for bursts, "
                    "for the stream and optionally for reports"
                )
            return Addresses(*self.nodes[name])
        if self.folder is None:
            raise InputError(f"radio.nodes: {name} has no addresses; add them, or give radio.folder")
        stem = f"ipc://{self.folder}/{name}"
        has_reports = (self.folder / f"{name}-reports").is_socket()
        return Addresses(f"{stem}-tx", f"{stem}-rx", f"{stem}-reports" if has_reports else None)
