"""Running as much together as a scheme allows, and telling its author what stood in the way."""

import linecache
import sys
import traceback
from collections.abc import Callable
from typing import TypeVar

from airfed.core.batching import NotBatchedError
from airfed.nodes.remote import failure
from airfed.orchestrator.symbols.deployment import Batching
from airfed.results.records import Event

T = TypeVar("T")
LIBRARIES = {"airfed", "torch", "numpy", "scipy", "sionna", *sys.stdlib_module_names}


class Fallback:
    """Tries the ways of batching from the fastest on. What fails in the plainest way too is a real error."""

    def __init__(self, trials: bool) -> None:
        ways = [Batching(False, True), Batching(False, False)]
        self.ways = [Batching(True, True), Batching(True, False), *ways] if trials else ways
        self.obstacles: dict[Batching, BaseException] = {}

    def attempt(self, work: Callable[[Batching], T]) -> T:
        """``work`` must change nothing until it has succeeded."""
        while True:
            try:
                return work(self.ways[0])
            except Exception as error:
                if len(self.ways) == 1:
                    raise failure("the symbol link", error) from error
                self.obstacles[self.ways.pop(0)] = error

    def take_events(self) -> list[Event]:
        """What has cost speed since the last call, as far as it lies in a user's code."""
        way = self.ways[0]
        costs = {Batching(True, False): "trial", Batching(way.trials, True): "device"}
        events = []
        for tried, what in costs.items():
            if tried in self.obstacles and (line := _users_line(self.obstacles[tried])):
                events.append(Event("scheme", "is not batched", f"{line} makes each {what} run by itself"))
        self.obstacles.clear()
        return events[:1]


def _users_line(error: BaseException) -> str | None:
    """The innermost line of a traceback that is in none of the `LIBRARIES`."""
    if isinstance(error, NotBatchedError):
        return None
    frames = traceback.walk_tb((error.__cause__ or error).__traceback__)
    for frame, number in reversed(list(frames)):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in LIBRARIES:
            file = frame.f_code.co_filename
            return f"{file}:{number}, `{linecache.getline(file, number).strip()}`,"
    return None
