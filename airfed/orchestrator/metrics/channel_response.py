"""The first links' frequency responses at the first antenna, ``[devices, subcarriers]``, for the report.

A channel that draws a gain for each element has no delays, and so gets none.
"""

import torch
from torch import Tensor

from airfed.orchestrator.link.air import Air
from airfed.orchestrator.link.live import LiveAir
from airfed.orchestrator.link.sounding import Sounder
from airfed.orchestrator.scenario import Scenario
from airfed.phy import ranging, uplink_csi
from airfed.phy.channels.medium import Medium
from airfed.phy.channels.taps import TapChannel
from airfed.phy.frame import Frame
from airfed.phy.window import Window

MOST_DEVICES = 8


def on_waveforms(air: Air, sounder: Sounder, payload: Window) -> Tensor | None:
    """The emulator's as a payload begins, or on real radios what ranging has measured."""
    scenario = air.scenario
    if isinstance(air, LiveAir):
        return _ranged(scenario, sounder.impulse_responses)
    if not isinstance(scenario.channel, TapChannel):
        return None
    return _unless_flat(air.uplink_gains(_one_symbol(scenario, payload.start)))


def on_symbols(scenario: Scenario, medium: Medium) -> Tensor | None:
    """As the run begins."""
    if not (isinstance(scenario.channel, TapChannel) and scenario.scheme.over_the_air):
        return None
    preview = medium.preview(Frame(scenario, _one_symbol(scenario, 0)))
    return _unless_flat(uplink_csi.from_preview(preview, scenario.ofdm.subcarriers))


def _devices(scenario: Scenario) -> tuple[int, ...]:
    return tuple(range(min(scenario.devices, MOST_DEVICES)))


def _one_symbol(scenario: Scenario, start: int) -> Window:
    return Window(1, 0, "payload", start, _devices(scenario), slots=1, elements=scenario.ofdm.subcarriers)


def _unless_flat(gains: Tensor) -> Tensor | None:
    """From ``[devices, antennas, subcarriers or 1]``."""
    return gains[:, 0] if gains.shape[-1] > 1 else None


def _ranged(scenario: Scenario, impulse_responses: dict[int, Tensor]) -> Tensor:
    """Only their shapes are known. A device that was not found has zeros."""
    unknown = torch.zeros(1, ranging.TAPS, dtype=torch.complex64)
    taps = torch.stack([impulse_responses.get(device, unknown)[0] for device in _devices(scenario)])
    return taps @ scenario.ofdm.delay(torch.arange(ranging.TAPS) - ranging.TAPS_BEFORE)
