"""The same jobs done by Sionna, by GNU Radio and by plain scripts, each on all cores."""

import subprocess
from pathlib import Path

import torch

from airfed.phy.sionna_import import sionna
from benchmarks.timing import CORES, seconds, threads

SYSTEM_PYTHON = "/usr/bin/python3"


def noise(*shape):
    return torch.randn(*shape, dtype=torch.complex64)


def sionna_apply(devices, antennas, taps, count=20_000):
    """Samples per second of `ApplyTimeChannel` with static taps, on a burst of ``count`` samples."""
    count = min(count, 30_000_000 // (devices * antennas * taps))
    block, x = sionna().channel.ApplyTimeChannel(count, taps), noise(1, devices, 1, count)
    h = noise(1, 1, antennas, devices, 1, 1, taps)
    with threads(CORES):
        return count / seconds(lambda: block(x, h, 0.01), budget=0.3)


def sionna_rayleigh(devices, antennas, elements):
    """Seconds to draw and apply an independent Rayleigh gain for every element."""
    library = sionna().channel
    model, apply = library.RayleighBlockFading(1, antennas, devices, 1), library.ApplyOFDMChannel()
    x = noise(elements, devices, 1, 1, 1)
    with threads(CORES):
        return seconds(lambda: apply(x, model(elements, 1)[0], 0.1), budget=0.1)


def gnuradio(devices, taps, cfo=0.0, clock=1.0, count=4_000_000):
    """Samples per second through one `channel_model` for each device and an adder; None without GNU Radio."""
    arguments = [
        SYSTEM_PYTHON,
        "-I",
        Path(__file__).with_name("flowgraph.py"),
        *map(str, (devices, taps, cfo, clock, count)),
    ]
    done = subprocess.run(arguments, capture_output=True, text=True)
    return None if done.returncode else count / float(done.stdout.split()[-1])


def plain_round(devices, antennas, length, elements):
    """Seconds for the bare arithmetic of a round: readings, OFDM, one fade per link, the sum, noise, demodulation."""
    symbols = -(-elements // 192)
    grids = noise(symbols, 256)

    def once():
        received = noise(antennas, symbols * 320)
        for _ in range(devices):
            torch.randn(length)
            body = torch.fft.ifft(grids * 0.5, norm="ortho")
            received.addcmul_(noise(antennas, 1), torch.cat((body[:, -64:], body), 1).view(1, -1))
        return torch.fft.fft(received.view(antennas, symbols, 320)[..., 64:], norm="ortho")

    with threads(CORES):
        return seconds(once, budget=0.1)
