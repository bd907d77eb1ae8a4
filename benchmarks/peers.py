"""The same jobs done by Sionna, by GNU Radio and by plain scripts, each on all cores."""

import math
import subprocess
from pathlib import Path

import torch

from airfed.phy.sionna_import import sionna
from benchmarks.jobs import FFT_SIZE, PREFIX, SUBCARRIERS, SYMBOL_LENGTH, noise
from benchmarks.timing import CORES, median_seconds, threads

SYSTEM_PYTHON = "/usr/bin/python3"
FLOWGRAPH = Path(__file__).with_name("flowgraph.py")
MOST_PRODUCTS = 30_000_000
"""Sionna holds the product of every sample with every tap of every link in memory at once."""


def sionna_taps_rate(devices, antennas, taps, samples=20_000):
    """Samples per second of `ApplyTimeChannel` with static taps, on a burst of so many samples."""
    samples = min(samples, MOST_PRODUCTS // (devices * antennas * taps))
    apply_channel = sionna().channel.ApplyTimeChannel(samples, taps)
    sent = noise(1, devices, 1, samples)
    impulse_responses = noise(1, 1, antennas, devices, 1, 1, taps)
    noise_power = 0.01
    with threads(CORES):
        return samples / median_seconds(lambda: apply_channel(sent, impulse_responses, noise_power), least_seconds=0.3)


def sionna_rayleigh_seconds(devices, antennas, elements):
    """To draw and apply an independent Rayleigh gain for every element."""
    fading = sionna().channel.RayleighBlockFading(1, antennas, devices, 1)
    apply_channel = sionna().channel.ApplyOFDMChannel()
    sent = noise(elements, devices, 1, 1, 1)
    noise_power = 0.1

    def draw_and_apply():
        gains, _ = fading(elements, 1)
        return apply_channel(sent, gains, noise_power)

    with threads(CORES):
        return median_seconds(draw_and_apply, least_seconds=0.1)


def gnuradio_rate(devices, taps, cfo=0.0, clock_ratio=1.0, samples=4_000_000):
    """Samples per second through one `channel_model` for each device and an adder; None without GNU Radio."""
    job = [str(number) for number in (devices, taps, cfo, clock_ratio, samples)]
    done = subprocess.run([SYSTEM_PYTHON, "-I", FLOWGRAPH, *job], capture_output=True, text=True)
    if done.returncode:
        return None
    seconds = float(done.stdout.split()[-1])
    return samples / seconds


def bare_round_seconds(devices, antennas, length, elements):
    """For the bare arithmetic of a round: readings, OFDM, one fade per link, the sum, noise, demodulation."""
    symbols = math.ceil(elements / SUBCARRIERS)
    grid = noise(symbols, FFT_SIZE)

    def bare_round():
        received = noise(antennas, symbols * SYMBOL_LENGTH)
        for _ in range(devices):
            torch.randn(length)  # The device's readings.
            bodies = torch.fft.ifft(grid * 0.5, norm="ortho")
            fades = noise(antennas, 1)
            sent = torch.cat((bodies[:, -PREFIX:], bodies), 1).view(1, -1)
            received.addcmul_(fades, sent)
        return torch.fft.fft(received.view(antennas, symbols, SYMBOL_LENGTH)[..., PREFIX:], norm="ortho")

    with threads(CORES):
        return median_seconds(bare_round, least_seconds=0.1)
