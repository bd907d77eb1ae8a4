"""Comparing the cases of a sweep, or several runs and sweeps."""

from collections.abc import Mapping, Sequence
from typing import Any

from airfed.results.comparison.levels import Levels
from airfed.results.comparison.sheets import Comparison, comparison_of
from airfed.results.sources import Source, gather


def compare(
    *sources: Source,
    metrics: str | Sequence[str] = (),
    baseline: Any = None,
    by: str | None = None,
    reach: Levels | None = None,
    only: Mapping[str, Any] | None = None,
    db: bool = False,
) -> Comparison:
    """Give each case's means, its paired differences from a baseline, and what it spends to reach a level.

    Args:
        *sources: A sweep, or several runs and sweeps, each as its folder or as a `Result` or `Sweep`.
        metrics: Those to compare; by default the task's main one, or else the error.
        baseline: The case that the others are compared with; by default the first.
        by: The swept key whose values are compared. By default it is the cases, the folders, or the first key whose
            values are not numbers.
        reach: One or more levels of the task's metrics, such as ``0.9``, ``"loss=0.5"`` or ``"own>=0.6"``. By default
            they are the sweep's own, or else an accuracy that half of the cases reach.
        only: For some swept keys, the value or the list of values to keep.
        db: Give the differences of squared errors in decibels.

    Raises:
        InputError: A folder holds no results, or they lack a metric, key or case that is named.
    """
    gathered = gather(sources, only)
    levels = gathered.reach if reach is None else reach
    metrics = [metrics] if isinstance(metrics, str) else metrics
    return comparison_of(gathered.runs, gathered.failed, levels, metrics, by, baseline, db)
