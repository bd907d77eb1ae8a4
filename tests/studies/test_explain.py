"""`airfed explain`: what it ranks first, and that its gains are those of real runs."""

import csv
import math
import shutil
import sys

import numpy as np
import pytest
import yaml
from support import FLAT, ROOT, decibels
from typer.testing import CliRunner

import airfed
from airfed import explain
from airfed.cli.commands import app
from airfed.core import process
from airfed.phy.schemes.power_control import scheme as power_control
from airfed.studies.explain.sampling import representative

CLEAN = {
    "rounds": 4,
    "devices": 3,
    "task": {"kind": "vectors", "length": 400},
    "scheme": "inversion",
    "channel": {"kind": "awgn", "snr_db": 40},
}
"""Its noise is a second, weaker cause beside each that is planted."""
LMMSE = {"scheme": {"kind": "blind", "combiner": "lmmse"}, "antennas": 6}
REED = {"scheme": {"kind": "reed", "chips": 4}, "antennas": 32}
DRIFT = {"drift": {"chain_phase_deg": 40, "time": 0.5}}
WEAK_IMAGE = {"impairments.iq_gain_db": 0.1}
FLAT_TDL = {"channel": {"kind": "tdl", "delay_spread": 1e-9}}
SLIGHT_DRIFT = {"drift.chain_gain_db": 1e-3, "calibration.fades": 4}
SYMBOLS = {"fidelity": "symbol"}


def gains_of(explanation):
    return {gain.cause: gain.gain_db for gain in explanation.gains}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("cause", "keys"),
    [
        ("noise", {"channel.snr_db": 5} | WEAK_IMAGE),
        ("random phase", {"impairments.random_phase": True} | WEAK_IMAGE),
        ("timing offset", {"impairments.timing_offset": 0.5} | WEAK_IMAGE),
        ("timing jitter", {"impairments.timing_jitter": 0.3}),
        ("carrier offset", {"impairments": {"cfo_ppm": 0.1, "phase_noise_hz": 0.001}}),
        ("sample clock offset", {"impairments.clock_ppm": 900}),
        ("phase noise", {"impairments": {"phase_noise_hz": 50, "amplifier_backoff_db": 9}}),
        ("IQ imbalance", {"impairments": {"iq_phase_deg": 10, "converter_bits": 7}}),
        ("amplifier compression", {"impairments.amplifier_backoff_db": 0} | WEAK_IMAGE),
        ("server's converter clipping and quantization", {"impairments.server.converter_bits": 3} | WEAK_IMAGE),
        ("short cyclic prefix", LMMSE | {"channel": {"kind": "tdl", "delay_spread": 2e-6}, "ofdm.cyclic_prefix": 4}),
        ("movement", LMMSE | {"channel": {"kind": "tdl", "speed": 200}}),
        ("outdated CSI", {"channel": {"kind": "tdl", "speed": 10}, "csi_age": 1e-3} | SYMBOLS),
        ("stale calibration", DRIFT | WEAK_IMAGE),
        ("stale calibration", DRIFT | {"rounds": 13, "calibration.interval": 4} | SYMBOLS),
        ("stale calibration", DRIFT | SYMBOLS | {"trials": 50, "task.length": 4}),
        (
            "stale calibration",
            REED | {"placement": {"radius": 60, "speed": 9}, "round_interval": 1, "channel": "rician"},
        ),
        (
            "estimated CSI",
            REED | {"channel": {"kind": "rayleigh", **FLAT}, "csi": "estimated", "calibration.fades": 1, "seed": 1},
        ),
        ("interference", {"interferers": [{"power_db": -10}]} | WEAK_IMAGE),
        ("interference", {"link_budget": {}, "placement": "disc", "interferers": [{"power_dbm": -70}]}),
        ("attackers", {"attack": {"devices": [1], "scale": 3}}),
        ("random phase", {"scheme": "obda", "impairments.random_phase": True}),
        slow("carrier offset", {"csi": "estimated", "impairments": {"cfo_ppm": 300, "random_phase": True}}),
        slow("noise", {"scheme": {"kind": "digital", "modulation": "qpsk", "code_rate": 0.5}, "channel.snr_db": -3}),
    ],
)
def test_a_planted_cause_is_ranked_first(run, cause, keys):
    first, *others = explain(run(CLEAN, keys).folder).gains
    assert first.cause == cause
    assert first.gain_db > 2
    assert all(other.gain_db < first.gain_db for other in others)


def test_a_gain_is_what_a_run_without_the_cause_shows(run):
    keys = CLEAN | {"rounds": 3, "channel": {"snr_db": 15, "gains_db": [0, 0, -6]}, "scheme": "blind", "antennas": 64}
    keys["impairments"] = {"phase_noise_hz": 0.05, "amplifier_backoff_db": 0, "timing_jitter": 0.05}
    result = run(keys)
    explanation = explain(result.folder)
    assert explanation.error == pytest.approx(result.summary["nmse"], rel=1e-5)
    removals = {
        "noise": {"channel.noise_power": 0},
        "unequal links": {"channel.gains_db": decibels((2 + 10**-0.6) / 3)},
        "phase noise": {"impairments.phase_noise_hz": 0},
        "amplifier compression": {"impairments.amplifier_backoff_db": None},
        "timing jitter": {"impairments.timing_jitter": 0},
    }
    expected = {
        cause: decibels(result.summary["mse"] / run(keys, without).summary["mse"])
        for cause, without in removals.items()
    }
    assert gains_of(explanation) == pytest.approx(expected, abs=1e-3)
    bare = run(keys, {key: value for without in removals.values() for key, value in without.items()})
    assert explanation.left == pytest.approx(bare.summary["nmse"], rel=1e-4)


@pytest.mark.parametrize(
    "keys",
    [
        {"channel": {"kind": "rayleigh", **FLAT}, "participation": {"fraction": 0.7, "stragglers": 0.2}},
        {"channel": {"kind": "rician", "coherence": "slot"}, "task.weights": [1, 2, 5]},
        {"channel": {"kind": "tdl", "speed": 5}, "task": {"function": "rms", "mean": 3}},
        {"channel": {"kind": "rayleigh", **FLAT}, "scheme": "power-control", "task.mean": 4} | SYMBOLS,
        DRIFT | {"calibration.interval": 5},
        {"channel": "rayleigh", "trials": 20} | SYMBOLS,
    ],
)
def test_a_late_round_is_repeated_on_its_own_draws(run, keys):
    result = run(CLEAN, {"rounds": 9, "seed": 2} | keys)
    explanation = explain(result.folder, rounds=1)
    (round_,) = explanation.rounds
    assert round_ > 2
    assert explanation.error == pytest.approx(result.metrics["nmse"][round_ - 1], rel=1e-3)


@pytest.mark.parametrize(
    ("idle", "keys"),
    [
        ("interference from interferer 0", {"interferers": [{"power_db": -90}, {"power_db": 0, "duty_cycle": 0.5}]}),
        ("movement", FLAT_TDL | {"channel.speed": 0.3, "round_interval": 1}),
        ("movement", FLAT_TDL | {"channel.speed": 0.3, "round_interval": 1} | SYMBOLS),
        ("stale calibration", FLAT_TDL | SLIGHT_DRIFT),
        ("drift, even with a fresh calibration", FLAT_TDL | SLIGHT_DRIFT),
    ],
)
def test_removing_an_idle_cause_leaves_the_other_draws_alone(run, idle, keys):
    """With four values on flat fading, other draws would move the error by decibels."""
    result = run(CLEAN, {"rounds": 6, "task.length": 4, "channel.snr_db": 10, "scheme.threshold": 0} | keys)
    assert gains_of(explain(result.folder))[idle] == pytest.approx(0, abs=0.05)


def test_causes_that_hide_each_other_are_ranked_together(run):
    result = run(CLEAN, {"impairments": {"random_phase": True, "timing_offset": 9, "iq_gain_db": 0.1}})
    together, *alone = explain(result.folder).gains
    assert together.cause == "random phase and timing offset together"
    assert together.gain_db > 30
    assert all(gain.gain_db < 3 for gain in alone)


@pytest.mark.slow
def test_estimation_gets_neither_credit_nor_blame_for_the_offsets_that_it_corrects(run):
    keys = {"csi": "estimated", "channel.snr_db": 10, "calibration.fades": 4}
    plain = gains_of(explain(run(CLEAN, keys).folder))
    with_offsets = gains_of(explain(run(CLEAN, keys | {"impairments.random_phase": True}).folder))
    assert plain["estimated CSI"] > 1
    assert with_offsets["estimated CSI"] == pytest.approx(plain["estimated CSI"], abs=0.5)


@pytest.mark.slow
def test_a_shortened_calibration_gives_the_gains_of_real_runs(run):
    """On flat fading, eight pilots alone would misjudge a link by 1.5 dB, which biases the estimate."""
    channel = {"kind": "tdl", "delay_spread": 1e-9, "snr_db": 30, "speed": 1}
    keys = {"scheme": "blind", "csi": "estimated", "calibration.fades": 32, "channel": channel, "seed": 3}
    result = run(CLEAN, keys | {"impairments.amplifier_backoff_db": -3})
    explanation = explain(result.folder, rounds=1)
    (round_,) = explanation.rounds
    errors = [own.metrics["nmse"][round_ - 1] for own in (result, run(CLEAN, keys))]
    assert round_ > 1
    assert explanation.error == pytest.approx(errors[0], rel=0.03)
    assert gains_of(explanation)["amplifier compression"] == pytest.approx(decibels(errors[0] / errors[1]), abs=0.2)


def test_a_run_in_which_nobody_was_heard_is_explained(run, tmp_path):
    with pytest.raises(airfed.RunError, match="no device was heard"):
        run(CLEAN, {"csi": "estimated", "channel.snr_db": -30}, out=tmp_path / "deaf")
    explanation = explain(tmp_path / "deaf")
    assert explanation.error == pytest.approx(1)
    assert [gain.cause for gain in explanation.gains] == ["noise", "estimated CSI"]
    assert "estimated CSI, without which the error is higher" in str(explanation)


FUSSY = """
import airfed

class Fussy(airfed.Inversion):
    def check(self, setup, channel):
        if channel.noise < 1e-6:
            raise airfed.InputError("it needs noise")
"""


def test_a_refused_removal_is_listed_last_and_changed_code_is_refused(run, tmp_path):
    code = tmp_path / "fussy.py"
    code.write_text(FUSSY)
    result = run(CLEAN, {"scheme": f"{code}:Fussy"} | WEAK_IMAGE)
    explanation = explain(result.folder)
    assert explanation.gains[-1].remedy == "it cannot be removed: it needs noise"
    assert (result.folder / "explain.csv").read_text().endswith("\nnoise,\n")
    assert math.isnan(explanation.left)
    code.write_text(FUSSY + "# Changed.\n")
    with pytest.raises(airfed.InputError, match=r"fussy\.py has changed"):
        explain(result.folder)


def test_the_command_writes_the_ranking_and_nothing_else(run, monkeypatch):
    monkeypatch.setattr(process, "take_over", lambda: None)
    result = run(CLEAN, {"impairments.random_phase": True, "record": "server", "save_updates": True})

    def contents():
        return {path: path.read_bytes() for path in result.folder.rglob("*") if path.is_file()}

    before = contents()
    printed = CliRunner().invoke(app, ["explain", str(result.folder)], catch_exceptions=False).output
    after = contents()
    header, first, second = csv.reader(after.pop(result.folder / "explain.csv").decode().splitlines())
    assert after == before
    assert header == ["cause", "gain_db"]
    assert (first[0], second[0]) == ("random phase", "noise")
    assert float(first[1]) == pytest.approx(decibels(result.summary["mse"] / result.summary["theory_mse"]), abs=0.5)
    assert "impairments.random_phase: the oracle does not know it, and csi: estimated corrects it" in printed
    assert "Left to the scheme itself, with all causes removed: nmse 0." in printed


def test_what_is_left_to_the_scheme_is_its_closed_form_without_noise(run):
    keys = {"scheme": "reed", "channel": {"kind": "rayleigh", "snr_db": 10}, "task.length": 4000}
    noiseless = run(CLEAN, keys | {"channel": {"kind": "rayleigh", "noise_power": 0}}).summary
    explanation = explain(run(CLEAN, keys).folder)
    assert explanation.left == pytest.approx(noiseless["theory_mse"] / noiseless["mean_square"], rel=0.1)
    assert "That is most of the error" in str(explanation)


@pytest.mark.parametrize(("keys", "metric"), [({"scheme": "ideal"}, "nmse"), ({"task.std": 0}, "mse")])
def test_a_run_without_an_error_gains_nothing(run, keys, metric):
    explanation = explain(run(CLEAN, keys).folder)
    assert (explanation.metric, explanation.error, explanation.left) == (metric, 0, 0)
    assert not any(gains_of(explanation).values())


COUNTED = """
import pathlib
import torch
import airfed

class Model(airfed.Aggregator):
    model = torch.ones(400)
    def apply(self, round_, estimate, devices, last):
        self.model = self.model * FACTOR
        return {}
    def broadcast(self):
        return self.model
    def state(self):
        return {"model": self.model}
    def restore(self, state):
        self.model = state.get("model", Model.model)

class Counted(airfed.Task):
    def survey(self, setup, rounds, signs):
        return airfed.Workload(400, [1.0] * setup.devices)
    def aggregator(self, setup, signs):
        return Model()
    def worker(self, setup, device):
        def train(round_, model, state):
            with pathlib.Path(__file__).with_suffix(".log").open("a") as log:
                print(float(model[0]), file=log)
            return model * torch.randn(400)
        return train
"""


@pytest.mark.parametrize(("factor", "models", "which"), [(0.5, [0.0625], "latest"), (0, [0, 1], "first")])
def test_each_device_trains_once_from_the_latest_model_that_gives_updates(run, tmp_path, factor, models, which):
    code = tmp_path / "counted.py"
    code.write_text(COUNTED.replace("FACTOR", str(factor)))
    result = run(CLEAN, {"task": f"{code}:Counted", "impairments.random_phase": True})
    code.with_suffix(".log").unlink()
    explanation = explain(result.folder)
    assert np.loadtxt(code.with_suffix(".log")).tolist() == np.repeat(models, CLEAN["devices"]).tolist()
    assert explanation.gains[0].cause == "random phase"
    assert f"the run's {which} model" in str(explanation)


@pytest.mark.slow
def test_a_learning_run_is_explained_on_updates_like_its_own(run):
    keys = {"rounds": 4, "devices": 3, "scheme": "inversion", "channel": "awgn", "downlink": "analog"}
    result = run("quickstart", keys | {"impairments.amplifier_backoff_db": -6})
    explanation = explain(result.folder)
    assert explanation.gains[0].cause == "amplifier compression"
    assert explanation.error == pytest.approx(result.metrics["nmse"][-1], rel=0.2)


@pytest.mark.parametrize("save_updates", [True, False])
def test_a_testbeds_run_is_explained(tmp_path, save_updates):
    keys = {"scheme": "inversion", "channel": {"kind": "awgn", "snr_db": 0}, "save_updates": save_updates}
    with airfed.Testbed(keys, in_process=True, out=tmp_path / "air", report=False) as air:
        air.aggregate(np.arange(1200.0).reshape(3, 400), weights=[1, 0, 3])
    explanation = explain(tmp_path / "air")
    assert explanation.gains[0].cause == "noise"
    assert ("Gaussian ones" in str(explanation)) != save_updates
    if save_updates:
        assert explanation.error == pytest.approx(airfed.Result(tmp_path / "air").summary["nmse"], rel=1e-4)


def test_an_unfinished_run_is_explained(run, tmp_path):
    explanations = []

    def on_round(record):
        if record.metrics["round"] == 2:
            explanations.append(explain(tmp_path / "running"))

    run(CLEAN, {"channel": "rayleigh", "impairments.random_phase": True}, out=tmp_path / "running", on_round=on_round)
    assert explanations[0].rounds == [1, 2]
    assert explanations[0].gains[0].cause == "random phase"


@pytest.mark.slow
def test_a_policy_is_not_trained_again(run, tmp_path, monkeypatch):
    result = run("quantized-csi", {"rounds": 2, "devices": 3, "scheme": {"policy": "dqn", "dqn": {"steps": 5}}})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.setattr(power_control, "train", lambda *arguments: pytest.fail("it has trained"))
    assert explain(result.folder).error == pytest.approx(result.summary["nmse"], rel=1e-4)


@pytest.mark.filterwarnings("ignore:the checkpoint is from")
@pytest.mark.parametrize(
    "name", ["run", "blind-paper", *map(slow, ["estimated", "learning/constants", "learning/plain"])]
)
def test_a_run_of_the_first_release_is_explained(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/stored/1/learning")
    explanation = explain(shutil.copytree(ROOT / "tests/stored/1" / name, tmp_path / "old"))
    sys.modules.pop("stored_net", None)
    assert gains_of(explanation)["noise"] > -1
    assert all(map(math.isfinite, [explanation.error, explanation.left, *gains_of(explanation).values()]))


def test_what_cannot_be_repeated_is_refused(run, tmp_path):
    folder = run(CLEAN).folder
    with pytest.raises(airfed.InputError, match="at least 1"):
        explain(folder, rounds=0)
    with pytest.raises(airfed.InputError, match="not a result folder"):
        explain(tmp_path)
    keys = airfed.Result(folder).scenario | {
        "radio": {"kind": "soapy", "frequency": 2.4e9, "tx_gain_db": 0, "rx_gain_db": 0, "nodes": {}},
        "csi": "estimated",
    }
    (folder / "scenario.yaml").write_text(yaml.safe_dump(keys))
    with pytest.raises(airfed.InputError, match=r"real radios.*airfed doctor"):
        explain(folder)
    (folder / "metrics.csv").write_text("round,mse\n")
    with pytest.raises(airfed.InputError, match="no finished round"):
        explain(folder)
    assert not (folder / "explain.csv").exists()


@pytest.mark.slow
def test_a_sweep_is_refused_with_a_run_that_can_be_explained(tmp_path):
    airfed.sweep(CLEAN, {"channel.snr_db": [0]}, out=tmp_path / "sweep", report=False)
    with pytest.raises(airfed.InputError, match="holds a sweep") as refusal:
        explain(tmp_path / "sweep")
    assert explain(str(refusal.value).partition("such as ")[2]).gains[0].cause == "noise"


def test_rare_bad_rounds_are_among_those_repeated():
    errors = np.ones(200)
    errors[[17, 140]] = 1000
    errors[:10] = np.nan
    shares = representative(errors, 3, by_size=True)
    assert shares.keys() & {18, 141}
    assert min(shares) > 10
    mean = sum(share * errors[round_ - 1] for round_, share in shares.items())
    assert np.nanmean(errors) / 2 < mean < 2 * np.nanmean(errors)


def test_unequal_links_do_harm_also_where_most_are_weak(run):
    keys = CLEAN | {"scheme": "inversion", "channel": {"snr_db": 30, "gains_db": [0, -40, -40]}}
    assert gains_of(explain(run(keys).folder))["unequal links"] > 10
