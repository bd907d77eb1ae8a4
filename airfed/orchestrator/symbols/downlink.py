"""The model's way to the devices, without a waveform. To the link, the devices are the antennas of one receiver."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from airfed.orchestrator.symbols.sounding import SymbolSounder
from airfed.phy.arrays import pack, packed_elements
from airfed.phy.channels.gaussian_sum import SenderGroup
from airfed.phy.channels.symbol_fading import rows_of
from airfed.phy.downlink import AnalogDownlink, Scales, equalized
from airfed.phy.symbol_payload import SymbolPayload

GROUP_ELEMENTS = 2**18
"""Devices receive in groups of about so many elements."""


def send_model(downlink: AnalogDownlink, sounder: SymbolSounder, model: Tensor, devices: list[int]) -> Tensor:
    """Each device's copy, ``[devices, length]``."""
    scenario = sounder.scenario
    scales = Scales.of(model, scenario.task.broadcast_parts(scenario, len(model)), scenario)
    copies = torch.empty(len(devices), len(model))
    for segment in downlink.segments(len(model), scenario):
        if sounder.estimated:
            sounder.beacon(devices, pilots=True)
        for rows, values in _heard(downlink, sounder, scales.sent(segment, model), devices):
            copies[rows] = segment.into_rows(scales.received(segment, values), copies[rows])
    return copies


def _heard(
    downlink: AnalogDownlink, sounder: SymbolSounder, values: Tensor, devices: Sequence[int]
) -> Iterator[tuple[slice, Tensor]]:
    """Some rows among the devices, and what those make of the values."""
    air = sounder.air
    window = air.schedule.model(range(len(devices)), packed_elements(len(values)))
    layout = air.layout(window)
    faded = air.fading.of_payload(layout)
    drift = air.drift_at(window.start)
    sent = SenderGroup(slice(0, 1), pack(values)[None, None])
    group_size = max(1, GROUP_ELEMENTS // (window.elements * air.scenario.antennas))
    for first in range(0, len(devices), group_size):
        rows = slice(first, first + group_size)
        levels = downlink.amplitude * (rows_of(drift.downlink, devices[rows]) if drift else torch.ones(1))
        levels = levels.view(1, -1, 1, 1, 1)
        gains = faded(devices[rows])[None, :, 0] * levels
        known = None
        if (age := air.scenario.csi_age) is not None:
            then = air.fading.at(window.start - air.schedule.samples(age), devices[rows])
            known = layout.on_columns(then)[None, :, 0, None, None] * levels
        payload = SymbolPayload(layout, air.noise_power, air.random, None, known).through(gains.__getitem__, [sent])
        assert payload.channel is not None
        yield rows, equalized(payload.grid[:, 0], payload.channel[:, 0], air.noise_power, air.scenario)
    air.book(window)
