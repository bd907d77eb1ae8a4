"""Payload windows of a given length, and samples to fill them."""

from airfed.phy.frame import Frame
from airfed.phy.window import Window
from benchmarks.jobs import SUBCARRIERS, SYMBOL_LENGTH, noise

ROUND_SPACING = 10**8
"""In samples: more than any window here takes."""
LONGEST_CHUNK = 2**16


def payload_frame(scenario, samples, round_=1):
    """One in which all devices send about so many samples."""
    window = Window(
        round=round_,
        index=0,
        purpose="payload",
        start=round_ * ROUND_SPACING,
        devices=tuple(range(scenario.devices)),
        slots=1,
        elements=samples // SYMBOL_LENGTH * SUBCARRIERS,
    )
    return Frame(scenario, window)


def device_waveforms(scenario):
    """``[devices, samples]``: one chunk for each device. It is sent again and again, so that making it is not timed."""
    return noise(scenario.devices, LONGEST_CHUNK)


def chunks(frame, waveform):
    for block in frame.blocks(frame.chunk_symbols):
        yield waveform[: block.symbols * SYMBOL_LENGTH]
