"""A run that ends at a budget is the run of as many rounds as fit."""

import numpy as np
import pytest
from support import assert_same

import airfed
from airfed.orchestrator import loading

VECTORS = {"task": {"kind": "vectors", "length": 50}, "devices": 4, "scheme": "inversion"}
LEARNING = {"task": {"kind": "learning", "model": "linear", "evaluate_every": 100}, "devices": 3}
SITE = {"link_budget": {"tx_power_dbm": 23}, "channel": {"path_loss": {"distances": 300, "reference_loss_db": 40}}}


def spent(result, name):
    return np.cumsum(result.spent_energy if name == "energy" else result.metrics[name])


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        (VECTORS | {"csi": "estimated", "channel": "awgn"}, "airtime"),  # Its first round costs far more than the rest.
        (VECTORS | {"participation": {"stragglers": 0.4}}, "energy"),
        (VECTORS | SITE | {"fidelity": "symbol"}, "joules"),
        (LEARNING, "airtime"),
        (LEARNING | {"fidelity": "symbol"}, "energy"),
    ],
)
def test_it_holds_the_rounds_that_fit_and_tests_the_last(run, keys, name):
    totals = spent(run(keys | {"rounds": 5}), name)
    limit = 0.1 * totals[2] + 0.9 * totals[3]
    ended = run(keys | {"budget": {name: limit}})
    assert ended.status == "finished"
    assert_same(ended, run(keys | {"rounds": 3}))


def test_a_round_that_just_fits_is_kept_and_rounds_end_it_too(run):
    each = run(VECTORS | {"rounds": 1}).summary["airtime"]
    assert run(VECTORS | {"budget": {"airtime": 30 * each}}).summary["rounds"] == 30
    assert run(VECTORS | {"budget": {"airtime": 30 * each}, "rounds": 4}).summary["rounds"] == 4


def test_it_takes_the_place_of_the_rounds_of_a_scenario_that_has_no_budget():
    assert loading.load("quickstart", {"budget.airtime": 1}).rounds == 10**8
    assert loading.load("quickstart", {"budget.airtime": 1, "rounds": 7}).rounds == 7
    assert loading.load({"budget": {"airtime": 2}, "rounds": 7}, {"budget.airtime": 1}).rounds == 7


def test_resuming_raises_it_and_never_lowers_it(run):
    keys = VECTORS | {"record": ["server"]}
    each = run(keys | {"rounds": 1}).summary["airtime"]
    folder = run(keys | {"budget": {"airtime": 2.5 * each}}).folder
    played = []
    run(folder, out=folder, resume=True, on_start=played.append)
    assert not played
    with pytest.raises(airfed.InputError, match="can only raise it"):
        run(folder, {"budget.airtime": each}, out=folder, resume=True)
    resumed = run(folder, {"budget.airtime": 5.5 * each}, out=folder, resume=True)
    assert_same(resumed, run(keys | {"rounds": 5}))
    np.testing.assert_allclose(list(airfed.replay(folder).values()), resumed.estimates, atol=1e-5)


def test_expectations_are_judged_on_the_rounds_that_it_had(run):
    baseline = run(VECTORS | {"rounds": 4})
    budget = {"budget": {"airtime": 4 * baseline.summary["airtime"]}}
    assert run(VECTORS | budget | {"expect": {"mse": {"baseline": baseline.folder}}}).passed
    with pytest.raises(airfed.InputError, match="ends at round 4"):
        run(VECTORS | budget | {"expect": {"mse": {"max": 1, "rounds": [3, 9]}}})


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"budget": {}}, "limits nothing"),
        ({"budget": {"airtime": 1e-9}}, "first round alone takes airtime"),
        ({"budget": {"joules": 1}}, "link_budget"),
        ({"budget": {"airtime": 1}, "scheme": "ideal"}, "never end"),
        ({"budget": {"airtime": 1}, "fidelity": "symbol", "trials": 5}, "each trial"),
    ],
)
def test_one_that_cannot_take_effect_is_refused(run, tmp_path, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        run(VECTORS | keys, out=tmp_path / "out")
    assert not (tmp_path / "out/scenario.yaml").exists()


def test_rounds_that_cost_nothing_do_not_go_on_for_ever(run, tmp_path):
    np.save(tmp_path / "zeros.npy", np.zeros((2, 3)))
    with pytest.raises(airfed.RunError, match="cost nothing"):
        run({"task": {"kind": "vectors", "file": tmp_path / "zeros.npy"}, "scheme": "blind", "budget": {"energy": 1}})
