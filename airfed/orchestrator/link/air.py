"""Seeing a window through: who is called for it, and whether it can be used."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace
from torch import Tensor

from airfed.nodes.device import Heard, Sent
from airfed.nodes.emulator import Survey, TransmitCsi
from airfed.nodes.radios.base import Status
from airfed.nodes.server import Received
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.cluster.base import Cluster
from airfed.orchestrator.link.schedule import Schedule
from airfed.orchestrator.scenario import Scenario
from airfed.phy.window import Window
from airfed.results.checkpoint import Checkpoint


class SpoiledError(Exception):
    """A window cannot be used. It is repeated without the devices at fault, if it was any device's fault."""

    def __init__(self, devices: set[int]) -> None:
        self.devices = devices


class Arrival(NamedTuple):
    """How an uplink window went at both ends."""

    received: Received
    sent: list[Sent]


class Air(ABC):
    """What lies between the stations: the emulator, or the real thing."""

    own_nodes: ClassVar[tuple[str, ...]]
    """Those that it needs besides the stations."""
    repeatable: ClassVar[bool]
    """Whether a round that is played again gives the same."""
    chances: ClassVar[int]
    """How many windows of one segment a device may spoil before it is left out of the round."""

    def __init__(self, scenario: Scenario, cluster: Cluster, checkpoint: Checkpoint) -> None:
        self.scenario = scenario
        self.cluster = cluster
        self.names = scenario.device_names
        self.schedule = Schedule(scenario, checkpoint.clock)
        self.states = checkpoint.nodes.copy()

    @staticmethod
    @abstractmethod
    def check(scenario: Scenario, in_process: bool) -> None:
        """Raise `InputError` if the scenario cannot be run on this air."""

    @abstractmethod
    def survey(self, time: int) -> Survey | None:
        """The links' mean powers and the noise, if there is an oracle to tell."""

    @abstractmethod
    def transmit_csi(self, window: Window, calibrated_at: list[int]) -> TransmitCsi:
        """The oracle's, for senders that were calibrated at these times."""

    @abstractmethod
    def uplink_gains(self, window: Window) -> Tensor:
        """The oracle's stand-in for a sounding."""

    @abstractmethod
    def true_powers(self) -> list[float] | None:
        """The mean power of every link in the last window, if it can be known."""

    @abstractmethod
    def _timed(self, window: Window) -> Window:
        """The window with the start that it will really have."""

    @abstractmethod
    def _carry(self, window: Window, first: list[Call], last: list[Call], precoders: Tensor | None) -> dict[str, Any]:
        """Make the stations' calls that begin and end a window, and give the results of those that were not lost."""

    def _broken_streams(self) -> dict[str, str]:
        """The stations whose samples of the last window went astray on the way, and why."""
        return {}

    def _prepare_server(self, window: Window) -> list[Call]:
        """The calls that have the server listen to an uplink window, to be made along with the devices'."""
        return [Call("server", "listen", (window,))]

    def _call_to_listen(self, name: str, window: Window) -> Call:
        """Has a device listen for a beacon."""
        return Call(name, "listen", (window,))

    def pause(self) -> int:
        """About how many samples will pass before a payload can start."""
        return self.schedule.samples(self.scenario.sync.turnaround)

    def admit(self, newcomers: list[str]) -> list[int]:
        """Give their state to nodes that are new or have been away. Gives the devices whose calibration is void."""
        self.restore(newcomers)
        return []

    def may_go_on(self, device: int, faults: int) -> bool:
        """Whether a device that has spoiled so many windows of a segment gets another."""
        return not faults or (faults < self.chances and self.cluster.present(self.names[device]))

    def restore(self, nodes: list[str]) -> None:
        self.cluster.call([Call(name, "restore", (self.states.of(name),)) for name in nodes])

    def beacon(self, devices: Sequence[int], pilots: bool) -> dict[int, Heard]:
        """Send the beacon, and give the devices that found it."""
        window = self._book(self.schedule.beacon(devices, pilots))
        names = self._names_in(window)
        first = [*(self._call_to_listen(name, window) for name in names), Call("server", "beacon", (window,))]
        last = [Call(name, "hear", (window,)) for name in names]
        results = self._play(window, first, last)
        for name in names:
            self.states.devices[name] = replace(self.states.of_device(name), tracker=results[name].tracker)
        statuses = {name: self._listeners_status(results[name].status) for name in names}
        self._judge(window, statuses | {"server": results["server"]})
        found = {}
        for device, name in zip(devices, names, strict=True):
            heard: Heard = results[name]
            if heard.found:
                found[device] = heard
            else:
                self.cluster.record(name, "missed the beacon", heard.status.spoiled)
        return found

    def downlink(self, window: Window, sending: tuple[Any, ...], hearing: Sequence[tuple[Any, ...]]) -> list[Tensor]:
        """Have the server send a segment of the model, and give each device's copy. The tuples are their arguments."""
        window = self._book(window)
        names = self._names_in(window)
        first = [Call(name, "listen_for_model", (window,)) for name in names]
        first.append(Call("server", "send_model", (window, *sending)))
        last = [Call(name, "hear_model", (window, *own)) for name, own in zip(names, hearing, strict=True)]
        results = self._play(window, first, last)
        self._judge(window, {name: results[name].status for name in names} | {"server": results["server"]})
        return [results[name].values for name in names]

    def _listeners_status(self, status: Status) -> Status:
        """A device that cannot hear misses the beacon, and spoils it for no other."""
        return replace(status, spoiled="")

    def uplink(self, window: Window, method: str, arguments: Sequence[Any], precoders: Tensor | None = None) -> Arrival:
        """Have each of the window's devices send, by calling ``method`` with its own argument."""
        window = self._book(window, precoders)
        names = self._names_in(window)
        first = self._prepare_server(window)
        first += [Call(name, method, (window, argument)) for name, argument in zip(names, arguments, strict=True)]
        last = [Call("server", "receive", (window,))]
        last += [Call(name, "finish") for name in names]
        results = self._play(window, first, last, precoders)
        self._judge(window, {name: results[name].status for name in (*names, "server")})
        return Arrival(results["server"], [results[name] for name in names])

    def _names_in(self, window: Window) -> list[str]:
        return [self.names[device] for device in window.devices]

    def _book(self, window: Window, precoders: Tensor | None = None) -> Window:
        window = self._timed(window)
        self.schedule.book(window, precoders)
        return window

    def _play(
        self, window: Window, first: list[Call], last: list[Call], precoders: Tensor | None = None
    ) -> dict[str, Any]:
        results = self._carry(window, first, last, precoders)
        expected = ("server", *self.own_nodes, *self._names_in(window))
        if len(results) < len(expected):
            raise SpoiledError({device for device in window.devices if not self.cluster.present(self.names[device])})
        return results

    def _judge(self, window: Window, statuses: dict[str, Status]) -> None:
        """Record each radio's troubles, and raise `SpoiledError` if they ruin the window."""
        spoiled = {name: status.spoiled for name, status in statuses.items() if status.spoiled}
        spoiled |= self._broken_streams()
        for name, status in statuses.items():
            for trouble, count in status.counts.items():
                self.cluster.record(name, trouble, str(count))
        for name, reason in spoiled.items():
            self.cluster.record(name, f"spoiled the {window.purpose} window", reason)
        if spoiled:
            raise SpoiledError({device for device in window.devices if self.names[device] in spoiled})
