"""Long updates with estimated CSI."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, assert_same, decibels

import airfed
from airfed.phy.segments import Segment

CRYSTALS = {"cfo_ppm": 20, "clock_ppm": 20}
WALKING = {"kind": "tdl", "speed": 1.4}


def long(scheme, length, rounds=1, **keys):
    common = {"devices": 4, "csi": "estimated", "impairments": CRYSTALS, "calibration": {"fades": 8}}
    return common | {"scheme": scheme, "rounds": rounds, "task": {"kind": "vectors", "length": length}} | keys


@given(st.integers(2, 3000), st.data())
def test_segments_take_each_value_once(length, data):
    cuts = [0, *sorted(data.draw(st.sets(st.integers(1, length - 1), max_size=5))), length]
    vector, joined = torch.arange(1.0, length + 1), None
    for number, (first, end) in enumerate(itertools.pairwise(cuts)):
        segment = Segment(number, first, end - first, length)
        joined = segment.put(segment.of(vector), joined)
    assert joined.equal(vector)


def test_a_segment_is_a_fair_sample_of_a_models_layers():
    first_layer = (torch.arange(100_000) < 10_000).float()
    assert Segment(3, 40_000, 5000, 100_000).of(first_layer).mean() == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize("ppm", [20, -200])
def test_a_clock_offset_is_corrected_within_a_burst(run, ppm):
    """The burst is one segment. Uncorrected, its last symbols would be off by 3 and 33 samples."""
    keys = long(f"{ROOT}/examples/regularised.py:Regularised", 200_000, channel={"kind": "awgn", "snr_db": 30})
    keys |= {"calibration": {}, "sync": {"segment_loss_db": 100}, "impairments": {"clock_ppm": [ppm, 0, -ppm, 3]}}
    perfect = run(keys | {"impairments": {}}).summary
    offset = run(keys).summary
    assert offset["segments"] <= 4
    assert decibels(offset["nmse"] / perfect["nmse"]) < 1.5
    assert perfect["nmse"] < 2e-3


def test_a_faster_channel_gets_more_segments_and_pays_for_them_in_airtime(run):
    keys = long("inversion", 60_000, rounds=2, impairments={})
    still, moving = (run(keys | {"channel": WALKING | {"speed": speed}}).metrics for speed in (0, 1.4))
    assert still["segments"][1] == 2
    assert moving["segments"][1] >= 8
    for metrics in (still, moving):
        sounding = metrics["segments"][1] * (8 + 4)  # The beacon, its pilots, and one pilot from each device.
        padding = metrics["airtime"][1] * 7.68e6 / 320 - sounding - 30_000 / 192
        assert 0 <= padding < metrics["segments"][1]
        assert metrics["energy"][1] <= 30_010


@pytest.mark.parametrize(
    ("scheme", "length", "rounds"),
    [
        ("reed", 200_000, 1),
        *(pytest.param(scheme, 1_000_000, 2, marks=pytest.mark.slow) for scheme in ("inversion", "blind", "reed")),
    ],
)
def test_a_long_update_is_within_1_5_db_of_a_short_one(run, scheme, length, rounds):
    keys = {"channel": WALKING, "antennas": 4 if scheme == "blind" else 1, "devices": 10}
    short = run(long(scheme, 2000, 150, **keys)).summary["nmse"]
    assert decibels(run(long(scheme, length, rounds, **keys)).summary["nmse"] / short) < 1.5


def test_segments_are_the_same_in_processes_after_resuming_and_in_a_replay(run):
    keys = long("inversion", 20_000, rounds=2, channel=WALKING, record=["server"])
    whole = run(keys)
    assert whole.metrics["segments"].min() > 2
    first = run(keys | {"rounds": 1}, in_process=False)
    assert_same(run(keys, out=first.folder, resume=True), whole)
    np.testing.assert_allclose(list(airfed.replay(whole.folder).values()), whole.estimates, atol=1e-5)


OWN = """
import airfed, torch

class Remembering(airfed.Scheme.kinds["inversion"]):
    def encode(self, values, view):
        view.state["last"] = values + view.state.get("last", 0)
        return super().encode(values, view)

class Counting(airfed.Scheme.kinds["inversion"]):
    separable = True
    columns = ("values", "draws")
    def decode(self, grid, view):
        draws = view.state.setdefault("draws", [])
        draws.append(torch.rand((), generator=view.generator("test")).item())
        view.metrics.update(values=view.length, draws=draws.count(draws[-1]))
        return super().decode(grid, view)

class Spoiling(airfed.Emulated):
    def open(self, name, setup, port):
        return Radio(name, port, 1)

class Radio(airfed.EmulatedRadio):
    payloads = 0
    def listen(self, window, start, count):
        super().listen(window, start, count)
        self.payloads += window.purpose == "payload"
        if window.purpose == "payload" and self.payloads == 3:
            self.spoiled = "an overflow"
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return tmp_path / "own.py"


def test_a_subclass_that_may_keep_state_for_each_value_is_not_cut(run, own):
    result = run(long(f"{own}:Remembering", 20_000, rounds=2, channel=WALKING))
    assert result.metrics["segments"].tolist() == [1, 1]


def test_a_spoiled_segment_is_repeated_alone(run, own):
    keys = long(f"{own}:Counting", 40_000, channel=WALKING, record=["server"])
    clean, spoiled = run(keys), run(keys | {"radio": f"{own}:Spoiling"})
    assert [event["event"] for event in spoiled.events] == ["spoiled the payload window", "discarded an uplink"]
    assert spoiled.summary["values"] == 40_000
    assert spoiled.summary["draws"] == spoiled.summary["segments"] > 5
    one_segment = (12 + 8 + 4) * 320 / 7.68e6
    assert 0.4 * one_segment < spoiled.summary["airtime"] - clean.summary["airtime"] < 2 * one_segment
    assert decibels(spoiled.summary["nmse"] / clean.summary["nmse"]) < 1.5
    np.testing.assert_allclose(airfed.replay(spoiled.folder)[1], spoiled.estimates[0], atol=1e-5)
