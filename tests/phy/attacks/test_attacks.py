import numpy as np
import pytest
from support import assert_mean, assert_same, vectors

import airfed

WEIGHTS = np.array([1.0, 2, 3, 4, 5])
ATTACKERS = [1, 3]
HONEST = [0, 2, 4]
OWN = """
import torch, airfed

class Stale(airfed.Attack):
    def forge(self, vectors, view):
        earlier = view.state.get("earlier", torch.zeros_like(vectors))
        view.state["earlier"] = vectors
        return earlier

class Modest(airfed.Attack):
    def forge(self, vectors, view):
        return 1000 * vectors
    def report(self, report, view):
        return report | {"rms": 0.0}

class Loud(airfed.Attack):
    def burst(self, grid, view):
        return torch.full_like(grid, 1e6)

class Short(airfed.Attack):
    def forge(self, vectors, view):
        return vectors[0]

class Infinite(airfed.Attack):
    def forge(self, vectors, view):
        return vectors / 0

class Peeking(airfed.Scheme):
    def encode(self, values, view):
        return values * len(view.setup.attack.devices)
    def decode(self, grid, view):
        return grid[0, 0].real
    def shape(self, setup, length):
        return 1, length
"""


@pytest.fixture
def values():
    return np.random.default_rng(0).normal(1, 1, (4, 5, 200))


@pytest.fixture
def keys(tmp_path, values):
    task = vectors(tmp_path, values, weights=WEIGHTS.tolist())
    return {"task": task, "scheme": "inversion", "channel": {"kind": "awgn", "noise_power": 0}}


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return lambda name, **keys: {"kind": f"{tmp_path}/own.py:{name}", "devices": ATTACKERS, **keys}


def attackers_part(result, values):
    """The weighted sum of what the attackers sent."""
    return result.estimates * WEIGHTS.sum() - np.einsum("k,rkd->rd", WEIGHTS[HONEST], values[:, HONEST])


@pytest.mark.parametrize("scheme", ["ideal", "inversion"])
def test_flipped_signs_reach_the_estimate_and_not_the_truth(run, keys, values, scheme):
    result = run(keys | {"scheme": scheme, "attack": {"kind": "sign-flip", "devices": ATTACKERS, "scale": 10}})
    flipped = -10 * np.einsum("k,rkd->rd", WEIGHTS[ATTACKERS], values[:, ATTACKERS])
    np.testing.assert_allclose(attackers_part(result, values), flipped, atol=2e-3)
    truth = np.average(values[:, HONEST], axis=1, weights=WEIGHTS[HONEST])
    np.testing.assert_allclose(result.metrics["mse"], ((result.estimates - truth) ** 2).mean(1), rtol=1e-4)
    assert np.isnan(result.metrics["theory_mse"]).all()


def test_colluders_send_one_vector(run, keys, values):
    result = run(keys | {"attack": {"kind": "collude", "devices": ATTACKERS, "scale": 3}})
    expected = -3 * values[:, ATTACKERS].mean(1) * WEIGHTS[ATTACKERS].sum()
    np.testing.assert_allclose(attackers_part(result, values), expected, atol=1e-3)


def test_noise_is_fresh_and_as_strong_as_stated(run, keys, values):
    noise = attackers_part(run(keys | {"attack": {"kind": "noise", "devices": ATTACKERS, "scale": 3}}), values)
    powers = 9 * (values[:, ATTACKERS] ** 2).mean(2) @ WEIGHTS[ATTACKERS] ** 2
    assert_mean(noise**2 / powers[:, None], 1)
    assert_mean(noise[1:] * noise[:-1], 0)


@pytest.mark.parametrize(
    "clean", [{"attack.devices": []}, {"attack": "none"}, {"attack.kind": "None"}, {"attack": None}]
)
def test_an_attack_without_attackers_is_a_clean_run(run, keys, clean):
    assert_same(run(keys | {"attack": {"devices": [1]}}, clean), run(keys))


@pytest.mark.parametrize("power_db", [0, 10])
@pytest.mark.parametrize("name", ["Modest", "Loud"])
def test_no_attacker_exceeds_its_power(run, keys, own, name, power_db):
    result = run(keys | {"attack": own(name, power_db=power_db), "power": 2})
    powers = result.devices[..., 0] / 100
    np.testing.assert_allclose(powers[:, ATTACKERS], 2 * 10 ** (power_db / 10), rtol=1e-4)
    np.testing.assert_allclose(powers[:, HONEST].max(1), 2, rtol=1e-4)  # Their lie has left the scale alone.


@pytest.mark.parametrize(
    "scheme", [{"kind": "reed", "gain": 1}, {"kind": "blind", "alpha": 0.5}, "power-control"], ids=str
)
def test_large_values_buy_no_power_where_the_gain_is_fixed(run, scheme):
    keys = {"scheme": scheme, "task": "vectors", "channel": "awgn", "rounds": 2}
    result = run(keys | {"attack": {"devices": 3, "scale": 1000}})
    np.testing.assert_allclose(result.devices[:, 3, 0], result.metrics["channel_uses"], rtol=1e-4)


def test_more_power_amplifies_what_an_attacker_sends(run, keys, values):
    result = run(keys | {"attack": {"devices": ATTACKERS, "power_db": 20}})
    flipped = -10 * np.einsum("k,rkd->rd", WEIGHTS[ATTACKERS], values[:, ATTACKERS])
    np.testing.assert_allclose(attackers_part(result, values), flipped, atol=2e-3)


def test_an_own_attack_keeps_its_state_through_processes_and_resuming(run, keys, values, own):
    keys |= {"attack": own("Stale", power_db=20), "processes": 2}
    reference = run(keys)
    stale = 10 * np.einsum("k,rkd->rd", WEIGHTS[ATTACKERS], values[:-1, ATTACKERS])
    np.testing.assert_allclose(attackers_part(reference, values)[1:], stale, atol=2e-3)
    assert_same(run(keys, out=run(keys, {"rounds": 2}).folder, resume=True, in_process=False), reference)


def test_a_round_of_attackers_alone_has_no_error(run):
    keys = {"task": "vectors", "devices": 2, "participation": {"fraction": 0.5}, "attack": {"devices": [0]}}
    result = run(keys)
    attacked = np.isfinite(result.devices[:, 0, 0])
    assert 0 < attacked.sum() < len(attacked)
    np.testing.assert_array_equal(np.isnan(result.metrics["mse"]), attacked)
    assert np.isfinite(result.estimates).all()
    assert [event["event"] for event in result.events] == attacked.sum() * ["heard only attackers"]


def test_a_scheme_cannot_see_who_attacks(run, keys, own):
    with pytest.raises(airfed.RunError, match="attack"):
        run(keys | {"scheme": own("Peeking")["kind"], "attack": {"devices": ATTACKERS}})


@pytest.mark.parametrize(
    ("attack", "reason"),
    [
        ("sign-flip", "attack.devices: this key has no default"),
        ({"devices": [5]}, "there is no device 5"),
        ({"devices": [-1]}, "attack.devices"),
        ({"devices": [1, 1]}, "1 is given twice"),
        ({"devices": [0, 1, 2, 3, 4]}, "leave one honest"),
        ({"kind": "signflip", "devices": [1]}, "did you mean sign-flip"),
    ],
)
def test_a_bad_attack_is_refused(run, keys, attack, reason):
    with pytest.raises(airfed.InputError, match=reason):
        run(keys | {"attack": attack})


@pytest.mark.parametrize(("name", "reason"), [("Short", r"shape \[200\], not \[2, 200\]"), ("Infinite", "not finite")])
def test_a_faulty_attack_is_named(run, keys, own, name, reason):
    with pytest.raises(airfed.RunError, match=reason):
        run(keys | {"attack": own(name)})
