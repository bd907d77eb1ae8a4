"""USRP, LimeSDR, bladeRF and other radios with hardware time, through SoapySDR."""

import math
import time
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from pydantic import Field

from airfed.core.errors import InputError, suggest
from airfed.core.options import Options
from airfed.nodes.radios.base import Radio, Status
from airfed.nodes.radios.live import PATIENCE, LiveFrontEnd, LiveRadio
from airfed.nodes.transport.ports import Port
from airfed.phy.setup import Setup
from airfed.phy.window import Window

ERRORS = {
    -1: "timeouts",
    -2: "stream errors",
    -3: "corruptions",
    -4: "overflows",
    -6: "late commands",
    -7: "underflows",
}
TIMEOUT, UNSUPPORTED = -1, -5
WAIT_US = 100_000


class Unit(Options):
    """One node's radio."""

    args: str = Field(pattern="driver=")
    """SoapySDR's device arguments, such as `driver=uhd,serial=31F0A2B`. The driver must be named."""
    tx_gain_db: float | None = None
    """In place of the common one."""
    rx_gain_db: float | None = None
    """In place of the common one."""
    tx_antenna: str | None = None
    """The transmit port, such as `TX/RX`."""
    rx_antenna: str | None = None
    """The receive port, such as `RX2`."""


class Soapy(LiveFrontEnd):
    """Radios with hardware time, through SoapySDR: USRP, LimeSDR, bladeRF and others."""

    kind: str = "soapy"
    frequency: float = Field(gt=0)
    """Hertz. It has no default, and takes the place of `ofdm.carrier`."""
    tx_gain_db: float
    """It has no default, so that nothing transmits by accident."""
    rx_gain_db: float
    """AGC is always off."""
    clock: Literal["internal", "external", "gpsdo"] = "internal"
    """The source of the reference frequency."""
    time: Literal["host", "external", "gpsdo"] = "host"
    """Set hardware time from the host's clock, or at a pulse per second."""
    nodes: dict[str, Unit]
    """The radio of `server`, `device-0` and so on."""

    @property
    def carrier(self) -> float:
        return self.frequency

    def check(self, setup: Setup, names: list[str]) -> None:
        for name in names:
            if name not in self.nodes:
                raise InputError(f"radio.nodes: {name} has no radio; add it with its args")
        for name in self.nodes.keys() - names:
            if name != "server" and not name.removeprefix("device-").isdigit():
                raise InputError(f"radio.nodes: there is no node {name}; {suggest(name, names)}")

    def open(self, name: str, setup: Setup, port: Port) -> Radio:
        self._access.permit("soapy")
        return SoapyRadio(self, name, setup)


class SoapyRadio(LiveRadio):
    def __init__(self, settings: Soapy, name: str, setup: Setup) -> None:
        super().__init__(settings, name, setup)
        try:
            import SoapySDR
        except ImportError as error:
            raise InputError(
                "radio.kind: soapy needs SoapySDR's Python bindings; see the radios page of the docs"
            ) from error
        self.api, self.unit, self.settings = SoapySDR, settings.nodes[name], settings
        self.device, self.burst_end = SoapySDR.Device(self.unit.args), 0
        if not self.device.hasHardwareTime():
            raise InputError(
                f"radio: {self.unit.args} has no hardware time, so its bursts cannot be aligned with others"
            )
        if (channels := self.device.getNumChannels(SoapySDR.SOAPY_SDR_RX)) < self.antennas:
            raise InputError(f"antennas: {self.antennas}, but {self.unit.args} has {channels} receive channels")
        self.facts: dict[str, str] = {}
        self._set_clocks()
        self._tune(SoapySDR.SOAPY_SDR_TX, 0, self.unit.tx_gain_db, settings.tx_gain_db, self.unit.tx_antenna)
        for channel in range(self.antennas):
            self._tune(SoapySDR.SOAPY_SDR_RX, channel, self.unit.rx_gain_db, settings.rx_gain_db, self.unit.rx_antenna)
        self.tx = self.device.setupStream(SoapySDR.SOAPY_SDR_TX, SoapySDR.SOAPY_SDR_CF32, [0])
        self.rx = self.device.setupStream(SoapySDR.SOAPY_SDR_RX, SoapySDR.SOAPY_SDR_CF32, list(range(self.antennas)))
        self.device.activateStream(self.tx)
        # Some radios mistime their first burst, so that one is silence.
        self.write(self.now() + int(0.05 * self.rate), iter([(np.zeros(256, np.complex64), True)]))
        self.flush()

    def _apply(self, setting: str, where: tuple[int, ...], value: Any, tolerance: float = 0.0) -> None:
        """Set and read back, because a setter that a driver lacks does nothing."""
        getattr(self.device, f"set{setting}")(*where, value)
        found = getattr(self.device, f"get{setting}")(*where)
        if found != value and not (tolerance and abs(found - value) <= tolerance):
            raise InputError(f"radio: {self.unit.args} was given the {setting} {value} and has {found!r}")
        side = "" if not where else "TX " if where[0] == self.api.SOAPY_SDR_TX else "RX "
        self.facts[side + setting] = str(found)

    def _tune(self, direction: int, channel: int, gain: float | None, common_gain: float, antenna: str | None) -> None:
        where = direction, channel
        self._apply("SampleRate", where, self.rate, 1e-6 * self.rate)
        self._apply("Frequency", where, self.settings.frequency, 1e-6 * self.settings.frequency)
        if direction == self.api.SOAPY_SDR_RX:
            self._apply("GainMode", where, False)
        self._apply("Gain", where, common_gain if gain is None else gain, 1.0)
        if antenna:
            self._apply("Antenna", where, antenna)

    def _set_clocks(self) -> None:
        if self.settings.clock != "internal":
            self._apply("ClockSource", (), self.settings.clock)
            deadline = time.monotonic() + PATIENCE
            while "ref_locked" in self.device.listSensors() and self.device.readSensor("ref_locked") != "true":
                if time.monotonic() > deadline:
                    raise InputError(
                        f"radio.clock: {self.unit.args} does not lock to its {self.settings.clock} reference"
                    )
                time.sleep(0.05)
            self.facts["reference"] = "locked" if "ref_locked" in self.device.listSensors() else "has no lock sensor"
        if self.settings.time == "host":
            self.device.setHardwareTime(time.time_ns())
            return
        self._apply("TimeSource", (), self.settings.time)
        # A pulse has the same name on all hosts if it is named well away from the turn of their second.
        time.sleep((0.3 - time.time()) % 1)
        self.device.setHardwareTime(math.ceil(time.time()) * 10**9, "PPS")
        time.sleep(1.1)
        if abs(self.device.getHardwareTime() - time.time_ns()) > 10**9:
            raise InputError(f"radio.time: {self.unit.args} saw no pulse per second; check its cable")

    def _nanoseconds(self, samples: int) -> int:
        return round(samples * 10**9 / Fraction(self.rate))

    def _samples(self, nanoseconds: int) -> int:
        return round(nanoseconds * Fraction(self.rate) / 10**9)

    def now(self) -> int:
        return self._samples(self.device.getHardwareTime())

    def _overdue(self, end: int) -> bool:
        return self.now() > end + PATIENCE * self.rate

    def _trouble(self, code: int) -> None:
        name = ERRORS.get(code, f"errors {code}")
        self.counts[name] += 1
        if code != TIMEOUT:
            self.spoiled = f"the radio reported {name}"

    def write(self, start: int, pieces: Iterator[tuple[np.ndarray, bool]]) -> None:
        self.burst_end = start
        for samples, last in pieces:
            while len(samples):
                flags = self.api.SOAPY_SDR_HAS_TIME * (self.burst_end == start) | self.api.SOAPY_SDR_END_BURST * last
                taken = self.device.writeStream(
                    self.tx, [samples], len(samples), flags, self._nanoseconds(start), WAIT_US
                ).ret
                if taken > 0:
                    samples, self.burst_end = samples[taken:], self.burst_end + taken
                    continue
                self._trouble(taken or TIMEOUT)
                if self.spoiled or self._overdue(self.burst_end):
                    self.spoiled = self.spoiled or "the radio took no samples"
                    return

    def listen(self, window: Window, start: int, count: int) -> None:
        super().listen(window, start, count)
        self.device.deactivateStream(self.rx)
        flags = self.api.SOAPY_SDR_HAS_TIME | self.api.SOAPY_SDR_END_BURST
        if code := self.device.activateStream(self.rx, flags, self._nanoseconds(start), count):
            self._trouble(code)

    def read(self) -> Iterator[tuple[int, np.ndarray]]:
        buffer, at = np.empty((self.antennas, 2**16), np.complex64), self.start
        while not self.spoiled and not self._overdue(self.end):
            result = self.device.readStream(
                self.rx, list(buffer), min(buffer.shape[1], self.end - at), timeoutUs=WAIT_US
            )
            if result.ret > 0:
                at = self._samples(result.timeNs) if result.flags & self.api.SOAPY_SDR_HAS_TIME else at
                yield at, buffer[:, : result.ret]
                at += result.ret
            elif result.ret != TIMEOUT or self.now() > self.start:  # Waiting for the window is no trouble.
                self._trouble(result.ret or TIMEOUT)

    def flush(self) -> Status:
        """A late burst shows only in the stream's status, and only once its time has come."""
        if self.burst_end:
            time.sleep(max(0.0, (self.burst_end - self.now()) / self.rate))
            while (code := self.device.readStreamStatus(self.tx, timeoutUs=5000).ret) not in (TIMEOUT, UNSUPPORTED):
                if code:
                    self._trouble(code)
            self.burst_end = 0
        return super().flush()

    def describe(self) -> dict[str, str]:
        return {"hardware": self.device.getHardwareKey(), **self.facts}

    def close(self) -> None:
        for stream in (self.tx, self.rx):
            self.device.deactivateStream(stream)
            self.device.closeStream(stream)
