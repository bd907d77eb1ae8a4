"""A run's events so far: how many of each kind, the latest, and what they say of each device."""

from collections import Counter, deque
from pathlib import Path
from typing import NamedTuple

from airfed.results import wording
from airfed.results.watch.files import Tail
from airfed.results.watch.view import Listing, Row

SHOWN_EVENTS = 15
LONGEST_DETAIL = 400


class Happened(NamedTuple):
    round: int
    event: str


class EventLog:
    def __init__(self, path: Path) -> None:
        self.tail = Tail(path, last_may_change=False)
        self.counts = Counter[str]()
        self.recent: deque[Row] = deque(maxlen=SHOWN_EVENTS)
        self.latest: dict[int, Happened] = {}
        """By device."""
        self.lost: dict[int, int] = {}
        """The round in which each device was lost that has not rejoined."""

    def update(self) -> None:
        for round_, node, event, detail in self.tail.new_rows():
            self.counts[event] += 1
            text = f"{event}: {detail[:LONGEST_DETAIL]}" if detail else event
            self.recent.appendleft(Row([round_, node, text], trouble=event == "lost"))
            if node.startswith("device-"):
                self._note(int(node.removeprefix("device-")), Happened(int(round_), event))

    def _note(self, device: int, happened: Happened) -> None:
        self.latest[device] = happened
        if happened.event == "lost":
            self.lost[device] = happened.round
        elif happened.event == "rejoined":
            self.lost.pop(device, None)

    def listing(self) -> Listing:
        text = f"So far: {wording.event_counts(self.counts)}." if self.counts else "There have been none."
        return Listing(text, ["Round", "Node", "Event"], list(self.recent))
