import csv
import importlib.util
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from support import AIRFED, assert_same, command, free_port, need, started, wait_for

import airfed
from airfed.studies import sweeping

FRAGILE = """
import os, airfed
class Fragile(airfed.Scheme):
    fate: str
    def encode(self, values, view):
        if view.round == 2 and self.fate == "crash":
            os.abort()
        if view.round == 2 and self.fate != "fine":
            raise ValueError(self.fate)
        return values
    def decode(self, grid, view):
        return grid[0, 0].real
"""
HOSTILE = "=<script>$x^{$"


def rows_of(folder):
    with (folder / "sweep.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_sweep_resumes_after_a_kill_and_writes_one_table(run, tmp_path):
    out = tmp_path / "sweep"
    arguments = (
        "sweep",
        "rayleigh",
        "--vary",
        "channel.snr_db=-10,1e1",
        "--vary",
        "scheme=reed,blind",
        "--seeds",
        2,
        "--set",
        "rounds=100",
        "--out",
        out,
    )
    with started(AIRFED, *arguments) as process:
        wait_for(lambda: len(list(out.glob("points/*/glimpse.safetensors"))) >= 3)
        process.send_signal(signal.SIGKILL)
    finished = {
        path: path.read_bytes() for path in out.glob("points/*/metrics.csv") if path.read_text().count("\n") == 101
    }
    assert command(*arguments).returncode == 0
    assert finished == {path: path.read_bytes() for path in finished}
    rows = rows_of(out)
    assert len(rows) == len({(r["channel.snr_db"], r["scheme"], r["seed"], r["round"]) for r in rows}) == 800
    alone = run("rayleigh", {"channel.snr_db": 10, "scheme": "blind", "seed": 1, "rounds": 100})
    assert_same(airfed.Sweep(out).results({"channel.snr_db": 10, "scheme": "blind"})[1], alone)
    assert (out / "figures/mse-channel-snr-db.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(airfed.InputError, match="another sweep"):
        airfed.sweep("rayleigh", {"power": [1]}, out=out)


@pytest.mark.slow
def test_sweep_survives_failed_points_and_users_text_stays_text(tmp_path):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    scenario = {"rounds": 3, "task": "vectors", "scheme": {"kind": f"{tmp_path}/fragile.py:Fragile"}}
    sweep = airfed.sweep(
        scenario, {"scheme.fate": ["crash", HOSTILE, "fine"], "description": [HOSTILE, "b"]}, out=tmp_path / "sweep"
    )
    assert [bool(point.error) for point in sweep.points] == [True] * 4 + [False] * 2
    assert "died" in sweep.points[0].error
    assert {row["scheme.fate"] for row in rows_of(sweep.folder)} == {"crash", f"'{HOSTILE}", "fine"}
    for page in (sweep.folder / "report.html", airfed.report(sweep.runs[0][1].folder)):
        assert "<script>" not in page.read_text()
        assert "&lt;script&gt;" in page.read_text()


@pytest.mark.slow
def test_sweep_on_a_dask_cluster(run, tmp_path):
    need(importlib.util.find_spec("distributed"), "the cluster extra")
    dask, port = Path(sys.executable).with_name("dask"), free_port()
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with (
        started(dask, "scheduler", "--port", port, *local, stdout=None),
        started(dask, "worker", f"tcp://127.0.0.1:{port}", "--no-nanny", "--nthreads", 2, *local, stdout=None),
    ):
        sweep = airfed.sweep(
            "rayleigh",
            {"scheme.chips": np.arange(1, 4)},
            out=tmp_path / "sweep",
            scheduler=f"tcp://127.0.0.1:{port}",
            report=False,
        )
    assert_same(sweep.results({"scheme.chips": 3})[0], run("rayleigh", {"scheme.chips": 3}))


def test_numpy_arrays_are_values_like_lists(tmp_path, monkeypatch):
    monkeypatch.setattr(sweeping, "run_here", lambda jobs, workers: iter(()))
    weights = np.array([[1.0, 2.0], [2.0, 1.0]])
    done = airfed.sweep({"task": "vectors", "devices": 2}, {"task.weights": weights}, out=tmp_path, report=False)
    assert [point.labels["task.weights"] for point in done.points] == [[1, 2], [2, 1]]
