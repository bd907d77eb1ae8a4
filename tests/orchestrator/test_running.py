import json
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from support import AIRFED, FLAT, alive, assert_same, command, pids, rounds_in, started, wait_for

import airfed

EVERYTHING = {
    "timing_offset": 300.5,
    "timing_jitter": 1,
    "cfo_ppm": 5,
    "clock_ppm": 5,
    "phase_noise_hz": 5,
    "iq_gain_db": 0.2,
}
EVERYTHING |= {"amplifier_backoff_db": 9, "converter_bits": 10, "server": {"phase_noise_hz": 1, "converter_bits": 12}}
VARIED = {
    "learning": {
        "task": {"model": "cnn", "algorithm": {"kind": "fedsgd", "optimizer": "adam"}},
        "participation": {"fraction": 0.7},
    },
    "long": {"task": {"kind": "vectors", "length": 120_001}, "channel": {"coherence": "slot", "time_correlation": 0.5}},
    "power control": {
        "scheme": {"kind": "power-control", "policy": "exact"},
        "channel": FLAT | {"time_correlation": 0.9},
        "drift": {"chain_gain_db": 1},
    },
    "no oracle": {
        "scheme": "inversion",
        "csi": "estimated",
        "channel": "tdl",
        "impairments": EVERYTHING,
        "calibration": {"interval": 3, "fades": 4},
    },
    "many antennas": {"scheme": "blind", "antennas": 64, "channel": "cdl", "task": {"kind": "vectors", "length": 9000}},
}


@pytest.mark.parametrize("name", VARIED)
def test_processes_placement_and_resuming_change_nothing(run, name):
    keys = {"rounds": 5, "devices": 4, "task": "vectors"} | VARIED[name]
    reference, part = run(keys), run(keys | {"processes": 3}, {"rounds": 2})
    assert_same(run(keys | {"processes": 3}, out=part.folder, resume=True, in_process=False), reference)
    assert not np.array_equal(run(keys, {"seed": 1, "rounds": 1}).metrics["mse"][0], reference.metrics["mse"][0])


def test_quickstart_from_a_folder_that_shadows_our_names(tmp_path, run):
    for name in ("phy.py", "nodes.py", "orchestrator.py", "airfed.py", "torch.py"):
        (tmp_path / name).write_text("raise SystemExit('shadowed')")
    (tmp_path / "scenarios").mkdir()
    done = command("run", "quickstart", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = airfed.Result(next((tmp_path / "results").iterdir()))
    assert str(result.folder / "report.html") in done.stdout
    assert result.summary["accuracy"] > 0.9
    assert {
        "round",
        "mse",
        "nmse",
        "energy",
        "samples",
        "participants",
        "seconds",
        "accuracy",
        "loss",
    } <= result.metrics.keys()
    assert json.loads((result.folder / "run.json").read_text())["format"] == 1
    assert len(set(pids(result.folder).values())) == 12
    assert not any(map(alive, pids(result.folder).values()))
    assert_same(run(result.folder / "scenario.yaml"), result)


def test_help_imports_nothing_heavy():
    script = "import sys, airfed.cli; print({'torch', 'numpy', 'pydantic', 'zmq'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_list_names_scenarios_and_parts():
    assert {"quickstart", "papers/reed", "power-control", "cdl", "soapy"} <= set(command("list").stdout.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["quickstrat"], "did you mean quickstart"),
        (["quickstart", "--set", "rounds"], "key.path=value"),
        (["rayleigh", "--set", "task.file=no.npy"], "no.npy"),
    ],
)
def test_bad_input_is_status_2_and_one_line(tmp_path, arguments, cause):
    done = command("run", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), done.stdout) == (2, 1, "")
    assert cause in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_failed_expectation_is_status_1(tmp_path):
    done = command("run", "rayleigh", "--set", "expect.mse.max=1e-9", "--in-process", "--no-report", cwd=tmp_path)
    assert (done.returncode, "FAILED" in done.stdout) == (1, True)


def test_a_result_is_never_overwritten(run):
    folder = run("rayleigh", {"rounds": 2}).folder
    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    for overrides, resume, reason in (
        ({"rounds": 2}, False, "already holds"),
        ({"seed": 9}, True, "seed: 9"),
        ({"rounds": 1}, True, "only add"),
    ):
        with pytest.raises(airfed.InputError, match=reason):
            run("rayleigh", overrides, out=folder, resume=resume)
    assert run("rayleigh", {"rounds": 2}, out=folder, resume=True).passed
    assert before == {path: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_a_failing_node_ends_the_run_with_its_own_error(run, tmp_path):
    (tmp_path / "bad.py").write_text(
        "import airfed\n"
        "class Bad(airfed.Scheme):\n"
        "    def encode(self, values, view): return values if (view.round, view.device) != (3, 1) else {}['gone']\n"
        "    def decode(self, grid, view): return grid.real.flatten()\n"
    )
    for in_process in (True, False):
        with pytest.raises(airfed.RunError, match="device-1 failed: KeyError: 'gone'"):
            run(
                {"devices": 2, "task": "vectors", "scheme": f"{tmp_path}/bad.py:Bad"},
                out=tmp_path / str(in_process),
                in_process=in_process,
            )
        result = airfed.Result(tmp_path / str(in_process))
        assert (result.status, len(result.estimates)) == ("failed", 2)
        assert "Traceback" in (result.folder / "logs/device-1.log").read_text()
    assert not any(map(alive, pids(result.folder).values()))


def test_ctrl_c_leaves_no_process_and_keeps_the_finished_rounds(tmp_path):
    with started(
        AIRFED, "run", "rayleigh", "--set", "rounds=1000000", "--out", tmp_path, start_new_session=True
    ) as process:
        wait_for(lambda: rounds_in(tmp_path) > 5)
        family = psutil.Process(process.pid).children(recursive=True)
        (sockets,) = {
            Path(c.laddr).parent for c in psutil.Process(process.pid).net_connections("unix") if "airfed-" in c.laddr
        }
        assert stat.S_IMODE(sockets.stat().st_mode) == 0o700
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(20) == 130
        assert process.stdout.read().endswith(f"airfed run {tmp_path} --resume\n")
    assert not any(alive(child.pid) for child in family)
    assert not sockets.exists()
    result = airfed.Result(tmp_path)
    assert result.status == "interrupted"
    assert len(result.estimates) == len(result.metrics["mse"]) > 5


def test_two_runs_at_once_from_an_unguarded_script(tmp_path):
    (tmp_path / "phy.py").write_text(
        "import airfed\nprint(airfed.run('rayleigh', {'devices': 2}, report=False).folder)"
    )
    with ThreadPoolExecutor() as pool:
        folders = list(
            pool.map(lambda _: subprocess.check_output([sys.executable, "phy.py"], cwd=tmp_path, text=True), range(2))
        )
    assert folders[0] != folders[1]
    assert_same(*(airfed.Result(folder.strip()) for folder in folders))


def test_a_run_leaves_the_callers_torch_as_it_was(run):
    reference = run("quickstart", {"rounds": 2, "channel": "tdl"})
    torch.set_num_threads(2)
    try:
        state = torch.get_rng_state()
        assert_same(run("quickstart", {"rounds": 2, "channel": "tdl"}), reference)
        assert torch.get_num_threads() == 2
        assert torch.equal(torch.get_rng_state(), state)
    finally:
        torch.set_num_threads(1)


def test_doctor_finds_the_offsets_that_the_emulator_was_given():
    settings = "devices=1", "channel=awgn", "impairments={timing_offset: [-300], cfo_ppm: [12]}"
    done = command("doctor", "rayleigh", "--set=channel.snr_db=20", *(f"--set={setting}" for setting in settings))
    assert "timing offset -300 samples" in done.stdout
    assert float(done.stdout.split("Hz (")[1].split()[0]) == pytest.approx(12, abs=0.05)
