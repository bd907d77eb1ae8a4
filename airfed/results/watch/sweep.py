"""Following a sweep: the state of each of its runs, and one of them closely."""

import json
from collections import Counter, deque
from functools import lru_cache
from pathlib import Path

from airfed.results import liveness, wording
from airfed.results.watch.described import TROUBLES, DescribedPoint, DescribedRun, DescribedSweep, read_run
from airfed.results.watch.files import rows_in
from airfed.results.watch.run import RunWatcher
from airfed.results.watch.view import Choice, Head, Listing, Paging, Row, SweepView, View

NOT_RUN = "not run"
"""The error of a run that had not ended when ``sweep.json`` was written."""
LOOKS = 200
"""At so many of the waiting runs in one refresh, and at as many of all that have not finished."""
KEPT_WATCHERS = 4


class SweepWatcher:
    """``sweep.json`` is written only as a sweep begins and ends, so in between each run's own folder is asked."""

    def __init__(self, folder: Path, sweep: DescribedSweep) -> None:
        self.folder = folder
        self.points = sweep.points
        self.states = [_state_of(point) for point in self.points]
        self.counts = Counter(self.states)
        self.waiting = deque(number for number, state in enumerate(self.states) if state == "waiting")
        """In the order in which they will begin."""
        self.unfinished = self.waiting.copy()
        """They take turns at being looked at."""
        self.running: set[int] = set()
        self.followed = 0
        self.watcher_of = lru_cache(KEPT_WATCHERS)(lambda number: RunWatcher(self._folder(number)))

    def view(self, title: str, choice: Choice) -> View:
        is_behind = self._update()
        if self.running and self.followed not in self.running:
            self.followed = min(self.running)
        shown = self.followed if choice.run is None else min(max(choice.run, 0), len(self.points) - 1)
        listing = self._listing(shown, choice.runs_page)
        run = self.watcher_of(shown).view(_name(self.points[shown]), choice.devices_page)
        return View(run, SweepView(self._head(title), listing, shown, is_behind))

    def _update(self) -> bool:
        """Gives whether more runs may have begun than it has looked at."""
        for number in list(self.running):
            self._look_at(number)
        for _ in range(min(LOOKS, len(self.unfinished))):
            number = self.unfinished.popleft()
            self._look_at(number)
            if self.states[number] != "finished":
                self.unfinished.append(number)
        for _ in range(LOOKS):
            if not self.waiting or not self._look_at(self.waiting[0]):
                return False
            self.waiting.popleft()
        return True

    def _look_at(self, number: int) -> DescribedRun | None:
        """None if it has not begun."""
        try:
            run = read_run(self._folder(number))
        except FileNotFoundError:
            return None
        if self.points[number].error == NOT_RUN:
            self.counts[self.states[number]] -= 1
            self.counts[run.status] += 1
            self.states[number] = run.status
        if self.states[number] == "running":
            self.running.add(number)
        else:
            self.running.discard(number)
        return run

    def _folder(self, number: int) -> Path:
        return self.folder / self.points[number].folder

    def _head(self, title: str) -> Head:
        counts = wording.listed([f"{count:,} {state}" for state, count in self.counts.most_common() if count])
        text = [f"A sweep of {wording.counted(len(self.points), 'run')}: {counts}."]
        ended = self.counts["finished"] + self.counts["failed"]
        if liveness.was_killed(self.folder):
            status = "killed"
        elif liveness.is_claimed(self.folder):
            status = "running"
        elif ended < len(self.points):
            status = "interrupted"
        else:
            status = "failed" if self.counts["failed"] else "finished"
        if status in ("killed", "interrupted"):
            text.append("The same command goes on with it.")
        return Head(title, status, text, ended / len(self.points))

    def _listing(self, shown: int, page: int | None) -> Listing:
        paging = Paging.of(Paging.page_of(shown) if page is None else page, len(self.points))
        rows = [self._row(number) for number in range(len(self.points))[paging.rows]]
        return Listing("", ["Run", "State", "Outcome"], rows, paging.page, paging.pages)

    def _row(self, number: int) -> Row:
        point = self.points[number]
        run = self._look_at(number)
        state = self.states[number]
        if point.error not in ("", NOT_RUN):
            outcome = point.error
        elif run is None:
            outcome = ""
        elif state == "finished":
            outcome = _main_figures(run)
        else:
            outcome = run.error or wording.counted(rows_in(self._folder(number) / "devices.npy"), "round")
        return Row([_name(point), state, outcome], trouble=state in TROUBLES, run=number)


def _state_of(point: DescribedPoint) -> str:
    return {"": "finished", NOT_RUN: "waiting"}.get(point.error, "failed")


def _name(point: DescribedPoint) -> str:
    parts = []
    for key, value in point.labels.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        parts.append(text if key == "case" else f"{key}={text}")
    return ", ".join([*parts, f"seed {point.seed}"])


def _main_figures(run: DescribedRun) -> str:
    summary = run.summary
    main = [name for name in run.task_columns[:1] if name in summary]
    figures = [f"{name} {wording.metric_value(name, summary[name])}" for name in main]
    figures += [f"{fact.name.lower()} {fact.value}" for fact in wording.error_facts(summary)]
    return ", ".join(figures)
