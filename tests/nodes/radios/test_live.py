"""A user's own radio, which has only the three methods that the docs ask for."""

import numpy as np
import pytest
import torch

import airfed
from airfed.orchestrator import loading

OWN = """
import time, zlib, airfed, numpy

class Files(airfed.LiveFrontEnd):
    folder: airfed.File
    def open(self, name, setup, port):
        return Radio(self, name, setup)

class Radio(airfed.LiveRadio):
    def __init__(self, settings, name, setup):
        super().__init__(settings, name, setup)
        self.folder, self.name, self.epoch = settings.folder, name, zlib.crc32(name.encode())

    def now(self):
        return self.epoch + round(time.monotonic() * self.rate)

    def flush(self):
        jump = self.folder.parent / "jump"
        if self.name == "device-0" and jump.exists():
            jump.unlink()
            self.epoch += 50_000
        return super().flush()

    def listen(self, window, start, count):
        self.is_searching = count > 50_000 and window.purpose in ("beacon", "ranging")
        super().listen(window, start, count)

    def write(self, start, pieces):
        samples = numpy.concatenate([piece for piece, last in pieces])
        numpy.save(self.folder / f"{self.name}_{start - self.epoch + 150}.npy", samples / 4)

    def read(self):
        time.sleep(max(0, self.end - self.now()) / self.rate + 0.01)
        air = numpy.random.default_rng(0).normal(0, 1e-4, 2 * (self.end - self.start)).view(complex)
        for path in self.folder.glob("device*" if self.name == "server" else "server*"):
            at = int(path.stem.split("_")[1]) + self.epoch - self.start
            if -2**17 < at < len(air):
                burst = numpy.load(path)[max(0, -at) : len(air) - at]
                air[max(0, at) : max(0, at) + len(burst)] += burst
        if self.is_searching and self.name != "device-1":  # It loses a packet, long before the burst.
            yield self.start, air[None, :1000]
            yield self.start + 1100, air[None, 1100:]
        else:
            yield self.start, air[None]
"""


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "air").mkdir()
    radio = {"kind": f"{tmp_path}/own.py:Files", "folder": tmp_path / "air"}
    return {"rounds": 3, "devices": 2, "task": "vectors", "ofdm": {"sample_rate": 1e6}, "radio": radio}


def test_it_gets_a_cold_start_and_a_timing_advance_though_each_search_loses_samples(run, keys):
    result = run(keys | {"scheme": "inversion"}, in_process=False)
    assert result.metrics["participants"].tolist() == [2, 2, 2]
    assert result.summary["nmse"] < 1e-3


def test_lost_samples_spoil_only_the_stretch_that_they_are_in(keys):
    scenario = loading.load(keys)
    radio = scenario.radio.open("server", scenario, None)
    start = radio.now() + 50_000
    radio.listen(airfed.Window(1, 0, "ranging", 0, (0,), 1, 1), start, 60_000)
    list(radio.receive())
    status = radio.flush()
    assert status.spoiled == "100 samples were lost"
    spoiled = [first for first in (500, 501, 1099, 1100) if status.within(start + first, start + first + 500).spoiled]
    assert spoiled == [501, 1099]


def test_a_device_whose_clock_jumps_finds_the_beacon_again_within_the_round(run, keys, tmp_path):
    def jump(record):
        if record.metrics["round"] == 1:
            (tmp_path / "jump").touch()

    result = run(keys, in_process=False, on_round=jump)
    assert ("device-0", "missed the beacon") in {(event["node"], event["event"]) for event in result.events}
    assert result.metrics["participants"].tolist() == [2, 2, 2]


def test_clipping_is_counted_and_a_late_burst_is_not_sent(keys, tmp_path):
    scenario = loading.load(keys, {"radio.backoff_db": 0})
    radio = scenario.radio.open("device-0", scenario, None)
    window = airfed.Window(1, 0, "payload", 0, (0,), 1, 1)
    radio.transmit(window, radio.now() + 10**7, 3, [torch.tensor([0.5, 1, -3j])])
    assert radio.flush().counts == {"clipped samples": 2}
    radio.transmit(window, radio.now() - 1, 1, [torch.tensor([0.5j])])
    assert radio.flush().late
    (sent,) = (tmp_path / "air").iterdir()
    assert abs(4 * np.load(sent)).max() == 2047 / 2048


@pytest.mark.parametrize("kind", ["mixed", "gnuradio"])
def test_a_misspelt_node_is_refused_and_one_that_is_left_out_is_not(kind, tmp_path):
    flowgraphs = {"kind": "gnuradio", "folder": tmp_path}

    def check(name):
        if kind == "mixed":
            radio = {"kind": "mixed", "nodes": {"server": flowgraphs, "devices": flowgraphs, name: flowgraphs}}
        else:
            radio = flowgraphs | {"nodes": {name: [f"ipc://{tmp_path}/tx", f"ipc://{tmp_path}/rx"]}}
        scenario = loading.load({"devices": 2, "task": "vectors", "radio": radio})
        scenario.radio.check(scenario, scenario.stations)

    check("device-7")
    with pytest.raises(airfed.InputError, match="there is no node device1; did you mean device-1"):
        check("device1")
