"""The emulator's throughput, in samples per device, on TDL-C at 300 ns, 3 m/s and 7.68 MS/s."""

import itertools
from functools import partial
from typing import NamedTuple

import torch

from airfed.core import process
from airfed.orchestrator import loading
from airfed.phy import sync
from airfed.phy.impairments.chain import chains_of
from airfed.phy.resource_grid import ResourceGrid, ResourceMapper
from airfed.phy.stream import reader
from benchmarks import peers, sockets
from benchmarks.bursts import chunks, device_waveforms, payload_frame
from benchmarks.jobs import FFT_SIZE, SYMBOL_LENGTH, TDL, noise
from benchmarks.timing import median_seconds, rate_text, threads, time_run

HEADER = ("Job", "airfed", "Baseline", "Its rate", "Ratio")
DEVICES = 10
"""The scenario's default."""
OFFSETS = {"cfo_ppm": 1, "clock_ppm": 20}
ALL_IMPAIRMENTS = {
    "timing_offset": 5.5,
    "timing_jitter": 1,
    **OFFSETS,
    "phase_noise_hz": 10,
    "iq_gain_db": 0.5,
    "dc_offset_db": -30,
    "amplifier_backoff_db": 9,
    "converter_bits": 12,
}


class Throughput(NamedTuple):
    rate: float
    """Samples per second."""
    taps: int
    """Of the channel's filter, which a baseline is given too."""


def rows():
    process.take_over()
    plain = apply_channel({}, samples=10_000_000)
    yield from plain_rows(plain)
    yield from larger_rows(plain.taps)
    yield from impaired_rows(plain.taps)
    if torch.cuda.is_available():
        yield cuda_row()
    yield from waveform_rows()


def row(job, rate, baseline, baseline_rate):
    if not baseline_rate:
        return job, rate_text(rate), baseline, "not installed", ""
    return job, rate_text(rate), baseline, rate_text(baseline_rate), f"{rate / baseline_rate:.3g}"


def apply_channel(overrides, samples):
    """Time drawing the fading, applying it and any impairments, and adding noise, with no sockets."""
    scenario = loading.load(TDL, overrides)
    medium = scenario.channel.open(scenario)
    chains = chains_of(scenario.impairments, scenario)
    waveforms = device_waveforms(scenario)
    gains = torch.ones(scenario.devices, dtype=torch.complex64)
    rounds = itertools.count(1)

    def carry_window():
        frame = payload_frame(scenario, samples, next(rounds))
        window = frame.window
        bursts = {
            device: chains[device].transmit(window, window.start, frame.length, chunks(frame, waveforms[device]))
            for device in window.devices
        }
        for chunk, _ in medium.uplink(frame, bursts, gains):
            chunk.cpu()  # It waits for a GPU to finish.

    with threads(1):
        return Throughput(samples / median_seconds(carry_window), len(medium.lags))


def plain_rows(plain):
    sionna = peers.sionna_taps_rate(DEVICES, antennas=1, taps=plain.taps)
    gnuradio = peers.gnuradio_rate(DEVICES, plain.taps)
    yield row("Applying the channel, 10 devices", plain.rate, "Sionna", sionna)

    sionna_cached = max(
        peers.sionna_taps_rate(DEVICES, antennas=1, taps=plain.taps, samples=samples) for samples in (256, 1024, 4096)
    )
    yield row("The same", plain.rate, "Sionna on bursts that fit the cache", sionna_cached)

    over_sockets = sockets.emulator_rate(samples=10_000_000)
    yield row("The emulator process, fed and drained over ZeroMQ", over_sockets, "GNU Radio", gnuradio)

    run = time_run(TDL, {"task": {"kind": "vectors", "length": 1_000_000}, "rounds": 6})
    yield row("Whole REED rounds of 1,000,000 values, 12 processes", run.samples / run.round_seconds, "Sionna", sionna)


def larger_rows(taps):
    yield larger_row("4 antennas", {"antennas": 4}, taps, samples=1_000_000)
    yield larger_row("64 antennas", {"antennas": 64}, taps, samples=200_000)
    yield larger_row("100 devices", {"devices": 100}, taps, samples=500_000)
    yield larger_row("CDL-C", {"channel.kind": "cdl"}, taps, samples=2_000_000)


def larger_row(job, overrides, taps, samples):
    sionna = peers.sionna_taps_rate(overrides.get("devices", DEVICES), overrides.get("antennas", 1), taps)
    return row(f"Applying: {job}", apply_channel(overrides, samples).rate, "Sionna", sionna)


def impaired_rows(taps):
    gnuradio = peers.gnuradio_rate(DEVICES, taps, cfo=1e-3, clock_ratio=1.00002)
    with_offsets = apply_channel({"impairments": OFFSETS}, samples=1_000_000)
    yield row("Applying: carrier and clock offsets", with_offsets.rate, "GNU Radio", gnuradio)
    with_all = apply_channel({"impairments": ALL_IMPAIRMENTS}, samples=500_000)
    yield row("Applying: all impairments", with_all.rate, "GNU Radio, two offsets only", gnuradio)


def cuda_row():
    large = {"devices": 64, "antennas": 64, "ofdm.sample_rate": 30.72e6}
    on_gpu = apply_channel(large | {"compute": "cuda"}, samples=4_000_000)
    on_cpu = apply_channel(large, samples=100_000)
    return row("Applying on CUDA: 64 devices, 64 antennas, 30.72 MS/s", on_gpu.rate, "airfed on the CPU", on_cpu.rate)


def waveform_rows():
    scenario = loading.load({"devices": 1})
    frame = payload_frame(scenario, samples=2_000_000)
    mapper = ResourceMapper(frame)
    grid = noise(1, frame.window.elements)

    def modulate():
        return list(mapper.modulate(grid, 0))

    samples = torch.cat(modulate())

    def demodulate():
        received = ResourceGrid(mapper, 1)
        for block, symbols in frame.demodulate(reader([samples[None]])):
            received.put_symbols(block, symbols)

    with threads(1):
        against_fft = partial(row, baseline="the FFT alone", baseline_rate=fft_rate())
        yield against_fft("Framing and modulation, one core", frame.length / median_seconds(modulate))
        yield against_fft("Demodulation and deframing, one core", frame.length / median_seconds(demodulate))
        for length in (5504, 200_000):
            yield against_fft(f"Beacon search in {length:,} samples, one core", beacon_search_rate(scenario, length))


def fft_rate():
    symbols = noise(200, FFT_SIZE)
    return len(symbols) * SYMBOL_LENGTH / median_seconds(lambda: torch.fft.fft(symbols))


def beacon_search_rate(scenario, length):
    heard = noise(length) * 0.1
    beacon = sync.beacon(scenario.ofdm, 4)
    position = 2000
    heard[position : position + len(beacon)] += beacon
    return length / median_seconds(lambda: sync.find_beacon(heard, scenario).position)
