import numpy as np
import pytest
import torch
from support import gaussian, vectors

from airfed.orchestrator import loading
from airfed.phy import ranging
from airfed.phy.frame import Frame
from airfed.phy.window import Window

SETUP = loading.load({"devices": 2})
FRAME = Frame(SETUP, Window(1, 0, "ranging", 0, (0, 1), 1, 192 * ranging.turn_symbols(SETUP), turns=True))


def heard(delays, noise, before=0, seed=0):
    samples = gaussian(1, before + FRAME.length, seed=seed) * noise**0.5 + 0.3
    for device, delay in enumerate(delays):
        if delay is not None:
            burst = torch.nn.functional.pad(ranging.burst(SETUP, device), (0, samples.shape[1] - FRAME.burst_length))
            samples += burst.roll(before + device * FRAME.burst_length + delay)
    return [ranged and ranged.lateness for ranged in ranging.measure(FRAME, samples)]


@pytest.mark.parametrize("delays", [(0, 0), (-2048, 2048), (1000, -1000), (333, 77)])
def test_each_delay_is_found_at_minus_10_db(delays):
    assert heard(delays, noise=10) == list(delays)


def test_neither_noise_nor_a_neighbours_preamble_is_taken_for_ones_own():
    assert all(heard((None, None), noise=1, seed=seed) == [None, None] for seed in range(100))
    assert heard((FRAME.burst_length, None), noise=1e-3) == [None, None]


def test_a_burst_that_was_sent_at_once_is_found_before_its_window():
    assert heard((-40_000, 5), noise=1, before=50_000) == [-40_000, 5]


def distant(tmp_path, delays):
    np.savez(tmp_path / "far.npz", a=np.ones((len(delays), 1, 1)), tau=np.array(delays)[:, None] / 7.68e6)
    values = np.arange(1.0, len(delays) + 1)[:, None].repeat(300, 1)
    keys = {"rounds": 2, "csi": "estimated", "task": vectors(tmp_path, values), "scheme": "inversion"}
    return keys | {"channel": {"kind": "file", "file": tmp_path / "far.npz", "snr_db": 40}}


def test_devices_many_prefixes_apart_add_up_and_calibrate_as_near_ones_do(run, tmp_path):
    """There and back, their bursts are up to 1,800 samples late."""
    result = run(distant(tmp_path, [0, 45, 500, 900]))
    assert result.events == []
    assert result.summary["nmse"] < 1e-3
    assert result.summary["calibration_error_db"] < 0.05


def test_a_device_whose_advance_cannot_be_measured_is_left_out(run, tmp_path):
    result = run(distant(tmp_path, [0, 45, 1500]))
    assert {(event["node"], event["event"]) for event in result.events} == {("device-2", "not calibrated")}
    assert "sync.max_advance" in result.events[0]["detail"]
    assert result.estimates.mean() == pytest.approx(1.5, abs=0.01)
    assert run(distant(tmp_path, [0, 45, 1500]), {"sync.max_advance": 4000}).estimates.mean() == pytest.approx(
        2, abs=0.01
    )
