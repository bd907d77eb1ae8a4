import itertools
import os

import pytest
import torch
from hypothesis import settings

import airfed

settings.register_profile("airfed", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("airfed")
torch.set_num_threads(1)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """All workers share it, so that each policy is trained and the bench is compiled only once."""
    own = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache")


@pytest.fixture
def run(tmp_path):
    """Run a scenario into a fresh folder: in-process and without a report, unless told otherwise."""
    numbers = itertools.count()

    def run(scenario, overrides=None, **options):
        defaults = {"out": tmp_path / f"run-{next(numbers)}", "in_process": True, "report": False}
        return airfed.run(scenario, overrides, **defaults | options)

    return run


@pytest.fixture
def play(run):
    """`run`, for a scenario that is given as keywords."""
    return lambda **keys: run(keys)
