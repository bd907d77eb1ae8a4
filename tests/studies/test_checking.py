import json
from xml.etree import ElementTree

import pytest
from support import command

import airfed
from airfed.core import rng
from airfed.orchestrator import loading
from airfed.orchestrator.link.sounding import Sounder
from airfed.phy.channels import Channel
from airfed.phy.impairments.keys import Impairments
from airfed.phy.schemes import Scheme
from airfed.phy.schemes.reed import Reed

QUICK = [name for name in loading.built_in() if "/" not in name]


@pytest.mark.parametrize("name", QUICK)
def test_built_in_scenario_does_what_it_expects(name):
    assert airfed.check(name)[0].verdicts


def test_built_in_scenarios_cover_every_scheme_channel_and_impairment():
    scenarios = [loading.load(name) for name in QUICK]
    assert {scenario.scheme.kind for scenario in scenarios} == Scheme.kinds.keys()
    assert {scenario.channel.kind for scenario in scenarios} == Channel.kinds.keys()
    used = {key for scenario in scenarios for key in scenario.impairments.model_dump(exclude_defaults=True)}
    assert used == Impairments.model_fields.keys()


@pytest.mark.parametrize("name", ["rayleigh", "blind", "awgn"])
def test_a_noise_error_of_1_db_is_caught(monkeypatch, name):
    honest = rng.complex_normal
    if name == "awgn":
        monkeypatch.setattr(rng, "complex_normal", lambda shape, random, power: honest(shape, random, power * 10**0.1))
    else:  # The emulator is wrong, while the theory still reads the scenario.
        opened = type(loading.load(name).channel).open
        monkeypatch.setattr(
            type(loading.load(name).channel),
            "open",
            lambda c, s: opened(c.model_copy(update={"snr_db": c.snr_db - 1}), s),
        )
    with pytest.raises(AssertionError, match="mse over its theory"):
        airfed.check(name)


def test_swapped_pair_elements_are_caught(monkeypatch):
    honest = Reed.encode
    monkeypatch.setattr(Reed, "encode", lambda self, values, view: honest(self, -values, view))
    for name in ("rayleigh", "quickstart"):
        with pytest.raises(AssertionError, match=name):
            airfed.check(name)


def test_skipped_calibration_is_caught(monkeypatch):
    honest = Sounder.calibrate
    monkeypatch.setattr(
        Sounder, "calibrate", lambda self, devices: honest(self, devices) if self.air.schedule.round == 1 else devices
    )
    with pytest.raises(AssertionError, match="calibration_error_db"):
        airfed.check("calibration-drift")


def test_folder_with_baseline_junit_and_a_scenario_that_checks_nothing(tmp_path):
    (suite := tmp_path / "suite").mkdir()
    (suite / "a<b>.yaml").write_text(
        "extends: rayleigh\nexpect: {energy: {baseline: recorded/a.csv}, mse: {baseline: recorded/a.csv}}"
    )
    (suite / "empty.json").write_text(json.dumps({"task": "vectors"}))
    with pytest.raises(airfed.InputError, match="--record"):
        airfed.check(suite)
    done = command("check", suite, "--record", "--junit", tmp_path / "junit.xml")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "1 passed, 1 failed")
    cases = {case.get("name"): len(case) for case in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")}
    assert cases == {f"{suite}/a<b>.yaml": 0, f"{suite}/empty.json": 1}
    airfed.check(suite / "a<b>.yaml", overrides={"seed": 5})
    with pytest.raises(AssertionError, match="mse against the baseline"):
        airfed.check(suite / "a<b>.yaml", overrides={"channel.snr_db": -11})
