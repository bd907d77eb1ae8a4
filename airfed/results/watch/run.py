"""Following one run."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from airfed.core.yaml_text import parse
from airfed.results import costs, wording
from airfed.results.snapshot import Snapshot, read_snapshot
from airfed.results.watch.described import DescribedRun, read_run
from airfed.results.watch.devices import Devices
from airfed.results.watch.events import EventLog
from airfed.results.watch.files import Cached, ReplacedError
from airfed.results.watch.history import History
from airfed.results.watch.view import Curve, Head, Plot, RunView
from airfed.results.wording import Fact

SHOWN_TASK_METRICS = 4
QUIET_SECONDS = 10
"""After so long without a round, the page says for how long."""


class RunWatcher:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scenario_file = Cached(folder / "scenario.yaml", lambda path: parse(path.read_bytes(), str(path)))
        self.scenario: dict[str, Any] = {}

    def view(self, title: str, devices_page: int) -> RunView:
        if not (self.folder / "run.json").exists():
            return RunView(Head(title, "waiting", [f"No run has begun in {wording.path_text(self.folder)} yet."]))
        run = read_run(self.folder)  # Before the rounds, so that one that has ended is shown with all of them.
        self._update()
        snapshot = read_snapshot(self.folder)
        latest = self.history.latest
        task_metrics = [name for name in run.task_columns if name in latest][:SHOWN_TASK_METRICS]
        view = RunView(
            head=Head(title, run.status, list(self._paragraphs(run)), self._progress(run)),
            facts=list(self._facts(task_metrics)),
            plots=list(self._plots(task_metrics, snapshot)),
            events=self.events.listing(),
            behind=self.history.tail.behind or self.events.tail.behind,
        )
        if latest:
            devices = Devices(self.folder, self.scenario, int(latest["round"]))
            states = devices.states(self.events, run.resumed_after, any_heard=latest["participants"] > 0)
            view.devices = devices.listing(states, snapshot, devices_page)
        return view

    def _update(self) -> None:
        scenario = self.scenario_file.content()
        if scenario is not self.scenario:
            self.scenario = scenario
            self._start_reading()
        try:
            self._read_on()
        except ReplacedError:
            self._start_reading()
            self._read_on()

    def _start_reading(self) -> None:
        self.history = History(self.folder / "metrics.csv", self.scenario["devices"])
        self.events = EventLog(self.folder / "events.csv")

    def _read_on(self) -> None:
        self.history.update()
        self.events.update()

    def _progress(self, run: DescribedRun) -> float | None:
        """Towards the limit that is nearest."""
        if run.status == "finished":
            return 1.0
        totals = self.history.totals
        shares = [totals.get(name, 0) / limit for name, limit in costs.limits(self.scenario).items()]
        return min(1.0, max(shares)) if shares else None

    def _paragraphs(self, run: DescribedRun) -> Iterator[str]:
        if self.scenario["description"]:
            yield self.scenario["description"]
        yield wording.setting(self.scenario)
        sentences = [wording.extent(self.history.totals, self.scenario)]
        if run.status == "running":
            sentences += self._outlook(run)
        if run.verdicts:
            sentences.append(wording.checks([verdict["passed"] for verdict in run.verdicts]))
        yield " ".join(sentences)
        if ending := wording.bad_ending(run.status, run.error, self.folder, self.scenario):
            yield ending

    def _outlook(self, run: DescribedRun) -> Iterator[str]:
        totals = self.history.totals
        if not totals["rounds"] and self.scenario.get("trials", 1) > 1:
            yield "The rounds come all at once, when the last trial has ended."
            return
        if progress := self._progress(run):
            yield f"About {wording.duration(max(1, round(totals['seconds'] * (1 / progress - 1))))} to go."
        quiet = time.time() - (self.folder / "metrics.csv").stat().st_mtime
        if quiet > QUIET_SECONDS:
            yield f"No round has ended for {wording.duration(round(quiet))}."

    def _facts(self, task_metrics: list[str]) -> Iterator[Fact]:
        latest = self.history.latest
        for name in task_metrics:
            yield Fact(f"Latest {name}", wording.metric_value(name, latest[name]))
        for fact in wording.error_facts(latest):
            yield Fact(f"Latest {fact.name.lower()}", fact.value)
        if latest:
            yield Fact("Devices taking part", wording.number(latest["participants"]))
            yield Fact("Airtime so far", wording.duration(self.history.totals["airtime"]))

    def _plots(self, task_metrics: list[str], snapshot: Snapshot | None) -> Iterator[Plot]:
        latest = self.history.latest
        for name in task_metrics:
            yield Plot(name, "Round", [self._curve(name, name)])
        if "sign_errors" in latest:
            yield Plot("Share of wrong signs", "Round", [self._curve("measured", "sign_errors")])
        elif (self.history.curve("mse") > 0).any():
            curves = [self._curve("measured", "mse")]
            if latest.get("theory_mse"):
                curves.append(self._curve("closed form", "theory_mse", dashed=True))
            yield Plot("Mean squared error", "Round", curves, log_y=True)
        if snapshot and (spectrum := snapshot.spectrum(self.scenario["ofdm"])):
            yield Plot("Spectrum at the server (dB)", "Frequency (MHz)", [Curve.of("spectrum", *spectrum)])

    def _curve(self, label: str, metric: str, dashed: bool = False) -> Curve:
        return Curve.of(label, self.history.curve("round"), self.history.curve(metric), dashed)
