"""What several test modules share."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from airfed.orchestrator import loading
from airfed.phy.frame import Frame
from airfed.phy.stream import reader
from airfed.phy.window import Window

ROOT = Path(__file__).parents[1]
AIRFED = str(Path(sys.executable).with_name("airfed"))
FLAT = {"coherence": "round", "frequency_correlation": 1}


def need(available, what):
    """Skip a test that lacks a system package, except in CI, which installs them all."""
    if not available:
        (pytest.fail if os.environ.get("AIRFED_REQUIRE_ALL") else pytest.skip)(f"needs {what}")


def decibels(ratio):
    return float(10 * np.log10(float(ratio)))


def error_db(measured, reference):
    measured, reference = np.asarray(measured), np.asarray(reference)
    return decibels((abs(measured - reference) ** 2).sum() / (abs(reference) ** 2).sum() + 1e-30)


def assert_mean(samples, expected, sigmas=4.5):
    """The mean of independent samples is the expected one, within their own standard error."""
    samples = np.asarray(samples).ravel()
    assert abs(samples.mean() - expected) <= sigmas * samples.std() / np.sqrt(len(samples))


def gaussian(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.complex64, generator=torch.Generator().manual_seed(seed))


def vectors(folder, values, **keys):
    """A task that aggregates given numbers."""
    np.save(path := folder / f"values-{len(list(folder.glob('*.npy')))}.npy", values)
    return {"kind": "vectors", "file": str(path), **keys}


def medium_of(**keys):
    scenario = loading.load(keys)
    return scenario, scenario.channel.open(scenario)


def response_of(medium, times):
    """A tap channel's at times in samples, with any travel time: ``[times, antennas, devices, subcarriers]``."""
    responses = getattr(medium, "near", medium).responses
    gains = responses.at(torch.as_tensor(times, dtype=torch.float64)) @ responses.to_subcarriers
    return gains * medium.setup.ofdm.delay(medium.delays(0)) if hasattr(medium, "near") else gains


def payload(scenario, elements, slots=1, round_=1, start=0, csi="none"):
    return Frame(
        scenario, Window(round_, 0, "payload", start, tuple(range(scenario.devices)), slots, elements, False, csi)
    )


def through(medium, frame, samples, chunk=10**9):
    """What the server receives for each device's samples, and the oracle CSI."""
    bursts = {device: reader(own.split(chunk)) for device, own in enumerate(samples)}
    chunks, csi = zip(*medium.uplink(frame, bursts, torch.ones(len(samples), dtype=torch.complex64)), strict=True)
    known = [piece for piece in csi if piece is not None]
    return torch.cat(chunks, 1), torch.cat(known, 2) if known else None


def command(*arguments, timeout=280, **options):
    return subprocess.run([AIRFED, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options)


@contextlib.contextmanager
def started(*arguments, **options):
    """A process that is ended with the block."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*map(str, arguments)], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def rounds_in(folder):
    path = folder / "metrics.csv"
    return path.read_bytes().count(b"\n") - 1 if path.exists() else 0


def pids(folder):
    return {log.stem: int(log.read_text().split()[1]) for log in (folder / "logs").glob("*.log")}


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def assert_same(first, second):
    """Two results differ in nothing but their wall time."""
    assert first.metrics.keys() == second.metrics.keys()
    for name in first.metrics.keys() - {"seconds"}:
        np.testing.assert_array_equal(first.metrics[name], second.metrics[name], err_msg=name)
    for name in ("estimates.npy", "model.safetensors", "devices.npy"):
        if (first.folder / name).exists():
            assert (first.folder / name).read_bytes() == (second.folder / name).read_bytes(), name


RADIOS = {
    "b210": "driver=uhd",
    "x310": "driver=uhd,type=x300,master_clock_rate=184.32e6",
    "limesdr": "driver=lime",
    "bladerf": "driver=bladerf",
}


def lab(*models, args=(), **radio):
    """The keys for a server and its devices on the simulated bench. ``args`` adds to those of single nodes."""
    bindings = Path("/usr/lib/python3/dist-packages").glob(f"_SoapySDR.cpython-3{sys.version_info.minor}-*.so")
    has_packages = any(bindings) and Path("/usr/include/SoapySDR").exists() and shutil.which("g++")
    need(has_packages, "Debian's python3-soapysdr for this Python, libsoapysdr-dev and g++")
    names = ["server", *(f"device-{device}" for device in range(len(models) - 1))]
    nodes = {
        name: {"args": ",".join(filter(None, (RADIOS[model], f"serial={name}", dict(args).get(name))))}
        for name, model in zip(names, models, strict=True)
    }
    common = {"kind": "soapy", "bench": True, "frequency": 2.45e9, "tx_gain_db": 40, "rx_gain_db": 30, "nodes": nodes}
    return {"devices": len(models) - 1, "ofdm": {"sample_rate": 1.92e6}, "radio": common | radio}


OWN_SCHEMES = ROOT / "tests/phy/schemes/own_schemes.py"


def own(name, **keys):
    """The section for a class in that file."""
    return {"kind": f"{OWN_SCHEMES}:{name}", **keys}
