import numpy as np
import pytest

import airfed
from airfed.orchestrator import loading
from airfed.tasks.learning.partitions import Partition

LABELS = np.arange(2000) % 10


def split(**keys):
    return Partition.choose(keys).split(LABELS, 10, np.random.default_rng(0))


@pytest.mark.parametrize("keys", [{"kind": "iid"}, {"kind": "dirichlet", "alpha": 0.001}, {"kind": "shards"}])
def test_partitions_use_each_sample_once_and_leave_nobody_empty(keys):
    shares = split(**keys)
    assert sorted(np.concatenate(shares)) == list(range(2000))
    assert min(map(len, shares)) > 0


def test_partitions_have_their_shapes():
    assert all(len(set(LABELS[share])) <= 2 for share in split(kind="shards"))
    assert all(len(set(share)) == 300 for share in split(kind="sample", size=300))
    shares = np.array([np.bincount(LABELS[share], minlength=10) / 200 for share in split(kind="dirichlet", alpha=0.3)])
    dirichlet_variance = 0.1 * 0.9 / (10 * 0.3 + 1)  # p(1 - p) / (devices·α + 1), with p = 1 / devices.
    assert shares.var() == pytest.approx(dirichlet_variance, rel=0.35)


OWN = """
import numpy
from airfed.tasks.learning.partitions import Partition

class First(Partition):
    def split(self, labels, devices, random):
        return [numpy.arange({size})] * devices
"""


def test_a_partition_that_is_edited_between_two_runs_takes_effect(tmp_path):
    for size in (10, 20):
        (tmp_path / "own.py").write_text(OWN.format(size=size))
        scenario = loading.load({"devices": 2, "task": {"partition": f"{tmp_path}/own.py:First"}})
        assert scenario.task.survey(scenario, rounds=1, signs=False).weights == [size, size]


X = np.arange(60.0)[:, None]
STATIONS = np.array(["oslo", "bern", "rome"])[np.arange(60) % 6 // 2 * (np.arange(60) < 48)]


def shares_of(keys):
    scenario = loading.load(keys)
    return [share.tolist() for share in scenario.task._shares(scenario)]


def test_the_datas_own_labels_give_the_devices(keys):
    scenario = keys(X, LABELS[:60], {"device_train": STATIONS}, partition="by-device")
    del scenario["devices"]
    own = [np.flatnonzero(name == STATIONS).tolist() for name in ("bern", "oslo", "rome")]
    assert shares_of(scenario) == own
    with pytest.raises(airfed.InputError, match=r"devices: 2, but the data comes from 3; .*merge: true"):
        shares_of(scenario | {"devices": 2})
    scenario["task"]["partition"] = {"kind": "by-device", "merge": True}
    merged = shares_of(scenario | {"devices": 2})
    assert sorted(len(set(STATIONS[share])) for share in merged) == [1, 2]
    assert sum(map(len, merged)) == 60


def test_a_partition_by_device_needs_the_labels():
    with pytest.raises(airfed.InputError, match=r"task\.partition: .* add the array device_train"):
        loading.load({"task": {"partition": "by-device"}})


@pytest.mark.parametrize("partition", [{"kind": "dirichlet", "alpha": 0.001}, {"kind": "shards", "per_device": 1}])
def test_real_targets_are_shared_out_by_their_size(keys, partition):
    values = np.random.default_rng(0).lognormal(size=(1000, 2))
    shares = shares_of(keys(values, values, loss="mse", partition=partition) | {"devices": 5})
    tenths = values[:, 0].argsort().argsort() // 100
    counts = np.array([np.bincount(tenths[share], minlength=10) for share in shares])
    assert (counts.max(0) >= 95).all()  # An even share would be 20.


def test_a_users_partition_is_checked(keys):
    scenario = keys(X, LABELS[:60], partition=":Alternate")
    assert shares_of(scenario) == [list(range(0, 60, 2)), list(range(1, 60, 2))]
    scenario["task"]["partition"] = {"kind": scenario["task"]["partition"], "offset": -1}
    with pytest.raises(airfed.InputError, match=r"task\.partition: .* gives device 0 .* from 0 to 59"):
        shares_of(scenario)


def test_a_partition_that_differs_each_time_is_refused(play, tmp_path):
    (tmp_path / "own.py").write_text(
        "import numpy as np\nimport airfed\n\n\nclass Unseeded(airfed.Partition):\n"
        "    def split(self, labels, devices, random):\n"
        "        return np.array_split(np.random.default_rng().permutation(len(labels)), devices)\n"
    )
    with pytest.raises(airfed.InputError, match="other shares each time"):
        play(task={"partition": f"{tmp_path}/own.py:Unseeded"})
