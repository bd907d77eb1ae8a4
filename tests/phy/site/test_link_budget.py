"""Physical units, against budgets that are worked by hand and against their normalised twins."""

import json

import numpy as np
import pytest
from support import FLAT, command, decibels, medium_of

import airfed
from airfed.orchestrator import loading
from airfed.phy.schemes import Scheme

BUDGET = {"tx_power_dbm": 23, "noise_figure_db": 7}
NOISE_DBM = -173.975 + 67.604 + 7  # kT, 192 subcarriers of 30 kHz, and the noise figure.
TASK = {"kind": "vectors", "length": 400}


def snrs_db(**keys):
    scenario, medium = medium_of(link_budget=BUDGET, **keys)
    return [decibels(power / scenario.channel.noise) for power in medium.link_powers]


def test_a_budget_worked_by_hand():
    path_loss = {"distances": 850, "reference": 1000, "reference_loss_db": 128.1, "exponent": 3.76}
    assert snrs_db(devices=1, channel={"path_loss": path_loss}) == pytest.approx([23 - 125.446 - NOISE_DBM], abs=0.01)


def test_without_a_reference_loss_it_is_that_of_free_space():
    placement = {"kind": "positions", "positions": [[100, 0], [0, -1000]]}
    at_100_metres = 32.45 + 70.88 - 20  # Friis, for 3,500 MHz and 0.1 km.
    expected = [23 - at_100_metres - NOISE_DBM, 23 - at_100_metres - 30 - NOISE_DBM]
    assert snrs_db(devices=2, placement=placement) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("scheme", "csi", "fidelity"),
    [
        *((kind, "oracle", "symbol") for kind in Scheme.kinds if kind not in ("digital", "beamforming")),
        ("reed", "estimated", "waveform"),
        ("inversion", "estimated", "waveform"),
        ({"kind": "blind", "combiner": "lmmse"}, "estimated", "waveform"),
        *(pytest.param(kind, "estimated", "waveform", marks=pytest.mark.slow) for kind in ("digital", "beamforming")),
    ],
    ids=str,
)
def test_a_run_in_physical_units_equals_its_normalised_twin(play, scheme, csi, fidelity):
    gains_db = np.array([-140, -145, -150, -143])
    keys = {"task": TASK, "devices": 4, "rounds": 2, "scheme": scheme, "csi": csi, "fidelity": fidelity}
    physical = play(**keys, link_budget=BUDGET | {"tx_power_dbm": 63}, channel=FLAT | {"gains_db": gains_db})
    twin = play(**keys, channel=FLAT | {"gains_db": gains_db + 140, "snr_db": 63 - 140 - NOISE_DBM})
    assert physical.metrics["mse"] == pytest.approx(twin.metrics["mse"], rel=0.01)


@pytest.mark.slow
def test_an_urban_cell_keeps_the_path_loss_of_the_standard():
    """At 2 km a device has no line of sight, and UMi loses 22.4 + 35.3·log10(d) + 21.3·log10(GHz), ± 7.8 dB."""
    placement = {"kind": "disc", "radius": 2000, "min_distance": 1999}
    snrs = snrs_db(devices=24, channel={"kind": "umi", "speed": 0}, placement=placement)
    assert np.mean(snrs) == pytest.approx(23 - (22.4 + 116.53 + 11.59) - NOISE_DBM, abs=5)


@pytest.mark.parametrize("fidelity", ["waveform", "symbol"])
@pytest.mark.parametrize("noise", [{}, {"snr_db": 20}])
def test_absolute_gains_need_an_absolute_noise(play, tmp_path, noise, fidelity):
    np.save(tmp_path / "taps.npy", np.full((3, 1), 1e-6))
    channel = {"kind": "file", "file": tmp_path / "taps.npy"}
    keys = {"task": TASK, "devices": 3, "rounds": 1, "fidelity": fidelity, "scheme": "inversion"}
    with pytest.raises(airfed.InputError, match=r"absolute gains of -120 dB .* give link_budget"):
        play(**keys, channel=channel | noise)
    assert play(**keys, channel=channel, link_budget=BUDGET | {"tx_power_dbm": 40}).summary["nmse"] < 0.1


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({}, "needs the links' absolute gains"),
        ({"channel": {"kind": "umi", "path_loss": {"distances": 300}}}, "would count twice"),
        ({"placement": "disc", "ofdm": {"carrier": 3.5}}, "is in hertz"),
        ({"placement": "disc", "ofdm": {"sample_rate": 7.68}}, "is per second"),
        ({"power": 2}, "takes the place of power"),
        ({"channel": {"snr_db": 10}}, "takes the place of power"),
    ],
)
def test_a_budget_does_not_mix_with_relative_keys(play, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        play(task=TASK, link_budget=BUDGET, **keys)


def test_a_budget_replaces_the_noise_of_the_scenario_that_it_is_set_on():
    scenario = loading.load("path-loss", {"link_budget.tx_power_dbm": 0, "placement.radius": 50})
    assert decibels(scenario.channel.noise) == pytest.approx(NOISE_DBM, abs=0.01)
    scenario.channel.check(scenario, "none")


@pytest.mark.parametrize("scheme", ["reed", "blind", "inversion"])
def test_joules_are_those_of_the_recorded_samples_and_latency_their_span(play, scheme):
    keys = {"task": TASK | {"length": 20_000}, "devices": 2, "rounds": 1, "scheme": scheme, "csi": "estimated"}
    keys |= {"link_budget": BUDGET, "channel": {"kind": "awgn", "gains_db": [-90, -96]}}
    result = play(**keys, record="devices")
    samples = np.concatenate([np.fromfile(path, np.complex64) for path in result.folder.glob("*/*-tx.sigmf-data")])
    watts = 0.19953 * abs(samples) ** 2 / (192 / 256)  # Samples at full power have the mean square 192/256.
    assert result.summary["joules"] == pytest.approx(watts.sum() / 7.68e6, rel=0.03)
    notes = json.loads((result.folder / "recordings/device-0-rx.sigmf-meta").read_text())["annotations"]
    notes += json.loads((result.folder / "recordings/device-0-tx.sigmf-meta").read_text())["annotations"]
    assert result.summary["latency"] == pytest.approx(result.summary["airtime"] + 1e-3 * (len(notes) - 1))
    on_symbols = play(**keys, fidelity="symbol").summary
    assert on_symbols["joules"] == pytest.approx(result.summary["joules"], rel=0.03)
    assert on_symbols["latency"] == result.summary["latency"]


@pytest.mark.slow
def test_the_header_and_the_report_give_the_snrs_the_csi_and_the_map(tmp_path):
    placement = "placement={kind: positions, positions: [[100, 0], [0, -1000]]}"
    settings = ("--set", "devices=2", "--set", placement, "--set", "rounds=2")
    lines = command("run", "cell", *settings, "--in-process", "--out", tmp_path).stdout.splitlines()
    assert lines[0] == "The links have an SNR of -5.7 to 31.9 dB at full power."
    page = (tmp_path / "report.html").read_text()
    assert lines[0] in page and "came from the oracle" in page and "It is free" in page
    assert (tmp_path / "figures/map.pdf").exists()
