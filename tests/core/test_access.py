import numpy as np
import pytest

import airfed
from airfed.core import plugins
from airfed.core.access import Access
from airfed.nodes import roles
from airfed.orchestrator import loading
from airfed.orchestrator.experiment import Experiment
from airfed.phy.resource_grid import MapperCache


def test_a_node_loads_only_what_its_operator_allows(tmp_path):
    for folder in ("mine", "theirs"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "scheme.py").write_text(f"origin = {folder!r}")
    (tmp_path / "theirs/other.py").write_text("raise SystemExit")
    (tmp_path / "mine/link.py").symlink_to(tmp_path / "theirs/other.py")
    access = Access((str(tmp_path / "mine"), "json"))
    assert plugins.load(f"{tmp_path}/theirs/scheme.py:origin", access) == "mine"
    assert plugins.load("json.decoder:JSONDecoder", access)
    for reference in (
        f"{tmp_path}/theirs/other.py:x",
        f"{tmp_path}/mine/../theirs/other.py:x",
        f"{tmp_path}/mine/link.py:x",
        "jsonschema:x",
    ):
        with pytest.raises(airfed.InputError, match="--allow"):
            plugins.load(reference, access)


CODE = """
import airfed, numpy, torch
from airfed.tasks.learning.partitions import Iid

class Scheme(airfed.Scheme.kinds["reed"]): ...
class Channel(airfed.Channel.kinds["awgn"]): ...
class Radio(airfed.Emulated): ...
class Partition(Iid): ...
def model(): return torch.nn.Linear(3, 2)
def data(): return [numpy.ones((20, 3)), numpy.arange(20) % 2] * 2
"""


@pytest.mark.parametrize(
    ("node", "keys"),
    [
        ("server", {"scheme": "code.py:Scheme"}),
        ("server", {"radio": "code.py:Radio"}),
        ("server", {"task": {"dataset": "code.py:data"}}),
        ("server", {"task": {"dataset": "data.npz"}}),
        ("server", {"task": {"dataset": "../allowed/data.npz", "model": "code.py:model"}}),
        ("device-0", {"task": {"partition": "code.py:Partition"}}),
        ("device-0", {"task": {"kind": "vectors", "file": "rows.npy"}}),
        ("emulator", {"channel": "code.py:Channel"}),
        ("emulator", {"channel": {"kind": "file", "file": "rows.npy"}}),
    ],
    ids=str,
)
def test_every_key_that_names_a_file_passes_the_gate(tmp_path, monkeypatch, node, keys):
    for folder in (tmp_path / "allowed", tmp_path / "other"):
        folder.mkdir()
        x, y = np.ones((20, 3)), np.arange(20) % 2
        np.savez(folder / "data.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    monkeypatch.chdir(tmp_path / "other")
    (tmp_path / "other/code.py").write_text(CODE)
    np.save("rows.npy", np.ones((2, 3)))
    config = Experiment.of(loading.load(keys | {"devices": 2}), in_process=True).config_of(node)

    def create(*allowed):
        return roles.create([node], config, None, tmp_path, MapperCache(), Access(tuple(map(str, allowed))))

    only_the_data = [tmp_path / "allowed"] if "../allowed" in str(keys) else []
    with pytest.raises(airfed.InputError, match="--allow"):
        create(*only_the_data)
    assert node in create(tmp_path / "other", tmp_path / "allowed")
