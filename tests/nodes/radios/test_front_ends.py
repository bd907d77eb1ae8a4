"""Every front end, on the real SoapySDR bindings and a real GNU Radio flowgraph. Nothing here looks for hardware."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, command, gaussian, need, started

import airfed
from airfed.nodes.emulator import Emulator
from airfed.nodes.radios import tagged_stream
from airfed.nodes.transport.ports import MemoryPort
from airfed.orchestrator import loading
from airfed.phy.resource_grid import MapperCache
from airfed.phy.window import Window

DEBIAN = Path("/usr/lib/python3/dist-packages")
SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.fixture(scope="session")
def bindings(tmp_path_factory):
    extension = list(DEBIAN.glob(f"_SoapySDR.cpython-{sys.version_info.major}{sys.version_info.minor}-*.so"))
    need(
        extension and Path("/usr/include/SoapySDR").exists() and shutil.which("g++"),
        "Debian's python3-soapysdr for this Python, libsoapysdr-dev and g++",
    )
    folder = tmp_path_factory.mktemp("soapy")
    for file in (DEBIAN / "SoapySDR.py", *extension):
        (folder / file.name).symlink_to(file)
    (modules := folder / "modules").mkdir()
    source = Path(__file__).with_name("bench_driver.cpp")
    subprocess.run(
        ["g++", "-std=c++17", "-O1", "-shared", "-fPIC", source, "-lSoapySDR", "-o", modules / "bench.so"], check=True
    )
    with pytest.MonkeyPatch.context() as patch:
        # With its root moved, SoapySDR loads no module but this one, so no driver can search the network.
        patch.setenv("SOAPY_SDR_ROOT", str(folder))
        patch.setenv("SOAPY_SDR_PLUGIN_PATH", str(modules))
        patch.setenv("PYTHONPATH", str(folder), os.pathsep)
        patch.syspath_prepend(folder)
        yield


@pytest.fixture
def soapy(bindings, tmp_path):
    def scenario(devices=3, faults=(), **settings):
        roles = {"server": "role=server"} | {f"device-{k}": f"role=device,gain={0.8**k}" for k in range(devices)}
        nodes = {
            name: {"args": f"driver=bench,air={tmp_path}/air,{role},{dict(faults).get(name, 'short=0')}"}
            for name, role in roles.items()
        }
        radio = {"kind": "soapy", "frequency": 100e6, "tx_gain_db": 0, "rx_gain_db": 0, "lead": 0.15, "nodes": nodes}
        return {"devices": devices, "ofdm": {"sample_rate": 250e3}, "sync": {"search": 8000}, "radio": radio | settings}

    return scenario


@contextlib.contextmanager
def flowgraph(devices):
    need((DEBIAN / "gnuradio").exists(), "Debian's gnuradio")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        arguments = ROOT / "examples/gnuradio_channel.py", folder, "--devices", devices
        with started(SYSTEM_PYTHON, "-I", *arguments, stdout=None, env=os.environ | {"HOME": folder}):
            yield folder


@pytest.fixture(params=["emulator", "soapy", "gnuradio"])
def radios(request):
    """A server's radio, two devices' radios, and what has to happen for a window to pass."""
    with contextlib.ExitStack() as stack:
        keys, up, down = {"devices": 2, "channel": "awgn"}, {}, {}
        if request.param == "soapy":
            keys = request.getfixturevalue("soapy")(
                2, dict.fromkeys(["server", "device-0"], "short=1"), time="external"
            )
        elif request.param == "gnuradio":
            radio = {"kind": "gnuradio", "folder": stack.enter_context(flowgraph(2))}
            keys = {"devices": 2, "ofdm": {"sample_rate": 250e3}, "radio": radio}
        scenario = loading.load(keys)
        with ThreadPoolExecutor(3) as pool:
            opened = list(
                pool.map(lambda name: scenario.radio.open(name, scenario, MemoryPort(up, down)), scenario.stations)
            )
        for radio in opened:
            stack.callback(radio.close)
        yield (
            *opened,
            (lambda window: None) if scenario.live else Emulator(scenario, MemoryPort(down, up), MapperCache()).carry,
        )


def test_every_front_end_adds_timed_bursts(radios):
    server, *devices, carry = radios
    before = server.now()
    window = Window(1, 0, "payload", before + 150_000, (0, 1), 1, 192 * 4)
    bursts = gaussian(2, 1280) * 0.5
    server.listen(window, window.start, 1280)
    for radio, burst, delay in zip(devices, bursts, (20, 45), strict=True):
        radio.transmit(window, window.start + delay, 1280, burst.split(500))
    carry(window)
    heard = torch.cat(list(server.receive()), 1)
    assert heard.shape == (1, 1280)
    assert heard.dtype == torch.complex64
    assert [radio.flush().spoiled for radio in (server, *devices)] == ["", "", ""]
    assert server.now() >= window.start + 1280
    # A real channel may add a fixed delay, and a carrier offset, which a product of neighbours removes.
    received, sent = ((x[:, 1:] * x[:, :-1].conj()).numpy() for x in (heard, bursts))
    lags = [np.abs(np.correlate(received[0], own, "full")).argmax() - 1278 for own in sent]
    assert lags[1] - lags[0] == 25
    assert abs(lags[0] - 20) <= 8


def test_learning_survives_the_faults_of_soapy_radios(soapy, run):
    faults = {"server": "short=1,overflow_at=5", "device-0": "short=1", "device-1": "short=1,late_at=4"}
    result = run(
        "quickstart", soapy(faults=faults) | {"rounds": 6, "antennas": 2, "record": ["server"]}, in_process=False
    )
    events = {(event["node"], event["event"]) for event in result.events}
    assert {
        ("server", "overflows"),
        ("device-1", "late commands"),
        ("device-0", "timeouts"),
        ("server", "discarded an uplink"),
    } <= events
    assert result.metrics["participants"][1] == 2
    assert result.metrics["participants"].max() == 3
    assert result.summary["accuracy"] > 0.85
    assert len(airfed.replay(result.folder)) == 6


def test_coherent_scheme_on_soapy_radios_with_a_shared_pulse(soapy, run):
    keys = soapy(time="external", clock="external") | {"rounds": 2, "scheme": "inversion", "task": {"kind": "vectors"}}
    assert run(keys, in_process=False).summary["nmse"] < 0.01


def test_doctor_sounds_each_link(soapy, tmp_path):
    (tmp_path / "lab.json").write_text(json.dumps(soapy(2, clock="external")))
    done = command("doctor", tmp_path / "lab.json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "reference locked" in done.stdout
    strong, weak = (float(line.split("SNR")[2].split()[0]) for line in done.stdout.splitlines() if ": link" in line)
    assert strong == pytest.approx(10 * np.log10(10**-1.5 / 8e-6), abs=0.5)
    assert strong - weak == pytest.approx(-20 * np.log10(0.8), abs=0.3)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("no_time=1", "no hardware time"), ("fixed_rate=1", "SampleRate"), ("unlocked=1", "does not lock")],
)
def test_unfit_soapy_radio_is_refused(soapy, fault, reason):
    scenario = loading.load(soapy(1, {"server": fault}, clock="external"))
    with pytest.raises(airfed.InputError, match=reason):
        scenario.radio.open("server", scenario, None)


def test_clipping_is_counted_and_a_late_burst_is_not_sent(soapy):
    scenario = loading.load(soapy(1, backoff_db=0))
    radio, window = scenario.radio.open("device-0", scenario, None), Window(1, 0, "payload", 0, (0,), 1, 1)
    radio.transmit(window, radio.now() + 25_000, 3, [torch.tensor([0.5, 2, -3j])])
    assert radio.flush().counts == {"clipped samples": 2}
    radio.transmit(window, radio.now() - 1, 1, [torch.tensor([0.5j])])
    assert "radio.lead" in radio.flush().spoiled


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"csi": "oracle"}, "only the emulator has an oracle"),
        ({"radio.tx_gain_db": None}, "radio.tx_gain_db"),
        ({"radio": "soapy", "radio.frequency": None}, "radio.frequency"),
        ({"radio.nodes.server.args": "serial=1"}, "driver="),
        ({"devices": 3}, "device-2 has no radio"),
        ({"radio": {"kind": "mixed", "nodes": {"server": "emulator"}}}, "radio.nodes"),
    ],
)
def test_hardware_needs_explicit_settings(run, changes, reason):
    with pytest.raises(airfed.InputError, match=reason):
        run(ROOT / "examples/usrp.yaml", changes, in_process=False)


def test_gnuradio_streams_stay_on_this_machine():
    scenario = loading.load({"radio": {"kind": "gnuradio", "nodes": {"server": ["tcp://radio.invalid:1", "ipc://b"]}}})
    with pytest.raises(airfed.InputError, match="loopback"):
        scenario.radio.check(scenario, ["server"])


def test_learning_through_a_gnuradio_flowgraph(run):
    with flowgraph(3) as folder:
        radio = {
            "kind": "mixed",
            "nodes": {name: {"kind": "gnuradio", "folder": folder} for name in ("server", "devices")},
        }
        result = run(ROOT / "examples/gnuradio.yaml", {"radio": radio, "rounds": 5}, in_process=False)
    assert result.passed
    assert result.metrics["participants"].mean() > 2
    assert not (result.folder / "logs/emulator.log").exists()


def test_tags_are_serialised_as_gnuradio_does():
    need((DEBIAN / "gnuradio").exists(), "Debian's gnuradio")
    script = "import pmt; print(pmt.serialize_str(pmt.make_tuple(pmt.from_uint64(7), pmt.from_double(.25))).hex())"
    theirs = bytes.fromhex(subprocess.check_output([SYSTEM_PYTHON, "-I", "-c", script], text=True))
    message = tagged_stream.pack(5, [(6, "tx_time", (7, 0.25))], np.ones(2))
    assert theirs in message
    assert tagged_stream.unpack(message)[:2] == (5, [(6, "tx_time", (7, 0.25))])
    with pytest.raises(ValueError, match="Pass Tags"):
        tagged_stream.unpack(np.ones(8, np.complex64).tobytes())
