"""The draws of long runs, which come from compiled code and not from torch."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy import stats

from airfed.core import rng
from airfed.core.batching import for_each_row

SIGMAS = 4.5


def in_batch(members, draw):
    with rng.in_bulk():
        return for_each_row(lambda _: draw(), torch.zeros(members))


def test_a_large_batch_is_gaussian_out_to_its_tails():
    random = rng.generator(0, "test")
    values = in_batch(2001, lambda: rng.normal((1999,), random, mean=3, deviation=2)).flatten().numpy()
    edges = np.array([-np.inf, *np.linspace(-4.5, 4.5, 181), np.inf])
    counts, _ = np.histogram((values - 3) / 2, edges)
    assert stats.chisquare(counts, np.diff(stats.norm.cdf(edges)) * len(values)).pvalue > 1e-4


def test_deep_fades_are_as_frequent_as_rayleigh_has_them():
    random = rng.generator(0, "test")
    powers = in_batch(1000, lambda: rng.complex_normal((2000,), random, 4.0)).abs().square().flatten().numpy() / 4
    edges = np.array([0, *np.logspace(-5, 1, 25), np.inf])
    counts, _ = np.histogram(powers, edges)
    assert stats.chisquare(counts, np.diff(stats.expon.cdf(edges)) * len(powers)).pvalue > 1e-4


@pytest.mark.parametrize("power", [1, 2])
def test_no_draw_tells_of_another_at_any_distance_or_in_the_next_call(power):
    random = rng.generator(0, "test")
    values = torch.cat([in_batch(2, lambda: rng.normal((2**18,), random)).flatten() for _ in range(2)])
    values = values.double() ** power
    standardised = (values - values.mean()) / values.std()
    correlations = torch.fft.irfft(torch.fft.rfft(standardised).abs().square())[1:] / len(values)
    assert correlations.abs().max() < 6.5 / math.sqrt(len(values))  # The largest of a million is near 5.


def test_nested_batches_get_all_phases_evenly_and_independently():
    random = rng.generator(0, "test")
    phasors = in_batch(301, lambda: in_batch(31, lambda: rng.phasors(33, random)))
    assert torch.allclose(phasors.abs(), torch.tensor(1.0))
    places = (phasors.angle() * (256 / (2 * math.pi))).round().long() % 256
    assert stats.chisquare(places.flatten().bincount(minlength=256)).pvalue > 1e-4
    for axis in range(3):
        assert (phasors * phasors.roll(1, axis).conj()).mean().abs() < SIGMAS / math.sqrt(phasors.numel())


def test_a_large_batch_follows_from_the_seed():
    def drawn(seed):
        return in_batch(2, lambda: rng.normal((100,), rng.generator(seed, "test")))

    assert torch.equal(drawn(0), drawn(0))
    assert not torch.equal(drawn(0), drawn(1))


def test_other_threads_and_later_calls_keep_torchs_draws():
    def draw():
        return rng.normal((100,), rng.generator(0, "test"))

    expected = torch.randn(100, generator=rng.generator(0, "test"))
    with ThreadPoolExecutor(1) as pool, rng.in_bulk():
        assert not torch.equal(draw(), expected)
        assert torch.equal(pool.submit(draw).result(), expected)
    assert torch.equal(draw(), expected)
