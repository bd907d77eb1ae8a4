"""The emulator's throughput, in samples per device, on TDL-C at 300 ns, 3 m/s and 7.68 MS/s."""

import itertools
import multiprocessing
import statistics
import tempfile
import time

import torch
import zmq

from airfed.core import process
from airfed.nodes.emulator import Emulator
from airfed.nodes.radios.emulated import EmulatedRadio
from airfed.nodes.transport.ports import SocketPort
from airfed.orchestrator import loading
from airfed.phy import sync
from airfed.phy.frame import Frame
from airfed.phy.impairments.chain import chains_of
from airfed.phy.resource_grid import MapperCache, ResourceGrid, ResourceMapper
from airfed.phy.stream import reader
from airfed.phy.window import Window
from benchmarks import peers
from benchmarks.timing import rate, round_seconds, seconds, threads

HEADER = ("Job", "airfed", "Baseline", "Its rate", "Ratio")
TDL = {"channel": {"kind": "tdl", "profile": "C", "delay_spread": 300e-9, "speed": 3}}
IMPAIRED = {
    "timing_offset": 5.5,
    "timing_jitter": 1,
    "cfo_ppm": 1,
    "clock_ppm": 20,
    "phase_noise_hz": 10,
    "iq_gain_db": 0.5,
}
IMPAIRED |= {"dc_offset_db": -30, "amplifier_backoff_db": 9, "converter_bits": 12}


def frame_for(scenario, samples, number=1):
    devices = tuple(range(scenario.devices))
    return Frame(scenario, Window(number, 0, "payload", number * 10**8, devices, 1, samples // 320 * 192))


def chunks(frame, piece):
    for block in frame.blocks(frame.chunk_symbols):
        yield piece[: block.symbols * 320]


def applied(changes, samples):
    """Drawing the fading, applying it and any impairments, and adding noise, with no sockets."""
    scenario = loading.load(TDL, changes)
    medium, chains, numbers = (
        scenario.channel.open(scenario),
        chains_of(scenario.impairments, scenario),
        itertools.count(1),
    )
    pieces, gains = peers.noise(scenario.devices, 2**16), torch.ones(scenario.devices, dtype=torch.complex64)

    def once():
        frame = frame_for(scenario, samples, next(numbers))
        window = frame.window
        bursts = {
            k: chains[k].transmit(window, window.start, frame.length, chunks(frame, pieces[k])) for k in window.devices
        }
        for chunk, _ in medium.uplink(frame, bursts, gains):
            chunk.cpu()

    with threads(1):
        return samples / seconds(once), len(medium.lags)


def end_point(role, address, samples, barrier, times):
    process.take_over()
    scenario, context = loading.load(TDL), zmq.Context()
    socket = context.socket(zmq.ROUTER if role == "emulator" else zmq.DEALER)
    port = SocketPort(socket, context.socket(zmq.PAIR))
    if role == "emulator":
        socket.router_mandatory = True
        socket.bind(address)
        port.routes = dict.fromkeys(scenario.stations, b"feeder") | {"server": b"drain"}
        emulator = Emulator(scenario, port, MapperCache())
    else:
        socket.routing_id = role.encode()
        socket.connect(address)
        port.routes = dict.fromkeys(scenario.stations, b"")
    pieces = peers.noise(scenario.devices, 2**16)
    for number in range(1, 6):
        frame = frame_for(scenario, samples, number)
        window = frame.window
        barrier.wait()
        started = time.perf_counter()
        if role == "emulator":
            emulator.carry(window)
            assert not emulator.finish().broken
        elif role == "feeder":
            for name, piece in zip(scenario.stations[1:], pieces, strict=True):
                EmulatedRadio(name, port, 1).transmit(window, window.start, frame.length, chunks(frame, piece))
            port.flush()
        else:
            (radio := EmulatedRadio("server", port, 1)).listen(window, window.start, frame.length)
            times.put(sum(chunk.shape[1] for chunk in radio.receive()) / (time.perf_counter() - started))
    barrier.wait()


def over_sockets(samples):
    context = multiprocessing.get_context("spawn")
    barrier, rates = context.Barrier(3), context.Queue()
    with tempfile.TemporaryDirectory() as folder:
        shared = f"ipc://{folder}/data", samples, barrier, rates
        processes = [
            context.Process(target=end_point, args=(role, *shared)) for role in ("emulator", "feeder", "drain")
        ]
        for child in processes:
            child.start()
        measured = [rates.get() for _ in range(5)]
        for child in processes:
            child.join()
    return statistics.median(measured[1:])


def compared(job, ours, peer, theirs):
    return job, rate(ours), peer, *((rate(theirs), f"{ours / theirs:.3g}") if theirs else ("not installed", ""))


def waveform():
    scenario = loading.load({"devices": 1})
    frame = frame_for(scenario, 2_000_000)
    grid, bare = peers.noise(1, frame.window.elements), peers.noise(200, 256)
    mapper = ResourceMapper(frame)
    samples = torch.cat(list(mapper.modulate(grid, 0)))

    def demodulate():
        gathered = ResourceGrid(mapper, 1)
        for block, symbols in frame.demodulate(reader([samples[None]])):
            gathered.put_symbols(block, symbols)

    with threads(1):
        fft = 200 * 320 / seconds(lambda: torch.fft.fft(bare))
        yield compared(
            "Framing and modulation, one core",
            frame.length / seconds(lambda: list(mapper.modulate(grid, 0))),
            "the FFT alone",
            fft,
        )
        yield compared("Demodulation and deframing, one core", frame.length / seconds(demodulate), "the FFT alone", fft)
        for count in (5504, 200_000):
            heard = peers.noise(count) * 0.1
            heard[2000:3280] += sync.beacon(scenario.ofdm, 4)
            taken = seconds(lambda heard=heard: sync.find_beacon(heard, scenario).position)
            yield compared(f"Beacon search in {count:,} samples, one core", count / taken, "the FFT alone", fft)


def rows():
    process.take_over()
    ours, taps = applied({}, 10_000_000)
    sionna, gnuradio = peers.sionna_apply(10, 1, taps), peers.gnuradio(10, taps)
    yield compared("Applying the channel, 10 devices", ours, "Sionna", sionna)
    cached = max(peers.sionna_apply(10, 1, taps, count) for count in (256, 1024, 4096))
    yield compared("The same", ours, "Sionna on bursts that fit the cache", cached)
    yield compared("The emulator process, fed and drained over ZeroMQ", over_sockets(10_000_000), "GNU Radio", gnuradio)
    taken, summary = round_seconds(TDL, {"task": {"kind": "vectors", "length": 1_000_000}, "rounds": 6})
    yield compared("Whole REED rounds of 1,000,000 values, 12 processes", summary["samples"] / taken, "Sionna", sionna)
    for job, changes, samples in (
        ("4 antennas", {"antennas": 4}, 1_000_000),
        ("64 antennas", {"antennas": 64}, 200_000),
        ("100 devices", {"devices": 100}, 500_000),
        ("CDL-C", {"channel.kind": "cdl"}, 2_000_000),
    ):
        theirs = peers.sionna_apply(changes.get("devices", 10), changes.get("antennas", 1), taps)
        yield compared(f"Applying: {job}", applied(changes, samples)[0], "Sionna", theirs)
    theirs = peers.gnuradio(10, taps, cfo=1e-3, clock=1.00002)
    offsets = {"impairments": {"cfo_ppm": 1, "clock_ppm": 20}}
    yield compared("Applying: carrier and clock offsets", applied(offsets, 1_000_000)[0], "GNU Radio", theirs)
    yield compared(
        "Applying: all impairments",
        applied({"impairments": IMPAIRED}, 500_000)[0],
        "GNU Radio, two offsets only",
        theirs,
    )
    if torch.cuda.is_available():
        large = {"devices": 64, "antennas": 64, "ofdm.sample_rate": 30.72e6}
        on_gpu, on_cpu = applied(large | {"compute": "cuda"}, 4_000_000)[0], applied(large, 100_000)[0]
        yield compared("Applying on CUDA: 64 devices, 64 antennas, 30.72 MS/s", on_gpu, "airfed on the CPU", on_cpu)
    yield from waveform()
