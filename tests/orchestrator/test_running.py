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
from support import AIRFED, FLAT, alive, assert_same, pids, rounds_in, started, wait_for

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
    "calibrated again": {"csi": "estimated", "channel": FLAT, "calibration": {"interval": 2, "fades": 4}},
    "many antennas": {"scheme": "blind", "antennas": 64, "channel": "cdl", "task": {"kind": "vectors", "length": 9000}},
}


@pytest.mark.parametrize(
    "name",
    [name if name in ("learning", "no oracle") else pytest.param(name, marks=pytest.mark.slow) for name in VARIED],
)
def test_processes_placement_and_resuming_change_nothing(run, name):
    keys = {"rounds": 5, "devices": 4, "task": "vectors"} | VARIED[name]
    reference, part = run(keys), run(keys | {"processes": 3}, {"rounds": 2})
    assert_same(run(keys | {"processes": 3}, out=part.folder, resume=True, in_process=False), reference)
    assert not np.array_equal(run(keys, {"seed": 1, "rounds": 1}).metrics["mse"][0], reference.metrics["mse"][0])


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


@pytest.mark.slow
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
