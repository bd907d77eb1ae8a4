"""Calibration and CSI before a payload. The windows are those of `link.sounding`, with perfect timing and carriers."""

import math

import torch
from msgspec.structs import replace
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import NotBatchedError, is_batched, of_all
from airfed.orchestrator.link.sounding import NUMBER_BITS
from airfed.orchestrator.symbols.air import Moment, SymbolAir
from airfed.orchestrator.symbols.deployment import Links
from airfed.phy import calibration, uplink_csi
from airfed.phy.arrays import power_of
from airfed.phy.calibration import Calibrated
from airfed.phy.channels.symbol_fading import Devices, rows_of
from airfed.phy.segments import Conditions
from airfed.phy.tracking import LONGEST_BASELINE, ChannelChange
from airfed.phy.whitening import sample_covariance
from airfed.phy.window import COHERENT


class SymbolSounder:
    def __init__(self, air: SymbolAir, links: Links | None) -> None:
        self.air = air
        self.scenario = air.scenario
        self.schedule = air.schedule
        self.estimated = self.scenario.csi == "estimated"
        self.links = links or self._first_links()
        self.control_bits = 0
        """What the round's soundings have told the devices."""
        self.fresh: list[int] = []
        """The devices that were calibrated in this round, until their reciprocity has been measured too."""
        self.beacon_time = 0
        self.downlink: Tensor | None = None
        """The true one at the latest beacon, if that had pilots."""
        self.changes: list[ChannelChange] = []
        self.channel_errors: Tensor | None = None
        self.covariance: Tensor | None = None
        self.measured: Tensor | None = None
        """The senders' channels from pilots: ``[senders, subcarriers]`` at the devices, or
        ``[senders, antennas, subcarriers or 1]`` at the server."""

    def _first_links(self) -> Links:
        powers = self.air.deployment.medium.mean_powers(0).double()
        nobody = [None] * self.scenario.devices
        return Links(powers, torch.tensor(self.air.noise_power, dtype=torch.float64), list(nobody), list(nobody))

    def calibrate(self, devices: Devices) -> Devices:
        """Calibrate those links that are due, and give the devices whose link is known."""
        if isinstance(devices, Tensor):
            if self.scenario.measures_link_powers or self.air.deployment.drift:
                raise NotBatchedError("each trial calibrates other devices")
            if len(self.calibrate(range(self.scenario.devices))) < self.scenario.devices:
                raise NotBatchedError("in some trials a device without a link is drawn")
            return devices
        is_due = self.scenario.calibration.is_due
        due = [device for device in devices if is_due(self.links.calibrated[device], self.schedule.round)]
        if not due:
            return devices
        powers, found = self._measure(due) if self.scenario.measures_link_powers else self._ask_oracle(due)
        if is_batched(found) and not of_all(found).all():
            raise NotBatchedError("in some trials a device's pilots are lost in the noise")
        self.fresh = (
            due if is_batched(found) else [device for device, flag in zip(due, found.tolist(), strict=True) if flag]
        )
        places = torch.tensor(due)
        powers = self.links.powers.scatter(0, places, torch.where(found, powers, self.links.powers[places]))
        calibrated = list(self.links.calibrated)
        for device in self.fresh:
            calibrated[device] = Calibrated(self.schedule.round, self.schedule.now)
        self.links = replace(self.links, powers=powers, calibrated=calibrated)
        if self.scenario.measures_link_powers:
            numbers = 2 if self.estimated else 1  # The link's power, and its timing advance.
            self.control_bits += NUMBER_BITS * numbers * len(self.fresh)
        return devices if len(self.fresh) == len(due) else [device for device in devices if calibrated[device]]

    def _ask_oracle(self, devices: list[int]) -> tuple[Tensor, Tensor]:
        powers = self.air.deployment.medium.mean_powers(self.schedule.now)[devices].double()
        return powers, powers > 0

    def _measure(self, devices: list[int]) -> tuple[Tensor, Tensor]:
        """The links' powers from energy pilots, and whether each stands out from the noise.

        The mean of ``|h·x + n|²`` over M elements is as good as Gaussian, about ``S + σ²`` with the variance
        ``(2·S·σ² + σ⁴) / M``, where S is the mean of ``|h·x|²`` in the fades that were drawn.
        """
        scenario = self.scenario
        air = self.air
        starts, middles = zip(*self._energy_windows(devices), strict=True)
        fades = air.fading.fade_powers(list(middles), scenario.calibration.fades, devices).expand(len(starts), -1)
        drifted = [air.drifted(powers, start, devices) for powers, start in zip(fades, starts, strict=True)]
        signal = torch.stack(drifted).double().mean(0) * scenario.power
        elements = scenario.calibration.fades * scenario.ofdm.subcarriers * scenario.antennas
        noise = air.noise_power
        deviation = ((2 * signal * noise + noise**2) / elements).sqrt()
        received = signal + noise + deviation * air.gaussian((len(devices),))
        if self.estimated:
            silence = noise * (1 + air.gaussian(()).double() / math.sqrt(elements))
            self.links = replace(self.links, noise=silence)
        measured = received - self.links.noise
        return measured / scenario.power, calibration.is_detected(measured, self.links.noise, elements)

    def _energy_windows(self, devices: list[int]) -> list[Moment]:
        """Book a calibration's air, and give the times of its energy pilots."""
        schedule = self.schedule
        if self.estimated and (unranged := [device for device in devices if not self.links.calibrated[device]]):
            self.beacon(unranged, pilots=False)
            self.air.book(schedule.ranging(unranged))
            self.control_bits += NUMBER_BITS * len(unranged)
        spacing = self.scenario.pilot_spacing
        windows, slots = self.scenario.calibration.windows_and_slots(spacing)
        times = []
        for number in range(windows):
            if number:
                schedule.wait(spacing)
            if self.estimated:
                self.beacon(devices, pilots=False)
            times.append(self.air.book(schedule.pilots("energy", devices, slots)))
        return times

    def beacon(self, devices: Devices, pilots: bool) -> None:
        window = self.schedule.beacon(range(len(devices)), pilots)
        self.air.book(window)
        self.beacon_time = window.start
        first_beacons = list(self.links.first_beacons)
        for device in devices:
            if first_beacons[device] is None:
                first_beacons[device] = window.start
        self.links = replace(self.links, first_beacons=first_beacons)

    def sound(self, devices: Devices) -> None:
        """Send the beacon and the pilots that an exchange begins with."""
        scenario = self.scenario
        if self.estimated and scenario.scheme.over_the_air:
            self._measure_channels(devices)
        if scenario.scheme.needs_covariance:
            self.covariance = self._measured_covariance() if self.estimated else self.air.covariance()

    def _measured_covariance(self) -> Tensor:
        window = self.schedule.silence()
        self.air.book(window)
        shape = (self.scenario.antennas, window.slots * window.elements)
        return sample_covariance(rng.complex_normal(shape, self.air.random, self.air.noise_power))

    def _measure_channels(self, devices: Devices) -> None:
        scenario = self.scenario
        before = self.beacon_time
        self.beacon(devices, pilots=scenario.scheme.csi in COHERENT)
        if scenario.scheme.csi not in COHERENT:
            return
        pilots_middle = (self.beacon_time + 3 * self.schedule.now) // 4
        downlink = self.air.downlink(Moment(self.beacon_time, pilots_middle), devices)
        if self.downlink is not None:
            self.changes = [self._change(self.downlink, downlink, self.beacon_time - before)]
        self.downlink = downlink
        if scenario.scheme.csi == "sounded":
            self._measure_uplinks(devices)
        else:
            self._measure_reciprocity(devices, downlink + self.air.noise(downlink.shape, scenario.sync.beacon_symbols))

    def _change(self, before: Tensor, now: Tensor, lag: int) -> ChannelChange:
        """Averaged over the devices and a batch's trials, which all cut their vectors alike."""
        symbols = self.scenario.sync.beacon_symbols
        noise = self.air.noise_power / (symbols * self.scenario.power)
        powers = (power_of(before) + power_of(now)).mean(1) / 2 + noise
        error = of_all(power_of(now - before).mean(1) / powers).mean().item()
        return ChannelChange(lag, error, of_all(noise * (1 + symbols) / powers).mean().item())

    def conditions(self, devices: Devices) -> Conditions:
        scenario = self.scenario
        newest = max(self.links.first_beacons[device] or 0 for device in devices)
        baseline = min(self.beacon_time - newest, round(LONGEST_BASELINE * scenario.ofdm.sample_rate))
        age = self.schedule.now + self.schedule.samples(scenario.sync.turnaround) - self.beacon_time
        return Conditions(baseline, age, self.changes)

    def _measure_uplinks(self, devices: Devices) -> None:
        pilots = self.scenario.pilots.sounding
        moment = self.air.book(self.schedule.pilots("sounding", range(len(devices)), pilots))
        gains = self.air.uplink(moment, devices)
        noise = self.links.noise / (pilots * self.scenario.power)
        received = gains + self.air.noise(gains.shape, pilots)
        self.measured, self.channel_errors = uplink_csi.smoothed(received, noise, self.air.fading.flat)
        self.control_bits += NUMBER_BITS * len(devices)

    def _measure_reciprocity(self, devices: Devices, downlink: Tensor) -> None:
        """A device's uplink is its measured ``downlink`` times a gain, which the server finds from a pilot."""
        gains = self.links.gains
        if gains is None:
            gains = torch.ones(self.scenario.devices, dtype=torch.complex64)
        fresh = set(self.fresh)
        self.fresh = []
        tracking = self.scenario.pilots.phase_tracking
        if places := [place for place, device in enumerate(devices) if tracking or device in fresh]:
            sounding = [int(devices[place]) for place in places]
            pilots = self.scenario.pilots.sounding
            moment = self.air.book(self.schedule.pilots("reciprocity", sounding, pilots))
            level = power_of(downlink[places]).mean(1).sqrt()
            arriving = (self.air.uplink(moment, sounding)[:, 0] * downlink[places].conj()).mean(1) / level
            received = arriving + self.air.noise(arriving.shape, pilots * self.scenario.ofdm.subcarriers)
            gains = gains.scatter(0, torch.tensor(sounding), received / level)
            self.control_bits += 4 * NUMBER_BITS * len(sounding)
        self.links = replace(self.links, gains=gains)
        self.measured = downlink * rows_of(gains, devices)[:, None]

    def staleness(self, devices: Devices, time: int) -> Tensor | None:
        """The oracle's transmit CSI over the true uplink, ``[devices]``: see `Emulator.oracle`."""
        now = self.air.drift_at(time)
        if now is None:
            return None
        ratios = []
        for device in devices:
            calibrated = self.links.calibrated[device]
            then = self.air.drift_at(calibrated.time if calibrated else 0)
            assert then
            ratios.append(then.uplink[device] / then.downlink[device])
        return torch.stack(ratios) * rows_of(now.downlink / now.uplink, devices)
