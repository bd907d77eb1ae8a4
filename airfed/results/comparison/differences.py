"""How far each case lies from a baseline, with the two compared seed by seed."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from airfed.core.errors import InputError, suggest
from airfed.results.comparison.sheet import Sheet, mean_text
from airfed.results.figures.groups import (
    CASE,
    FOLDER,
    Runs,
    are_numbers,
    label_key,
    label_keys,
    point_name,
    points_of,
    value_text,
    values_of,
    without,
)
from airfed.results.intervals import DB_PER_RELATIVE_CHANGE, Mean, decibel_samples, mean_of
from airfed.results.measures import samples_of, trials_band
from airfed.results.result import Result
from airfed.results.table import Table

SQUARED_ERRORS = ("mse", "nmse", "mse_scheduled", "theory_mse", "downlink_mse")
"""With ``db``, these differ in decibels."""


class Difference(NamedTuple):
    mean: Mean
    seeds: int
    """Those that both cases have."""
    interval_from: str
    """``seeds``, ``trials``, or empty if there is no interval."""


def differences(runs: Runs, metrics: Sequence[str], by: str | None, baseline: Any, db: bool) -> Sheet:
    """Each value of the key ``by`` against its ``baseline`` value, at the same values of all other keys."""
    key = label_key(runs, by, "--by") if by else _compared_key(runs, has_baseline=baseline is not None)
    if key is None:
        return Sheet()
    base_value = _baseline_value(runs, key, baseline)
    points = [(labels, results) for labels, results in points_of(runs) if key in labels]
    bases = {repr(without(labels, key)): results for labels, results in points if labels[key] == base_value}

    base_name = point_name({key: base_value})
    caption = f"Each case minus {base_name}, paired by seed, ± the 95% interval of that difference."
    sheet = Sheet(caption, Table(["Case", "Metric", "Seeds", "Difference", "Finding"], []))
    for metric in metrics:
        in_db = db and metric in SQUARED_ERRORS
        for labels, results in points:
            if labels[key] == base_value:
                continue
            found = difference(results, bases.get(repr(without(labels, key)), []), metric, in_db)
            name = f"{metric} (dB)" if in_db else metric
            sheet.table.rows.append(
                [point_name(labels), name, str(found.seeds), mean_text(found.mean), _finding(found)]
            )
            sheet.records.append(labels | {"baseline": base_value, "metric": name} | _numbers(found))
    return sheet


def difference(results: list[Result], baseline: list[Result], metric: str, db: bool = False) -> Difference:
    """Over the seeds at which both have the metric.

    With one seed the interval comes from any trials. They are not stored one by one, so the two bands are added, which
    is wide enough however the two cases' trials depend on each other.
    """
    own, base = (_by_seed(runs, metric) for runs in (results, baseline))
    seeds = [seed for seed in own if seed in base]
    if not seeds:
        return Difference(Mean(math.nan, math.nan), 0, "")
    sides = [[side[seed] for seed in seeds] for side in (own, base)]
    samples = [samples_of(side, metric) for side in sides]
    first, second = map(decibel_samples, samples) if db else samples
    mean = mean_of(first - second)
    if len(seeds) > 1:
        return Difference(mean, len(seeds), "seeds" if np.isfinite(mean.band) else "")
    band = sum(_trials_band(result, metric, db) for (result,) in sides)
    return Difference(Mean(mean.value, band), 1, "trials" if np.isfinite(band) else "")


def _by_seed(results: list[Result], metric: str) -> dict[int, Result]:
    return {result.seed: result for result in results if result.has(metric)}


def _trials_band(result: Result, metric: str, db: bool) -> float:
    band = trials_band(result, metric)
    return DB_PER_RELATIVE_CHANGE * band / (result.value(metric) or math.nan) if db else band


def _finding(found: Difference) -> str:
    value, band = found.mean
    if not found.seeds:
        return "no seed has it in both"
    if math.isnan(value):
        return "one of them is zero"
    if not found.interval_from:
        return "one seed gives no interval"
    if band <= abs(value) * 1e-9 and found.interval_from == "seeds":
        return "the same in every seed"  # A count or an accuracy can be by chance, which the interval does not show.
    finding = "unclear" if abs(value) <= band else "higher" if value > 0 else "lower"
    return f"{finding}, in this seed's trials" if found.interval_from == "trials" else finding


def _numbers(found: Difference) -> dict[str, Any]:
    value, band = map(float, found.mean)
    ends = {"low": value - band, "high": value + band}
    return {"seeds": found.seeds, "difference": value, **ends, "interval_from": found.interval_from}


def _compared_key(runs: Runs, has_baseline: bool) -> str | None:
    """The cases, the folders, or the first key whose values are no numbers. With a baseline any first key serves."""
    keys = [key for key in label_keys(runs) if len(values_of(runs, key)) > 1]
    candidates = [key for key in (CASE, FOLDER) if key in keys]
    candidates += [key for key in keys if not are_numbers(values_of(runs, key))]
    if has_baseline and not keys:
        raise InputError("--baseline: there is only one case, so there is nothing to compare with it")
    return next(iter(candidates + keys if has_baseline else candidates), None)


def _baseline_value(runs: Runs, key: str, baseline: Any) -> Any:
    values = {value_text(value): value for value in values_of(runs, key)}
    if baseline is None:
        return next(iter(values.values()))
    for text, value in values.items():
        if value == baseline or text == value_text(baseline):
            return value
    raise InputError(f"--baseline: no finished run has the {key} {baseline}; {suggest(value_text(baseline), values)}")
