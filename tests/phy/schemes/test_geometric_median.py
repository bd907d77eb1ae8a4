"""The geometric median against Weiszfeld's iteration and SciPy's optimiser, and under attack."""

import numpy as np
import pytest
import torch
from scipy import optimize
from support import FLAT, assert_mean, vectors

import airfed

RANDOM = np.random.default_rng
WEIGHTS = np.array([3, 1, 2, 5, 4]) / 15
GAINS_DB = [0, -60, -25, 10, -5]
SIGN_FLIP = {"kind": "sign-flip", "devices": [2, 6], "scale": 10}


def median(**keys):
    return {"kind": "geometric-median", **keys}


def rms(values, axis=None):
    return np.sqrt(np.mean(np.square(values, dtype=float), axis))


def weiszfeld(points, weights, steps, heard=True):
    """The textbook iteration from zero, among the devices that are ``heard``. ν is a quarter of 1/Σβ."""
    estimate = np.zeros(points.shape[1])
    nu = np.quantile(rms(points, 1), 0.5, weights=weights, method="inverted_cdf") / 4
    weights = weights * heard / np.sum(weights * heard)
    for _ in range(steps):
        betas = weights / np.maximum(nu, rms(points - estimate, 1))
        estimate = betas @ points / betas.sum()
        nu = 1 / betas.sum() / 4
    return estimate


def true_median(points, weights):
    def cost(point):
        distances = np.linalg.norm(point - points, axis=1)
        return weights @ distances, (weights / distances) @ (point - points)

    return optimize.minimize(cost, weights @ points, jac=True, method="L-BFGS-B", tol=1e-14).x


def scattered(length):
    """Five devices' values, of which one lies far out."""
    return RANDOM(length).normal(1, 1, (5, length)) * np.array([1, 1, -8, 1, 2])[:, None]


@pytest.mark.parametrize("length", [1, 301])
@pytest.mark.parametrize(
    ("csi", "channel"),
    [("oracle", {"kind": "awgn"}), ("oracle", {}), ("estimated", {"kind": "awgn"}), ("estimated", FLAT)],
    ids=["oracle", "oracle-fading", "estimated", "estimated-fading"],
)
def test_without_noise_it_is_weiszfelds_iteration_step_for_step(run, tmp_path, csi, channel, length):
    points = scattered(length)
    keys = {
        "rounds": 1,
        "csi": csi,
        "task": vectors(tmp_path, points, weights=WEIGHTS.tolist()),
        "channel": channel | {"noise_power": 0, "gains_db": [0, -10, 5, 2, -3]},
    }
    for steps in (1, 2, 3, 6):
        result = run(keys | {"scheme": median(exchanges=steps, threshold=1e-6)})
        assert result.summary["exchanges"] == steps
        np.testing.assert_allclose(result.estimates[0], weiszfeld(points, WEIGHTS, steps), atol=1e-4)


def test_on_flat_fading_it_is_the_iteration_among_those_that_sent(run, tmp_path):
    points = scattered(20)
    task = vectors(tmp_path, points, weights=WEIGHTS.tolist())
    result = run({"rounds": 12, "task": task, "scheme": median(threshold=0.3), "channel": FLAT | {"noise_power": 0}})
    sent = result.devices[..., 0] > 0
    assert (~sent).any(1).sum() >= 6
    for estimate, heard in zip(result.estimates, sent, strict=True):
        np.testing.assert_allclose(estimate, weiszfeld(points, WEIGHTS, 6, heard), atol=1e-4)


@pytest.mark.parametrize("csi", ["oracle", "estimated"])
@pytest.mark.parametrize("weights", [WEIGHTS, np.array([0.6, 0.1, 0.1, 0.1, 0.1])], ids=["between", "at a device"])
def test_enough_exchanges_reach_the_true_median(run, tmp_path, csi, weights):
    points = scattered(9)
    task = vectors(tmp_path, points, weights=weights.tolist())
    keys = {"rounds": 1, "csi": csi, "task": task, "channel": {"kind": "awgn", "noise_power": 0}}
    estimate = run(keys | {"scheme": median(exchanges=40)}).estimates[0]
    np.testing.assert_allclose(estimate, true_median(points, weights), atol=1e-4)


@pytest.mark.parametrize("size", [1e-20, 1e-6, 1e20])
def test_values_of_any_size_on_links_70_db_apart(run, tmp_path, size):
    points = scattered(7)
    task = vectors(tmp_path, size * points, weights=WEIGHTS.tolist())
    channel = {"kind": "awgn", "snr_db": 160, "gains_db": GAINS_DB}
    estimate = run({"rounds": 1, "task": task, "scheme": median(), "channel": channel}).estimates[0]
    np.testing.assert_allclose(estimate / size, weiszfeld(points, WEIGHTS, 6), atol=1e-4)


@pytest.mark.parametrize("length", [1, 200])
def test_it_gets_from_zero_to_readings_that_lie_close_together(run, tmp_path, length):
    readings = RANDOM(0).normal(20, 0.1, (10, 10, length))
    result = run({"task": vectors(tmp_path, readings), "scheme": median(), "attack": SIGN_FLIP})
    assert result.summary["mse"] < 0.1**2  # Better than one honest sensor's own reading.


def test_it_starts_at_the_mean_that_the_task_states(run):
    task = {"kind": "vectors", "length": 200, "mean": 1000, "std": 0.1}
    result = run({"rounds": 2, "task": task, "scheme": median(exchanges=1), "attack": SIGN_FLIP})
    assert result.summary["mse"] < 0.1**2


def test_each_segment_has_a_median_close_to_that_of_the_whole(run, tmp_path):
    points = scattered(12_000) * np.linspace(0.1, 2, 12_000)  # As a model's layers differ in size.
    task = vectors(tmp_path, points, weights=WEIGHTS.tolist())
    channel = {"kind": "awgn", "noise_power": 0}
    result = run({"rounds": 1, "csi": "estimated", "task": task, "scheme": median(), "channel": channel})
    whole = weiszfeld(points, WEIGHTS, 6)
    assert result.summary["segments"] > 1
    assert rms(result.estimates[0] - whole) < 0.02 * rms(whole)


@pytest.mark.parametrize("channel", [{"kind": "awgn"}, {}, FLAT], ids=["awgn", "fading", "flat"])
def test_the_largest_symbols_take_the_power_budget_and_no_more(run, tmp_path, channel):
    """In a first step this close to `smoothing: 1`, one device's pull and ν·β are both at their bound."""
    task = vectors(tmp_path, np.array([[0.0, 0, 5]]))
    keys = {"rounds": 60, "power": 2, "task": task, "scheme": median(exchanges=1, smoothing=1 - 1e-9)}
    result = run(keys | {"channel": channel | {"gains_db": -20}})
    energies = result.devices[:, 0, 0]
    energies = energies[energies > 0]
    budget = 2 * (3 + 64) / 2  # Half of the last element is padding.
    if channel:
        np.testing.assert_allclose(energies, budget, rtol=1e-4)
    else:
        assert_mean(energies, budget)


def test_only_the_first_exchange_reports_on_the_values(run):
    result = run({"rounds": 1, "devices": 4, "task": {"kind": "vectors", "length": 100}, "scheme": median()})
    gains_shares_and_plans = 6 * (4 * 2 + 2)
    assert result.summary["control_bits"] == 32 * (gains_shares_and_plans + 4)
    assert result.summary["broadcast_bits"] == 32 * 5 * 100
    assert result.summary["channel_uses"] == 6 * (100 + 64) / 2


@pytest.mark.parametrize("length", [1, 500])
@pytest.mark.parametrize("snr_db", [-15, -60])
def test_in_strong_noise_it_is_hardly_worse_than_its_start(run, snr_db, length):
    keys = {"rounds": 20 if length == 1 else 2, "task": {"kind": "vectors", "length": length}, "scheme": median()}
    result = run(keys | {"channel": {"snr_db": snr_db}})
    assert result.summary["nmse"] < 2


def test_in_noise_more_exchanges_average_it_away(run):
    keys = {"rounds": 2, "task": {"kind": "vectors", "length": 2000}, "channel": {"kind": "awgn", "snr_db": -10}}
    few, many = (run(keys | {"scheme": median(exchanges=steps)}).summary["nmse"] for steps in (1, 6))
    assert many < few / 2


class Liar(airfed.Attack):
    """Keeps its own values, and says ``claim`` in every report."""

    claim: str

    def report(self, report, view):
        return dict.fromkeys(report, float(self.claim))


class Jammer(airfed.Attack):
    """Claims the worst channel, and spends all its power on the pull or on ν·β, in phase."""

    pull: float = 0
    beta: float = 0

    def report(self, report, view):
        return report | {"gain": 1e30}

    def burst(self, grid, view):
        symbols = torch.full((2 * grid.numel(),), self.beta)
        symbols[: view.length] = self.pull
        return 1e6 * airfed.pack(symbols) * view.channel.conj()


@pytest.fixture
def attacked(run, tmp_path):
    """The RMS error for readings of 1 ± 0.3, when two of ten devices attack."""
    task = vectors(tmp_path, RANDOM(1).normal(1, 0.3, (1, 10, 1000)))

    def attacked(scheme, kind, **keys):
        kind = kind if kind in airfed.Attack.kinds else f"{__file__}:{kind}"
        attack = {"kind": kind, "devices": [2, 6], **keys}
        return np.sqrt(run({"task": task, "scheme": scheme, "attack": attack}).summary["mse"])

    return attacked


@pytest.mark.parametrize("kind", ["sign-flip", "collude", "noise"])
def test_large_values_neither_drag_it_away_nor_silence_the_others(attacked, kind):
    # With a share α of attackers, the median is within α/√(1 − 2α) = 0.26 deviations of a wide cloud's centre.
    assert attacked(median(), kind, scale=1e12) < 0.35 * 0.3
    assert attacked("inversion", kind, scale=1e12) > 1e10


@pytest.mark.parametrize("claim", ["0", "-1e30", "inf", "nan"])
def test_false_reports_do_not_silence_the_others(attacked, claim):
    assert attacked(median(), "Liar", claim=claim) < 0.35 * 0.3


def test_a_false_report_silences_inversion(attacked):
    assert attacked("inversion", "Liar", claim="1e30") > 0.9


@pytest.mark.parametrize("burst", [{"pull": -1}, {"beta": 1}, {"beta": -1}, {"pull": -1, "beta": -1}], ids=str)
def test_no_burst_moves_it_further_than_two_median_distances_a_step(attacked, burst):
    distance = np.hypot(1, 0.3)
    assert attacked(median(), "Jammer", power_db=60, **burst) < (2 * 6 + 1) * distance


def test_attackers_alone_in_a_round_leave_the_estimate_finite(run):
    attack = {"kind": f"{__file__}:Liar", "devices": [0, 1], "claim": "1e300"}
    keys = {"rounds": 6, "devices": 3, "task": "vectors", "scheme": median(), "participation": {"fraction": 0.34}}
    assert np.isfinite(run(keys | {"attack": attack}).estimates).all()


@pytest.mark.parametrize("keys", [{"threshold": 0}, {"exchanges": 0}, {"exchanges": 1001}, {"smoothing": 1}], ids=str)
def test_keys_out_of_range_are_refused(run, keys):
    with pytest.raises(airfed.InputError, match=f"scheme.{next(iter(keys))}"):
        run({"scheme": median(**keys)})


@pytest.mark.slow
@pytest.mark.parametrize("csi", ["oracle", "estimated"])
def test_it_learns_where_sign_flips_ruin_inversion(run, csi):
    def accuracy(scheme, attack):
        keys = {"extends": "quickstart", "rounds": 15, "csi": csi, "scheme": scheme, "attack": attack, "expect": {}}
        return run(keys | {"channel": {"kind": "tdl", "speed": 0.5, "snr_db": 20}}).metrics["accuracy"][-1]

    assert accuracy(median(), SIGN_FLIP) > accuracy("inversion", None) - 0.03
    assert accuracy("inversion", SIGN_FLIP) < 0.2
