"""Reports of one run, of several side by side, and of a sweep."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from airfed.core.errors import InputError
from airfed.results import summary
from airfed.results.folders import new_folder
from airfed.results.report import page, signals
from airfed.results.report.charts import LABELS, Chart, against_rounds, line
from airfed.results.report.page import Section, Table
from airfed.results.result import Result, events_of
from airfed.results.sweep import Sweep

ERRORS = ("accuracy", "loss", "mse", "theory_mse", "nmse", "sign_errors")
COSTS = ("participants", "energy", "airtime", "papr_db", "control_bits", "seconds")
MEANING = (
    "Accuracy and loss are final, nmse is the total error over the total signal, and all else is a mean per round. "
    "The energy is that of a device that takes part."
)
Groups = Mapping[str, list[Result]]


def report(*folders: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Write the report of a run or sweep into its folder, or a comparison of several into a new one. Gives the page."""
    if not folders:
        raise InputError("name at least one result folder")
    found = [Sweep(folder) if Path(folder, "sweep.json").exists() else Result(folder) for folder in folders]
    if (
        out
        and Path(out).exists()
        and (not Path(out).is_dir() or {p.name for p in Path(out).iterdir()} - {"report.html", "figures"})
    ):
        raise InputError(f"--out: {out} holds something other than a report; choose another")
    if len(found) == 1:
        sections = _of_run(found[0]) if isinstance(found[0], Result) else _of_sweep(found[0])
        return page.write(Path(out or found[0].folder), found[0].folder.name, list(sections))
    root, groups = os.path.commonpath([entry.folder.parent for entry in found]), dict[str, list[Result]]()
    for entry in found:
        name = os.path.relpath(entry.folder, root)
        groups |= (
            {name: [entry]} if isinstance(entry, Result) else {f"{name}: {k}": v for k, v in _grouped(entry).items()}
        )
    sections = iter(
        [Section("Summary", MEANING, tables=[_summary(groups)]), Section("Progress", drawings=[*_curves(groups)])]
    )
    return page.write(Path(out or new_folder("comparison")), "Comparison", list(sections))


def _of_run(result: Result) -> Iterator[Section]:
    keys, groups = result.scenario, {result.folder.name: [result]}
    air = keys["channel"]["kind"] if keys["radio"]["kind"] == "emulator" else f"{keys['radio']['kind']} radios"
    rounds = len(result.metrics.get("round", ()))
    text = f"{keys['scheme']['kind']} over {air}, {keys['devices']} devices, {rounds} rounds: {result.status}"
    text = f"{keys['description']} ({text})" if keys["description"] else text
    yield Section("Summary", f"{text}. {MEANING}", tables=[_summary(groups)])
    if result.verdicts:
        yield Section("Expectations", tables=[page.verdict_table(result.verdicts)])
    if events := Counter((event["node"], event["event"]) for event in result.events):
        rows = [[node, event, str(count)] for (node, event), count in events.most_common(30)]
        yield Section("Events", "All are in events.csv.", tables=[Table(["Node", "Event", "Times"], rows)])
    yield Section("Progress", drawings=[*_curves({"measured": [result]})])
    yield Section("Signals", drawings=[*signals.pictures(result)])
    yield Section("Scenario", code=(result.folder / "scenario.yaml").read_text("utf-8"))


def _of_sweep(sweep: Sweep) -> Iterator[Section]:
    groups = _grouped(sweep)
    yield Section(
        "Summary",
        f"Over all seeds. {MEANING}",
        tables=[_summary(groups)],
    )
    if sweep.failed:
        rows = [[_label(point.labels), str(point.seed), point.error] for point in sweep.failed]
        yield Section("Failed points", tables=[Table(["Point", "Seed", "Error"], rows)])
    charts = [chart for key in sweep.points[0].labels for chart in _against_key(sweep, key)]
    yield Section("Against the swept keys", "Bands are 95% confidence intervals.", [*charts])
    yield Section("Progress", drawings=[*_curves(groups)])


def _against_key(sweep: Sweep, key: str) -> Iterator[Chart]:
    values = list({_text(labels[key]): labels[key] for labels, _ in sweep.runs if key in labels}.values())
    numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)
    values = sorted(values) if numeric else values
    rests = {_label(rest): rest for labels, _ in sweep.runs for rest in [{k: v for k, v in labels.items() if k != key}]}
    for metric in ("mse", "sign_errors", "accuracy") if len(values) > 1 else ():
        if any(_has(result, metric) for _, result in sweep.runs):
            x = values if numeric else [_text(value) for value in values]
            runs = {name: [sweep.results(rest | {key: value}) for value in values] for name, rest in rests.items()}
            lines = [line(name or "measured", x, own, metric, theory=metric == "mse") for name, own in runs.items()]
            wide = numeric and values[0] > 0 and values[-1] >= 16 * values[0] and not key.endswith("_db")
            yield Chart(
                f"{metric}-{key}", f"{LABELS[metric]} against {key}", key, LABELS[metric], lines, wide, metric == "mse"
            )


def _curves(groups: Groups) -> Iterator[Chart]:
    wanted = [
        ("accuracy", "round"),
        ("accuracy", "airtime"),
        ("accuracy", "energy"),
        ("mse", "round"),
        ("sign_errors", "round"),
    ]
    for metric, axis in wanted:
        chart = against_rounds(f"{metric}-{axis}", f"{LABELS[metric]} against {axis}", groups, metric, axis)
        if chart.lines:
            yield chart


def _summary(groups: Groups) -> Table:
    everyone = [result for results in groups.values() for result in results]
    own = dict.fromkeys(name for result in everyone for name in result.own_columns)
    names = [name for name in (*ERRORS, *own, *COSTS) if any(_has(result, name) for result in everyone)]

    def cell(results: list[Result], name: str) -> str:
        if not (results := [result for result in results if _has(result, name)]):
            return ""
        if name == "nmse":
            return f"{summary.mean(name, [result.metrics for result in results]):.4g}"
        return f"{np.mean([result.summary[name] for result in results]):.4g}"

    header = ["Run", *names]
    rows = [[label, *(cell(results, name) for name in names)] for label, results in groups.items()]
    if any(result.described["events"] for result in everyone):
        header.append("events")
        for row, results in zip(rows, groups.values(), strict=True):
            row.append(events_of(results))
    return Table(header, rows)


def _has(result: Result, name: str) -> bool:
    return name in result.summary and result.shows(name)


def _grouped(sweep: Sweep) -> Groups:
    groups: dict[str, list[Result]] = {}
    for labels, result in sweep.runs:
        groups.setdefault(_label(labels) or "all seeds", []).append(result)
    return groups


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False).replace('"', "")


def _label(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{key.removesuffix('.kind').rpartition('.')[2]}={_text(value)}" for key, value in labels.items())
