"""The `gnuradio` front end, against real GNU Radio blocks on ipc sockets. No UHD block is ever made."""

import ast
import contextlib
import itertools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, command, decibels, need, started, wait_for

import airfed
from airfed.nodes.radios.gnuradio import radio as flowgraph_radio
from airfed.nodes.radios.gnuradio import tagged_stream
from airfed.nodes.radios.gnuradio.tagged_stream import Message, Tag
from airfed.nodes.radios.gnuradio.timeline import Timeline
from airfed.orchestrator import loading
from airfed.phy.window import Window

SYSTEM_PYTHON = "/usr/bin/python3"
COUNTER = Path(__file__).with_name("counting_flowgraph.py")
CHANNEL = ROOT / "examples/gnuradio_channel.py"
SCENARIO = ROOT / "examples/gnuradio.yaml"
RATE = 50_000
"""That of the counter, and low enough for a busy machine."""
EPOCH = 1_700_000_000 * RATE
WINDOW = Window(1, 0, "payload", 0, (0,), 1, 1)


def need_gnuradio():
    need(Path("/usr/lib/python3/dist-packages/gnuradio").exists(), "Debian's gnuradio")


@contextlib.contextmanager
def flowgraph(script, *arguments):
    """Gives the folder of its sockets, which is short enough for ipc, and its process."""
    need_gnuradio()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        environment = os.environ | {"HOME": folder}
        with started(SYSTEM_PYTHON, "-I", script, folder, *arguments, stderr=None, env=environment) as process:
            wait_for(lambda: Path(folder, "server-rx").exists() or process.poll() is not None)
            yield folder, process


def opened(folder, antennas=1, rate=RATE, name="server"):
    radio = {"kind": "gnuradio", "folder": folder, "backoff_db": 0}
    scenario = loading.load({"antennas": antennas, "ofdm": {"sample_rate": rate}, "radio": radio})
    return contextlib.closing(scenario.radio.open(name, scenario, None))


def heard(radio, start, count):
    radio.listen(WINDOW, start, count)
    return torch.cat(list(radio.receive()), 1).numpy()


def send(radio, samples):
    start = radio.now() + RATE // 2
    radio.transmit(WINDOW, start, len(samples), [samples.to(torch.complex64)])
    return start


def counted(start, count, antennas):
    return np.arange(start, start + count) + 1j * np.arange(antennas)[:, None]


def overflow_after(now):
    """When the counter next loses samples, counted from its epoch."""
    period = 2 * RATE
    return ((now - EPOCH) // period + 1) * period


def channel(*arguments):
    return flowgraph(CHANNEL, "--rate", RATE, *arguments)


def example_channel(folder, devices, antennas):
    """The emulator's section for the example's taps and noise, the latter at the default back-off of 15 dB."""
    device = np.arange(devices)[:, None]
    antenna = np.arange(antennas)
    taps = np.zeros((devices, antennas, 3), np.complex64)
    taps[..., 0] = 0.8**device * np.exp(2j * device * (1 + antenna))
    taps[..., 2] = 0.3 * np.exp(5j * device + 3j * antenna)
    np.save(folder / "taps.npy", taps)
    return {"kind": "file", "file": folder / "taps.npy", "noise_power": 0.01**2 * 10**1.5}


def keys_for(folder, **keys):
    return {"radio.folder": folder, "ofdm.sample_rate": RATE, "sync.max_advance": 256} | keys


def doctor(keys):
    return command("doctor", SCENARIO, *(f"--set={key}={value}" for key, value in keys.items()))


@pytest.mark.parametrize("wiring", ["interleave", "vector"])
def test_two_antennas_have_the_right_time_and_samples_after_an_overflow(wiring):
    arguments = ["--antennas", 2, "--wiring", wiring, "--overflows"]
    with flowgraph(COUNTER, *arguments) as (folder, _), opened(folder, antennas=2) as radio:
        start = overflow_after(radio.now()) + RATE // 2
        samples = heard(radio, EPOCH + start, 5000)
        assert not radio.flush().spoiled
    np.testing.assert_array_equal(samples, counted(start, 5000, 2))


@pytest.mark.slow
def test_an_overflow_within_a_window_spoils_it():
    with flowgraph(COUNTER, "--overflows") as (folder, _), opened(folder) as radio:
        overflow = overflow_after(radio.now() + RATE // 2)
        samples = heard(radio, EPOCH + overflow - 100, RATE // 10 + 200)
        assert radio.flush().spoiled == f"{RATE // 10} samples were lost"
    np.testing.assert_array_equal(samples[:, -100:], counted(overflow + RATE // 10, 100, 1))


@pytest.mark.parametrize("antennas", [1, 2, 3])
@pytest.mark.parametrize("wiring", ["interleave", "vector"])
@pytest.mark.parametrize("lost", [None, 1, 6])
def test_messages_may_be_cut_anywhere_and_lost(antennas, wiring, lost):
    """Time starts at 1000, and jumps by 500 at turn 60."""
    truth = np.concatenate([counted(1000, 60, antennas), counted(1560, 240, antennas)], 1)
    items = truth.T.reshape(-1, 1 if wiring == "interleave" else antennas)
    items_per_turn = len(items) // 300
    tags = [Tag(0, "rx_time", (1, 0.0)), Tag(60 * items_per_turn, "rx_time", (1, 0.56))]
    cuts = [0, 7, 14, 19, 26, 31, 38, 45, 200, 201, len(items)]
    timeline = Timeline(antennas, 1000)
    pieces = []
    for number, (first, last) in enumerate(itertools.pairwise(cuts)):
        if number != lost:
            own_tags = [tag for tag in tags if first <= tag.offset < last]
            pieces += timeline.pieces_of(Message(first, own_tags, items[first:last].ravel()))
    for piece in pieces:
        np.testing.assert_array_equal(piece.samples, counted(piece.time, piece.samples.shape[1], antennas))
    times = np.concatenate([piece.samples[0] for piece in pieces])
    np.testing.assert_array_equal(times[-255:], truth[0, -255:])


def test_time_that_goes_back_is_refused():
    timeline = Timeline(1, 1000)
    for offset in (0, 10, 20):
        timeline.pieces_of(Message(offset, [Tag(offset, "rx_time", (5, offset / 1000))], np.ones(10)))
    with pytest.raises(ValueError, match="restarted"):
        timeline.pieces_of(Message(0, [Tag(0, "rx_time", (0, 0.0))], np.ones(10)))


@pytest.mark.parametrize(
    ("arguments", "keys", "reason"),
    [
        (["--antennas", 2], {}, "vectors of 2 samples, and the node's antennas are 1"),
        (["--no-tags"], {}, "turn on Pass Tags"),
        ([], {"rate": 51_000}, "rx_rate tag says 50000"),
        pytest.param(
            ["--antennas", 2, "--wiring", "interleave"], {}, "antennas .* the node has 1", marks=pytest.mark.slow
        ),
        pytest.param([], {"antennas": 2}, "antennas .* the node has 2", marks=pytest.mark.slow),
    ],
)
def test_a_stream_that_does_not_suit_the_scenario_is_refused(arguments, keys, reason):
    with flowgraph(COUNTER, *arguments) as (folder, _), pytest.raises(airfed.InputError, match=reason):
        opened(folder, **keys)


def test_a_missing_flowgraph_is_named(monkeypatch):
    monkeypatch.setattr(flowgraph_radio, "STARTUP", 0.1)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.raises(airfed.InputError, match="no samples"):
        opened(folder)


def test_a_long_burst_has_the_tags_of_one_burst_and_a_late_one_is_not_sent():
    burst = torch.full((2 * flowgraph_radio.MESSAGE_SAMPLES + 5,), 0.5)
    with flowgraph(COUNTER) as (folder, process), opened(folder) as radio:
        radio.transmit(WINDOW, radio.now() + 10, 1, [torch.tensor([0.25 + 0j])])
        assert radio.flush().late
        start = send(radio, burst)
        assert not radio.flush().spoiled
        printed = (json.loads(line) for line in process.stdout)
        tags = list(itertools.islice(itertools.dropwhile(lambda tag: tag[3] == 0, printed), 3))  # After the warm-up.
    first = tags[0][0]
    assert tags == [
        [first, "tx_sob", True, 0.5],
        [first, "tx_time", [start // RATE, start % RATE / RATE], 0.5],
        [first + len(burst) + 15, "tx_eob", True, 0],
    ]


def test_reports_of_the_usrp_sink_spoil_their_own_window_only():
    events = ["burst_ack", "time_error", "underflow", "burst_ack"]  # The first answers the warm-up.
    statuses = []
    with flowgraph(COUNTER, "--events", *events) as (folder, _), opened(folder) as radio:
        for _ in events:
            send(radio, torch.zeros(10))
            statuses.append(radio.flush())
    late, underflowed, sent, unanswered = statuses
    assert late.late and "radio.lead" in late.spoiled
    assert underflowed.spoiled == "the radio reported an underflow" and not underflowed.late
    assert not sent.spoiled and not sent.counts
    assert unanswered.counts == {"unconfirmed bursts": 1}


def test_a_message_that_is_cut_short_is_refused():
    data = tagged_stream.pack(Message(5, [Tag(6, "tx_time", (7, 0.25))], np.empty(0)))
    assert tagged_stream.unpack(data).tags == [Tag(6, "tx_time", (7, 0.25))]
    for length in range(3, len(data)):
        with pytest.raises(ValueError, match="cut short"):
            tagged_stream.unpack(data[:length])


@pytest.mark.parametrize(
    ("addresses", "reason"),
    [
        (["tcp://radio.invalid:1", "ipc://b"], "loopback"),
        (["ipc://a", "ipc://b", "tcp://radio.invalid:1"], "loopback"),
        (["ipc://a"], "give the addresses"),
    ],
)
def test_addresses_are_checked_before_any_is_used(addresses, reason):
    scenario = loading.load({"radio": {"kind": "gnuradio", "nodes": {"server": addresses}}})
    with pytest.raises(airfed.InputError, match=reason):
        scenario.radio.check(scenario, ["server"])


def test_the_usrp_flowgraph_compiles(tmp_path):
    """The result is only read. Run, it would search the network for radios."""
    need_gnuradio()
    compiler = [SYSTEM_PYTHON, "-I", "/usr/bin/grcc", "--output", tmp_path, ROOT / "examples/usrp.grc"]
    subprocess.run(compiler, check=True, env=os.environ | {"HOME": str(tmp_path)})
    code = ast.unparse(ast.parse((tmp_path / "airfed_usrp.py").read_text()))
    for expected in (
        "self.connect((self.burst_source, 0), (self.usrp_sink, 0))",
        "self.connect((self.usrp_source, 0), (self.stream_sink, 0))",
        "self.msg_connect((self.usrp_sink, 'async_msgs'), (self.report_sink, 'in'))",
        "zeromq.pull_source(gr.sizeof_gr_complex, 1, bursts, 1, True, -1)",
        "zeromq.push_sink(gr.sizeof_gr_complex, 1, stream, 100, True, -1)",
        "zeromq.push_msg_sink(reports, 100, True)",
        "channels=list(range(0, 1))), '')",  # A length tag's name would turn tx_sob and tx_eob off.
        "self.burst_source.set_blkd_input_timer_value(0)",
        "self.usrp_source.set_rx_agc(False, 0)",
        "self.usrp_source.set_gain(rx_gain, 0)",
        "self.usrp_sink.set_gain(tx_gain, 0)",
        "frequency=0, tx_gain=0",
        "if not self.frequency > 0:\n        sys.exit(",
    ):
        assert expected in code
    for block in ("usrp_source", "usrp_sink"):
        assert f"self.{block}.set_samp_rate(rate)" in code
        assert f"self.{block}.set_center_freq(frequency, 0)" in code
    assert code.rindex("snippets_main_after_init(tb)") < code.index("tb.start()")
    assert "Qt" not in code and "set_time_" not in code

    scenario = loading.load(ROOT / "examples/gnuradio-usrp.yaml")
    scenario.radio.check(scenario, scenario.stations)
    assert f"rate={scenario.ofdm.sample_rate}" in code
    assert "bursts={!r}, stream={!r}, reports={!r}".format(*scenario.radio.addresses("server")) in code


@pytest.mark.slow
def test_the_example_channel_keeps_real_time_with_an_epoch_for_each_node():
    """The device joins late, and the server's stream has not waited for it."""
    with channel("--devices", 1) as (folder, _), opened(folder) as server:
        first = server.anchor
        with opened(folder, name="device-0") as device:
            assert (server.now() - device.now()) / RATE == pytest.approx(1000.25, abs=0.2)
        time.sleep(10)
        latest = server.anchor
    assert (latest.time - first.time) / RATE == pytest.approx(latest.host_seconds - first.host_seconds, abs=0.1)


@pytest.mark.slow
def test_learning_on_mixed_front_ends(run):
    with channel() as (folder, _):
        node = {"kind": "gnuradio", "folder": folder}
        radio = {"kind": "mixed", "nodes": {"server": node, "devices": node}}
        result = run(SCENARIO, {"radio": radio, "ofdm.sample_rate": RATE, "rounds": 6}, in_process=False)
    assert result.passed
    assert result.metrics["participants"].max() == 3
    assert not (result.folder / "logs/emulator.log").exists()


@pytest.mark.slow
@pytest.mark.parametrize("wiring", [["--interleave"], []], ids=["interleave", "vector"])
def test_blind_is_as_good_as_in_the_emulator_on_two_antennas(run, tmp_path, wiring):
    with channel("--antennas", 2, "--devices", 2, *wiring) as (folder, _):
        keys = keys_for(folder, antennas=2, devices=2, rounds=4, scheme="blind")
        keys |= {"task": {"kind": "vectors", "length": 1000}, "expect": None}
        result = run(SCENARIO, keys, in_process=False)
    assert result.metrics["participants"].max() == 2
    scenario = keys | {"radio": "emulator", "channel": example_channel(tmp_path, devices=2, antennas=2)}
    del scenario["radio.folder"]
    emulated = run(SCENARIO, scenario)
    assert decibels(result.summary["nmse"] / emulated.summary["nmse"]) == pytest.approx(0, abs=1)


@pytest.mark.slow
def test_the_wrong_number_of_antennas_ends_a_run_and_fails_the_doctor(run):
    with channel("--antennas", 2, "--devices", 1, "--interleave") as (folder, _):
        with pytest.raises((airfed.InputError, airfed.RunError), match=r"antennas .* the node has 1"):
            run(SCENARIO, keys_for(folder, devices=1), in_process=False)
        done = doctor(keys_for(folder, devices=1))
    assert done.returncode == 1
    assert "antennas" in done.stdout


@pytest.mark.slow
def test_the_doctor_passes_the_example_channel():
    with channel("--devices", 2) as (folder, _):
        done = doctor(keys_for(folder, devices=2))
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("node", ["device-1", "server"])
def test_the_doctor_names_a_sink_that_ignores_tx_time(node):
    with channel("--devices", 2, "--ignore-tx-time", node) as (folder, _):
        done = doctor(keys_for(folder, devices=2))
    assert done.returncode == 1
    assert "tx_time" in done.stdout, done.stdout


@pytest.mark.slow
def test_a_device_whose_sink_ignores_tx_time_is_left_out(run):
    with channel("--devices", 2, "--ignore-tx-time", "device-1") as (folder, _):
        result = run(SCENARIO, keys_for(folder, devices=2, rounds=3), in_process=False)
    assert result.metrics["participants"].max() == 1
    assert {event["node"] for event in result.events if "tx_time" in event["detail"]} == {"device-1"}


@pytest.mark.slow
def test_a_run_fails_if_the_servers_sink_ignores_tx_time(run, tmp_path):
    with (
        channel("--devices", 2, "--ignore-tx-time", "server") as (folder, _),
        pytest.raises(airfed.RunError, match="no device was heard"),
    ):
        run(SCENARIO, keys_for(folder, devices=2, rounds=2), in_process=False, out=tmp_path / "run")
    assert "tx_time" in (tmp_path / "run/events.csv").read_text()
