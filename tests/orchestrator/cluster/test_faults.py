"""Nothing is lost when something dies."""

import os
import random
import resource
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest
import yaml
from support import AIRFED, alive, assert_same, command, need, pids, rounds_in, started, vectors, wait_for

import airfed
from airfed.orchestrator.cluster import calls

SCRIPTED = """
import os, signal, time, airfed, torch

class Scripted(airfed.Scheme):
    '''Sends its values as they are. In round 2, device 1 does what `fault` says.'''
    fault: str
    def encode(self, values, view):
        if view.round == 2 and view.device == 1 and self.fault == "slow":
            time.sleep(3.5)
        return values
    def decode(self, grid, view):
        time.sleep(0.05)
        return grid.real.flatten()

class Dying(airfed.Emulated):
    def open(self, name, setup, port):
        return (Radio if name == "device-1" else airfed.EmulatedRadio)(name, port, 1)

class Radio(airfed.EmulatedRadio):
    def listen(self, window, start, count):
        if window.round == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        super().listen(window, start, count)

    def transmit(self, window, start, count, chunks):
        def some():
            for number, chunk in enumerate(chunks):
                if window.round == 2 and number == 9:
                    os.kill(os.getpid(), signal.SIGKILL)
                yield chunk
        super().transmit(window, start, count, some())

class Mute(airfed.Emulated):
    def open(self, name, setup, port):
        radio = super().open(name, setup, port)
        if name == "device-1":
            radio.transmit = lambda *burst: None
        return radio

class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(64, 10)
    def forward(self, x):
        if self.training and len(x) == 359:  # Three of four devices have so many samples.
            return super().forward(x.flatten(1))
        if self.training:
            time.sleep(float(os.environ.get("DELAY", 0)))
        return super().forward(x.flatten(1)) * (float(os.environ.get("FACTOR", 1)) if self.training else 1)
"""


@pytest.fixture
def scripted(tmp_path):
    (tmp_path / "scripted.py").write_text(SCRIPTED)
    return f"{tmp_path}/scripted.py"


def plain_sum(tmp_path, scripted, fault, length=100):
    task = vectors(tmp_path, np.array([[1.0], [10], [4]]).repeat(length, 1))
    return {
        "task": task,
        "scheme": {"kind": f"{scripted}:Scripted", "fault": fault},
        "channel": {"kind": "awgn", "noise_power": 0},
    }


def events_of(result):
    return [(int(event["round"]), event["node"], event["event"]) for event in result.events]


def test_death_in_mid_burst_repeats_the_uplink_and_the_device_rejoins(run, tmp_path, scripted):
    result = run(
        plain_sum(tmp_path, scripted, "", 400_000) | {"rounds": 8, "radio": f"{scripted}:Dying"}, in_process=False
    )
    assert {(2, "device-1", "lost"), (2, "server", "discarded an uplink")} <= set(events_of(result))
    assert events_of(result)[-1][1:] == ("device-1", "rejoined")
    assert result.metrics["samples"][1] == 2 * result.metrics["samples"][0]
    np.testing.assert_allclose(result.estimates[[0, 1, -1]], np.array([[5], [2.5], [5]]).repeat(400_000, 1), atol=1e-4)


def test_death_while_listening_for_the_beacon(run, scripted):
    keys = {"rounds": 3, "devices": 4, "processes": 2, "csi": "estimated", "task": "vectors", "channel": "awgn"}
    result = run(keys | {"radio": f"{scripted}:Dying"}, in_process=False)
    assert result.metrics["participants"][:2].tolist() == [4, 2]


def test_diverged_training_fails_also_with_partial_participation(run):
    keys = {"devices": 4, "task": {"model": "mlp", "algorithm": {"lr": 1e6}, "evaluate_every": 100}}
    with pytest.raises(airfed.RunError, match="no device's update is finite"):
        run(keys | {"participation": {"fraction": 0.75}})


@pytest.mark.slow
def test_heartbeats_tell_a_slow_device_from_a_frozen_one(run, tmp_path, scripted):
    def freeze(outcome):
        if outcome.metrics["round"] in (3, 5):
            os.kill(
                pids(tmp_path / "out")["device-2"], signal.SIGSTOP if outcome.metrics["round"] == 3 else signal.SIGCONT
            )

    keys = plain_sum(tmp_path, scripted, "slow") | {"rounds": 30, "participation": {"silence": 2}}
    result = run(keys, in_process=False, out=tmp_path / "out", on_round=freeze)
    assert [event[1:] for event in events_of(result)] == [("device-2", "lost"), ("device-2", "rejoined")]
    assert result.metrics["participants"][[1, 3, -1]].tolist() == [3, 2, 3]


def test_a_burst_that_never_comes_costs_only_its_device(run, scripted, monkeypatch):
    monkeypatch.setattr(calls, "STALL", 1)
    result = run({"rounds": 1, "devices": 3, "task": "vectors", "radio": f"{scripted}:Mute"}, in_process=False)
    assert events_of(result) == [(1, "device-1", "spoiled the payload window"), (1, "server", "discarded an uplink")]
    assert result.metrics["participants"].tolist() == [2]


@pytest.mark.parametrize("in_process", [False, True])
def test_a_late_device_is_dropped_from_the_round(run, scripted, monkeypatch, in_process):
    monkeypatch.setenv("DELAY", "1.5")
    keys = {"rounds": 2, "devices": 4, "task": {"model": f"{scripted}:Model", "algorithm": "fedsgd"}}
    result = run(keys | {"participation": {"deadline": 0.7}}, in_process=in_process)
    assert events_of(result)[0] == (1, "device-0", "late")
    assert result.metrics["participants"].tolist() == [3, 3]


@pytest.mark.slow
def test_a_late_device_does_not_take_those_of_its_process_with_it(run, scripted, monkeypatch):
    monkeypatch.setenv("DELAY", "1.5")
    keys = {"rounds": 2, "devices": 4, "task": {"model": f"{scripted}:Model", "algorithm": "fedsgd"}}
    keys |= {"processes": 1, "participation": {"deadline": 1}}
    result = run(keys, in_process=False)
    assert events_of(result) == [(1, "device-0", "late"), (2, "device-0", "late")]
    assert_same(result, run(keys))


def test_an_update_that_is_not_finite_is_reported_and_left_out(run, scripted, monkeypatch):
    monkeypatch.setenv("FACTOR", "nan")
    result = run({"rounds": 2, "devices": 4, "task": {"model": f"{scripted}:Model", "algorithm": "fedsgd"}})
    assert events_of(result) == [(1, "device-0", "left out"), (2, "device-0", "left out")]
    assert np.isfinite(result.metrics["loss"]).all()


def test_partial_participation_is_unbiased(run, tmp_path):
    keys = {"rounds": 400, "scheme": "ideal", "task": vectors(tmp_path, np.arange(10.0)[:, None])}
    result = run(keys | {"participation": {"fraction": 0.4, "stragglers": 0.1}})
    assert np.nanmean(result.estimates) == pytest.approx(4.5, abs=0.25)
    assert result.summary["participants"] == pytest.approx(3.6, abs=0.12)


KILLED = {
    "extends": "quickstart",
    "rounds": 120,
    "devices": 3,
    "expect": {},
    "task": {"algorithm": {"kind": "fedsgd", "optimizer": "adam", "lr": 0.01}},
}
KILLED |= {"drift": {"power_db": 2}, "calibration": {"interval": 7, "fades": 4}, "impairments": {"phase_noise_hz": 1}}


@pytest.mark.parametrize(
    "seed",
    [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, int(os.environ.get("AIRFED_KILLS", 8))))],
)
def test_a_kill_at_any_moment_loses_nothing(run, tmp_path, seed):
    """AIRFED_KILLS=100 runs the full campaign."""
    dice, out, scenario = random.Random(seed), tmp_path / "out", tmp_path / "killed.yaml"
    victim = ["orchestrator", "server", "emulator", f"device-{dice.randrange(3)}"][seed % 4]
    scenario.write_text(yaml.safe_dump(KILLED))
    with started(AIRFED, "run", scenario, "--out", out, "--no-report") as process:
        moment = dice.choice([0, dice.randrange(1, 90), dice.randrange(1, 90), dice.randrange(1, 90)])
        wait_for(
            lambda: rounds_in(out) >= moment and sum(log.stat().st_size > 0 for log in out.glob("logs/*.log")) == 5
        )
        time.sleep(dice.uniform(0, 0.01))
        family, written = psutil.Process(process.pid).children(recursive=True), (out / "metrics.csv").read_bytes()
        os.kill(process.pid if victim == "orchestrator" else pids(out)[victim], signal.SIGKILL)
        status, output = process.wait(60), process.stdout.read()
    wait_for(lambda: not any(map(alive, [*(child.pid for child in family), *pids(out).values()])), seconds=10)
    assert status == {"orchestrator": -9, "server": 1, "emulator": 1}.get(victim, 0), output
    result = run(scenario, out=out, resume=True)
    assert (out / "metrics.csv").read_bytes().startswith(written)
    assert result.metrics["round"].tolist() == list(range(1, 121))
    if not victim.startswith("device"):
        assert_same(result, run(scenario))


def test_a_write_that_fails_part_way_can_be_resumed(run, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = command("run", "rayleigh", "--in-process", "--out", tmp_path / "out", preexec_fn=limit)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "--resume" in done.stderr
    assert_same(run("rayleigh", out=tmp_path / "out", resume=True), run("rayleigh"))


@pytest.mark.parametrize("kilobytes", [24, 120, 300])
def test_a_full_disk_can_be_resumed(run, tmp_path, kilobytes):
    (disk := tmp_path / "disk").mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs", disk], capture_output=True)
    need(not mounted.returncode, "the right to mount a small file system")
    try:
        with pytest.raises(airfed.RunError, match="No space left"):
            run("rayleigh", {"devices": 2}, out=disk / "out")
        subprocess.run(["mount", "-o", "remount,size=10m", disk], check=True)
        assert_same(run("rayleigh", {"devices": 2}, out=disk / "out", resume=True), run("rayleigh", {"devices": 2}))
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
