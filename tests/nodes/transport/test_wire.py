"""The protocol on real sockets."""

import tempfile
import threading

import numpy as np
import pytest
import torch
import zmq
from hypothesis import given
from hypothesis import strategies as st
from support import gaussian

from airfed.nodes.transport import ports, wire
from airfed.nodes.transport.ports import BrokenStreamError, Chunk, InterruptError, SocketPort
from airfed.phy.window import Window


def chunk(number=0, last=False, window=(2, 0), samples=None, station="device-0"):
    return Chunk(station, window, number, last, 0, 8, gaussian(4, seed=number) if samples is None else samples)


@pytest.fixture(scope="module")
def sockets():
    with zmq.Context() as context, tempfile.TemporaryDirectory(dir="/tmp") as folder:
        router, dealer, control, orchestrator = map(context.socket, (zmq.ROUTER, zmq.DEALER, zmq.PAIR, zmq.PAIR))
        dealer.routing_id = b"token"
        for listener, caller, name in ((router, dealer, "data"), (orchestrator, control, "control")):
            listener.bind(f"ipc://{folder}/{name}")
            caller.connect(f"ipc://{folder}/{name}")
        yield router, dealer, control, orchestrator
        context.destroy(0)


def fresh_port(sockets):
    router, dealer, control, _ = sockets
    for socket in (router, dealer, control):
        while socket.poll(3):
            socket.recv_multipart()
    port = SocketPort(router, control)
    port.routes = {"device-0": b"token", "device-1": b"another"}
    return port, dealer


def test_large_arrays_are_not_copied():
    samples = gaussian(10_000)
    frames = wire.encode([samples, samples])
    assert len(frames) == 3
    assert all(array.data_ptr() == samples.data_ptr() for array in wire.decode(frames, list[torch.Tensor]))


def test_another_version_is_named():
    with pytest.raises(wire.VersionError, match="version 9"):
        wire.decode([b"airfed\x09", b""], Chunk)


@given(st.integers(0, 2), st.integers(0, 60), st.binary(max_size=8), st.integers(0, 8))
def test_a_damaged_message_is_a_protocol_error_or_a_well_formed_one(part, at, junk, removed):
    frames = [bytes(frame) for frame in wire.encode(chunk())]
    frames[part] = frames[part][:at] + junk + frames[part][at + removed :]
    try:
        message = wire.decode(frames, Chunk)
    except wire.ProtocolError:
        return
    assert isinstance(message, Chunk)
    assert message.samples is None or isinstance(message.samples, torch.Tensor)


@st.composite
def bad_frames(draw):
    frames = [bytes(frame) for frame in wire.encode(chunk(1, True))]
    kind, part = (
        draw(st.sampled_from(["truncated", "oversized", "missing", "stale", "repeated", "foreign"])),
        draw(st.integers(0, 2)),
    )
    if kind == "truncated":
        frames[part] = frames[part][: draw(st.integers(0, len(frames[part]) - 1))]
    elif kind == "oversized":
        frames[part] += bytes(draw(st.integers(1, 5000)))
    elif kind == "missing":
        del frames[part]
    else:
        frames = wire.encode(
            {"stale": chunk(1, window=(1, 5)), "repeated": chunk(0), "foreign": chunk(station="device-1")}[kind]
        )
    return frames


@given(st.lists(bad_frames(), max_size=5))
def test_bad_frames_are_counted_and_the_stream_goes_on(sockets, bad):
    port, dealer = fresh_port(sockets)
    for frames in (wire.encode(chunk(0)), *bad, wire.encode(chunk(1, True))):
        dealer.send_multipart(frames)
    received = [piece.samples for piece in port.receive("device-0", (2, 0))]
    assert torch.equal(torch.cat(received), torch.cat([chunk(0).samples, chunk(1).samples]))
    assert port.rejected == len(bad)


@given(st.integers(0, 7), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_a_frame_that_is_not_finite_breaks_only_its_stream(sockets, position, value):
    (port, dealer), samples = fresh_port(sockets), gaussian(4)
    torch.view_as_real(samples).view(-1)[position] = value
    wire.send(dealer, chunk(samples=samples))
    with pytest.raises(BrokenStreamError, match="finite"):
        list(port.receive("device-0", (2, 0)))
    wire.send(dealer, chunk(last=True, window=(2, 1)))
    assert len(list(port.receive("device-0", (2, 1)))) == port.rejected == 1


def test_a_sender_waits_for_credit_until_the_orchestrator_moves_on(sockets):
    fresh_port(sockets)
    _, dealer, control, orchestrator = sockets
    sender, made = SocketPort(dealer, control), []
    sender.send("device-0", (made.append(number) or chunk(number) for number in range(100)))
    threading.Timer(0.5, orchestrator.send, [b""]).start()
    with pytest.raises(InterruptError):
        sender.flush()
    assert len(made) == ports.CREDIT
    with pytest.raises(InterruptError):
        list(sender.receive("device-0", (3, 0)))


def test_an_argument_that_many_calls_share_is_sent_and_built_once():
    window = Window(1, 0, "payload", 0, tuple(range(1000)), 1, 1)
    calls = [wire.Call(f"device-{device}", "transmit", (window, device / 2)) for device in window.devices]
    frames = wire.encode(wire.Request.of(0, calls))
    assert sum(map(len, frames)) < 50 * len(calls)
    request = wire.decode(frames, wire.Request)
    arguments = wire.Arguments(request)
    first, last = (arguments.of(request.calls[index], (Window, float)) for index in (0, -1))
    assert last == [window, 499.5]
    assert first[0] is last[0]


FAULTY_RADIO = """
import airfed, torch
from airfed.nodes.transport import ports, wire

class Faulty(airfed.Emulated):
    def open(self, name, setup, port):
        return (Radio if name == "device-1" else airfed.EmulatedRadio)(name, port, 1)

class Radio(airfed.EmulatedRadio):
    def transmit(self, window, start, count, chunks):
        if window.round == 2:
            self.port.socket.send_multipart([wire.MAGIC + bytes([wire.VERSION]), b"\\x98"])
            wire.send(self.port.socket, ports.Chunk(self.name, (1, 0), 0, True, 0, 0))
        if window.round == 3:
            chunks = [piece * torch.nan for piece in chunks]
        if window.round == 4:
            chunks = [piece.repeat(2) for piece in chunks]
        super().transmit(window, start, count, chunks)
"""


def test_a_run_goes_on_past_bad_frames(run, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_RADIO)
    keys = {"rounds": 5, "devices": 3, "task": "vectors"}
    result = run(keys | {"radio": f"{tmp_path}/faulty.py:Faulty"}, in_process=False)
    assert result.metrics["participants"].tolist() == [3, 3, 2, 2, 3]
    assert result.metrics["samples"][2] == 2 * result.metrics["samples"][0]
    counted = {
        int(event["round"]): int(event["detail"]) for event in result.events if event["event"] == "rejected frames"
    }
    assert counted == {2: 2, 3: 1, 4: 1}
    np.testing.assert_array_equal(result.estimates[[0, 1, 4]], run(keys).estimates[[0, 1, 4]])
