"""From a flowgraph's messages to samples of each antenna, with their times."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from airfed.nodes.radios.gnuradio.tagged_stream import Message, Tag
from airfed.nodes.radios.streaming import Piece

RATE_TOLERANCE = 1e-6
"""A USRP's rate may differ from the one asked for by the rounding of its master clock."""


class Timeline:
    """Follows the received stream. Its methods raise `ValueError` for one that does not suit the scenario.

    Both wirings of several antennas give the same samples, one of each antenna in turn. After Streams to Vector an
    offset counts whole turns. After Interleave it counts single samples, and a message may end within a turn.
    """

    def __init__(self, antennas: int, rate: float) -> None:
        self.antennas = antennas
        self.rate = Fraction(rate)
        """The scenario's, until an `rx_rate` tag gives it more exactly."""
        self.vector_length: int | None = None
        """Samples in each item that the offsets count."""
        self.guessed_length: float | None = None
        self.previous: Message | None = None
        self.time_tags: list[Tag] = []
        """Those that have not yet been applied."""
        self.origin: int | None = None
        """The time that turn 0 would have had, by the latest `rx_time` tag."""
        self.unfinished = np.empty(0, np.complex64)
        """The start of the turn in which the last message ended."""
        self.next_position = 0
        """Where the next message should begin, in single samples from the start of the stream."""

    def seconds_of(self, time: int) -> tuple[int, float]:
        """A time in samples as UHD has it: whole seconds and a fraction."""
        seconds, fraction = divmod(time / self.rate, 1)
        return seconds, float(fraction)

    def time_of(self, seconds: Any) -> int:
        """The inverse of `seconds_of`. A float alone could not resolve samples in seconds since 1970."""
        match seconds:
            case (int(whole), float(fraction)):
                return round((whole + Fraction(fraction)) * self.rate)
        raise ValueError(f"it gives the time {seconds!r}, which is not whole seconds and a fraction")

    def pieces_of(self, message: Message) -> list[Piece]:
        """The message's samples, cut wherever time jumps. There are none until the wiring and the time are known."""
        for tag in message.tags:
            if tag.key == "rx_rate":
                self._take_rate(tag.value)
            elif tag.key == "rx_time":
                self.time_tags.append(tag)
        if self.vector_length is None:
            self._learn_vector_length(message)
        if self.vector_length is None:
            return []
        turn, samples = self._whole_turns(message.offset * self.vector_length, message.samples)
        pieces = []
        for tag in sorted(self.time_tags, key=lambda tag: tag.offset):
            tagged_turn = tag.offset * self.vector_length // self.antennas
            before = max(0, tagged_turn - turn)
            pieces += self._timed(turn, samples[:, :before])
            samples = samples[:, before:]
            turn += before
            self._move_origin(self.time_of(tag.value) - tagged_turn)
        self.time_tags.clear()
        return pieces + self._timed(turn, samples)

    def _take_rate(self, rate: float) -> None:
        if not math.isclose(rate, self.rate, rel_tol=RATE_TOLERANCE):
            raise ValueError(
                f"its rx_rate tag says {rate:.8g}, and ofdm.sample_rate is {float(self.rate):.8g}; make them the same"
            )
        self.rate = Fraction(rate)

    def _learn_vector_length(self, message: Message) -> None:
        """A message's samples over the step to the next offset. It must come twice, in case a message was lost."""
        previous = self.previous
        self.previous = message
        if previous is None or message.offset <= previous.offset:
            return
        length = len(previous.samples) / (message.offset - previous.offset)
        if length != self.guessed_length or not length.is_integer():
            self.guessed_length = length
            return
        if length not in (1, self.antennas):
            raise ValueError(
                f"its stream has vectors of {length:g} samples, and the node's antennas are {self.antennas}; "
                "make them the same"
            )
        self.vector_length = int(length)

    def _whole_turns(self, position: int, samples: np.ndarray) -> tuple[int, np.ndarray]:
        """The number of the first turn that these samples complete, and ``[antennas, turns]`` from there."""
        follows_on = position == self.next_position
        self.next_position = position + len(samples)
        if follows_on and len(self.unfinished):
            samples = np.concatenate([self.unfinished, samples])
            position -= len(self.unfinished)
        headless = -position % self.antennas  # The rest of a turn whose start was lost.
        samples = samples[headless:]
        whole = len(samples) - len(samples) % self.antennas
        self.unfinished = samples[whole:]
        return (position + headless) // self.antennas, samples[:whole].reshape(-1, self.antennas).T

    def _move_origin(self, origin: int) -> None:
        """An overflow moves it forward, and rounding by a sample either way."""
        if self.origin is not None and origin < self.origin - 1:
            raise ValueError(
                "its rx_time tags go back in time, so the flowgraph was restarted, or its stream has more antennas "
                f"than the node's {self.antennas}"
            )
        self.origin = origin

    def _timed(self, turn: int, samples: np.ndarray) -> list[Piece]:
        if self.origin is None or not samples.size:
            return []
        return [Piece(self.origin + turn, samples)]
