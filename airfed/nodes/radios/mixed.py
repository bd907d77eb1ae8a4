"""A different front end for each node."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from airfed.core.components import AnyKind, by_kind
from airfed.core.errors import InputError
from airfed.nodes.radios.base import FrontEnd, Radio
from airfed.nodes.radios.live import check_node_names
from airfed.nodes.transport.ports import Port
from airfed.phy.setup import Setup


class Mixed(FrontEnd):
    """Real radios of different kinds on one air."""

    kind: str = "mixed"
    nodes: dict[str, Annotated[AnyKind[FrontEnd], by_kind(FrontEnd)]]
    """A `radio` section for `server`, for `devices`, or for one such as `device-3`."""

    def _of(self, name: str) -> FrontEnd:
        found = self.nodes.get(name)
        if found is None and name != "server":
            found = self.nodes.get("devices")
        if found is None or found.lead_time is None:
            raise InputError(f"radio.nodes: {name} needs a real front end, since the emulator's air is its own")
        return found

    @property
    def lead_time(self) -> float:
        return max((front_end.lead_time or 0 for front_end in self.nodes.values()), default=0)

    @property
    def fits_lead(self) -> bool:
        return all(front_end.fits_lead for front_end in self.nodes.values())

    @property
    def carrier(self) -> float | None:
        return next((front_end.carrier for front_end in self.nodes.values() if front_end.carrier), None)

    def check(self, setup: Setup, names: list[str]) -> None:
        check_node_names(self.nodes, [*names, "devices"])
        if any(front_end.carrier not in (None, self.carrier) for front_end in self.nodes.values()):
            raise InputError("radio.nodes: the radios have different frequencies; give them the same")
        for name in names:
            self._of(name).check(setup, [name])

    @contextmanager
    def environment(self) -> Iterator[dict[str, str]]:
        """That of the first front end that has one, since all must share one air."""
        for front_end in self.nodes.values():
            with front_end.environment() as variables:
                if variables:
                    yield variables
                    return
        yield {}

    def open(self, name: str, setup: Setup, port: Port) -> Radio:
        return self._of(name).open(name, setup, port)
