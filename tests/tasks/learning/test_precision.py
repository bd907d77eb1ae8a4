"""Half precision neither loses small updates nor invents any, and double precision works."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch
from support import need
from torch import nn

from airfed.orchestrator import loading

X = np.ones((40, 4), np.float16)
Y = np.zeros(40)
"""With `mae` the gradient is 1 for every weight, as long as the output is positive."""


def update_of(keys, model):
    scenario = loading.load(keys)
    return scenario.task.worker(scenario, 0)(1, model, {})


@pytest.mark.parametrize("model", [":bfloat16", ":float16", pytest.param(":keras_bfloat16", marks=pytest.mark.slow)])
def test_an_update_is_the_sum_of_its_steps_however_the_model_rounds(keys, model):
    need(find_spec("tensorflow") or "keras" not in model, "the tensorflow extra")
    scenario = keys(X, Y, model=model, loss="mae", algorithm={"lr": 1e-5, "batch_size": 2})
    between_roundings = torch.tensor([1.0003, 1.0013, 0.9991, 1.0])
    torch.testing.assert_close(update_of(scenario, between_roundings), torch.full((4,), -1e-4), rtol=0.01, atol=0)


def test_small_updates_add_up_over_the_rounds(run, keys):
    scenario = keys(X, Y, model=":bfloat16", loss="mae", algorithm={"lr": 2**-11, "batch_size": 4})
    result = run(scenario | {"devices": 10, "rounds": 16, "fidelity": "symbol"})
    torch.testing.assert_close(
        result.model["weight"], torch.full((1, 4), 1 - 2**-7, dtype=torch.bfloat16), atol=0, rtol=0
    )


@pytest.mark.parametrize(("loss", "scale", "gradient"), [(":faint", 1, 2e-7), ("mae", 1000, 1000)])
def test_float16_gradients_neither_vanish_nor_overflow(keys, loss, scale, gradient):
    update = update_of(keys(scale * X, Y, model=":float16", loss=loss), torch.ones(4))
    torch.testing.assert_close(update, torch.full((4,), float(gradient)), rtol=0.01, atol=0)


def test_batch_norms_statistics_keep_their_small_changes(run, keys):
    result = run(keys(X, Y, model=":half_normalised", loss="mae"))
    torch.testing.assert_close(result.model["0.running_var"], torch.full((4,), 0.999**3))


@pytest.mark.parametrize("loss", ["mse", "binary-cross-entropy"])
def test_a_model_in_double_precision_trains_as_in_plain_pytorch(keys, assert_centralised, loss):
    inputs = torch.linspace(-1, 1, 160, dtype=torch.float64).view(40, 4)
    targets = (inputs[:, :1] > 0).double()
    function = nn.functional.mse_loss if loss == "mse" else nn.functional.binary_cross_entropy_with_logits
    scenario = keys(inputs.numpy(), targets.numpy(), model=":double", loss=loss)
    result, _ = assert_centralised(scenario, lambda module: function(module(inputs), targets), atol=1e-6, rtol=0)
    assert result.model["weight"].dtype == torch.float64


@pytest.mark.slow
def test_a_keras_model_in_double_precision_takes_its_steps(keys):
    need(find_spec("tensorflow"), "the tensorflow extra")
    scenario = keys(X, Y, model=":keras_double", loss="mae", algorithm={"lr": 0.01, "batch_size": 2})
    torch.testing.assert_close(update_of(scenario, torch.ones(5)), torch.full((5,), -0.1))
