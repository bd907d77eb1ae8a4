"""A healthy run stays alive and gives the same results, however it is paused or kept busy."""

import contextlib
import os
import signal
import sys
import time

import psutil
import pytest
import yaml
from support import AIRFED, assert_same, free_port, started, wait_for

import airfed

PLUGINS = """
import ctypes, os, pathlib, time, airfed, torch

HERE = pathlib.Path(__file__).parent

def hold_gil(seconds):
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))

def once(name):
    '''True for the first to ask in any process.'''
    try:
        (HERE / name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True

def in_a_node():
    return os.getpid() != int(os.environ["ORCHESTRATOR"])

class Slow(torch.nn.Linear):
    '''The first of four devices has 360 samples, and is slow once.'''
    def __init__(self):
        super().__init__(64, 10)
    def forward(self, x):
        if self.training and len(x) == 360 and once("computing"):
            if "GIL" in os.environ:
                hold_gil(float(os.environ["GIL"]))
            for _ in range(int(os.environ.get("NAPS", 0))):
                time.sleep(0.05)
        return super().forward(x.flatten(1))

class Greedy(torch.nn.Linear):
    '''Holds the GIL in a device that trains, and in the server that tests.'''
    def __init__(self):
        super().__init__(64, 10)
    def forward(self, x):
        if in_a_node() and once(f"training-{self.training}"):
            hold_gil(4.5)
        return super().forward(x.flatten(1))

class GreedyRadio(airfed.Emulated):
    def open(self, name, setup, port):
        if in_a_node() and name == "device-1":
            hold_gil(13)
        return super().open(name, setup, port)

class GreedyChannel(airfed.Channel.kinds["awgn"]):
    def open(self, setup):
        medium = super().open(setup)
        uplink = medium.uplink
        def greedy(*arguments):
            if in_a_node() and once("emulating"):
                hold_gil(4.5)
            return uplink(*arguments)
        medium.uplink = greedy
        return medium
"""

IMPATIENT = """
from airfed.cli import main
from airfed.orchestrator.cluster import calls, membership, processes

calls.STALL = calls.REACH = membership.PARTITION = processes.LONELY = 2
main()
"""
"""The command, with limits that a short pause exceeds."""


@pytest.fixture
def plugins(tmp_path):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    return tmp_path / "plugins.py"


def learning(model, **participation):
    task = {"model": model, "algorithm": "fedsgd"}
    return {"rounds": 3, "devices": 4, "task": task, "participation": {"silence": 2, **participation}}


@contextlib.contextmanager
def running(tmp_path, keys, *options):
    (tmp_path / "scenario.yaml").write_text(yaml.safe_dump(keys))
    arguments = "run", tmp_path / "scenario.yaml", "--out", tmp_path / "out", "--no-report", *options
    with started(sys.executable, "-c", IMPATIENT, *arguments) as process:
        yield process
        assert process.wait(60) == 0, process.stdout.read()


def pause(processes, seconds, apart=0.0):
    """Stop the processes, and wake the first of them ``apart`` seconds before the others."""
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(seconds)
        processes[0].send_signal(signal.SIGCONT)
        time.sleep(apart)
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


@pytest.mark.slow
@pytest.mark.parametrize("first", ["orchestrator", "a device"])
def test_a_pause_of_all_processes_changes_nothing(run, tmp_path, plugins, monkeypatch, first):
    monkeypatch.setenv("NAPS", "6")
    keys = learning(f"{plugins}:Slow", deadline=1.5)
    with running(tmp_path, keys) as process:
        wait_for((tmp_path / "computing").exists)
        children = psutil.Process(process.pid).children(recursive=True)
        if first == "orchestrator":
            pause([process, *children], seconds=6, apart=3)
        else:
            pause([*reversed(children), process], seconds=3, apart=3)
    result = airfed.Result(tmp_path / "out")
    assert result.events == []
    assert_same(result, run(keys))


@pytest.mark.slow
def test_a_pause_of_the_orchestrator_alone_changes_nothing(run, tmp_path, plugins, monkeypatch):
    """As with Ctrl-Z. The device that is late ends its work during the pause, and must still be late."""
    monkeypatch.setenv("NAPS", "40")
    keys = learning(f"{plugins}:Slow", deadline=1.5)
    address = f"tcp://127.0.0.1:{free_port()}"
    with started(AIRFED, "node", "server", "--connect", address, "--allow", plugins) as server:
        with running(tmp_path, keys, "--listen", address, "--remote", "server") as process:
            wait_for((tmp_path / "computing").exists)
            pause([process], seconds=10)
        assert server.wait(10) == 0
    result = airfed.Result(tmp_path / "out")
    assert [(event["node"], event["event"]) for event in result.events] == [("device-0", "late")]
    (tmp_path / "computing").unlink()
    assert_same(result, run(keys))


@pytest.mark.slow
def test_a_pause_does_not_count_against_the_deadline_in_process(tmp_path, plugins, monkeypatch):
    monkeypatch.setenv("NAPS", "6")
    with running(tmp_path, learning(f"{plugins}:Slow", deadline=1.5), "--in-process") as process:
        wait_for((tmp_path / "computing").exists)
        pause([process], seconds=2)
    assert airfed.Result(tmp_path / "out").events == []


def test_holding_the_gil_does_count_against_the_deadline_in_process(run, plugins, monkeypatch):
    monkeypatch.setenv("GIL", "1.5")
    result = run(learning(f"{plugins}:Slow", deadline=1))
    assert result.metrics["participants"].tolist() == [3, 4, 4]


@pytest.mark.slow
def test_nodes_that_hold_the_gil_are_not_dead(run, plugins, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR", str(os.getpid()))
    keys = learning(f"{plugins}:Greedy") | {"radio": f"{plugins}:GreedyRadio", "channel": f"{plugins}:GreedyChannel"}
    result = run(keys, in_process=False)
    assert {"training-True", "training-False", "emulating"} <= {path.name for path in plugins.parent.iterdir()}
    assert result.events == []
    assert_same(result, run(keys))
