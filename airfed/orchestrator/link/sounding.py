"""The first phase of an exchange: the beacon, and the windows that measure the links."""

from statistics import fmean

import msgspec
from torch import Tensor

from airfed.nodes.device import Heard
from airfed.orchestrator.link.air import Air
from airfed.phy import ranging, uplink_csi
from airfed.phy.calibration import Calibrated, CalibrationState, EnergySeries, Link
from airfed.phy.segments import Conditions
from airfed.phy.uplink_csi import Sounded
from airfed.phy.window import COHERENT

PATIENCE = 4
"""Beacons that nobody answers before a calibration is given up until the next round."""
RANGING_ATTEMPTS = 6
NUMBER_BITS = 32


class Sounder:
    """Keeps what is known of each link: from the oracle, or from pilots."""

    def __init__(self, air: Air, state: CalibrationState | None) -> None:
        self.air = air
        self.scenario = air.scenario
        self.estimated = self.scenario.csi == "estimated"
        self.coherent = self.scenario.scheme.csi in COHERENT
        state = state or self._first_state()
        self.links = list(state.links)
        self.noise = state.noise
        self.calibrated = list(state.calibrated)
        self.control_bits = 0
        """What the latest sounding has told the devices."""
        self.heard: dict[int, Heard] = {}
        """How the beacon of that sounding arrived."""
        self.sounded: Sounded | None = None
        """The uplink channels that it measured, if the scheme plans from them."""
        self.channel_errors: Tensor | None = None
        self.covariance: Tensor | None = None
        """Of noise and interference, if the scheme needs it."""
        self.impulse_responses: dict[int, Tensor] = {}
        """Their shapes as ranging found them, for ``airfed doctor``."""

    def _first_state(self) -> CalibrationState:
        devices = self.scenario.devices
        if survey := self.air.survey(0):
            return CalibrationState([Link(power) for power in survey.link_powers], survey.noise_power, [None] * devices)
        return CalibrationState([Link()] * devices, 0.0, [None] * devices)

    def state(self) -> CalibrationState:
        return CalibrationState(list(self.links), self.noise, list(self.calibrated))

    def calibrated_at(self, device: int) -> int:
        """The time of a device's last calibration, and 0 before its first."""
        calibrated = self.calibrated[device]
        return calibrated.time if calibrated else 0

    def forget(self, devices: list[int]) -> None:
        for device in devices:
            self.links[device] = Link()
            self.calibrated[device] = None

    def sound(self, senders: list[int], may_calibrate: bool) -> list[int]:
        """Get the senders ready for a payload, and give those that are."""
        schedule = self.air.schedule
        self.control_bits = 0
        fresh = []
        calibration = self.scenario.calibration
        if due := [device for device in senders if calibration.is_due(self.calibrated[device], schedule.round)]:
            if may_calibrate:
                fresh = self.calibrate(due) if self.scenario.measures_link_powers else self._ask_oracle(due)
            known = set(fresh)
            senders = [device for device in senders if self.calibrated[device] or device in known]
        if self.estimated and senders:
            self.heard = self.air.beacon(senders, pilots=self.coherent)
            senders = list(self.heard)
            if self.scenario.scheme.csi == "sounded":
                self._measure_uplinks(senders)
            elif self.coherent:
                fresh = [device for device in fresh if device in self.heard]
                self._measure_reciprocity(senders if self.scenario.pilots.phase_tracking else fresh)
        if senders and self.scenario.scheme.needs_covariance:
            self.covariance = self._covariance()
        for device in fresh:
            self.calibrated[device] = Calibrated(schedule.round, schedule.now)
        return senders

    def conditions(self) -> Conditions:
        """What the latest beacon has shown."""
        heard = self.heard.values()
        beacon = next(iter(heard)).tracker.latest
        assert beacon
        return Conditions(
            baseline=min(own.tracker.baseline for own in heard),
            age=self.air.schedule.now + self.air.pause() - beacon.time,
            changes=[own.change for own in heard if own.change],
        )

    def _covariance(self) -> Tensor | None:
        schedule = self.air.schedule
        if not self.estimated:
            return self.air.cluster.ask("emulator", "covariance", schedule.round)
        return self.air.uplink(schedule.silence(), "sound", []).received.covariance

    def _ask_oracle(self, devices: list[int]) -> list[int]:
        """A channel's own mean powers may change with time, so they are looked up whenever a calibration is due."""
        survey = self.air.survey(self.air.schedule.now)
        assert survey
        found = []
        for device in devices:
            if survey.link_powers[device] > 0:
                self.links[device] = Link(survey.link_powers[device])
                found.append(device)
            else:
                self.air.cluster.record(self.air.names[device], "not calibrated", "its link has no power")
        return found

    def calibrate(self, devices: list[int]) -> list[int]:
        """Measure mean link powers, and with estimated CSI the noise and timing advances. Gives the links found."""
        if self.estimated:
            unranged = self._range([device for device in devices if not self.calibrated[device]])
            devices = [device for device in devices if device not in unranged]
        if not devices:
            return []
        found = []
        for device, series in self._collect_energies(devices).items():
            if not series.measured:
                continue
            signal = series.signal_power(self.noise)
            if signal is None:
                self.air.cluster.record(self.air.names[device], "not calibrated", "its pilots are lost in the noise")
                continue
            link = msgspec.structs.replace(self.links[device], power=signal / self.scenario.power)
            self.control_bits += NUMBER_BITS
            if self.estimated:
                link = msgspec.structs.replace(link, advance=link.advance + series.lateness())
                self.control_bits += NUMBER_BITS
            self.links[device] = link
            found.append(device)
        return found

    def _range(self, devices: list[int]) -> dict[int, str]:
        """Measure the timing advances. Gives the devices whose advance could not be, and why."""
        scenario = self.scenario
        schedule = self.air.schedule
        unranged = dict.fromkeys(devices, "it hears no beacon; check its signal, frequency, rate and sync.max_ppm")
        remaining = list(devices)
        for attempt in range(RANGING_ATTEMPTS):
            if not remaining:
                break
            if attempt:
                schedule.wait(scenario.pilot_spacing)
            ready = list(self.air.beacon(remaining, pilots=False))
            if not ready:
                continue
            window = schedule.ranging(ready)
            arrival = self.air.uplink(window, "sound", [self.links[device] for device in ready])
            for device, ranged in zip(ready, arrival.received.rangings, strict=True):
                if ranged is not None:
                    remaining.remove(device)  # It would only be found in the same place again.
                if ranged is None or abs(ranged.lateness) > scenario.sync.max_advance:
                    unranged[device] = self._why_unranged(ranged)
                    continue
                del unranged[device]
                link = self.links[device]
                self.links[device] = msgspec.structs.replace(link, advance=link.advance + ranged.lateness)
                self.impulse_responses[device] = ranged.taps
                self.control_bits += NUMBER_BITS
        for device, reason in unranged.items():
            self.air.cluster.record(self.air.names[device], "not calibrated", reason)
        return unranged

    def _why_unranged(self, ranged: ranging.Ranged | None) -> str:
        reach = self.scenario.sync.max_advance
        if ranged is None:
            return (
                f"its timing advance cannot be measured: the server hears nothing of it within ±{reach} samples; "
                "check its transmit gain, raise sync.max_advance, or for a crystal that is far off raise sync.max_ppm"
            )
        if ranged.lateness > 0:
            return f"its timing advance, {ranged.lateness} samples, is beyond sync.max_advance, {reach}; raise that"
        milliseconds = -1e3 * ranged.lateness / self.scenario.ofdm.sample_rate
        return (
            f"its timing advance cannot be measured: its bursts come {milliseconds:.1f} ms early, so its transmitter "
            "or the server's ignores timestamps (tx_time)"
        )

    def _collect_energies(self, devices: list[int]) -> dict[int, EnergySeries]:
        """Have the devices send their energy pilots: in windows that are spaced in time, or else all in one."""
        scenario = self.scenario
        spacing = scenario.pilot_spacing
        windows, slots = scenario.calibration.windows_and_slots(spacing)
        series = {device: EnergySeries(slots * scenario.ofdm.subcarriers * scenario.antennas) for device in devices}
        noises: list[float] = []
        for number in range(windows):
            if number >= PATIENCE and not noises:
                break
            if number:
                self.air.schedule.wait(spacing)
            ready = list(self.air.beacon(devices, pilots=False)) if self.estimated else devices
            if not ready:
                continue
            window = self.air.schedule.pilots("energy", ready, slots)
            arrival = self.air.uplink(window, "sound", [self.links[device] for device in ready])
            *energies, silence = arrival.received.energies
            noises.append(silence.power)
            for device, energy in zip(ready, energies, strict=True):
                series[device].measured.append(energy)
        if self.estimated and noises:
            self.noise = fmean(noises)
        return series

    def _measure_reciprocity(self, devices: list[int]) -> None:
        if not devices:
            return
        window = self.air.schedule.pilots("reciprocity", devices, self.scenario.pilots.sounding)
        arrival = self.air.uplink(window, "sound", [self.links[device] for device in devices])
        for device, measured, sent in zip(devices, arrival.received.reciprocities, arrival.sent, strict=True):
            self.links[device] = measured.applied_to(self.links[device], sent.downlink_level)
        self.control_bits += 4 * NUMBER_BITS * len(devices)  # The level goes up; a complex gain and a delay come down.

    def _measure_uplinks(self, devices: list[int]) -> None:
        if not devices:
            return
        scenario = self.scenario
        pilots = scenario.pilots.sounding
        window = self.air.schedule.pilots("sounding", devices, pilots)
        sounded = self.air.uplink(window, "sound", [self.links[device] for device in devices]).received.sounded
        assert sounded
        noise = self.noise / (pilots * scenario.power)
        gains, self.channel_errors = uplink_csi.smoothed(
            sounded.gains, noise, uplink_csi.looks_flat(sounded.gains, noise)
        )
        self.sounded = Sounded(gains, sounded.delays)
        self.control_bits += NUMBER_BITS * len(devices)
