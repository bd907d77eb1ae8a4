"""Whether two builds of a model are one function of the values that travel.

A constant may be anywhere, such as in a plain attribute or a closure, so only the logits can show that it differs.
"""

import torch
from torch import Tensor

from airfed.core import rng
from airfed.tasks.learning.learner import Learner

SAMPLES = 8
NOISE = 0.01
"""Added to the values that travel, since a layer that starts at zero hides all those before it."""
CALLS = 8
"""How often each build is called to measure its scatter."""
MARGIN = 10
"""The factor by which builds must be further apart than one's own calls."""
RELATIVE_ROUNDING = 1e-4
ABSOLUTE_ROUNDING = 1e-6


def agree(first: Learner, second: Learner, inputs: Tensor, seed: int) -> bool:
    """The learners are left with the values that they had. Call it within `global_rng.preserved`."""
    weights = [weight for build in (first, second) for weight in build.weights.values()]
    start = [(weight, weight.read().clone()) for weight in weights if weight.name not in first.layout.backbone]
    model = first.vector()
    model = model + NOISE * torch.randn(len(model), generator=rng.generator(seed, "comparison noise"))
    try:
        # Each node makes its first call with other draws, and a model may keep what it draws then.
        _logits(first, model, inputs, rng.key(seed, "first build"))
        _logits(second, model, inputs, rng.key(seed, "second build"))
        return _same_logits(first, second, model, inputs, rng.key(seed, "both builds"))
    finally:
        for weight, value in start:
            weight.write(value)


def _same_logits(first: Learner, second: Learner, model: Tensor, inputs: Tensor, key: int) -> bool:
    if _close(_logits(first, model, inputs, key), _logits(second, model, inputs, key), tolerance=0):
        return True
    # A generator of the model's own, or an accelerator's order of sums, also sets one build's calls apart.
    first_calls = torch.stack([_logits(first, model, inputs, key) for _ in range(CALLS)])
    second_calls = torch.stack([_logits(second, model, inputs, key) for _ in range(CALLS)])
    scatter = max(_scatter(first_calls), _scatter(second_calls))
    return _close(first_calls.mean(0), second_calls.mean(0), tolerance=MARGIN * scatter)


def _logits(learner: Learner, model: Tensor, inputs: Tensor, key: int) -> Tensor:
    learner.load(model)
    learner.restore_constants()
    learner.reseed(key)
    return learner.logits(inputs).double()


def _scatter(calls: Tensor) -> float:
    """The largest standard deviation of a finite logit over ``[calls, samples, ...]``."""
    return calls.std(0).nan_to_num(0).max().item()


def _close(first: Tensor, second: Tensor, tolerance: float) -> bool:
    return torch.allclose(first, second, rtol=RELATIVE_ROUNDING, atol=ABSOLUTE_ROUNDING + tolerance, equal_nan=True)
