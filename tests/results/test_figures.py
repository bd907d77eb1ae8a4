"""Figures say what happened."""

import csv

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import command, vectors

import airfed
from airfed.results.figures.charts import against_rounds
from airfed.results.figures.line_chart import Chart, Line

# The aggregate of one round is nearly zero, and its ratio of error to signal is huge.
UNEVEN = np.array([[[1.0], [3]], [[1], [-1 + 1e-4]], [[0], [0]], [[-2], [-1]]])
NOISY = {"scheme": "inversion", "channel": {"kind": "awgn", "snr_db": 10}}


def total_error_over_total_signal(results):
    truth = UNEVEN.mean(1)
    return np.mean([(result.estimates - truth) ** 2 for result in results]) / np.mean(truth**2)


def test_nmse_is_the_total_error_over_the_total_signal(run, tmp_path):
    result = run(NOISY | {"task": vectors(tmp_path, UNEVEN), "expect": {"nmse": {"max": 0.5, "rounds": "all"}}})
    assert np.nanmean(result.metrics["nmse"]) > 1000
    assert result.summary["nmse"] == pytest.approx(total_error_over_total_signal([result]), rel=1e-5)
    assert result.passed


def test_a_sweeps_nmse_pools_its_seeds(tmp_path):
    keys = NOISY | {"rounds": 1, "task": {"kind": "vectors", "length": 1}}
    sweep = airfed.sweep(keys, {}, seeds=12, out=tmp_path / "sweep")
    mse, nmse = (np.array([result.metrics[name][0] for _, result in sweep.runs]) for name in ("mse", "nmse"))
    assert f"<td>{mse.sum() / (mse / nmse).sum():.4g}</td>" in (sweep.folder / "report.html").read_text()


@pytest.mark.slow
def test_the_last_line_says_which_figures_are_final_and_scores_signs_as_signs(tmp_path):
    done = command("run", "obda", "--set", "rounds=3", "--in-process", "--no-report", "--out", tmp_path)
    result = airfed.Result(tmp_path)
    accuracy, wrong = result.metrics["accuracy"][-1], result.metrics["sign_errors"].mean()
    final = f"final accuracy {accuracy:.4g}, final loss {result.metrics['loss'][-1]:.4g}"
    assert f"Finished 3 rounds: {final}, mean sign_errors {wrong:.4g}\n" in done.stdout
    assert f"Rounds: 3/3 accuracy {accuracy:.4g}  sign_errors" in done.stdout
    assert "mse" not in done.stdout
    assert result.summary["nmse"] == pytest.approx(4 * wrong, abs=0.1)


def test_total_energy_per_device_counts_the_rounds_that_a_device_sits_out(run):
    result = run("quickstart", {"rounds": 5, "participation.fraction": 0.2})
    (curve,) = against_rounds("name", "title", {"run": [result]}, "accuracy", "energy").lines
    assert curve.x[-1] == pytest.approx(np.nansum(result.devices[..., 0]) / 10, rel=1e-5)


@pytest.mark.slow
def test_failed_blocks_show_on_the_terminal_and_in_a_sweeps_tables(tmp_path):
    small = "--set", "task.length=20", "--set", "rounds=1"
    done = command("run", "digital", *small, "--set=channel.snr_db=-20", "--in-process", "--no-report", cwd=tmp_path)
    assert "failed blocks (4 of 4)" in done.stdout
    assert "mean blocks 4, mean failed_blocks 4" in done.stdout
    done = command("sweep", "digital", *small, "--vary=channel.snr_db=-20,20", "--out", tmp_path / "sweep")
    assert [line for line in done.stdout.splitlines() if "failed blocks" in line] == [
        "Events at snr_db=-20: failed blocks (1)"
    ]
    assert "<th>failed_blocks</th>" in (tmp_path / "sweep/report.html").read_text()
    with (tmp_path / "sweep/sweep.csv").open() as file:
        assert [row["failed_blocks"] for row in csv.DictReader(file)] == ["4", "0"]


@pytest.mark.parametrize("x", [[1, 2, 3], ["a", "b", "c"]])
def test_a_confidence_band_on_a_log_axis_reaches_as_low_as_it_is(x):
    axes = Figure().add_subplot()
    line = Line("run", x, np.array([1, 1, 1e-3]), np.array([0.99, 2, 1e-4]))
    Chart("name", "title", "x", "y", [line], log_y=True).draw(axes)
    heights = np.concatenate([path.vertices[:, 1] for path in axes.collections[0].get_paths()])
    assert np.isclose(heights, 0.01).any()
    assert heights.min() < axes.get_ylim()[0]
    assert axes.get_ylim()[0] > 1e-4


@pytest.mark.parametrize(("name", "text"), [("a.json", '{"description": "%s"}'), ("a.yaml", 'description: "%s"')])
def test_an_emoji_in_two_halves_reaches_the_report(run, tmp_path, name, text):
    (tmp_path / name).write_text(text % r"\ud83d\udce1 and a lone \ud83d")
    result = run(tmp_path / name, {"rounds": 1, "task": "vectors", "scheme": "ideal"}, report=True)
    assert "📡 and a lone \ufffd" in (result.folder / "report.html").read_text()
