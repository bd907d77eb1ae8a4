"""An estimate has the form of an update."""

import copy
from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn

import airfed

CLEAN = {"scheme": "ideal", "fidelity": "symbol"}
VALUES = np.array([[[1, 2, -3], [0, 4, 8]], [[5, -2, 1], [4, 0, 4]]], float)
WEIGHTS = [3, 1]
MEAN = [[2, 1, -2], [1, 3, 7]]


def aggregate(updates, keys=CLEAN, **options):
    with airfed.Testbed(keys) as air:
        return air.aggregate(updates, WEIGHTS, **options)


@pytest.mark.parametrize("stacked", [True, False])
@pytest.mark.parametrize(
    "updates",
    [
        *(VALUES.astype(dtype) for dtype in ("f2", "f4", "f8", ">f4", "c16")),
        VALUES[:, :, ::-1].copy()[:, :, ::-1],
        np.asfortranarray(VALUES),
        *(torch.tensor(VALUES).to(dtype) for dtype in (torch.half, torch.bfloat16, torch.double, torch.cfloat)),
        torch.tensor(VALUES, requires_grad=True),
    ],
    ids=lambda updates: str(updates.dtype),
)
def test_an_array_keeps_its_library_dtype_and_shape(updates, stacked):
    estimate = aggregate(updates if stacked else list(updates))
    assert (type(estimate), estimate.dtype) == (type(updates), updates.dtype)
    assert estimate.tolist() == MEAN


def test_nested_updates_keep_their_containers():
    def update(values, steps):
        layers = OrderedDict(weight=torch.tensor(values).to_sparse(), frozen=None, phase=values[0] * (1 + 2j))
        return {"layers": layers, "rest": (values[0].tolist(), values[0, 0], [steps, np.arange(3)])}

    first = update(VALUES[0], steps=2**60 + 1)
    reordered = dict(reversed(update(VALUES[1], steps=2**60 + 10).items()))
    estimate = aggregate([first, reordered])
    layers = estimate["layers"]
    assert type(layers) is OrderedDict and layers["frozen"] is None
    assert layers["weight"].tolist() == MEAN
    assert layers["phase"].tolist() == [2 + 4j, 1 + 2j, -2 - 4j]
    numbers, scalar, (steps, indices) = estimate["rest"]
    assert (numbers, scalar, steps, indices.tolist()) == (MEAN[0], 2, 2**60 + 3, [0, 1, 2])
    assert not np.shares_memory(indices, first["rest"][2][1])


@pytest.mark.slow
def test_tensorflows_gradients_come_back_as_its_tensors():
    tf = pytest.importorskip("tensorflow")
    updates = [
        [
            tf.Variable(values, dtype=tf.float64),
            tf.cast(values, tf.bfloat16),
            tf.IndexedSlices(tf.constant(values), tf.constant([0, 1]), tf.constant([2, 3])),
        ]
        for values in VALUES
    ]
    estimates = [*aggregate(updates), aggregate(tf.constant(VALUES, tf.float16))]
    assert [estimate.dtype for estimate in estimates] == [tf.float64, tf.bfloat16, tf.float64, tf.float16]
    for estimate in estimates:
        assert isinstance(estimate, tf.Tensor)
        assert tf.cast(estimate, tf.float32).numpy().tolist() == MEAN


def test_integers_that_are_data_never_bypass_the_air():
    with pytest.raises(airfed.InputError, match="no floating-point values"):
        aggregate(VALUES.astype(int))
    with pytest.raises(airfed.InputError, match="codes holds integers that differ"):
        aggregate([{"scale": values, "codes": values.astype(np.int8)} for values in VALUES])


def test_an_estimate_beyond_half_precision_is_an_error():
    with pytest.raises(airfed.RunError, match="beyond the range"):
        aggregate(np.full((2, 100), 60_000, np.float16), {"fidelity": "symbol"})


def trained_models():
    """A start, and what two devices make of it. The first layer is frozen, and the mask is a constant."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 30).requires_grad_(False), nn.BatchNorm1d(30), nn.Linear(30, 1))
    model.register_buffer("mask", torch.tensor([[0, -torch.inf]]))
    models = []
    for steps in (20, 40):
        own = copy.deepcopy(model)
        optimizer = torch.optim.SGD(own.parameters(), 0.01)
        for _ in range(steps):
            optimizer.zero_grad()
            own(0.1 * torch.randn(8, 4)).square().mean().backward()
            optimizer.step()
        models.append(own.state_dict())
    return model, models


def test_with_a_start_only_the_changes_of_a_model_travel():
    model, (first, second) = trained_models()
    with airfed.Testbed(CLEAN) as air:
        model.load_state_dict(air.aggregate([first, second], WEIGHTS, start=model.state_dict()))
    expected = {name: 0.75 * first[name] + 0.25 * second[name] for name in first}
    expected["1.running_var"] = first["1.running_var"] ** 0.75 * second["1.running_var"] ** 0.25
    torch.testing.assert_close(dict(model.state_dict()), expected, check_dtype=False)


@pytest.mark.parametrize("named", [True, False])
def test_noise_reaches_no_constant_and_makes_no_variance_negative(named):
    model, models = trained_models()
    start = model.state_dict()
    form = dict if named else lambda state: [value.numpy() for value in state.values()]
    with airfed.Testbed({"fidelity": "symbol", "channel": {"snr_db": 0}}) as air:
        estimate = air.aggregate([form(own) for own in models], start=form(start))
    new = dict(zip(start, estimate.values() if named else map(torch.tensor, estimate), strict=True))
    assert air.metrics["channel_uses"] == 2 * (4 * 30 + 31)
    assert new["1.running_var"].min() > 0
    assert new["1.num_batches_tracked"] == 30
    for name in ("0.weight", "0.bias", "mask"):
        assert torch.equal(new[name], start[name])


@pytest.mark.parametrize("counters", [[], [np.array(0)]], ids=["Keras", "PyTorch"])
def test_in_a_list_only_the_variances_are_averaged_geometrically(counters):
    def model(value):
        batch_norm = [np.full(3, value)] * 4 + counters
        return [np.full((2, 3), value), np.full(3, value), *batch_norm, *batch_norm]

    with airfed.Testbed(CLEAN) as air:
        means = [array.mean() for array in air.aggregate([model(2.0), model(8.0)], start=model(1.0)) if array.ndim]
    assert means == pytest.approx([5, 5, 5, 5, 5, 4, 5, 5, 5, 4])


@pytest.mark.parametrize(("also_send", "lengths"), [([], [3, 5, 5]), (["la*"], [5, 5, 5])])
def test_a_constant_travels_from_the_round_in_which_it_first_changes(also_send, lengths):
    start = {"late": np.array([0, -np.inf]), "early": np.zeros(3), "never": np.ones(7)}
    rounds = [start | {"early": np.ones(3)}, start | {"late": np.array([3, -np.inf])}, start]
    with (
        airfed.Testbed(CLEAN, {"task.also_send": also_send}) as clean,
        airfed.Testbed({"fidelity": "symbol", "task": {"also_send": also_send}}) as noisy,
    ):
        for model, length in zip(rounds, lengths, strict=True):
            np.testing.assert_equal(clean.aggregate([model], start=start), model)
            assert noisy.aggregate([model], start=start)["never"].tolist() == [1] * 7
            assert noisy.metrics["channel_uses"] == 2 * length


def test_a_gradient_that_was_none_may_join_later_and_must_then_stay():
    with airfed.Testbed(CLEAN) as air:
        assert air.aggregate([[None, own[1]] for own in VALUES], WEIGHTS)[0] is None
        np.testing.assert_array_equal(air.aggregate([list(own) for own in VALUES], WEIGHTS), MEAN)
        with pytest.raises(airfed.InputError, match="0 of device 0 is missing"):
            air.aggregate([[None, own[1]] for own in VALUES])


def test_tied_weights_travel_once_and_come_back_equal():
    weights = torch.randn(3, 40, 40)
    updates = [{"embedding": own, "head": own} for own in weights]
    with airfed.Testbed({"scheme": "reed", "fidelity": "symbol"}) as air:
        estimate = air.aggregate(updates)
        assert air.metrics["channel_uses"] == 2 * 1600 and estimate["head"].equal(estimate["embedding"])
        with pytest.raises(airfed.InputError, match="were one tensor"):
            air.aggregate([{"embedding": own, "head": own + 1} for own in weights])


def test_state_dicts_of_one_model_are_found_out():
    model = torch.nn.Linear(2, 1)
    with (
        airfed.Testbed({"scheme": "ideal", "fidelity": "symbol"}) as air,
        pytest.warns(RuntimeWarning, match="deepcopy"),
    ):
        air.aggregate([model.state_dict() for _ in range(3)])
