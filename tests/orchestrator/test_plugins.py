"""Parts from the user's own file or package, which import nothing but airfed."""

import pytest
from support import ROOT, assert_same

import airfed

PARTS = """
import numpy as np, torch, airfed

class Echo(airfed.TapChannel):
    strength: float = 0.5
    def paths(self, setup):
        gains = torch.tensor([1, self.strength]).expand(setup.devices, setup.antennas, 2)
        delays = torch.tensor([[0, 1e-6]] * setup.devices)
        return airfed.Paths(lambda times: gains.expand(len(times), -1, -1, -1), delays)

class Attenuated(airfed.Emulated):
    factor: float = 1
    def open(self, name, setup, port):
        radio = Quiet(name, port, setup.antennas if name == "server" else 1)
        radio.factor = self.factor
        return radio

class Quiet(airfed.EmulatedRadio):
    def transmit(self, window, start, count, chunks):
        super().transmit(window, start, count, (chunk * self.factor for chunk in chunks))

class Remembering(airfed.Scheme):
    P: float = 1
    def prepare(self, setup, channel, progress):
        return {"gain": torch.tensor(self.P)}
    def report(self, values, view):
        return {"peak": values.abs().max()}
    def plan(self, view):
        return {"scale": np.max([report["peak"] for report in view.reports]) / 4}
    def encode(self, values, view):
        past = view.state.setdefault("past", {})
        past[view.round] = values + 0.5 * past.get(view.round - 1, 0)
        return past[view.round] / view.plan["scale"] * view.tables["gain"]
    def decode(self, grid, view):
        return grid[0, 0].real * view.plan["scale"]

def blobs():
    labels = np.arange(200) % 2
    inputs = np.random.default_rng(0).normal(4 * labels[:, None], 1, (200, 3))
    return inputs, labels, inputs, labels

def model(shape, classes):
    return torch.nn.Linear(shape[0], classes)
"""


def test_own_scheme_channel_radio_model_and_data_in_every_mode(run, tmp_path):
    (tmp_path / "parts.py").write_text(PARTS)
    (scenario := tmp_path / "own.yaml").write_text(
        "rounds: 10\ndevices: 2\nscheme: parts.py:Remembering\nchannel: {kind: 'parts.py:Echo', strength: 0.1}\n"
        "radio: {kind: 'parts.py:Attenuated', factor: 0.5}\n"
        "task: {dataset: 'parts.py:blobs', model: 'parts.py:model', normalize: standard}\n"
    )
    whole, part = run(scenario), run(scenario, {"rounds": 4}, in_process=False)
    assert whole.summary["accuracy"] > 0.95
    assert whole.metrics["nmse"][0] == pytest.approx(0.25, abs=0.1)
    assert_same(run(scenario, out=part.folder, resume=True), whole)
    (tmp_path / "parts.py").write_text(PARTS.replace("0.5 *", "0.6 *"))
    with pytest.raises(airfed.InputError, match=r"parts\.py has changed"):
        run(scenario, out=part.folder, resume=True)


def test_a_scheme_from_an_installed_package(run, tmp_path, monkeypatch):
    (tmp_path / "their_schemes.py").write_text((ROOT / "examples/regularised.py").read_text())
    (info := tmp_path / "their_schemes-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: their-schemes\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[airfed.schemes]\nregularised = their_schemes:Regularised\n")
    monkeypatch.syspath_prepend(tmp_path)
    theirs = run("rayleigh", {"scheme": "regularised", "channel.snr_db": 20, "devices": 2}, in_process=False)
    assert (
        theirs.summary["nmse"]
        < run("rayleigh", {"scheme": "inversion", "channel.snr_db": 20, "devices": 2}).summary["nmse"]
    )
