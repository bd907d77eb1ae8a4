"""The first phase of a round: the beacon, calibration and the measurement of reciprocity."""

import math
from statistics import fmean

import msgspec

from airfed.nodes.device import Link
from airfed.orchestrator.cluster.base import Event
from airfed.orchestrator.link.air import Air
from airfed.orchestrator.scenario import Scenario
from airfed.phy.setup import State

PATIENCE = 4
"""Beacons that nobody answers before a calibration is given up until the next round."""


class Sounder:
    """Keeps what is known of each link: from the oracle, or from pilots."""

    def __init__(self, scenario: Scenario, air: Air) -> None:
        self.scenario, self.air = scenario, air
        self.links, self.noise = [Link() for _ in range(scenario.devices)], 0.0
        self.calibrated: list[tuple[int, int] | None] = [None] * scenario.devices
        """The round and time of each device's last calibration."""
        self.true_powers: list[float] | None = None
        self.estimated = scenario.csi == "estimated"
        self.measures_power = self.estimated or bool(scenario.drift.power_db or scenario.drift.chain_gain_db)
        self.coherent, self.bits = scenario.scheme.csi == "transmit", 0
        if not scenario.live:
            survey = air.cluster.ask("emulator", "survey", 0)
            self.true_powers, self.noise = survey.link_powers, survey.noise_power
            self.links = [Link(power) for power in survey.link_powers]
        self.saved: State | None = None

    def sound(self, senders: list[int]) -> list[int]:
        """Get the senders ready for their payload, and give those that are."""
        interval, round_, self.bits = self.scenario.calibration.interval, self.air.round, 0
        since = round_ - (round_ - 1) % interval if interval else 1
        due = [device for device in senders if (self.calibrated[device] or (0, 0))[0] < since]
        done = self.calibrate(due) if due and self.measures_power else self._ask_oracle(due)
        senders = [device for device in senders if self.calibrated[device] or device in done] if due else senders
        if self.estimated and senders:
            senders = list(self.air.beacon(senders, pilots=self.coherent))
            if self.coherent:
                done = [device for device in done if device in senders]
                self._reciprocity(senders if self.scenario.pilots.phase_tracking else done)
        for device in done:
            self.calibrated[device], self.saved = (round_, self.air.clock), None
        return senders

    def _ask_oracle(self, devices: list[int]) -> list[int]:
        """A channel's own mean powers may change with time, so they are looked up whenever a calibration is due."""
        if devices:
            powers = self.air.cluster.ask("emulator", "survey", self.air.clock).link_powers
            for device in devices:
                self.links[device] = Link(powers[device])
        return devices

    def calibrate(self, devices: list[int]) -> list[int]:
        """Measure mean link powers, and with estimated CSI the noise and timing advances. Gives the links found."""
        scenario, air, options = self.scenario, self.air, self.scenario.calibration
        spacing = options.spacing
        if spacing is None:
            spacing = scenario.model.coherence_time(scenario) if scenario.model else 0.0
        sweeps, slots = (options.fades, 1) if spacing else (1, options.fades)
        powers, delays, noise = {d: list[float]() for d in devices}, {d: list[float]() for d in devices}, list[float]()
        for sweep in range(sweeps):
            if sweep >= PATIENCE and not noise:
                break
            air.wait(spacing if sweep else 0)
            if not (ready := list(air.beacon(devices, pilots=False)) if self.estimated else devices):
                continue
            window = air.window("energy", ready, slots, scenario.ofdm.subcarriers, turns=True)
            measured = air.uplink(window, "sound", [self.links[device] for device in ready])[0].sounding
            assert measured
            noise.append(measured.power[-1])
            for device, power, delay in zip(ready, measured.power, measured.delay, strict=False):
                powers[device].append(power)
                delays[device].append(delay)
        self.noise = fmean(noise) if self.estimated and noise else self.noise
        found = []
        for device in (device for device in devices if powers[device]):
            elements = len(powers[device]) * slots * scenario.ofdm.subcarriers * scenario.antennas
            if (signal := fmean(powers[device]) - self.noise) <= 4 * self.noise / math.sqrt(elements):
                air.cluster.events.append(
                    Event(air.names[device], "not calibrated", "its pilots are lost in the noise")
                )
                continue
            link = self.links[device]
            late = round(fmean(delays[device])) if self.estimated else 0
            self.links[device] = msgspec.structs.replace(
                link, power=signal / scenario.power, advance=link.advance + late
            )
            self.bits += 32 * (1 + self.estimated)
            found.append(device)
        self.saved = None
        return found

    def _reciprocity(self, devices: list[int]) -> None:
        if not devices:
            return
        window = self.air.window("reciprocity", devices, 1, self.scenario.ofdm.subcarriers, turns=True)
        received, sent = self.air.uplink(window, "sound", [self.links[device] for device in devices])
        assert received.sounding
        for device, (real, imaginary), delay, own in zip(
            devices, received.sounding.gain, received.sounding.delay, sent, strict=True
        ):
            gain = real / own.level, imaginary / own.level
            self.links[device] = msgspec.structs.replace(self.links[device], gain=gain, delay=delay)
        self.bits, self.saved = self.bits + 4 * 32 * len(devices), None

    def state(self) -> State:
        if self.saved is None:
            self.saved = msgspec.to_builtins({"links": self.links, "noise": self.noise, "calibrated": self.calibrated})
        return self.saved

    def restore(self, state: State) -> None:
        self.links, self.noise = msgspec.convert(state["links"], list[Link]), state["noise"]
        self.calibrated = msgspec.convert(state["calibrated"], list[tuple[int, int] | None])
