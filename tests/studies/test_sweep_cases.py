"""Sweeps of named cases, from arguments and from a file."""

import shutil

import numpy as np
import pytest
from made_results import sweep_here
from support import ROOT, assert_same

import airfed
from airfed.cli.options import read_cases
from airfed.cli.sweep_output import print_sweep
from airfed.orchestrator import loading
from airfed.studies.sweep_plan import plan_of

TINY = {"rounds": 1, "devices": 2, "fidelity": "symbol", "task": {"kind": "vectors", "length": 4}}
FILE = """
extends: ../base.yaml
channel: {snr_db: 5}
seeds: 2
cases:
  REED, M=2: {scheme: reed, scheme.chips: 2}
  From a file:
    scheme: inversion
    task.file: values.npy
vary:
  power: [1, 4]
"""


@pytest.fixture
def played(monkeypatch):
    return sweep_here(monkeypatch)


def test_a_file_crosses_its_cases_with_its_keys_and_a_case_can_be_added_or_renamed(played, run, tmp_path, capsys):
    (tmp_path / "base.yaml").write_text("{rounds: 1, devices: 2, fidelity: symbol, task: vectors}")
    (tmp_path / "study").mkdir()
    np.save(tmp_path / "study/values.npy", np.ones((2, 3)))
    file = tmp_path / "study/sweep.yaml"
    file.write_text(FILE)
    sweep = airfed.sweep(file, out=tmp_path / "out", report=False)
    assert [(*point.labels.values(), point.seed) for point in sweep.points] == [
        (case, power, seed) for case in ("REED, M=2", "From a file") for power in (1, 4) for seed in (0, 1)
    ]
    keys = {"channel.snr_db": 5, "scheme": {"kind": "reed", "chips": 2}, "power": 4, "seed": 1}
    assert_same(sweep.results({"case": "REED, M=2", "power": 4})[1], run(tmp_path / "base.yaml", keys))
    assert sweep.results({"case": "From a file"})[0].estimates.shape == (1, 3)
    assert "From a file, power=4" in (sweep.folder / "comparison/differences.tex").read_text()
    print_sweep(sweep)
    assert "Each case minus REED, M=2" in capsys.readouterr().out

    played.clear()
    file.write_text(FILE.replace("REED, M=2", "Two chips"))
    sweep = airfed.sweep(file, cases={"Exact": {"scheme": "ideal"}}, out=tmp_path / "out", report=False)
    assert [job.keys["scheme"]["kind"] for job in played] == ["ideal"] * 4
    assert list(sweep.to_frame()["case"].unique()) == ["Two chips", "From a file", "Exact"]


def test_a_case_keeps_the_overrides_and_the_varied_keys_of_its_sections():
    plan = plan_of(TINY, {"a": {"channel": {"snr_db": 3}}}, {"channel": ["rician"]}, None, None)
    (point,) = plan.points({"channel": {"coherence": "round"}})
    channel = loading.load(point.scenario, point.changes).channel
    assert (channel.kind, channel.snr_db, channel.coherence) == ("rician", 3, "round")


def test_cases_get_equal_airtime_and_the_sweep_keeps_its_level(played, tmp_path):
    cases = {"one": {"scheme.chips": 1}, "two": {"scheme.chips": 2}}
    overrides = {"budget.airtime": 1.3e-3, "devices": 2, "fidelity": "symbol"}
    airfed.sweep("quickstart", None, overrides, cases=cases, reach="loss=9", out=tmp_path, report=False)
    found = airfed.compare(tmp_path)
    one, two = found.means.records
    assert one["round"] > two["round"]
    assert all(1.3e-3 / 2 < row["total_airtime"] <= 1.3e-3 for row in (one, two))
    assert [(row["metric"], row["level"], row["round"]) for row in found.reach.records] == [("loss", 9, 1)] * 2


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"cases": ["reed"]}, "give each name its keys"),
        ({"cases": {"a": "reed"}}, "a needs keys"),
        ({"cases": {False: {}}}, "put it in quotes"),
        ({"cases": {"a": {"seed": 1}}}, "all cases get the same"),
        ({"cases": {"A": {"schem": "reed"}}}, "in the case A, schem"),
        ({"cases": {"a": {"channel": {"snr_db": 1}}}, "vary": {"channel.snr_db": [1, 2]}}, "both varied and set"),
        ({"vary": {"power": 2}}, "needs a list"),
        ({"seeds": [1, 2]}, "give how many"),
        ({"seeds": 0}, "from 1 to"),
        ({"reach": 0.9}, "no metric of its own"),
    ],
)
def test_a_faulty_sweep_is_refused_before_anything_is_written(tmp_path, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        airfed.sweep(TINY | keys, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_sweeps_cases_are_not_inherited(tmp_path):
    (tmp_path / "first.yaml").write_text("cases: {A: {}}")
    with pytest.raises(airfed.InputError, match="cases cannot be inherited"):
        airfed.sweep({"extends": tmp_path / "first.yaml"})


def test_the_command_line_names_cases():
    assert read_cases(["K=4={antennas: 4, a.b: 1e-3}", "Plain={}"]) == {
        "K=4": {"antennas": 4, "a.b": 1e-3},
        "Plain": {},
    }
    for texts in (["a=scheme=reed"], ["a={}", "a={power: 2}"]):
        with pytest.raises(airfed.InputError, match="--case"):
            read_cases(texts)


def test_a_sweep_of_the_first_release_is_compared_drawn_and_resumed(played, tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/1/sweep", tmp_path / "old")
    old = airfed.Sweep(folder)
    ideal, reed = ([run.summary["accuracy"] for run in old.results({"scheme": name})] for name in ("ideal", "reed"))
    assert airfed.compare(old).differences.records[0]["difference"] == pytest.approx(np.mean(reed) - np.mean(ideal))
    assert airfed.plot(old, x="energy").axes[0].lines[0].get_ydata()[-1] == pytest.approx(np.mean(ideal))
    overrides = {"rounds": 2, "devices": 2}
    resumed = airfed.sweep("quickstart", {"scheme": ["ideal", "reed"]}, overrides, seeds=3, out=folder, report=False)
    assert [job.keys["seed"] for job in played] == [3, 3]
    assert len(resumed.to_frame()) == 12
