"""A cohort gives what the devices' own workers give."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from support import need

from airfed.core import threads
from airfed.core.errors import RunError
from airfed.orchestrator import loading
from airfed.tasks.learning import cohort
from airfed.tasks.learning.cohort import Cohort
from airfed.tasks.learning.shares import Shares

MODELS = Path(__file__).with_name("models_with_constants.py")
OWN = Path(__file__).with_name("own_training.py")
DEVICES = 100
SOME = [61, 3, 99, 40, 41, 42, 7, 0, 1, 2, 35, 36, 37, 80, 12, 64]
"""Out of order. With equal shares they make two groups, of 15 samples and of 14."""
FEDAVG = {"kind": "fedavg", "epochs": 2, "batch_size": 7, "lr_decay_power": 0.5}
REGULARISED = {"clip_norm": 1.0, "weight_decay": 0.1}


@pytest.fixture
def alone(monkeypatch):
    """The devices that a cohort has trained one by one."""
    devices = []
    train_alone = Cohort._train_alone

    def record(self, round_, device, *given):
        devices.append(device)
        return train_alone(self, round_, device, *given)

    monkeypatch.setattr(Cohort, "_train_alone", record)
    return devices


def prepare(devices=DEVICES, **task):
    """A scenario, and a model that is not the initial one."""
    scenario = loading.load({"seed": 5, "devices": devices, "task": task})
    model = scenario.task.learner(scenario).vector()
    return scenario, model + 0.02 * torch.randn(len(model), generator=torch.Generator().manual_seed(0))


def cohort_of(scenario):
    cohort = scenario.task.cohort(scenario)
    return lambda round_, devices, model: cohort(round_, devices, model, [{} for _ in devices])


def workers_rows(scenario, round_, devices, model):
    return torch.stack([scenario.task.worker(scenario, device)(round_, model, {}) for device in devices])


def assert_equals_workers(devices=SOME, **task):
    scenario, model = prepare(**task)
    train = cohort_of(scenario)
    train(1, devices[::-1], model / 2)  # It must leave nothing behind.
    rows = train(2, devices, model)
    torch.testing.assert_close(rows, workers_rows(scenario, 2, devices, model), equal_nan=True)
    return rows


@pytest.mark.parametrize("model", ["linear", "mlp"])
@pytest.mark.parametrize(
    "algorithm",
    [
        "fedsgd",
        {"kind": "fedsgd", "batch_size": 4, **REGULARISED},
        FEDAVG,
        {"kind": "fedprox", "steps": 3, "batch_size": 7, "momentum": 0.5, **REGULARISED},
        f"{OWN}:Proximal",
        f"{OWN}:Confident",
    ],
)
def test_small_models_train_in_groups(alone, model, algorithm):
    assert_equals_workers(model=model, algorithm=algorithm)
    assert not alone


@pytest.mark.parametrize("partition", ["shards", {"kind": "sample", "size": 10}, {"kind": "sample", "size": 20}])
def test_each_partition_gives_devices_their_own_samples(alone, partition):
    assert_equals_workers(list(range(DEVICES)), partition=partition, algorithm=FEDAVG)
    assert len(set(alone)) < DEVICES / 10


def test_shares_of_a_rare_size_train_alone_and_the_others_in_groups(alone):
    assert_equals_workers(list(range(DEVICES)), partition={"kind": "dirichlet", "alpha": 0.05}, algorithm=FEDAVG)
    assert 0 < len(set(alone)) < DEVICES


@pytest.mark.parametrize("algorithm", ["fedsgd", FEDAVG])
@pytest.mark.parametrize("model", ["Normalised", "Reassigned", "Tables"])
def test_buffers_and_constants_work_in_groups(alone, model, algorithm):
    assert_equals_workers(model=f"{MODELS}:{model}", algorithm=algorithm)
    assert not alone


@pytest.mark.parametrize("model", ["AlwaysDraws", "PythonDepth", "Experts", "Tied", "TrainedMask", "UnusedHead"])
def test_models_that_a_group_would_get_wrong_train_alone(alone, model):
    assert_equals_workers(model=f"{MODELS}:{model}", algorithm="fedsgd")
    assert set(alone) == set(SOME)


@pytest.mark.parametrize("model", ["cnn", f"{OWN}:dropout"])
def test_convolutions_and_dropout_train_alone(alone, model):
    assert_equals_workers(model=model)
    assert set(alone) == set(SOME)


@pytest.mark.slow
def test_a_keras_model_trains_alone():
    need(find_spec("tensorflow"), "the tensorflow extra")
    assert_equals_workers(SOME[:3], model=f"{MODELS}:keras_seeded_attribute")


@pytest.mark.parametrize(
    "algorithm",
    [f"{OWN}:Clipped", *({"kind": f"{OWN}:LateNoise", "way": way} for way in ("global", "in place", "seed", "number"))],
)
def test_a_round_that_cannot_be_batched_trains_alone(alone, algorithm):
    assert_equals_workers(algorithm=algorithm)
    assert alone == SOME


@pytest.mark.parametrize(
    ("model", "algorithm", "in_groups"),
    [
        ("mlp", FEDAVG | {"kind": "scaffold"}, True),
        (f"{MODELS}:Normalised", "scaffold", True),
        ("linear", f"{OWN}:Remembering", True),
        ("linear", {"kind": f"{OWN}:Remembering", "branches": True}, False),  # One group fails, and another does not.
    ],
)
def test_each_device_of_a_group_has_its_own_state(alone, model, algorithm, in_groups):
    scenario, _ = prepare(model=model, algorithm=algorithm)
    broadcast = scenario.task.aggregator(scenario, False).broadcast() + 0.01
    train = scenario.task.cohort(scenario)
    workers = [scenario.task.worker(scenario, device) for device in range(31, 49)]
    together = {device: {} for device in range(31, 49)}
    apart = {device: {} for device in range(31, 49)}
    # Up to 36 the shares have 15 samples, and then 14. In round 2 some of those have a state, and some have none.
    for round_, devices in enumerate([range(31, 43), range(31, 49)], 1):
        rows = train(round_, list(devices), broadcast, [together[device] for device in devices])
        expected = [workers[device - 31](round_, broadcast, apart[device]) for device in devices]
        torch.testing.assert_close(rows, torch.stack(expected))
        torch.testing.assert_close(together, apart)
    assert all(apart.values())
    assert (not alone) == in_groups


@pytest.mark.parametrize(("way", "cause"), [("_calls", "its attribute _calls"), ("parameters", "parameters in place")])
def test_a_group_hides_no_change_that_is_refused(way, cause):
    scenario, model = prepare(algorithm={"kind": f"{OWN}:Hoarding", "way": way})
    with pytest.raises(RunError, match=cause):
        cohort_of(scenario)(2, SOME, model)


def test_a_device_that_diverges_spoils_only_its_own_row(alone):
    rows = assert_equals_workers(algorithm=f"{OWN}:Diverging")
    assert 0 < rows.isfinite().all(1).sum() < len(SOME)
    assert not alone


def test_a_change_that_does_not_travel_is_refused():
    scenario, model = prepare(devices=200, model=f"{OWN}:Tally", algorithm="fedsgd")  # Shares of 8 and of 7.
    with pytest.raises(RunError, match="round 1 trains seen"):
        cohort_of(scenario)(1, SOME, model)


def test_a_device_cannot_reach_its_neighbours_samples():
    scenario, model = prepare(algorithm=f"{OWN}:PastTheEnd")
    with pytest.raises(IndexError):
        cohort_of(scenario)(2, list(range(DEVICES)), model)


def test_rows_do_not_depend_on_the_number_of_cores(alone, monkeypatch):
    monkeypatch.setattr(cohort, "GROUP_VALUES", 2**16)
    scenario, model = prepare(model="mlp", algorithm=FEDAVG)
    results = []
    for cores in (1, 4):
        monkeypatch.setattr(threads, "cores", lambda cores=cores: cores)
        results.append(cohort_of(scenario)(1, list(range(DEVICES)), model))
    assert torch.equal(*results)
    assert not alone


def test_no_devices_give_no_rows():
    scenario, model = prepare()
    assert cohort_of(scenario)(1, [], model).shape == (0, len(model))


def test_shares_never_hold_more_than_the_training_set():
    shares = Shares([np.arange(50)] * 1000, 60, lambda held: (torch.tensor(held)[:, None], torch.tensor(held)))
    assert len(shares.inputs) == 60
