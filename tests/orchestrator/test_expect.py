import numpy as np
import pytest

from airfed.orchestrator.expect import Expectation


@pytest.mark.parametrize(
    ("keys", "passed"),
    [
        ({"min": 4}, True),
        ({"min": 4, "rounds": "all"}, False),
        ({"max": 2, "rounds": [1, 3]}, True),
        ({"max": 2, "rounds": [1, 3], "every": True}, False),
        ({"theory": True}, False),
    ],
)
def test_bounds_apply_to_the_rounds_they_name(keys, passed):
    columns = {"mse": np.array([1.0, 2, 3, 4]), "theory_mse": np.full(4, np.nan)}
    assert [verdict.passed for verdict in Expectation(**keys).judge("mse", columns)] == [passed]


def test_a_wild_regression_cannot_widen_its_own_tolerance(tmp_path):
    (tmp_path / "metrics.csv").write_text("mse\n1\n1\n1\n")
    (verdict,) = Expectation(baseline=tmp_path).judge("mse", {"mse": np.array([100.0, 9000, 400])})
    assert not verdict.passed


def test_resuming_a_finished_run_judges_a_new_expectation(run):
    folder = run("rayleigh").folder
    assert not run("rayleigh", {"expect.mse.max": 1e-9}, out=folder, resume=True).passed


def test_a_comparison_too_noisy_to_fail_does_not_pass():
    (verdict,) = Expectation(theory=True).judge("mse", {"mse": np.array([0.1, 1.9, 1]), "theory_mse": np.ones(3)})
    assert not verdict.passed
