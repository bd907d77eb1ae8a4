"""The schedule of the air: announcing windows, seeing them through, and counting what they cost."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
from torch import Tensor

from airfed.nodes.device import Heard, Sent
from airfed.nodes.emulator import Carried
from airfed.nodes.radios.base import Status
from airfed.nodes.server import Received
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.cluster.base import Cluster, Event
from airfed.orchestrator.scenario import Scenario
from airfed.phy.frame import Csi, Purpose, Window, frame_of
from airfed.phy.setup import State


class SpoiledError(Exception):
    """A window cannot be used. It is repeated without the devices at fault, if it was any device's fault."""

    def __init__(self, devices: set[int]) -> None:
        self.devices = devices


class Air:
    def __init__(self, scenario: Scenario, cluster: Cluster) -> None:
        self.scenario, self.cluster, self.live = scenario, cluster, scenario.live
        self.names = scenario.stations[1:]
        self.clock = self.next_round = self.ended = 0
        self.carried: Carried | None = None
        self.states: dict[str, State] = {}
        """The latest state of each node."""

    def begin(self, round_: int) -> None:
        self.round, self.index, self.uplink_samples, self.downlink_samples = round_, 0, 0, 0
        self.clock = self.started = max(self.clock, self.next_round)
        self.next_round = self.clock + self._samples(self.scenario.round_interval)

    def _samples(self, seconds: float) -> int:
        return math.ceil(seconds * self.scenario.ofdm.sample_rate - 1e-6)

    def wait(self, seconds: float) -> None:
        self.clock += self._samples(seconds)

    def window(
        self,
        purpose: Purpose,
        devices: Sequence[int],
        slots: int,
        elements: int,
        turns: bool = False,
        csi: Csi = "none",
    ) -> Window:
        """The next window. On real radios its start is fixed only by `announce`."""
        if self.index:
            self.wait(self.scenario.sync.turnaround)
        self.index += 1
        return Window(self.round, self.index - 1, purpose, self.clock, tuple(devices), slots, elements, turns, csi)

    def announce(self, window: Window) -> Window:
        if self.live:
            # Only the wait since the last window counts, because the radios' clocks may have been set since.
            wait = max(
                self._samples(self.scenario.radio.lead_time or 0), window.start - self.ended if window.index else 0
            )
            window = msgspec.structs.replace(window, start=self.cluster.ask("server", "now") + wait)
        length = frame_of(self.scenario, window).length
        self.clock = self.ended = window.start + length
        if window.purpose == "beacon":
            self.downlink_samples += length
        else:
            self.uplink_samples += length
        return window

    def beacon(self, devices: Sequence[int], pilots: bool) -> dict[int, Heard]:
        """Send the beacon, and give the devices that found it."""
        elements = self.scenario.sync.beacon_symbols * self.scenario.ofdm.subcarriers
        window = self.announce(self.window("beacon", devices, 1 + pilots, elements))
        names, about = [self.names[device] for device in devices], (window,)
        first = [*(Call(name, "listen", about) for name in names), Call("server", "beacon", about)]
        results = self._carry(window, first, [Call(name, "hear", about) for name in names])
        self._judge(
            window,
            results["server"],
            {device: Status(counts=results[self.names[device]].status.counts) for device in devices},
        )
        heard = {device: results[self.names[device]] for device in devices}
        for device, result in heard.items():
            self.states[self.names[device]] = self.states.get(self.names[device], {}) | {"tracker": result.tracker}
            if result.status.spoiled or not result.found:
                self.cluster.events.append(Event(self.names[device], "missed the beacon", result.status.spoiled))
        return {device: result for device, result in heard.items() if result.found and not result.status.spoiled}

    def uplink(
        self, window: Window, method: str, arguments: Sequence[Any], precoders: Tensor | None = None
    ) -> tuple[Received, list[Sent]]:
        """Have each of the window's devices send, by calling ``method`` with its own argument."""
        window = self.announce(window)
        names = [self.names[device] for device in window.devices]
        sends = [Call(name, method, (window, argument)) for name, argument in zip(names, arguments, strict=True)]
        last = [Call("server", "receive", (window,)), *(Call(name, "finish") for name in names)]
        results = self._carry(window, [Call("server", "listen", (window,)), *sends], last, precoders)
        sent = [results[name] for name in names]
        self._judge(window, results["server"].status, {d: s.status for d, s in zip(window.devices, sent, strict=True)})
        return results["server"], sent

    def _carry(
        self, window: Window, first: list[Call], last: list[Call], precoders: Tensor | None = None
    ) -> dict[str, Any]:
        if self.live:
            results = self.cluster.call(first + last)
        else:
            results = self.cluster.call(
                [*first, Call("emulator", "carry", (window, precoders)), *last, Call("emulator", "finish")],
                together=True,
            )
        if len(results) < len(window.devices) + 2 - self.live:
            raise SpoiledError({device for device in window.devices if not self.cluster.present(self.names[device])})
        if not self.live:
            self.carried = results["emulator"]
            self.states["emulator"] = results["emulator"].state
        return results

    def _judge(self, window: Window, server: Status, devices: dict[int, Status]) -> None:
        """Record each radio's troubles, and raise `SpoiledError` if they ruin the window."""
        statuses = {self.names[d]: status for d, status in devices.items() if status.spoiled or status.counts} | {
            "server": server
        }
        spoiled = {name: status.spoiled for name, status in statuses.items() if status.spoiled}
        if self.carried:
            spoiled |= self.carried.broken
            if self.carried.rejected:
                self.cluster.events.append(Event("emulator", "rejected frames", str(self.carried.rejected)))
        for name, status in statuses.items():
            self.cluster.events += [Event(name, trouble, str(count)) for trouble, count in status.counts.items()]
        if spoiled:
            self.cluster.events += [
                Event(name, f"spoiled the {window.purpose} window", why) for name, why in spoiled.items()
            ]
            raise SpoiledError({device for device in window.devices if self.names[device] in spoiled})
