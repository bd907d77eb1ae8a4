"""The emulator as a process: a feeder sends it all devices' bursts over ZeroMQ, and a drain takes the server's."""

import multiprocessing
import statistics
import tempfile
import time

import zmq

from airfed.core import process
from airfed.nodes.emulator import Emulator
from airfed.nodes.radios.emulated import EmulatedRadio
from airfed.nodes.transport.ports import SocketPort
from airfed.orchestrator import loading
from airfed.phy.resource_grid import MapperCache
from benchmarks.bursts import chunks, device_waveforms, payload_frame
from benchmarks.jobs import TDL

ROUNDS = 5
"""The first is the warm-up."""
ANTENNAS = 1


def emulator_rate(samples):
    """Samples per second and device, as the drain sees them."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(3)
    rates = context.Queue()
    with tempfile.TemporaryDirectory() as folder:
        address = f"ipc://{folder}/data"
        children = [
            context.Process(target=emulate, args=(address, samples, barrier)),
            context.Process(target=feed, args=(address, samples, barrier)),
            context.Process(target=drain, args=(address, samples, barrier, rates)),
        ]
        for child in children:
            child.start()
        measured = [rates.get() for _ in range(ROUNDS)]
        for child in children:
            child.join()
    return statistics.median(measured[1:])


def frames_in_step(scenario, samples, barrier):
    """The three processes start each round together, and none leaves before all have finished."""
    for round_ in range(1, ROUNDS + 1):
        frame = payload_frame(scenario, samples, round_)
        barrier.wait()
        yield frame
    barrier.wait()


def emulate(address, samples, barrier):
    process.take_over()
    scenario = loading.load(TDL)
    context = zmq.Context()
    socket = context.socket(zmq.ROUTER)
    port = SocketPort(socket, context.socket(zmq.PAIR))
    socket.router_mandatory = True
    socket.bind(address)
    port.routes = dict.fromkeys(scenario.stations, b"feeder") | {"server": b"drain"}
    emulator = Emulator(scenario, port, MapperCache())
    for frame in frames_in_step(scenario, samples, barrier):
        emulator.carry(frame.window)
        assert not emulator.finish().broken


def connect(scenario, address, routing_id):
    context = zmq.Context.instance()
    socket = context.socket(zmq.DEALER)
    port = SocketPort(socket, context.socket(zmq.PAIR))
    socket.routing_id = routing_id
    socket.connect(address)
    port.routes = dict.fromkeys(scenario.stations, b"")
    return port


def feed(address, samples, barrier):
    process.take_over()
    scenario = loading.load(TDL)
    port = connect(scenario, address, b"feeder")
    names = [name for name in scenario.stations if name != "server"]
    waveforms = device_waveforms(scenario)
    for frame in frames_in_step(scenario, samples, barrier):
        for name, waveform in zip(names, waveforms, strict=True):
            radio = EmulatedRadio(name, port, ANTENNAS)
            radio.transmit(frame.window, frame.window.start, frame.length, chunks(frame, waveform))
        port.flush()


def drain(address, samples, barrier, rates):
    process.take_over()
    scenario = loading.load(TDL)
    port = connect(scenario, address, b"drain")
    for frame in frames_in_step(scenario, samples, barrier):
        started = time.perf_counter()
        radio = EmulatedRadio("server", port, ANTENNAS)
        radio.listen(frame.window, frame.window.start, frame.length)
        received = sum(chunk.shape[1] for chunk in radio.receive())
        rates.put(received / (time.perf_counter() - started))
