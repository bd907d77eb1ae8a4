"""The two streams of a radio on SoapySDR."""

import contextlib
import time
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from airfed.core.errors import InputError, RunError
from airfed.nodes.radios.base import Status
from airfed.nodes.radios.live import PATIENCE
from airfed.nodes.radios.soapy.hardware import TX, Hardware, bindings
from airfed.nodes.radios.soapy.keys import SoapyKeys
from airfed.nodes.radios.streaming import Piece, StreamingRadio
from airfed.phy.setup import Setup

TIMEOUT = -1
NOT_SUPPORTED = -5
TIME_ERROR = -6
UNDERFLOW = -7
ERRORS = {-2: "a stream error", -3: "a lost packet", -4: "an overflow", UNDERFLOW: "an underflow"}

SHORTEST_READ = 0.001
"""Seconds of samples. A window is known to have passed only when its last read is full."""
LONGEST_READ = 0.05
READ_TIMEOUT_US = 100_000
TRANSPORT = 0.002
"""Seconds that a sample takes to the host, and another back to the radio."""
MOST_STATUS_MESSAGES = 10_000


class SoapyRadio(StreamingRadio):
    def __init__(self, keys: SoapyKeys, name: str, setup: Setup) -> None:
        super().__init__(keys, name, setup)
        self.api = bindings()
        self.args = keys.nodes[name].args
        self.buffer = np.empty((self.antennas, round(LONGEST_READ * self.rate) + 1), np.complex64)
        self.burst_end: int | None = None
        try:
            self.hardware = Hardware(keys, keys.nodes[name], self.rate, self.antennas)
            self.device = self.hardware.device
            self.samples_per_ns = Fraction(self.hardware.rate) / 10**9
            with contextlib.ExitStack() as unless_started:
                unless_started.callback(self.close)
                self._start(name)
                unless_started.pop_all()
        except RuntimeError as error:
            raise InputError(f"radio.nodes.{name}: {self.args} cannot be used: {error}") from error

    def _start(self, name: str) -> None:
        self._activate()
        if not self.start_streaming(PATIENCE):
            raise InputError(
                f"radio.nodes.{name}: {self.args} gives no samples with timestamps, so its bursts cannot be aligned "
                "with others; use a radio that has them"
            )
        self._warm_up()

    def _activate(self) -> None:
        """Reception starts once and never stops."""
        self.device.activateStream(self.hardware.tx)
        try:
            code = self.device.activateStream(self.hardware.rx)
        except RuntimeError:  # A USRP starts several channels only at a stated time.
            soon = self.device.getHardwareTime() + 50_000_000
            code = self.device.activateStream(self.hardware.rx, self.api.SOAPY_SDR_HAS_TIME, soon)
        if code:
            raise RuntimeError(f"it does not start to receive ({self.api.errToStr(code)})")

    def _warm_up(self) -> None:
        """Some radios mistime their first burst, so that one is silence."""
        self.write(self.now() + round(0.05 * self.rate), iter([(np.zeros(2048, np.complex64), True)]))
        self.flush()

    def next_piece(self) -> Piece | None:
        """Errors need no handling here: lost samples show as a jump in time, which is all that some drivers give."""
        behind = self.now() - self.stream_time if self.has_time.is_set() else 0
        count = min(max(behind, round(SHORTEST_READ * self.rate), 1), self.buffer.shape[1])
        result = self.device.readStream(self.hardware.rx, list(self.buffer), count, timeoutUs=READ_TIMEOUT_US)
        if result.ret <= 0:
            time.sleep(SHORTEST_READ / 10)  # A driver that fails at once must not keep a core busy.
            return None
        samples = self.buffer[:, : result.ret]
        if result.flags & self.api.SOAPY_SDR_HAS_TIME:
            return Piece(round(result.timeNs * self.samples_per_ns), samples)
        if self.has_time.is_set():  # Samples without a timestamp follow on from the last ones.
            return Piece(self.stream_time, samples)
        return None

    def write(self, start: int, pieces: Iterator[tuple[np.ndarray, bool]]) -> None:
        samples, _ = next(pieces)  # `transmit` gives a burst in one piece.
        self._take_status()  # What an idle transmitter has reported is not about this burst.
        silence = [np.zeros_like(samples)] * (self.hardware.channels[TX] - 1)
        end = start + len(samples)
        self.burst_end = end
        sent = 0
        while sent < len(samples):
            # A bladeRF never says that samples were late.
            if self.now() + TRANSPORT * self.rate > start + sent:
                self.report_late()
                if not sent:
                    return
            flags = self.api.SOAPY_SDR_END_BURST
            if not sent:
                flags |= self.api.SOAPY_SDR_HAS_TIME
            timeout_us = round(1e6 * (max(0, end - self.now()) / self.rate + PATIENCE))
            buffers = [channel[sent:] for channel in (samples, *silence)]
            start_ns = round(start / self.samples_per_ns)
            taken = self.device.writeStream(self.hardware.tx, buffers, len(buffers[0]), flags, start_ns, timeout_us).ret
            if taken > 0:
                sent += taken
            elif not self._may_retry(taken, end):
                self._reset_transmitter()
                return

    def _may_retry(self, code: int, burst_end: int) -> bool:
        """Note why a write took nothing, unless it can simply be made again."""
        if code not in (0, TIMEOUT):
            self._note(code)
            return False
        if self.hardware.driver.may_retry_writes and self.now() < burst_end:
            return True
        self.spoiled = "the radio took no more samples"
        return False

    def _reset_transmitter(self) -> None:
        """A burst that was broken off would leave the driver waiting for its end."""
        try:
            self.hardware.reopen_transmitter()
        except RuntimeError as error:
            raise RunError(f"{self.args} can no longer transmit: {error}") from error

    def flush(self) -> Status:
        """A late burst shows only in the stream's status, and only once its time has come."""
        if self.burst_end is not None:
            self.sleep_until(self.burst_end)
            for code in self._take_status():
                if code != UNDERFLOW or not self.hardware.driver.idles_with_underflows:
                    self._note(code)
            self.burst_end = None
        return super().flush()

    def _take_status(self) -> set[int]:
        """The errors that the transmitter has queued."""
        errors = set()
        for _ in range(MOST_STATUS_MESSAGES):
            code = self.device.readStreamStatus(self.hardware.tx, timeoutUs=0).ret
            if code in (TIMEOUT, NOT_SUPPORTED) or (code == UNDERFLOW and code in errors):
                break
            if code:
                errors.add(code)
        return errors

    def _note(self, code: int) -> None:
        if code == TIME_ERROR:
            self.report_late()
        else:
            self.spoiled = f"the radio reported {ERRORS.get(code, f'the error {code}')}"

    def describe(self) -> dict[str, str]:
        return self.hardware.settings

    def faults(self) -> list[str]:
        faults = super().faults()
        if not self.hardware.reference_is_locked():
            faults.append("its reference is no longer locked")
        return faults

    def close(self) -> None:
        self.stop_streaming()
        self.hardware.close()
