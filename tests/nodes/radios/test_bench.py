"""The simulated bench against closed forms, through plain SoapySDR calls.

SoapySDR loads its drivers once in a process. So the tests that open radios run in one of their own, which is this file
as a script, started with the bench's environment.
"""

import contextlib
import functools
import inspect
import json
import os
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, decibels, error_db, need, started

from airfed.core.errors import InputError
from airfed.nodes.radios.bench import environment
from airfed.nodes.radios.bench.environment import bench

TX, RX = 0, 1
END_BURST, HAS_TIME = 2, 4
TIMEOUT, OVERFLOW, TIME_ERROR, UNDERFLOW = -1, -4, -6, -7
RATE, CARRIER = 1.92e6, 2.4e9
B210, LIME, BLADERF = "driver=uhd", "driver=lime", "driver=bladerf"
X310 = "driver=uhd,type=x300,master_clock_rate=184.32e6"
LEAD = round(0.08 * RATE)
# Radios are read one after the other here, so they need long buffers. Tests turn on the impairments that they measure.
SETTINGS = {"buffer_ms": 2000, "ppm": 0, "multipath": False}
CHECKS = {}
opened = contextlib.ExitStack()


@pytest.fixture(scope="module")
def worker():
    with contextlib.ExitStack() as stack:
        try:
            variables = stack.enter_context(bench(SETTINGS))
        except InputError as error:
            if "did not compile" in str(error):
                raise
            need(False, f"a package: {error}")
        variables = os.environ | variables
        variables["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "tests"), variables.get("PYTHONPATH", "")])
        yield stack.enter_context(started(sys.executable, __file__, stdin=subprocess.PIPE, stderr=None, env=variables))


def on_bench(check):
    """Run a test in the worker."""
    CHECKS[check.__name__] = check

    @functools.wraps(check)
    def test(worker, **arguments):
        print(json.dumps([check.__name__, arguments]), file=worker.stdin, flush=True)
        if failure := json.loads(worker.stdout.readline()):
            pytest.fail(failure, pytrace=False)

    names = ["worker", *inspect.signature(check).parameters]
    test.__signature__ = inspect.Signature([inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names])
    return test


def serve():
    for line in sys.stdin:
        name, arguments = json.loads(line)
        failure = None
        try:
            with opened:
                CHECKS[name](**arguments)
        except (Exception, pytest.fail.Exception):
            failure = traceback.format_exc()
        print(json.dumps(failure), flush=True)


def device(model, serial="a", **settings):
    import SoapySDR

    overrides = "".join(f",bench_{name}={value}" for name, value in settings.items())
    made = SoapySDR.Device(f"{model},serial={serial}{overrides}")
    opened.callback(made.close)
    return made


def nanoseconds(tick):
    return round(tick * 10**9 / RATE)


def ticks(time_ns):
    return round(time_ns * RATE / 10**9)


class Radio:
    """A radio that is set up with care, and is receiving."""

    def __init__(self, model, serial="a", gains=(40, 30), channels=(0,), bandwidth=20e6, clock=None, **settings):
        self.device = sdr = device(model, serial, **settings)
        self.channels = channels
        if clock:
            sdr.setClockSource(clock)
        for direction in (TX, RX):
            sdr.setSampleRate(direction, 0, RATE)
            sdr.setFrequency(direction, 0, CARRIER)
            for channel in channels:
                if sdr.hasGainMode(direction, channel):
                    sdr.setGainMode(direction, channel, False)
                sdr.setGain(direction, channel, gains[direction])
                if bandwidth:
                    sdr.setBandwidth(direction, channel, bandwidth)
        self.tx, self.rx = (sdr.setupStream(direction, "CF32", list(channels)) for direction in (TX, RX))
        sdr.activateStream(self.tx)
        if len(channels) > 1 and model != BLADERF:
            sdr.activateStream(self.rx, HAS_TIME, sdr.getHardwareTime() + 50_000_000)
        else:
            sdr.activateStream(self.rx)

    def now(self):
        return ticks(self.device.getHardwareTime())

    def write(self, samples, tick=None, end=True, timeout=2.0):
        flags = (0 if tick is None else HAS_TIME) | (END_BURST if end else 0)
        buffers = [np.asarray(samples, np.complex64)] * len(self.channels)
        when = nanoseconds(tick or 0)
        return self.device.writeStream(self.tx, buffers, len(samples), flags, when, round(timeout * 1e6)).ret

    def send(self, samples, tick):
        samples, done = np.asarray(samples, np.complex64), 0
        while done < len(samples):
            taken = self.write(samples[done:], tick + done)
            assert taken > 0, taken
            done += taken

    def read(self, count=4096):
        samples = np.empty((len(self.channels), count), np.complex64)
        result = self.device.readStream(self.rx, list(samples), count, timeoutUs=10**6)
        return result, samples[:, : max(result.ret, 0)]

    def record(self, start, count):
        """The samples from a given time on, ``[channels, count]``."""
        pieces, first = [], None
        while first is None or first + sum(piece.shape[1] for piece in pieces) < start + count:
            result, samples = self.read(16384)
            assert result.ret > 0, result.ret
            first = ticks(result.timeNs) if first is None else first
            pieces.append(samples)
        return np.concatenate(pieces, 1)[:, start - first :][:, :count]

    def status(self, timeout=0.0):
        return self.device.readStreamStatus(self.tx, round(timeout * 1e6))

    def losses(self, seconds):
        """The error codes and the jumps in time, in so long a stretch of reception."""
        end, expected, codes, jumps = self.now() + seconds * RATE, None, [], []
        while expected is None or expected < end:
            result, _ = self.read()
            if result.ret < 0:
                codes.append(result.ret)
                continue
            if expected not in (None, ticks(result.timeNs)):
                jumps.append(ticks(result.timeNs) - expected)
            expected = ticks(result.timeNs) + result.ret
        return codes, jumps


def power_db(samples):
    return decibels(np.mean(abs(samples) ** 2))


def probe(count=4096):
    """Random phases at -15 dBFS, over three quarters of the band."""
    spectrum = np.exp(2j * np.pi * np.random.default_rng(0).random(count)) * (abs(np.fft.fftfreq(count)) < 0.375)
    samples = np.fft.ifft(spectrum)
    return samples * 10 ** ((-15 - power_db(samples)) / 20)


def exchange(sender, receiver, samples):
    """What is heard around a burst, and the receiver's time of its first sample less the sender's time of the burst."""
    start = receiver.now()
    sent_at = sender.now() + LEAD
    sender.send(samples, sent_at)
    return receiver.record(start + LEAD // 2, receiver.now() - start + LEAD + len(samples)), start + LEAD // 2 - sent_at


def arrival(heard, samples):
    size = 1 << len(heard).bit_length()
    return int(abs(np.fft.ifft(np.fft.fft(heard, size) * np.fft.fft(samples, size).conj())).argmax())


def burst_in(heard, count):
    """The middle half of the loudest stretch of this length."""
    energy = np.cumsum(abs(heard.astype(complex)) ** 2)
    start = int((energy[count:] - energy[:-count]).argmax())
    return heard[start + count // 4 :][: count // 2]


def sound(sender, receiver):
    """A link's response at the probe's frequencies, those frequencies, and the whole samples of delay taken out."""
    samples = probe()
    heard, offset = exchange(sender, receiver, np.concatenate([samples[-512:], samples, samples[:512]]))
    start = arrival(heard[0], samples)
    frequencies = np.fft.fftfreq(len(samples))
    used = (abs(frequencies) < 0.375) & (frequencies != 0)
    response = np.fft.fft(heard[:, start : start + len(samples)])[:, used] / np.fft.fft(samples)[used]
    return response, frequencies[used], offset + start - 512


def delay(response, frequencies):
    """The delay at which a response's impulse peaks, between samples."""
    trials = np.linspace(-1, 1, 401)
    return trials[abs(np.exp(2j * np.pi * np.outer(trials, frequencies)) @ response).argmax()]


def test_an_unknown_setting_is_named():
    with pytest.raises(InputError, match="ppn: unknown key; did you mean ppm"), bench({"ppn": 1}):
        pass


@pytest.mark.parametrize("missing", ["g\\+\\+", "python3-soapysdr"])
def test_a_missing_package_is_named(missing, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(environment, "DEBIAN_PACKAGES", tmp_path)
    monkeypatch.setattr(environment.importlib.util, "find_spec", lambda name: missing != "python3-soapysdr")
    with pytest.raises(InputError, match=f"install .*{missing}"), bench():
        pass


@on_bench
def test_no_other_driver_can_load():
    import SoapySDR

    ours = (os.environ["AIRFED_BENCH_AIR"], os.environ["SOAPY_SDR_PLUGIN_PATH"])
    assert all(path.startswith(ours) for path in SoapySDR.listSearchPaths())
    assert [Path(module).name for module in SoapySDR.listModules()] == ["bench.so"]


@on_bench
def test_a_bad_override_is_named():
    with pytest.raises(RuntimeError, match="bench_ppn: unknown setting"):
        device(LIME, ppn=1)
    with pytest.raises(RuntimeError, match="bench_latency: -1 cannot be used"):
        device(LIME, latency=-1)


@pytest.mark.parametrize(("model", "latency"), [(B210, 57.37), (X310, 45.37), (LIME, 28.37), (BLADERF, 16.37)])
@on_bench
def test_a_link_has_its_level_noise_and_latency(model, latency):
    """The epochs cancel in a round trip, which leaves both radios' latencies. The models' are srsRAN's."""
    one, other = Radio(model), Radio(model, "b", latency=5000)
    round_trip = 0
    for sender, receiver in ((one, other), (other, one)):
        (response,), frequencies, whole = sound(sender, receiver)
        round_trip += whole + delay(response, frequencies)
        assert abs(power_db(response) + 13) < 0.2, power_db(response)
    assert abs(round_trip - latency - 5000) < 0.02, round_trip
    idle = one.record(one.now(), 20000)
    assert abs(power_db(idle - idle.mean()) + 53) < 0.2
    assert abs(power_db(idle.mean()) + 50) < 0.5


@pytest.mark.parametrize(("clock", "ppm"), [("internal", 20), ("internal", 100), ("external", 20)])
@on_bench
def test_one_crystal_moves_carrier_and_samples(clock, ppm):
    sender = Radio(B210, gains=(72, 0), offset_ppm=ppm, clock=clock)
    receiver = Radio(LIME, gains=(0, 10), offset_ppm=-15, clock=clock)
    fast, slow = (1 + ppm * 1e-6, 1 - 15e-6) if clock == "internal" else (1, 1)
    tones, count = np.array([-0.42, -0.2, 0.11, 0.3]), 80_000
    heard, _ = exchange(sender, receiver, 0.2 * np.exp(2j * np.pi * np.outer(np.arange(count), tones)).sum(1))
    heard = burst_in(heard[0], count)
    # The carrier's leak is a tone at 0 in the sender, and the DC offset one at 0 in the receiver.
    expected = (np.append(tones, 0) * fast + CARRIER / RATE * (fast - slow)) / slow
    basis = np.exp(2j * np.pi * np.outer(np.arange(len(heard)), np.append(expected, 0)))
    weights = np.linalg.lstsq(basis, heard)[0]
    assert error_db(basis @ weights, heard) < -55, error_db(basis @ weights, heard)
    if clock == "internal":
        assert abs(power_db(weights[4]) - (-50 - 1)) < 1, power_db(weights[4])


@on_bench
def test_multipath_is_reciprocal_and_differs_between_channels():
    one = Radio(B210, gains=(70, 10), channels=(0, 1), multipath=1)
    other = Radio(B210, "b", gains=(70, 10), multipath=1)
    up, _, _ = sound(other, one)
    (down,), _, _ = sound(one, other)
    assert error_db(abs(up[0]), abs(down)) < -40
    assert error_db(abs(up[1]), abs(down)) > -20
    assert abs(down).max() > 1.3 * abs(down).min()
    assert abs(power_db(down) + 3) < 2


@on_bench
def test_bursts_add_up_and_a_radio_does_not_hear_itself():
    receiver, *senders = (Radio(BLADERF, serial) for serial in "abc")
    count, start = 2 * LEAD, receiver.now()
    for radio, tone in zip([receiver, *senders], [0.3, 0.125, -0.25], strict=True):
        radio.send(0.1 * np.exp(2j * np.pi * tone * np.arange(count)), radio.now() + LEAD)
    assert receiver.now() < start + LEAD * 2 - 8000, "the host was too slow"
    (heard,) = receiver.record(start + 3 * LEAD - 8000, 8000)
    levels = [power_db(np.mean(heard * np.exp(-2j * np.pi * tone * np.arange(8000)))) for tone in [0.3, 0.125, -0.25]]
    assert levels[0] < -75
    np.testing.assert_allclose(levels[1:], -33, atol=0.1)


@on_bench
def test_an_unset_bandwidth_rolls_off():
    (response,), frequencies, _ = sound(Radio(LIME, gains=(60, 0), bandwidth=None), Radio(X310, gains=(0, 20)))
    assert error_db(abs(response), 10 ** (-3 / 20) * (1 - 0.6 * np.sin(np.pi * frequencies) ** 2)) < -35


@on_bench
def test_the_converter_has_twelve_bits_and_saturates():
    sender = Radio(LIME)
    parts = exchange(sender, Radio(LIME, "b", loss_db=-40), probe())[0].view(np.float32) * 2048
    np.testing.assert_array_equal(parts, parts.round())
    assert (parts.min(), parts.max()) == (-2048, 2047)
    assert abs(exchange(sender, Radio(LIME, "c", loss_db=200), probe())[0]).max() < 0.015


@pytest.mark.parametrize("model", [B210, BLADERF])
@on_bench
def test_a_receiver_that_is_not_read_loses_samples(model):
    radio = Radio(model, buffer_ms=0)
    radio.read(1000)
    time.sleep(0.1)
    found, jumps = radio.losses(0.01)
    assert jumps and min(jumps) > 0
    assert set(found) == {OVERFLOW}, found


@on_bench
def test_a_usrp_pushes_back_and_reports_each_burst():
    radio = Radio(B210, buffer_ms=0)
    start, taken = radio.now() + 10 * LEAD, 0
    while (count := radio.write(np.zeros(50_000), start + taken, timeout=0.001)) > 0:
        taken += count
    assert (count, taken) == (TIMEOUT, 16 * 2040)

    radio = Radio(B210, "b", late_at=2)
    start = radio.now() + LEAD
    radio.send(np.zeros(1000), start)
    status = radio.status(1)
    assert (status.ret, status.flags, ticks(status.timeNs)) == (0, HAS_TIME | END_BURST, start + 1000)
    for lead in (LEAD, -1000):
        radio.send(np.zeros(1000), radio.now() + lead)
        assert radio.status(1).ret == TIME_ERROR
    radio.write(np.zeros(1000), end=False)
    assert radio.status(1).ret == UNDERFLOW


@on_bench
def test_a_usrp_sends_the_untimed_rest_of_a_late_burst():
    sender, receiver = Radio(B210), Radio(X310)
    while receiver.device.readSensor(RX, 0, "lo_locked") == "false":
        time.sleep(0.005)
    start = receiver.now()
    sender.write(np.full(2000, 0.5), sender.now() - 10**5, end=False)
    sender.write(np.full(2000, 0.5))
    (heard,) = receiver.record(start, receiver.now() - start + 10_000)
    assert abs((abs(heard) > 0.05).sum() - 2000) < 5


@on_bench
def test_pulses_align_usrps_whose_epochs_are_far_apart():
    radios = [device(B210), device(X310), device(X310, "b", no_pps=1)]
    assert abs(radios[0].getHardwareTime() - radios[1].getHardwareTime()) > 60e9
    for radio in radios:
        radio.setTimeSource("external")
        radio.setHardwareTime(0, "PPS")
    time.sleep(1.01)
    first, second, deaf = (radio.getHardwareTime() for radio in radios)
    assert 0 <= first <= second <= radios[0].getHardwareTime() < 60e9 < deaf


@on_bench
def test_a_b210_rescales_its_time_and_refuses_three_channels():
    radio = device(B210)
    radio.setHardwareTime(1000 * 10**9)
    radio.setSampleRate(RX, 0, RATE)
    assert abs(radio.getHardwareTime() / 1e9 - 1000 * 16 / 61.44) < 1
    stream = radio.setupStream(RX, "CF32", [0, 1])
    assert abs(radio.getHardwareTime() / 1e9 - 1000 * 16 / 30.72) < 1
    with pytest.raises(RuntimeError, match="two channels one way"):
        radio.setupStream(TX, "CF32", [0])
    with pytest.raises(RuntimeError, match="at a given time"):
        radio.activateStream(stream)


@on_bench
def test_b210s_that_are_opened_at_once_race():
    with ThreadPoolExecutor(6) as pool:
        attempts = [pool.submit(device, B210, serial) for serial in "abcdef"]
    failures = [str(attempt.exception()) for attempt in attempts if attempt.exception()]
    assert 0 < len(failures) < 6
    assert all("no devices found" in failure for failure in failures)


@on_bench
def test_an_x310_has_no_agc_divides_its_clock_and_loses_packets():
    plain = device("driver=uhd,addr=192.0.2.1", "b", unlocked=1)
    assert not plain.hasGainMode(RX, 0)
    with pytest.raises(RuntimeError):
        plain.setGainMode(RX, 0, False)
    with pytest.raises(RuntimeError, match="failed to lock"):
        plain.setClockSource("external")
    plain.setSampleRate(RX, 0, RATE)
    assert plain.getSampleRate(RX, 0) == 200e6 / 104
    codes, jumps = Radio(X310, drop_every=0.03).losses(0.1)
    assert set(codes) == {OVERFLOW}
    assert jumps == [1996] * len(codes), jumps


@on_bench
def test_a_limesdr_keeps_time_only_while_it_receives():
    idle = device(LIME, "b")
    assert not idle.listTimeSources()
    with pytest.raises(RuntimeError, match="sample rate"):
        idle.getHardwareTime()
    idle.setSampleRate(RX, 0, RATE)
    assert idle.getHardwareTime() == 0

    radio = Radio(LIME, drop_every=0.05)
    radio.device.setHardwareTime(10**12)
    assert radio.device.getHardwareTime() >= 10**12
    assert radio.read()[0].timeNs < 10**9
    radio.device.setHardwareTime(0)
    codes, jumps = radio.losses(0.12)
    assert (codes, set(jumps)) == ([], {1020})
    assert radio.status().ret == UNDERFLOW
    radio.send(np.zeros(1000), 1)
    assert radio.status().ret == TIME_ERROR


@on_bench
def test_a_bladerf_names_its_reference_differently_and_wraps():
    sender, receiver = Radio(BLADERF, clock="external"), Radio(BLADERF, "b", clock="ref_in")
    assert (sender.device.getClockSource(), receiver.device.getClockSource()) == ("internal", "ref_in")
    assert not sender.device.hasHardwareTime("PPS")
    heard, _ = exchange(sender, receiver, np.repeat([2047 / 2048, 1], 1000))
    loud = heard[abs(heard) > 0.15]
    assert abs(loud[500] / loud[1500] + 1) < 0.1


@on_bench
def test_a_bladerf_takes_part_of_a_write_that_times_out():
    radio = Radio(BLADERF, buffer_ms=0)
    tick = radio.now() + 10 * LEAD
    while (count := radio.write(np.zeros(3000), tick, end=False, timeout=0.001)) > 0:
        tick += count
    assert count == TIMEOUT
    assert radio.write(np.zeros(3000), tick, end=False, timeout=0.001) == TIME_ERROR

    late = Radio(BLADERF, "b")
    late.send(np.zeros(1000), late.now() - 10**5)
    assert late.status(1).ret == 0


@on_bench
def test_a_bladerf_has_no_timestamps_with_two_channels():
    radio = Radio(BLADERF, channels=(0, 1))
    results = [radio.read()[0] for _ in range(2)]
    assert [(result.flags, result.timeNs) for result in results] == [(HAS_TIME, 0)] * 2


@on_bench
def test_faults():
    stuck = device(LIME, fixed_rate=1)
    stuck.setSampleRate(RX, 0, RATE)
    assert stuck.getSampleRate(RX, 0) != RATE

    timeless = Radio(X310, no_time=1)
    assert not timeless.device.hasHardwareTime()
    assert not timeless.read()[0].flags & HAS_TIME

    hasty = Radio(B210, ignores_time=1, unlocked=1, clock="external")
    hasty.send(np.zeros(1000), hasty.now() + round(60 * RATE))
    assert hasty.status(1).ret == 0

    fast = Radio(BLADERF, "b", true_rate_ratio=1.25)
    heard, _ = exchange(fast, Radio(BLADERF), 0.3 * np.exp(2j * np.pi * 0.2 * np.arange(5000)))
    assert abs(np.fft.fft(burst_in(heard[0], 4000))).argmax() == 0.2 * 1.25 * 2000
    assert hasty.device.readSensor("ref_locked") == "false"


@on_bench
def test_a_killed_radio_can_be_opened_again():
    script = (
        "import SoapySDR, sys; radio = SoapySDR.Device('driver=lime,serial=a'); print(flush=True); sys.stdin.read()"
    )
    receiver = Radio(LIME, "b")
    with started(sys.executable, "-c", script, stdin=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == "\n"
        with pytest.raises(RuntimeError, match="in use"):
            device(LIME)
    assert abs(power_db(sound(Radio(LIME), receiver)[0]) + 13) < 0.2


if __name__ == "__main__":
    serve()
