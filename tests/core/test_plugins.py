"""Parts from the user's own file or package, which import nothing but airfed."""

import numpy as np
import pytest
import torch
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


@pytest.mark.slow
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


@pytest.fixture
def part(tmp_path):
    """Write a class with this body to a file of its own, and give its reference."""

    def write(body, base="Scheme"):
        path = tmp_path / f"part{len(list(tmp_path.glob('part*.py')))}.py"
        plain = PLAIN if base == "Scheme" else ""
        path.write_text(f"import airfed, torch\nclass Base(airfed.{base}):{plain}\n    pass\nclass Own(Base):{body}")
        return f"{path}:Own"

    return write


PLAIN = """
    def encode(self, values, view): return values
    def decode(self, grid, view): return grid[0, 0].real
"""
SMALL = {"rounds": 3, "devices": 2, "task": {"kind": "vectors", "length": 7}, "channel": {"noise_power": 0}}
INVERTING = """
    def encode(self, values, view): return airfed.pack(values.double()) / view.channel
    def decode(self, grid, view): return airfed.unpack(grid[0].sum(0), view.length)
    def shape(self, setup, length): return 1, 4
"""


@pytest.mark.filterwarnings("ignore:Field name")
@pytest.mark.parametrize("declared", ['csi: str = "transmit"', 'csi = "transmit"', 'csi = "transmit"; turns = True'])
def test_csi_may_be_a_plain_attribute_and_pack_takes_doubles(run, part, declared):
    result = run(SMALL | {"scheme": part(f"\n    {declared}{INVERTING}")})
    np.testing.assert_allclose(result.estimates, run(SMALL | {"scheme": "ideal"}).estimates, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.int64, torch.int32])
def test_pack_converts_any_real_type(dtype):
    assert airfed.pack(torch.arange(6).to(dtype)[1:]).tolist() == [1 + 2j, 3 + 4j, 5]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (INVERTING, 'only if the scheme has csi = "transmit"'),
        ("\n    def decode(self, grid, view): return (grid / view.channel).real.flatten()", "only in decode, and if"),
        ("\n    csi = 'sum'\n    def plan(self, view): return {'scale': view.channel.abs().max()}", "only in decode"),
        ("\n    csi = 'transmitter'", "did you mean transmit"),
        ("\n    csi = 'sum'; over_the_air = False", "has no channel"),
        ("\n    columns = ('energy',)", "the column energy, which is taken"),
        ("\n    def plan(self, view): return {'scale': [1.0, 2, 3]}", "3 numbers"),
        ("\n    def plan(self, view): view.metrics['mine'] = 1; return {}", r"columns = \('mine',\)"),
        (
            "\n    def encode(self, values, view): return values * view.setup.channel.noise",
            "does not know the key channel.*in prepare",
        ),
        (
            "\n    def shape(self, setup, length): return 2, 7"
            "\n    def encode(self, values, view): return values[:, None].expand(7, 2)",
            r"a grid of \[7, 2\]",
        ),
    ],
)
def test_a_scheme_is_told_what_it_cannot_have(run, part, body, reason):
    with pytest.raises((airfed.InputError, airfed.RunError), match=reason):
        run(SMALL | {"scheme": part(body)})


@pytest.mark.filterwarnings("ignore:Field name")
def test_a_key_that_a_property_would_hide_is_refused(run, part):
    with pytest.raises(airfed.InputError, match="the key noise of Own is hidden"):
        run(SMALL | {"channel": part("\n    noise: float = 3", "GridChannel")})


def test_a_scheme_that_is_not_over_the_air_is_encoded_and_decoded(run, part):
    body = """
    over_the_air = False
    columns = ("calls",)
    def encode(self, values, view):
        view.state["calls"] = view.state.get("calls", 0) + 1
        return torch.cat((values / view.plan["scale"], torch.tensor([view.state["calls"]])))
    def decode(self, grid, view):
        view.metrics["calls"] = grid[0, 0, -1]
        return 2 * grid[0, 0, :-1] * view.plan["scale"]
    """
    keys = SMALL | {"scheme": part(body)}
    result = run(keys, out=run(keys, {"rounds": 1}).folder, resume=True, in_process=False)
    np.testing.assert_allclose(result.estimates, 2 * run(SMALL | {"scheme": "ideal"}).estimates, atol=1e-5)
    assert result.metrics["calls"].tolist() == [2, 4, 6]
    assert result.summary["airtime"] == 0


def fading_away(part, fading="1", stated="None", doppler=20):
    """A channel that loses 10 dB in a second."""
    body = f"""
    def paths(self, setup):
        def gains(t):
            return (10 ** (-t / 2) * ({fading}) + 0j)[:, None, None, None].expand(-1, setup.devices, 1, 1)
        return airfed.Paths(gains, torch.zeros(setup.devices, 1), {doppler}, {stated})
    """
    return SMALL | {"rounds": 8, "channel": {"kind": part(body, "TapChannel"), "gains_db": 3}}


TWO_RAYS = "(torch.exp(125j * t) + torch.exp(-47j * t)) / 2**0.5"


@pytest.mark.parametrize("keys", [{}, {"fading": TWO_RAYS, "stated": "lambda t: torch.full((2,), 10**-t)"}], ids=str)
def test_a_link_power_that_changes_is_followed(run, part, keys):
    result = run(fading_away(part, **keys) | {"calibration": {"interval": 4}})
    np.testing.assert_allclose(10 * np.log10(result.devices[:, 0, 1]), 3 - np.arange(8), atol=0.01)
    np.testing.assert_allclose(result.metrics["calibration_error_db"], [0, 1, 2, 3] * 2, atol=0.01)


def test_a_mean_power_that_cannot_be_told_from_fading_is_not_made_up(run, part):
    result = run(fading_away(part, TWO_RAYS))
    assert np.isnan(result.devices[..., 1]).all()
    assert "calibration_error_db" not in result.summary


def test_gains_that_change_need_a_doppler(run, part):
    with pytest.raises(airfed.InputError, match="its doppler is 0"):
        run(fading_away(part, doppler=0))


def test_a_grid_channel_has_the_mean_power_of_its_shape(run, part):
    channel = part(
        "\n    def shape(self, scatter, devices, setup): return 0.1 * scatter * scatter.abs()", "GridChannel"
    )
    np.testing.assert_allclose(run(SMALL | {"channel": channel}).devices[..., 1:], 0.02, rtol=0.005)


OWN = """
import airfed, numpy, torch

class Numpy(airfed.Scheme):
    def encode(self, values, view):
        return values.numpy() + 0j
    def decode(self, grid, view):
        return grid[0, 0].real.numpy()

class Rising(airfed.TapChannel):
    def paths(self, setup):
        def gains(seconds):
            return seconds.view(-1, 1, 1, 1).expand(-1, setup.devices, 1, 1) + 0j
        return airfed.Paths(gains, torch.zeros(setup.devices, 1), doppler=10)
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return tmp_path / "own.py"


def test_a_scheme_may_return_numpy_arrays(run, own):
    keys = {"rounds": 1, "task": "vectors", "scheme": f"{own}:Numpy", "channel": {"kind": "awgn", "snr_db": 100}}
    assert run(keys).summary["nmse"] < 1e-6


def test_a_link_without_power_waits_until_it_has_some(run, own):
    result = run({"rounds": 2, "devices": 2, "task": "vectors", "channel": f"{own}:Rising"})
    assert result.metrics["participants"].tolist() == [0, 2]
    assert result.events[0]["detail"] == "its link has no power"
    assert result.summary["energy"] == result.metrics["energy"][1]


def test_a_module_that_is_not_found_comes_with_the_remedy(run, tmp_path):
    (tmp_path / "needy.py").write_text("import a_neighbour")
    with pytest.raises(airfed.InputError, match=r"a_neighbour.*PYTHONPATH"):
        run({"scheme": f"{tmp_path}/needy.py:Scheme"})
