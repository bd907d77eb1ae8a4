import itertools
from pathlib import Path

import numpy as np
import pytest
import torch

from airfed.orchestrator import loading

OWN = Path(__file__).with_name("own_problems.py")


@pytest.fixture
def keys(tmp_path):
    """A few rounds of full-batch descent over a perfect channel. ``:name`` stands for one of `own_problems`."""
    numbers = itertools.count()

    def own(value):
        if isinstance(value, list):
            return [own(item) for item in value]
        return f"{OWN}{value}" if isinstance(value, str) and value.startswith(":") else value

    def keys(inputs=None, labels=None, arrays=(), **task):
        """The test set is the training set. ``kinds`` stands for the key ``inputs``."""
        if labels is not None:
            path = tmp_path / f"data-{next(numbers)}.npz"
            given = {} if inputs is None else {"x_train": inputs, "x_test": inputs}
            np.savez(path, y_train=labels, y_test=labels, **given, **dict(arrays))
            task["dataset"] = str(path)
        if "kinds" in task:
            task["inputs"] = task.pop("kinds")
        task = {"algorithm": {"kind": "fedsgd", "lr": 0.1}} | {key: own(value) for key, value in task.items()}
        return {"rounds": 3, "devices": 2, "scheme": "ideal", "task": task}

    return keys


@pytest.fixture
def learner_of():
    """A scenario's initial model."""

    def learner_of(keys):
        scenario = loading.load(keys)
        scenario.task.survey(scenario, rounds=1, signs=False)
        return scenario.task.learner(scenario)

    return learner_of


@pytest.fixture
def assert_centralised(run, learner_of):
    """The run gives what plain PyTorch does with its initial model and this loss of a module. Gives both."""

    def assert_centralised(keys, loss, **tolerances):
        module = learner_of(keys).module
        optimizer = torch.optim.SGD(module.parameters(), lr=keys["task"]["algorithm"]["lr"])
        for _ in range(keys["rounds"]):
            optimizer.zero_grad()
            loss(module).backward()
            optimizer.step()
        result = run(keys)
        torch.testing.assert_close(result.model, module.state_dict(), **tolerances)
        assert result.summary["loss"] == pytest.approx(loss(module).item(), rel=1e-4)
        return result, module

    return assert_centralised
