"""A run's events: when each kind came, and whom it met."""

import textwrap
from collections import Counter, defaultdict
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from airfed.results import wording
from airfed.results.figures.line_chart import COLOURS, Chart, Line, escape_math
from airfed.results.figures.saving import Drawing
from airfed.results.report.page import Picture, Section
from airfed.results.result import Result
from airfed.results.table import Table

SHOWN_KINDS = len(COLOURS)
LISTED_KINDS = 30
NAMED_NODES = 3
LABEL_WIDTH = 16
MOST_MARKS = 200
"""In a row of the timeline. In a longer run, each stands for several rounds."""

Kinds = dict[str, list[dict[str, str]]]
"""The events of each kind, the most frequent first."""


def events_section(result: Result) -> Section:
    by_kind = defaultdict(list)
    for event in result.events:
        by_kind[event["event"]].append(event)
    if not by_kind:
        return Section("Events")
    kinds = dict(sorted(by_kind.items(), key=lambda item: len(item[1]), reverse=True))
    rounds = len(result.metrics.get("round", ()))
    drawings = [_timeline(kinds, rounds), *_participants(result)] if rounds > 1 else []
    return Section("Events", "All are in events.csv.", drawings, [_table(kinds)])


def _table(kinds: Kinds) -> Table:
    rows = []
    for kind, events in list(kinds.items())[:LISTED_KINDS]:
        nodes = [node for node, _ in Counter(event["node"] for event in events).most_common()]
        names = nodes[:NAMED_NODES]
        if len(nodes) > NAMED_NODES:
            names.append(f"{len(nodes) - NAMED_NODES:,} more")
        first = events[0]
        detail = f"Round {first['round']}: {first['detail']}".removesuffix(": ")
        rows.append([kind, f"{len(events):,}", wording.listed(names), detail])
    return Table(["Event", "Times", "Nodes", "The first"], rows)


def _timeline(kinds: Kinds, rounds: int) -> Picture:
    counts = {kind: Counter(int(event["round"]) for event in events) for kind, events in kinds.items()}
    rows = [(kind, round_, times) for kind, own in counts.items() for round_, times in own.items()]
    draw = partial(_draw_timeline, dict(list(counts.items())[:SHOWN_KINDS]), rounds)
    return Picture("events", "Events over the rounds", draw, [("Event", "Round", "Times"), *rows])


def _draw_timeline(counts: dict[str, Counter[int]], rounds: int, axes: Axes) -> None:
    """Each kind has a row of bars, whose tallest fills it."""
    edges = np.unique(np.linspace(0, rounds, MOST_MARKS + 1).round()) + 0.5
    labels = []
    for row, (kind, own) in enumerate(counts.items()):
        times, _ = np.histogram(list(own), edges, weights=list(own.values()))
        per_round = times / np.diff(edges)
        heights = 0.8 * per_round / (per_round.max() or 1)
        axes.stairs(heights - row - 0.4, edges, baseline=-row - 0.4, fill=True, color=COLOURS[row])
        axes.axhline(-row - 0.4, color="0.85", linewidth=0.6)
        name = textwrap.fill(kind, LABEL_WIDTH, max_lines=2, placeholder="…")
        labels.append(escape_math(f"{name}\n(up to {max(own.values()):,})"))
    axes.set_yticks(-np.arange(len(labels)), labels, fontsize=7 if len(labels) > SHOWN_KINDS / 2 else 9)
    axes.set(xlabel="Round", xlim=(edges[0], edges[-1]), ylim=(0.5 - len(labels), 0.5))
    axes.locator_params("x", integer=True)


def _participants(result: Result) -> list[Drawing]:
    counts = result.metrics["participants"]
    if not np.ptp(counts):
        return []
    bins = np.array_split(np.arange(len(counts)), min(len(counts), MOST_MARKS))
    rounds = np.array([own.mean() + 1 for own in bins])
    line = Line("participants", rounds, np.array([counts[own].mean() for own in bins]), marked=False)
    return [Chart("participants", "Devices in the aggregate", "Round", "Devices", [line])]
