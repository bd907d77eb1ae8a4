import numpy as np
import pytest
from support import vectors

import airfed

VALUES = np.random.default_rng(0).uniform(0.5, 3, (3, 50))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, VALUES.mean(0)),
        ({"weights": [1, 0, 3]}, (VALUES[0] + 3 * VALUES[2]) / 4),
        ({"function": "weighted-sum", "weights": [2, -1, 0.5]}, [2, -1, 0.5] @ VALUES),
        ({"function": "geometric-mean"}, VALUES.prod(0) ** (1 / 3)),
        ({"function": "rms"}, np.sqrt((VALUES**2).mean(0))),
        ({"function": "polynomial", "coefficients": [1, 0, -2]}, (1 - 2 * VALUES**2).sum(0)),
    ],
)
def test_functions_are_computed_over_the_air(run, tmp_path, keys, expected):
    result = run(
        {
            "rounds": 1,
            "task": vectors(tmp_path, VALUES, **keys),
            "scheme": "inversion",
            "channel": {"kind": "awgn", "snr_db": 80},
        }
    )
    np.testing.assert_allclose(result.estimates[0], expected, atol=5e-3)
    assert result.summary["mse"] == pytest.approx(((result.estimates[0] - expected) ** 2).mean(), rel=0.05)


def test_a_file_may_hold_each_rounds_values(run, tmp_path):
    values = np.arange(24.0).reshape(4, 2, 3)
    np.testing.assert_allclose(run({"task": vectors(tmp_path, values), "scheme": "ideal"}).estimates, values.mean(1))


@pytest.mark.parametrize(
    ("values", "keys", "reason"),
    [
        (np.array([[1, np.inf]]), {}, r"inf at \[0, 1\]"),
        (np.array([[np.nan, 1]]), {}, "not finite"),
        (np.ones(3), {}, "shape"),
        (np.ones((2, 2), complex), {}, "real numbers"),
        (np.ones((2, 2)), {"devices": 3}, "2 rows"),
        (np.ones((2, 2, 2)), {"rounds": 3}, "holds only 2"),
    ],
)
def test_unusable_arrays_are_refused(run, tmp_path, values, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        run({"task": vectors(tmp_path, values)} | keys)


def test_a_function_that_overflows_fails_the_run(run):
    with pytest.raises(airfed.RunError, match="not finite"):
        run({"task": {"kind": "vectors", "function": "geometric-mean", "mean": 20}, "channel": {"snr_db": -40}})
