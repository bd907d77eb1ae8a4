"""The line that points to `airfed explain`."""

import pytest
from support import ROOT

import airfed
from airfed.cli.terminal import print_run
from airfed.results.suspicion import suspicion

SMALL = {"rounds": 2, "devices": 4, "task": {"kind": "vectors", "length": 400}}
INVERSION = SMALL | {"scheme": "inversion", "channel": {"kind": "awgn", "snr_db": 40}}


def test_a_run_far_above_its_closed_form_says_so_in_one_line(run, tmp_path, capsys):
    result = run(INVERSION, {"impairments.random_phase": True}, out=tmp_path / "my run")
    ratio = result.summary["mse"] / result.summary["theory_mse"]
    print_run(result)
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "airfed explain" in line)
    assert ratio > 10_000
    assert f"{round(ratio, -3):,.0f} times the scheme's closed form" in line
    assert "random phase, which csi: estimated corrects" in line
    assert line.endswith(f"airfed explain '{result.folder}'")


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"channel.noise_power": 0},  # What is left is rounding.
        {"scheme": "ideal"},
        {"task.std": 0},
        {"scheme": "fsk-vote", "channel.kind": "rayleigh"},  # Its nmse is above 1, and most of its signs are right.
    ],
)
def test_a_sound_run_is_not_suspect(run, keys):
    assert suspicion(run(INVERSION, keys)) == ""


def test_a_single_value_is_not_far_off_by_chance(run):
    """Its squared error is over three times the expectation in one run of twelve."""
    keys = {"rounds": 1, "task.length": 1, "fidelity": "symbol"}
    results = [run(INVERSION, keys | {"seed": seed}) for seed in range(15)]
    assert any(result.summary["mse"] > 3 * result.summary["theory_mse"] for result in results)
    assert not any(map(suspicion, results))


def test_an_error_that_the_closed_form_predicts_is_called_that(run):
    line = suspicion(run(INVERSION, {"channel.snr_db": -20}))
    assert "no better than guessing zero" in line
    assert "as the scheme's closed form predicts" in line


def test_an_estimate_that_has_shrunk_to_zero_is_no_better_than_that(run):
    result = run(INVERSION, {"scheme": {"kind": "blind", "combiner": "lmmse"}, "channel.snr_db": -25})
    assert result.summary["nmse"] < 1.01
    assert "no better than guessing zero" in suspicion(result)


def test_training_is_not_condemned_for_a_noisy_round(run):
    assert "judge it by its accuracy" in suspicion(run("quickstart", {"rounds": 1, "channel.snr_db": -20}))


def test_guessed_signs_are_suspect(run):
    assert "signs are wrong" in suspicion(run(INVERSION, {"scheme": "obda", "channel.snr_db": -40}))


def test_real_radios_are_sent_to_the_doctor(run):
    result = run(INVERSION, {"channel.snr_db": -20})
    result.scenario["radio"] = {"kind": "soapy"}
    assert suspicion(result).endswith(f"airfed doctor {result.folder / 'scenario.yaml'}")


def test_a_result_of_the_first_release_is_judged():
    assert "no better than guessing zero" in suspicion(airfed.Result(ROOT / "tests/stored/1/blind-paper"))


def test_a_small_error_that_leaves_most_devices_out_is_suspect(run):
    keys = {"task": "vectors", "devices": 4, "rounds": 2, "scheme": {"kind": "beamforming", "target_mse": 1e-3}}
    result = run(keys | {"channel": {"kind": "awgn", "snr_db": 40, "gains_db": [0, -60, -60, -60]}})
    assert result.summary["nmse"] < 0.01
    assert "the devices that were left out" in suspicion(result)
