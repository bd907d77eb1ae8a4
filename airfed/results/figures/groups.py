"""Runs that differ only in their seed, and so share a row of a table or a line of a chart."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from airfed.results.result import Result
from airfed.results.sweep import Sweep

Groups = Mapping[str, list[Result]]
"""The runs of each row or line, by its name."""


def groups_of(sweep: Sweep) -> Groups:
    """One for each point of the grid."""
    groups: dict[str, list[Result]] = {}
    for labels, result in sweep.runs:
        name = point_name(labels) or "all seeds"
        groups.setdefault(name, []).append(result)
    return groups


def having(metric: str, results: Iterable[Result]) -> list[Result]:
    """The runs whose summary has a meaningful value of a metric."""
    return [result for result in results if metric in result.summary and result.shows(metric)]


def task_columns(results: Iterable[Result]) -> list[str]:
    """Those that any of the runs has."""
    return list(dict.fromkeys(name for result in results for name in result.task_columns))


def point_name(labels: Mapping[str, Any]) -> str:
    """``channel=tdl, snr_db=10`` for ``{"channel.kind": "tdl", "channel.snr_db": 10}``."""
    return ", ".join(f"{_short_key(key)}={value_text(value)}" for key, value in labels.items())


def value_text(value: Any) -> str:
    """As one would write it on the command line."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False).replace('"', "")


def _short_key(key: str) -> str:
    return key.removesuffix(".kind").split(".")[-1]
