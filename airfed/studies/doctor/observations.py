"""What the doctor's short run has shown."""

import math
from dataclasses import dataclass

from torch import Tensor

from airfed.nodes.radios.base import Inspection
from airfed.orchestrator.scenario import Scenario
from airfed.phy.calibration import CalibrationState
from airfed.phy.tracking import Sighting
from airfed.results.records import Event, RoundRecord

MOST_SHARED_OFFSET_PPM = 0.05


@dataclass
class Observations:
    scenario: Scenario
    records: list[RoundRecord]
    inspections: dict[str, Inspection]
    """By node. One that was lost has none."""
    impulse_responses: dict[int, Tensor]
    """By device, ``[antennas, taps]`` on any scale."""

    @property
    def calibration(self) -> CalibrationState:
        calibration = self.records[-1].checkpoint.calibration
        assert calibration
        return calibration

    def events_of(self, node: str) -> list[Event]:
        return [event for record in self.records for event in record.events if event.node == node]

    def beacon_of(self, device: str) -> Sighting | None:
        """The last that it heard."""
        return self.records[-1].checkpoint.nodes.of_device(device).tracker.latest

    def carrier_offset_ppm(self, device: str) -> float:
        beacon = self.beacon_of(device)
        assert beacon
        ofdm = self.scenario.ofdm
        return 0.0 - 1e6 * beacon.frequency * ofdm.sample_rate / ofdm.carrier

    def is_on_the_servers_carrier(self, device: str) -> bool:
        return abs(self.carrier_offset_ppm(device)) <= MOST_SHARED_OFFSET_PPM

    def snrs_db(self) -> dict[int, float]:
        """Of each device that was calibrated, on a resource element at the server."""
        calibration = self.calibration
        snrs = {}
        for device, link in enumerate(calibration.links):
            if calibration.calibrated[device]:
                signal = link.power * self.scenario.power
                snrs[device] = 10 * math.log10(signal / calibration.noise) if calibration.noise else math.inf
        return snrs
