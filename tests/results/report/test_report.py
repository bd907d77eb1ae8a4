"""A report says what happened, and draws only what says something."""

import csv
import json
import shutil

import numpy as np
import pytest
from support import ROOT, own, vectors

import airfed
from airfed.results import wording
from airfed.results.report.sections import comparison_sections, run_sections, sweep_sections
from airfed.results.sweep import Point, write_sweep

SMALL = {"devices": 2, "rounds": 3, "task": {"kind": "vectors", "length": 20}, "scheme": "inversion"}
STORED = sorted(path.parent for path in (ROOT / "tests/stored").rglob("run.json"))
ECHO = """
import torch
import airfed

class Echo(airfed.TapChannel):
    def paths(self, setup):
        def gains(seconds):
            return torch.tensor([1, 0.5j]).expand(len(seconds), setup.devices, setup.antennas, 2)

        return airfed.Paths(gains, delays=torch.tensor([[0, 16 / 7.68e6]] * setup.devices, dtype=torch.float64))
"""


def drawings_of(result):
    return {drawing.name: drawing for section in run_sections(result) for drawing in section.drawings}


def facts_of(section):
    return {fact.name: fact.value for fact in section.facts}


def test_a_report_is_self_contained_and_saves_each_figure_with_its_data(run):
    result = run(SMALL | {"channel": {"kind": "awgn"}, "scheme": own("Plain")}, report=True)
    page = (result.folder / "report.html").read_text()
    names = {"mse-round", "estimate", "spectrum", "grid", "power"}
    saved = {path.name for path in (result.folder / "figures").iterdir()}
    assert saved == {f"{name}.{suffix}" for name in names for suffix in ("png", "pdf", "csv")}
    assert page.count("src=") == page.count('src="data:image/png') == len(names)
    with (result.folder / "figures/estimate.csv").open() as file:
        drawn = [float(row["Estimate"]) for row in csv.DictReader(file)]
    np.testing.assert_allclose(drawn, result.estimates[-1], rtol=1e-6)


def test_the_opening_gives_the_error_and_the_costs_in_units(play, tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 20))
    result = play(**SMALL | {"task": vectors(tmp_path, values), "channel": {"kind": "awgn", "snr_db": 10}})
    level_db = 10 * np.log10(np.mean((result.estimates - values.mean(0)) ** 2) / np.mean(values.mean(0) ** 2))
    opening = run_sections(result)[0]
    assert "2 devices aggregate vectors with the inversion scheme over the awgn channel." in opening.text
    assert f"has played 3 rounds. The aggregate's error was {-level_db:.1f} dB below its signal." in opening.text
    assert facts_of(opening)["Total airtime"] == "125 µs"  # Three symbols of 320 samples at 7.68 MS/s.
    assert not opening.warnings


def test_the_opening_knows_a_budget_and_a_suspect_error(play):
    keys = {key: value for key, value in SMALL.items() if key != "rounds"}
    opening = run_sections(play(**keys, budget={"airtime": 1e-4}, impairments={"random_phase": True}))[0]
    assert "has played 2 rounds, and spent 83% of its budget of 100 µs of airtime." in opening.text
    assert "airfed explain" in opening.warnings[0]


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [(0.99996, "s", "1 s"), (-48210, "Hz", "-48.2 kHz"), (-0.0, "J", "0 J"), (3e-16, "J", "3e-16 J")],
)
def test_a_quantity_gets_its_prefix_after_rounding(value, unit, text):
    assert wording.quantity(value, unit) == text


def test_only_what_differs_or_changes_is_drawn(play):
    assert not drawings_of(play(**SMALL | {"scheme": "ideal"}))
    plain = drawings_of(play(**SMALL)).keys()
    assert not plain & {"drift", "links", "events", "participants", "response", "timing", "carrier"}
    assert drawings_of(play(**SMALL, drift={"power_db": 3, "time": 0.1})).keys() - plain >= {"drift"}
    unequal = drawings_of(play(**SMALL, channel={"gains_db": [0, -6], "snr_db": 20}))
    assert unequal.keys() - plain - {"power"} == {"links"}
    assert [snr_db for _, snr_db in unequal["links"].rows[1:]] == pytest.approx([20, 14], abs=1e-4)


def test_the_timeline_has_each_rounds_events(play):
    result = play(**SMALL | {"devices": 4, "rounds": 8, "participation": {"stragglers": 0.3}})
    missing = {number: 4 - count for number, count in enumerate(result.metrics["participants"], 1) if count < 4}
    timeline = drawings_of(result)["events"].rows[1:]
    assert missing and {round_: times for kind, round_, times in timeline if kind == "straggled"} == missing


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
def test_the_response_and_the_delays_are_those_of_the_paths(play, tmp_path, fidelity):
    (tmp_path / "echo.py").write_text(ECHO)
    result = play(**SMALL, channel=f"{tmp_path}/echo.py:Echo", fidelity=fidelity)
    subcarriers = np.delete(np.arange(-96, 97), 96)
    expected = 1 + 0.5j * np.exp(-2j * np.pi * 16 * subcarriers / 256)
    np.testing.assert_allclose(np.load(result.folder / "response.npy"), [expected] * 2, atol=1e-4)
    delays_us, levels_db = np.array(drawings_of(result)["delays"].rows[1:]).T
    later = delays_us > 1
    assert delays_us[levels_db.argmax()] == 0
    assert delays_us[later][levels_db[later].argmax()] == pytest.approx(16 / 7.68)
    assert levels_db[later].max() == pytest.approx(-6.02, abs=0.2)


def test_timing_and_carrier_estimates_find_the_offsets_and_resume_exactly(run):
    offsets = {"timing_offset": [300, -120], "cfo_ppm": [5, -2]}
    keys = SMALL | {"scheme": "reed", "csi": "estimated", "channel": "awgn", "impairments": offsets}
    keys |= {"calibration": {"fades": 2}, "participation": {"fraction": 0.5}, "rounds": 5}
    result = run(keys)
    estimates = np.load(result.folder / "sync.npy")
    sent = np.isfinite(result.devices[..., 0])
    np.testing.assert_array_equal(np.isfinite(estimates).all(2), sent)
    np.testing.assert_allclose(np.nanmean(estimates[..., 0], 0), [300, -120], atol=0.5)
    np.testing.assert_allclose(np.nanmean(estimates[..., 1], 0), [17500, -7000], atol=50)
    (section,) = (section for section in run_sections(result) if section.title == "Timing and carrier")
    assert [row[2] for row in section.tables[0].rows] == ["39.1 µs", "-15.6 µs"]
    assert {drawing.name for drawing in section.drawings} == {"timing", "carrier"}

    folder = run(keys, {"rounds": 2}).folder
    run(keys, out=folder, resume=True)
    assert (folder / "sync.npy").read_bytes() == (result.folder / "sync.npy").read_bytes()


def test_a_stored_run_that_is_resumed_has_estimates_for_its_new_rounds(run, tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/1/estimated", tmp_path / "old")
    run(folder, {"rounds": 3}, out=folder, resume=True)
    assert np.isfinite(np.load(folder / "sync.npy")).all((1, 2)).tolist() == [False, False, True]


@pytest.mark.parametrize("folder", STORED, ids=lambda path: path.name)
def test_a_stored_run_has_its_opening_and_its_spectrum(folder):
    result = airfed.Result(folder)
    assert f"has played {result.summary['rounds']} round" in run_sections(result)[0].text
    assert ("spectrum" in drawings_of(result)) == (result.scenario["scheme"]["kind"] != "ideal")


def test_a_run_that_never_ended_is_reported_from_its_rounds(play):
    folder = play(**SMALL | {"scheme": "ideal"}).folder
    described = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(described | {"status": "running", "summary": {"rounds": 0}}))
    page = airfed.report(folder).read_text()
    assert "has played 3 rounds. It had not ended when this was written. The aggregate had no error" in page


def test_the_causes_that_explain_has_found_are_shown(play):
    result = play(**SMALL)
    (result.folder / "explain.csv").write_text("cause,gain_db\nnoise,12.34\nunequal links,-0.01\n")
    assert run_sections(result)[1].tables[0].rows == [["noise", "12.3 dB"], ["unequal links", "0.0 dB"]]


def test_a_sweep_and_a_comparison_open_with_their_two_ends(play, tmp_path):
    results = [play(**SMALL, channel={"kind": "awgn", "snr_db": snr_db}) for snr_db in (10, 30, 20)]
    worst, best, _ = (f"{10 * np.log10(result.summary['nmse']):.1f} dB" for result in results)
    points = [Point({"channel.snr_db": own.scenario["channel"]["snr_db"]}, 0, own.folder.name) for own in results]
    write_sweep(tmp_path, [*points, Point({"channel.snr_db": 40}, 0, "gone", "it broke")])
    text = sweep_sections(airfed.Sweep(tmp_path))[0].text
    assert "The sweep has 4 runs on 1 seed, and 1 did not finish. It varies channel.snr_db." in text
    assert f"ranges from {best} (snr_db=30.0) to {worst} (snr_db=10.0)." in text
    assert f"ranges from {best} (run-1) to {worst} (run-0)." in comparison_sections(results)[0].text
    assert "1 run did not finish" in comparison_sections([airfed.Sweep(tmp_path), results[0]])[0].text
