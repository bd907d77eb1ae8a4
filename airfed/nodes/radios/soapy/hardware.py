"""Opening a radio and giving it its settings, in an order that every driver takes."""

import math
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import filelock

from airfed.core.errors import InputError
from airfed.nodes.radios.live import PATIENCE
from airfed.nodes.radios.soapy import drivers
from airfed.nodes.radios.soapy.keys import SoapyKeys, Unit
from airfed.nodes.radios.streaming import becomes_true

TX = 0
RX = 1
SIDES = {TX: "TX", RX: "RX"}
LOCK_SECONDS = 5.0
"""How long a reference or a synthesiser may take to lock."""


def bindings() -> Any:
    try:
        import SoapySDR
    except ImportError as error:
        raise InputError(
            "radio.kind: soapy needs SoapySDR's Python bindings; see the radios page of the docs"
        ) from error
    return SoapySDR


class Hardware:
    """A device whose streams are set up, and not yet active. What it cannot do is refused with an `InputError`."""

    def __init__(self, keys: SoapyKeys, unit: Unit, rate: float, antennas: int) -> None:
        self.keys = keys
        self.unit = unit
        self.device = _open(unit.args)
        self.driver = drivers.recognise(
            bindings().KwargsFromString(unit.args)["driver"], self.device.getDriverKey(), self.device.getHardwareKey()
        )
        self.settings = {"hardware": self.device.getHardwareKey()}
        """As they were read back."""
        self._check_antennas(antennas)
        # A B210 refuses two receive channels with one transmit channel, so the others send zeros.
        self.channels = {RX: antennas, TX: min(antennas, self.device.getNumChannels(TX))}
        if keys.clock != "internal":
            self._lock_reference()
        for direction, channel in self._all_channels():
            self._tune(direction, channel, rate)
        self.rate = self.device.getSampleRate(RX, 0)
        self.rx = self.device.setupStream(RX, "CF32", list(range(self.channels[RX])))
        self.tx = self._set_up_transmitter()
        # A B2xx chooses its tick rate again for its streams, which resets its filters and rescales its time.
        for direction, channel in self._all_channels():
            self._set_bandwidth(direction, channel)
            self._await_synthesiser(direction, channel)
        if keys.time != "host":
            self._set_time_at_pulse()

    def _set_up_transmitter(self) -> Any:
        return self.device.setupStream(TX, "CF32", list(range(self.channels[TX])), self.driver.transmit_arguments)

    def reopen_transmitter(self) -> None:
        self.device.deactivateStream(self.tx)
        self.device.closeStream(self.tx)
        self.tx = self._set_up_transmitter()
        self.device.activateStream(self.tx)

    def _all_channels(self) -> list[tuple[int, int]]:
        return [(direction, channel) for direction in (RX, TX) for channel in range(self.channels[direction])]

    def _refusal(self, key: str, reason: str) -> InputError:
        return InputError(f"{key}: {self.unit.args} {reason}")

    def _check_antennas(self, antennas: int) -> None:
        channels = self.device.getNumChannels(RX)
        if antennas > channels:
            raise self._refusal("antennas", f"has {channels} receive channels, not {antennas}; lower it")
        timed = self.driver.most_timed_channels
        if timed and antennas > timed:
            raise self._refusal("antennas", f"has no timestamps with more than {timed} receive channel; lower it")
        if not self.device.getNumChannels(TX):
            raise self._refusal("radio.nodes", "cannot transmit; every node must")

    def _tune(self, direction: int, channel: int, rate: float) -> None:
        device = self.device
        side = SIDES[direction]
        device.setSampleRate(direction, channel, rate)
        found = device.getSampleRate(direction, channel)
        self._confirm("ofdm.sample_rate", f"{side} sample rate", rate, found, 1e-6 * rate, self.driver.rate_advice)
        frequency = self.keys.frequency
        device.setFrequency(direction, channel, frequency)
        found = device.getFrequency(direction, channel)
        self._confirm("radio.frequency", f"{side} frequency", frequency, found, 1e-6 * frequency, "choose one in range")
        if direction == TX and channel > 0:  # It sends only zeros.
            return
        antenna = self.unit.rx_antenna if direction == RX else self.unit.tx_antenna
        if antenna:
            self._set_antenna(direction, channel, antenna)
        if direction == RX and device.hasGainMode(RX, channel):  # An X3xx throws if told to switch off what it lacks.
            device.setGainMode(RX, channel, False)
        self._set_gain(direction, channel)

    def _confirm(self, key: str, setting: str, wanted: float, found: float, tolerance: float, advice: str) -> None:
        """Drivers take the nearest value that they have, or none, without a word."""
        if not abs(found - wanted) <= tolerance:
            raise self._refusal(key, f"was given the {setting} {wanted:.9g} and has {found:.9g}; {advice}")
        self.settings[setting] = f"{found:.9g}"

    def _set_antenna(self, direction: int, channel: int, antenna: str) -> None:
        key = f"{SIDES[direction].lower()}_antenna"
        ports = self.device.listAntennas(direction, channel)
        if ports and antenna not in ports:
            raise self._refusal(key, f"has no port {antenna}; choose from {', '.join(ports)}")
        self.device.setAntenna(direction, channel, antenna)
        self.settings[f"{SIDES[direction]} port"] = self.device.getAntenna(direction, channel)

    def _set_gain(self, direction: int, channel: int) -> None:
        key = f"{SIDES[direction].lower()}_gain_db"
        gain = getattr(self.unit, key)
        if gain is None:
            gain = getattr(self.keys, key)
        self.device.setGain(direction, channel, gain)
        limits = self.device.getGainRange(direction, channel)
        advice = f"choose from {limits.minimum():g} to {limits.maximum():g}"
        found = self.device.getGain(direction, channel)
        self._confirm(f"radio.{key}", f"{SIDES[direction]} gain", gain, found, 1.0, advice)

    def _set_bandwidth(self, direction: int, channel: int) -> None:
        """The narrowest filter that passes the whole sample rate. Some drivers throw for one that they lack."""
        spans = self.device.getBandwidthRange(direction, channel)
        wide_enough = [max(self.rate, span.minimum()) for span in spans if span.maximum() >= self.rate]
        widest = max((span.maximum() for span in spans), default=self.rate)
        self.device.setBandwidth(direction, channel, min(wide_enough, default=widest))
        self.settings[f"{SIDES[direction]} bandwidth"] = f"{self.device.getBandwidth(direction, channel):.9g}"

    def _await_synthesiser(self, direction: int, channel: int) -> None:
        if "lo_locked" not in self.device.listSensors(direction, channel):
            return
        if not becomes_true(lambda: self.device.readSensor(direction, channel, "lo_locked") == "true", LOCK_SECONDS):
            raise self._refusal("radio.frequency", f"does not lock its {SIDES[direction]} synthesiser; choose another")

    def _lock_reference(self) -> None:
        sources = self.device.listClockSources()
        source: str = self.keys.clock
        if source == "external" and "ref_in" in sources:
            source = "ref_in"  # As a bladeRF calls it.
        unlocked = f"does not lock to its {self.keys.clock} reference; check the cable and the source"
        if sources and source not in sources:
            raise self._refusal("radio.clock", f"has no {source} reference; it has {', '.join(sources)}")
        try:
            self.device.setClockSource(source)
        except RuntimeError as error:  # An X3xx waits for the lock itself.
            raise self._refusal("radio.clock", f"{unlocked} ({error})") from error
        if self.device.getClockSource() != source:
            raise self._refusal("radio.clock", f"does not take the reference {source}; set it to internal")
        if not becomes_true(self.reference_is_locked, LOCK_SECONDS):
            raise self._refusal("radio.clock", unlocked)
        self.settings["reference"] = "locked" if self._has_lock_sensor() else "has no lock sensor"

    def _has_lock_sensor(self) -> bool:
        return "ref_locked" in self.device.listSensors()

    def reference_is_locked(self) -> bool:
        """As far as the radio can tell."""
        if self.keys.clock == "internal" or not self._has_lock_sensor():
            return True
        return self.device.readSensor("ref_locked") == "true"

    def _set_time_at_pulse(self) -> None:
        """It gives all radios' timestamps one origin, as far as the hosts agree. Nothing depends on that."""
        if self.keys.time not in self.device.listTimeSources():
            raise self._refusal("radio.time", f"has no {self.keys.time} pulse per second; leave the key out")
        self.device.setTimeSource(self.keys.time)
        last_pulse = self.device.getHardwareTime("PPS")
        if not becomes_true(lambda: self.device.getHardwareTime("PPS") != last_pulse, PATIENCE):
            raise self._refusal("radio.time", "sees no pulse per second; check its cable, or leave the key out")
        self.device.setHardwareTime(math.floor(time.time() + 1.5) * 10**9, "PPS")
        time.sleep(1.1)
        self.settings["time"] = f"set at the {self.keys.time} pulse"

    def close(self) -> None:
        for stream in (self.tx, self.rx):
            self.device.deactivateStream(stream)
            self.device.closeStream(stream)


def _open(args: str) -> Any:
    """One at a time on this host: while it looks for its radio, a B2xx's driver claims all the others."""
    with filelock.FileLock(Path(tempfile.gettempdir(), f"airfed-{os.getuid()}-opening-a-radio.lock")):
        return bindings().Device(args)
