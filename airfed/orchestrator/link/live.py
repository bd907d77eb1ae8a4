"""The real air. The radios' clocks run on, so each window is announced ahead, and nobody knows the true channel."""

import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from torch import Tensor

from airfed.core.errors import InputError
from airfed.nodes.device import Heard
from airfed.nodes.emulator import TransmitCsi
from airfed.nodes.radios.base import READY_SECONDS, Status
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.cluster.base import Cluster
from airfed.orchestrator.link.air import Air
from airfed.orchestrator.link.lead import Lead
from airfed.orchestrator.scenario import Scenario
from airfed.phy.frame import Frame
from airfed.phy.tracking import TIMING_JITTER, TrackerState
from airfed.phy.window import COHERENT, Window
from airfed.results.checkpoint import Checkpoint

NO_ORACLE = "csi: only the emulator has an oracle; on real radios set csi: estimated"
WRONG_RATE = "wrong sample rate"


class LiveAir(Air):
    own_nodes = ()
    repeatable = False
    chances = 4

    def __init__(self, scenario: Scenario, cluster: Cluster, checkpoint: Checkpoint) -> None:
        super().__init__(scenario, cluster, checkpoint)
        self.first_lead = self.schedule.samples(scenario.radio.lead_time or 0)
        self.fitted = Lead(self.first_lead, scenario.ofdm.sample_rate) if scenario.radio.fits_lead else None
        self.lead = self.first_lead
        """That of the latest window, in samples."""
        self.unlocked = set(self.names)
        """The devices that do not know the server's clock: new ones, and those that missed their last beacon."""
        self.acquiring: set[str] = set()
        """Those of them that listen to the latest window."""
        self.recorded: set[tuple[str, str]] = set()

    @staticmethod
    def check(scenario: Scenario, in_process: bool) -> None:
        if scenario.csi == "oracle":
            raise InputError(NO_ORACLE)
        for key in ("link_budget", "placement", "interferers", "csi_age"):
            if getattr(scenario, key) not in (None, []):
                raise InputError(f"{key}: only the emulator has it, and these radios are real; remove it")
        if in_process:
            raise InputError("real radios run in real time, and need a process each; leave out --in-process")

    def survey(self, time: int) -> None:
        return None

    def transmit_csi(self, window: Window, calibrated_at: list[int]) -> TransmitCsi:
        raise InputError(NO_ORACLE)

    def uplink_gains(self, window: Window) -> Tensor:
        raise InputError(NO_ORACLE)

    def true_powers(self) -> None:
        return None

    def admit(self, newcomers: list[str]) -> list[int]:
        """A radio that was reopened has a new clock, and new delays and phases."""
        super().admit(newcomers)
        reopened = set(newcomers).intersection(self.names)
        self.unlocked |= reopened
        return [device for device, name in enumerate(self.names) if name in reopened]

    def pause(self) -> int:
        return self.lead

    def beacon(self, devices: Sequence[int], pilots: bool) -> dict[int, Heard]:
        """A device that has lost track, as over a long round it may, gets a second beacon to start cold on."""
        were_tracking = {device for device in devices if self.names[device] not in self.unlocked}
        found = self._one_beacon(devices, pilots)
        return found if were_tracking <= found.keys() else self._one_beacon(devices, pilots)

    def _one_beacon(self, devices: Sequence[int], pilots: bool) -> dict[int, Heard]:
        found = super().beacon(devices, pilots)
        self.unlocked.update(self.names[device] for device in devices)
        for device, heard in found.items():
            self.unlocked.discard(self.names[device])
            self._check_clock(self.names[device], heard.tracker)
        return found

    def _check_clock(self, name: str, tracker: TrackerState) -> None:
        """Record what the beacons show of a device's clock that would make results wrong."""
        plausible = 1.25 * self.scenario.sync.max_ppm * 1e-6 * tracker.baseline + 2 * TIMING_JITTER
        if abs(tracker.gained) > plausible:
            ppm = 1e6 * tracker.gained / tracker.baseline
            detail = f"it is {ppm:+.0f} ppm from the server's, beyond sync.max_ppm; check both radios' rates"
            self._record_once(name, WRONG_RATE, detail)
        if self.scenario.scheme.csi in COHERENT and tracker.latest and tracker.latest.frequency:
            detail = "its phase runs away from its CSI; give all radios one reference, or use reed or blind"
            self._record_once(name, "free-running carrier", detail)

    def _record_once(self, name: str, event: str, detail: str) -> None:
        if (name, event) not in self.recorded:
            self.recorded.add((name, event))
            self.cluster.record(name, event, detail)

    def _call_to_listen(self, name: str, window: Window) -> Call:
        if name in self.acquiring:
            return Call(name, "acquire", (window, self.lead))
        return super()._call_to_listen(name, window)

    def _listeners_status(self, status: Status) -> Status:
        """A device that was late or lost samples can hear the next beacon, so that one is repeated."""
        return status

    def _prepare_server(self, window: Window) -> list[Call]:
        """A sink that ignores timestamps sends at once. For ranging to show that, the server listens first."""
        if window.purpose != "ranging":
            return super()._prepare_server(window)
        self.cluster.ask("server", "listen_from_now", window)
        return []

    def _timed(self, window: Window) -> Window:
        self.acquiring = set()
        if window.purpose == "beacon":
            self.acquiring = self.unlocked.intersection(self._names_in(window))
        if window.purpose == "ranging":
            # If the server sent its beacon at once, the devices' idea of its clock is early by the beacon's lead.
            # They must still be in time for ranging to show that, and cannot rely on that idea for the next beacon.
            self.lead += self._lead_of(window)
            self.unlocked.update(self._names_in(window))
        else:
            self.lead = self._lead_of(window)
        if window.index:  # A gap that the schedule asks for counts from the last window's end.
            self.lead = max(self.lead, window.start - self.schedule.last_window_end)
        start = self.cluster.ask("server", "now") + self.lead
        if window.index == 0:
            self.schedule.round_start = start
        return replace(window, start=start)

    def _lead_of(self, window: Window) -> int:
        if self.fitted is None:
            return self.first_lead
        fitted = self.fitted.of(window.purpose, Frame(self.scenario, window).length)
        is_a_search = self.acquiring or window.purpose == "ranging"
        return max(fitted, self.fitted.of_search()) if is_a_search else fitted

    def _judge(self, window: Window, statuses: dict[str, Status]) -> None:
        if window.purpose == "ranging":  # The server has listened since long before it.
            statuses["server"] = statuses["server"].within(window.start, self.schedule.last_window_end)
        if self.fitted:
            # Who searches starts to listen at once, and so shows nothing of the time that it needs.
            searching = {"server"} if window.purpose == "ranging" else self.acquiring
            telling = [
                replace(status, spare_samples=None) if name in searching else status
                for name, status in statuses.items()
            ]
            self.fitted.learn(window.purpose, Frame(self.scenario, window).length, self.lead, telling)
        super()._judge(window, statuses)

    def _carry(self, window: Window, first: list[Call], last: list[Call], precoders: Tensor | None) -> dict[str, Any]:
        # Devices that search start before the server has its beacon, in case it ignores timestamps and sends at once.
        if searches := [call for call in first if call.node in self.acquiring]:
            self.cluster.call(searches)
            time.sleep(READY_SECONDS)
        return self.cluster.call([call for call in first if call.node not in self.acquiring] + last)
