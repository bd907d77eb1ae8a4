"""Running as much together as a scheme allows, and telling its author what stood in the way."""

import linecache
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from airfed.core.batching import NotBatchedError
from airfed.core.errors import InputError, RunError
from airfed.nodes.remote import failure
from airfed.orchestrator.symbols.deployment import Batching
from airfed.results.records import Event

T = TypeVar("T")
LIBRARIES = {"airfed", "torch", "numpy", "scipy", "sionna", *sys.stdlib_module_names}
MANY_TRIALS = (Batching(trials=True, devices=True), Batching(trials=True, devices=False))
ONE_TRIAL = (Batching(trials=False, devices=True), Batching(trials=False, devices=False))


class Line(NamedTuple):
    """Of a user's code."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"`{linecache.getline(self.file, self.number).strip()}` ({self.file}, line {self.number})"


class Fallback:
    """Tries ways of batching from the fastest on. What fails in the last way too is a real error."""

    def __init__(self, ways: tuple[Batching, ...]) -> None:
        self.ways = list(ways)
        self.obstacles: dict[Batching, Exception] = {}
        self.events: list[Event] = []

    def attempt(self, work: Callable[[Batching], T]) -> T:
        """``work`` must change nothing until it has succeeded."""
        while True:
            try:
                result = work(self.ways[0])
            except Exception as error:
                fails_a_check = isinstance(error, InputError | RunError) and error.__cause__ is None
                if fails_a_check:
                    raise
                if len(self.ways) == 1:
                    raise failure(str(_users_line(error) or "the symbol link"), error) from error
                self.obstacles[self.ways.pop(0)] = error
            else:
                self.tell()
                return result

    def tell(self) -> None:
        """Once a slower way works: say which line of a user's code has cost the speed."""
        way = self.ways[0]
        for tried, what in ((Batching(True, False), "trial"), (Batching(way.trials, True), "device")):
            if tried in self.obstacles and (line := _users_line(self.obstacles[tried])):
                advice = f"cannot run in a batch, so each {what} runs by itself; use tensor operations alone"
                self.events.append(Event("scheme", "is not batched", f"{line} {advice}"))
                warnings.warn_explicit(f"this line {advice}", RuntimeWarning, line.file, line.number)
                break
        self.obstacles.clear()

    def take_events(self) -> list[Event]:
        events = self.events
        self.events = []
        return events


def _users_line(error: Exception) -> Line | None:
    """The innermost line of a traceback that is in none of the `LIBRARIES`."""
    if isinstance(error, NotBatchedError):
        return None
    origin = error.__cause__ if isinstance(error, RunError) and error.__cause__ else error
    for frame, number in reversed(list(traceback.walk_tb(origin.__traceback__))):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in LIBRARIES:
            return Line(frame.f_code.co_filename, number)
    return None
