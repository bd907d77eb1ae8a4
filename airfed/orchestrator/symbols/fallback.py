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
from airfed.orchestrator.symbols.plain_python import DiffersInBatchError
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

    def __init__(self, ways: tuple[Batching, ...], rehearse: Callable[[Batching], None]) -> None:
        self.ways = list(ways)
        self.rehearse = rehearse
        self.rehearsed: set[Batching] = set()
        self.obstacles: dict[Batching, Exception] = {}
        self.events: list[Event] = []

    def attempt(self, work: Callable[[Batching], T]) -> T:
        """``work`` must change nothing until it has succeeded."""
        while True:
            try:
                if self.ways[0] not in self.rehearsed:
                    self.rehearse(self.ways[0])
                    self.rehearsed.add(self.ways[0])
                result = work(self.ways[0])
            except Exception as error:
                fails_a_check = isinstance(error, InputError | RunError) and error.__cause__ is None
                if fails_a_check:
                    raise
                if len(self.ways) == 1:
                    raise _failure(error, self.ways[0]) from error
                self.obstacles[self.ways.pop(0)] = error
            else:
                self.tell()
                return result

    def tell(self) -> None:
        """Once a slower way works: say which line of a user's code has cost the speed."""
        way = self.ways[0]
        for tried, what in ((Batching(True, False), "trial"), (Batching(way.trials, True), "device")):
            obstacle = self.obstacles.get(tried)
            if obstacle and (line := _users_line(obstacle)):
                reason = "this line cannot run in a batch; use tensor operations alone"
                if isinstance(obstacle, DiffersInBatchError):
                    reason = str(obstacle)
                self.events.append(
                    Event("scheme", "is not batched", f"{line}: each {what} runs by itself, as {reason}")
                )
                warnings.warn_explicit(f"{reason}. Each {what} runs by itself", RuntimeWarning, line.file, line.number)
                break
        self.obstacles.clear()

    def take_events(self) -> list[Event]:
        events = self.events
        self.events = []
        return events


def _failure(error: Exception, way: Batching) -> InputError | RunError:
    line = _users_line(error)
    if way.trials and not line:
        reason = error if isinstance(error, NotBatchedError) else "its scheme is not made for that"
        return InputError(f"this scenario cannot run in a batch, which gradients need: {reason}")
    if "escaped" in str(error):  # PyTorch's word for a tensor that has outlived its batch.
        return InputError(f"{line}: it uses a tensor that was kept on self; keep it in view.memory or view.state")
    return failure(str(line or "the symbol link"), error)


def _users_line(error: Exception) -> Line | None:
    """The innermost line of a traceback that is in none of the `LIBRARIES`."""
    if isinstance(error, NotBatchedError):
        return None
    if isinstance(error, DiffersInBatchError):
        return Line(error.code.co_filename, error.code.co_firstlineno)
    origin = error.__cause__ if isinstance(error, RunError) and error.__cause__ else error
    for frame, number in reversed(list(traceback.walk_tb(origin.__traceback__))):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in LIBRARIES:
            return Line(frame.f_code.co_filename, number)
    return None
