"""Paired differences and the cost of reaching a level, against numbers that are worked out here."""

import csv
import math

import numpy as np
import pytest
from made_results import HOSTILE, NAN, made_run, made_sweep
from scipy import stats

import airfed
from airfed.results.comparison.differences import difference
from airfed.results.intervals import mean_of, ratio_samples

FIRST = [0.50, 0.70, 0.90, 0.60]
SECOND = [0.52, 0.73, 0.91, 0.62]


def finals(values):
    return [None if value is None else {"accuracy": [0.1, value]} for value in values]


def test_pairing_finds_a_difference_that_the_seeds_spread_would_hide(tmp_path):
    found = airfed.compare(made_sweep(tmp_path, ("a", *finals(FIRST)), ("b", *finals(SECOND))))
    (row,) = found.differences.records
    assert (row["low"], row["high"]) == pytest.approx(tuple(stats.ttest_rel(SECOND, FIRST).confidence_interval()))
    assert found.differences.table.rows == [["b", "accuracy", "4", "0.020 ± 0.013", "higher"]]
    first, second = found.means.records
    assert first["accuracy_high"] == pytest.approx(stats.ttest_1samp(FIRST, 0).confidence_interval().high)
    assert first["accuracy_high"] > second["accuracy"]


def test_a_failed_run_takes_only_its_own_seed_out_of_the_pairs(tmp_path):
    sweep = made_sweep(tmp_path, ("a", *finals([None, *FIRST[1:]])), ("b", *finals([*SECOND[:3], None])))
    differences = airfed.compare(sweep, baseline="b").differences
    (row,) = differences.records
    assert (row["case"], row["seeds"], row["difference"]) == ("a", 2, pytest.approx(-0.02))
    assert differences.table.rows[0][-1] == "unclear"
    assert "did not finish (2)" in differences.caption


def test_cases_are_compared_at_the_same_values_of_other_keys(tmp_path):
    errors = {("reed", 0): 8, ("reed", 10): 4, ("blind", 0): 4, ("blind", 10): 0.4}
    grid = [({"channel.snr_db": snr, "scheme": scheme}, {"mse": mse}) for (scheme, snr), mse in errors.items()]
    sweep = made_sweep(tmp_path, *grid)
    assert airfed.compare(sweep).differences.to_frame()["difference"].tolist() == [-4, -3.6]
    in_db = airfed.compare(sweep, by="snr_db", baseline="10", db=True).differences
    assert in_db.to_frame()["difference"].tolist() == pytest.approx([10 * math.log10(2), 10])
    assert [row[-1] for row in in_db.table.rows] == ["one seed gives no interval"] * 2
    assert not airfed.compare(sweep, only={"scheme": "reed"}).differences.records


def test_with_one_seed_the_trials_give_an_interval_that_holds_for_any_correlation(tmp_path):
    def with_trials(name, mse, sem):
        return [made_run(tmp_path / name, keys={"trials": 4}, mse=mse, mse_sem=sem, mse_running_sem=sem)]

    found = difference(with_trials("a", 3, 0.1), with_trials("b", 1, 0.2), "mse")
    assert found.mean == pytest.approx((2, stats.t.ppf(0.975, 3) * 0.3))
    assert found.interval_from == "trials"


def test_nmse_over_seeds_is_a_ratio_of_totals_whose_interval_covers_the_truth(tmp_path):
    sweep = made_sweep(tmp_path, ("a", {"mse": 1, "mean_square": 1e-6}, {"mse": [2, 3], "mean_square": [4, 6]}))
    assert airfed.compare(sweep, metrics="nmse").means.records[0]["nmse"] == pytest.approx(0.6)
    generator = np.random.default_rng(0)
    signals = generator.gamma(9, 1, (1000, 20))
    errors = signals * generator.gamma(4, 0.125, signals.shape)
    ratio = mean_of(np.array(list(map(ratio_samples, errors, signals))).T)
    assert np.mean(abs(ratio.value - 0.5) < ratio.band) == pytest.approx(0.95, abs=4 * math.sqrt(0.95 * 0.05 / 1000))


@pytest.fixture(scope="module")
def learners(tmp_path_factory):
    costs = {"airtime": [1, 2, 4], "energy": 10, "participants": [2, 1, 2], "loss": [3, 2, 1], "worst": 0}
    dips = {"accuracy": [np.float32(0.9), 0.8, 0.95]} | costs
    late = {"accuracy": [0.5, NAN, 0.92]} | costs
    never = {"accuracy": [0.5, 0.6, 0.7]} | costs
    return made_sweep(tmp_path_factory.mktemp("learners"), ("all", dips, late), (HOSTILE, dips, never))


def test_the_cost_of_a_level_is_a_lower_bound_if_a_seed_never_reaches_it(learners):
    reach = airfed.compare(learners, reach=0.9).reach
    every, some = reach.records
    assert (every["reached"], every["round"], every["total_airtime"], every["total_energy"]) == (2, 2, 4, 17.5)
    assert (some["reached"], some["total_airtime_at_least"]) == (1, 4)
    assert math.isnan(some["total_airtime"]) and math.isnan(some["total_airtime_high"])
    assert reach.table.rows[1] == [HOSTILE, "accuracy ≥ 0.9", "1 of 2", "≥ 2", "≥ 4", "≥ 17.5"]


def test_a_loss_is_reached_from_above_and_an_accuracy_is_chosen_by_default(learners):
    records = airfed.compare(learners, reach=["loss=2.5", "loss>=2.5"], only={"case": "all"}).reach.records
    assert [row["total_airtime"] for row in records] == [3, 1]
    assert learners.comparison.reach.table.rows[0][1] == "accuracy ≥ 0.9"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"reach": 90}, "90% is 0.9"),
        ({"reach": "worst=1"}, "which way worst gets better"),
        ({"reach": "acuracy=0.9"}, "did you mean accuracy"),
        ({"reach": "accuracy>high"}, "write it as"),
        ({"metrics": "los"}, "did you mean loss"),
        ({"baseline": "al"}, "did you mean all"),
        ({"by": "scheme"}, "was not swept"),
    ],
)
def test_what_cannot_be_compared_is_refused(learners, options, reason):
    with pytest.raises(airfed.InputError, match=reason):
        airfed.compare(learners, **options)


def test_files_keep_names_as_text_and_replace_only_their_own(learners, tmp_path):
    found = airfed.compare(learners)
    found.save(tmp_path)
    with (tmp_path / "differences.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["case"], float(row["difference"])) == (f"'{HOSTILE}", pytest.approx(-0.11))
    assert r"\textbackslash{}input" in (tmp_path / "reach.tex").read_text()
    airfed.compare(learners, only={"case": "all"}).save(tmp_path)
    assert not (tmp_path / "differences.tex").exists()
    (tmp_path / "differences.tex").write_text("mine")
    with pytest.raises(airfed.InputError, match="not a table that airfed wrote"):
        found.save(tmp_path)
    assert (tmp_path / "differences.tex").read_text() == "mine"


def test_frames_have_a_row_for_each_round_or_each_run(learners):
    rounds = learners.to_frame()
    assert rounds[["case", "seed", "round", "total_airtime"]].iloc[4].tolist() == ["all", 1, 2, 3]
    runs = learners.to_frame(rounds=False)
    assert runs["accuracy"].tolist() == [0.95, 0.92, 0.95, 0.7]
    assert (runs["airtime"][0], runs["total_airtime"][0]) == (pytest.approx(7 / 3), 7)
    assert learners.runs[0][1].to_frame()["total_energy"].tolist() == [10, 15, 25]


def test_a_sweep_and_a_run_show_themselves_in_a_notebook(learners):
    sweep, run = learners._repr_html_(), learners.runs[1][1]._repr_html_()
    assert "<td>1 of 2</td>" in sweep and "&lt;b&gt;" in sweep and "<b>" not in sweep
    assert "<td>Test accuracy</td><td>0.92</td>" in run
    assert all('src="data:image/png;base64,iVBOR' in page for page in (sweep, run))
