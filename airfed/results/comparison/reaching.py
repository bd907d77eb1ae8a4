"""What each case spends until it first reaches a level of a task's metric."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from airfed.results.comparison.levels import Level
from airfed.results.comparison.sheet import HEADINGS, Sheet, mean_text, number_text, with_ends
from airfed.results.figures.groups import Runs, group_name, points_of, results_of
from airfed.results.intervals import Mean, mean_of
from airfed.results.result import Result
from airfed.results.table import Table

CAPTION = (
    "What is spent up to the first evaluation that reaches a level, as a mean over the seeds ± its 95% interval. "
    "If a seed never reaches it, only a lower bound is known, for which that seed counts with all that it spent."
)
STEPS = 20
"""The accuracy that is chosen by default is a multiple of one over this."""


def usual_levels(runs: Runs) -> list[Level]:
    """The highest multiple of 0.05 in accuracy that at least half of the cases reach with every seed."""
    assured = [
        min(np.nanmax(result.metrics["accuracy"]) for result in results)
        for _, results in points_of(runs)
        if all(result.has("accuracy") for result in results)
    ]
    if not assured:
        return []
    middle = np.array(statistics.median_high(assured))
    levels = [Level("accuracy", step / STEPS, rising=True) for step in range(1, STEPS + 1)]
    return [level for level in levels if level.is_met(middle)][-1:]


def reaching(runs: Runs, levels: Sequence[Level]) -> Sheet:
    costs = [cost for cost in HEADINGS if any(result.has(cost) for result in results_of(runs))]
    sheet = Sheet(CAPTION, Table(["Case", "Level", "Seeds that reach it", *(HEADINGS[cost] for cost in costs)], []))
    for level in levels:
        level_text = str(level).replace(">=", " ≥ ").replace("<=", " ≤ ")
        for labels, all_results in points_of(runs):
            results = [result for result in all_results if level.metric in result.metrics]
            if not results:
                continue
            firsts = [_first_meeting(result, level) for result in results]
            reached = sum(first is not None for first in firsts)
            row = [group_name(labels), level_text, f"{reached} of {len(results)}"]
            record = labels | {"metric": level.metric, "level": level.value, "seeds": len(results), "reached": reached}
            for cost in costs:
                spent = mean_of(np.array([_spent(*run, cost) for run in zip(results, firsts, strict=True)]))
                text, numbers = _cost(cost, spent, is_known=reached == len(results))
                row.append(text)
                record |= numbers
            sheet.table.rows.append(row)
            sheet.records.append(record)
    return sheet


def _first_meeting(result: Result, level: Level) -> int | None:
    """The index of the first round that meets the level."""
    (indices,) = np.nonzero(level.is_met(result.metrics[level.metric]))
    return int(indices[0]) if len(indices) else None


def _spent(result: Result, index: int | None, cost: str) -> float:
    """By the end of that round, or without one by the end of the run."""
    return result.columns[cost][-1 if index is None else index] if result.has(cost) else math.nan


def _cost(name: str, spent: Mean, is_known: bool) -> tuple[str, dict[str, Any]]:
    """Its cell, and its columns of numbers."""
    bound = {f"{name}_at_least": float(spent.value)}
    if is_known:
        return mean_text(spent), with_ends(name, spent) | bound
    text = f"≥ {number_text(spent.value)}" if np.isfinite(spent.value) else ""
    return text, with_ends(name, Mean(math.nan, math.nan)) | bound
