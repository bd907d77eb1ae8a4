"""Starting many nodes."""

import resource

import pytest
from support import command

from airfed.orchestrator import experiment, loading

MANY = "run", "rayleigh", "--no-report", "--set=rounds=1", "--set=task.length=4"


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "processes"), [(9000, 2), (10_000, 1)])
def test_thousands_of_devices_start_and_stay_alive(run, devices, processes):
    """Their names fill a pipe several times over."""
    changes = {"devices": devices, "processes": processes, "rounds": 1, "task.length": 4, "participation.silence": 2}
    result = run("rayleigh", changes, in_process=False)
    assert result.events == []
    assert result.metrics["participants"].tolist() == [devices]


@pytest.mark.parametrize(
    ("keys", "processes"),
    [
        ({"devices": 32}, 32),
        ({"devices": 33}, 6),
        ({"devices": 100, "participation.deadline": 1}, 100),
        ({"devices": 101, "participation.deadline": 1}, 6),
        ({"devices": 100, "processes": 50}, 50),
    ],
)
def test_many_devices_share_two_processes_for_each_core(monkeypatch, keys, processes):
    monkeypatch.setattr(experiment, "cores", lambda: 3)
    groups = experiment.Experiment.of(loading.load("rayleigh", keys), in_process=True).groups()
    assert len(groups) == processes
    assert [device for group in groups for device in group] == list(range(keys["devices"]))


def limited(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.slow
def test_more_connections_than_the_soft_limit_on_open_files(tmp_path):
    done = command(*MANY, "--set=devices=30", "--out", tmp_path / "out", preexec_fn=limited(64, 1024))
    assert done.returncode == 0, done.stderr


def test_more_connections_than_the_hard_limit_are_refused(tmp_path):
    done = command(*MANY, "--set=devices=30", "--out", tmp_path / "out", preexec_fn=limited(64, 64))
    assert done.returncode == 2
    assert "ulimit -n" in done.stderr
