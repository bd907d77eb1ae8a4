"""The SoapySDR front end, through the real bindings on the simulated bench. Nothing here looks for hardware."""

import os
import signal

import numpy as np
import pytest
from support import RADIOS, ROOT, decibels, lab, pids

import airfed
from airfed.orchestrator import loading

MIXED = "bladerf", "b210", "x310", "limesdr"
VECTORS = {"task": {"kind": "vectors", "length": 2000}, "scheme": "inversion", "rounds": 8}
slow = pytest.mark.slow


def happened(result):
    return {(event["node"], event["event"]) for event in result.events}


@pytest.mark.parametrize(
    ("models", "scheme"),
    [
        (MIXED, "reed"),
        pytest.param(MIXED, "blind", marks=slow),
        *(
            pytest.param([model] * 4, scheme, marks=slow)
            for model, scheme in zip(RADIOS, ["blind", "reed"] * 2, strict=True)
        ),
    ],
    ids=str,
)
def test_the_quickstart_trains_as_in_the_emulator_from_a_cold_start(run, models, scheme):
    """Two of the crystals are as far apart as ±20 ppm allows."""
    keys = lab(*models, args={"server": "bench_offset_ppm=20", "device-0": "bench_offset_ppm=-20"})
    on_radios = run("quickstart", keys | {"scheme": scheme}, in_process=False).summary
    emulated = run("quickstart", {"devices": 3, "scheme": scheme}).summary
    assert on_radios["accuracy"] > emulated["accuracy"] - 0.02
    assert on_radios["participants"] > 2.9


@pytest.mark.parametrize("latency", [200, *(pytest.param(latency, marks=slow) for latency in (0, 92.4, 900))])
def test_inversion_on_a_shared_reference_is_within_1_5_db_of_the_emulator(run, latency):
    bench = {"latency": latency, "multipath": False}
    on_radios = run(lab("b210", "x310", "limesdr", clock="external", bench=bench) | VECTORS, in_process=False)
    # The bench's links have -13 dB, its noise -53 dBFS and the back-off is 15 dB.
    emulated = run(VECTORS | {"devices": 2, "csi": "estimated", "channel": {"kind": "awgn", "snr_db": 25}})
    assert abs(decibels(on_radios.summary["nmse"] / emulated.summary["nmse"])) < 1.5
    np.testing.assert_allclose(10 * np.log10(on_radios.devices[-1, :, 2]), -13, atol=0.5)


@slow
def test_two_antennas_of_a_b210_and_a_pulse_per_second(run):
    keys = lab("b210", "b210", "x310", clock="external", time="external") | VECTORS
    keys |= {"antennas": 2, "scheme": {"kind": "blind", "combiner": "lmmse"}, "record": ["server"], "rounds": 3}
    result = run(keys, in_process=False)
    assert result.summary["nmse"] < 0.1  # One antenna could not tell two devices apart, and would give about 0.5.
    np.testing.assert_allclose(list(airfed.replay(result.folder).values()), result.estimates, atol=1e-5)


@slow
def test_late_bursts_and_lost_samples_cost_a_repeat_and_no_device(run):
    faults = {"server": "bench_drop_every=0.4", "device-0": "bench_late_at=6", "device-1": "bench_drop_every=0.4"}
    keys = lab("x310", "limesdr", "bladerf", args=faults, clock="external", bench={"multipath": False})
    result = run(keys | VECTORS | {"task": {"kind": "vectors", "length": 60_000}}, in_process=False)
    assert any(node == "device-0" and event.startswith("spoiled") for node, event in happened(result))
    assert result.metrics["participants"].tolist() == [2] * 8
    assert result.metrics["nmse"].max() < 0.01


@slow
def test_a_radio_that_is_reopened_finds_the_beacon_and_is_calibrated_anew(run, tmp_path):
    def kill(record):
        if record.metrics["round"] == 2:
            os.kill(pids(tmp_path / "out")["device-1"], signal.SIGKILL)

    keys = lab("b210", "b210", "limesdr", clock="external", bench={"multipath": False}) | VECTORS | {"rounds": 40}
    result = run(keys, in_process=False, out=tmp_path / "out", on_round=kill)
    assert {("device-1", "lost"), ("device-1", "rejoined")} <= happened(result)
    resumed = run(keys | {"rounds": 42}, in_process=False, out=result.folder, resume=True)
    assert resumed.metrics["participants"][-3:].tolist() == [2, 2, 2]
    assert resumed.metrics["nmse"].max() < 0.01


@pytest.mark.parametrize(
    ("model", "changes", "reason"),
    [
        ("bladerf", {"antennas": 2}, "no timestamps with more than 1"),
        pytest.param("b210", {"antennas": 3}, "has 2 receive channels", marks=slow),
        pytest.param("bladerf", {"radio.time": "external"}, "no external pulse per second", marks=slow),
        pytest.param("b210", {"radio.time": "external", "radio.bench.no_pps": True}, "sees no pulse", marks=slow),
        pytest.param("limesdr", {"radio.bench.no_time": True}, "no samples with timestamps", marks=slow),
        pytest.param("x310", {"ofdm.sample_rate": 5e6}, "master_clock_rate", marks=slow),
        pytest.param("bladerf", {"radio.tx_gain_db": 80}, r"radio\.tx_gain_db.*choose from", marks=slow),
        pytest.param("limesdr", {"radio.nodes.server.rx_antenna": "RX2"}, "choose from .*LNAW", marks=slow),
    ],
)
def test_what_a_radio_cannot_do_is_refused(run, model, changes, reason):
    with pytest.raises(airfed.InputError, match=reason):
        run(lab(model, model) | {"task": "vectors"}, changes, in_process=False)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"csi": "oracle"}, "only the emulator has an oracle"),
        ({"radio.tx_gain_db": None}, "radio.tx_gain_db"),
        ({"radio": "soapy", "radio.frequency": None}, "radio.frequency"),
        ({"radio.nodes.server.args": "serial=1"}, "driver="),
        ({"devices": 3}, "device-2 has no radio"),
        ({"radio.bench.latensy": 5}, "did you mean latency"),
    ],
)
def test_hardware_needs_explicit_settings(run, changes, reason):
    with pytest.raises(airfed.InputError, match=reason):
        run(ROOT / "examples/usrp.yaml", {"radio.bench": True} | changes, in_process=False)


def test_a_rehearsal_never_opens_a_radio_outside_the_bench():
    scenario = loading.load(ROOT / "examples/usrp.yaml", {"radio.bench": True})
    with pytest.raises(airfed.InputError, match=r"radio\.bench"):
        scenario.radio.open("server", scenario, None)


def test_the_emulator_cannot_be_mixed_with_real_radios(run):
    with pytest.raises(airfed.InputError, match=r"radio\.nodes"):
        run({"radio": {"kind": "mixed", "nodes": {"server": "emulator"}}}, in_process=False)
