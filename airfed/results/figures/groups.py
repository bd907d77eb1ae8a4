"""Runs that differ only in their seed, and so share a row of a table or a line of a chart."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from airfed.core.errors import InputError, suggest
from airfed.results.result import Result

CASE = "case"
"""The label that holds the name of a sweep's case."""
FOLDER = "folder"
"""The label that tells several runs or sweeps apart."""

Runs = list[tuple[dict[str, Any], Result]]
"""Each run with its labels."""
Groups = Mapping[str, list[Result]]
"""The runs of each row or line, by its name."""


class HasRuns(Protocol):
    @property
    def runs(self) -> Runs: ...


def groups_of(sweep: HasRuns) -> Groups:
    """One for each point of the grid."""
    return {group_name(labels): results for labels, results in points_of(sweep.runs)}


def points_of(runs: Runs) -> list[tuple[dict[str, Any], list[Result]]]:
    """Each set of labels once, with the runs of all its seeds."""
    points: dict[str, tuple[dict[str, Any], list[Result]]] = {}
    for labels, result in runs:
        points.setdefault(repr(labels), (labels, []))[1].append(result)
    return list(points.values())


def results_of(runs: Runs) -> list[Result]:
    return [result for _, result in runs]


def having(metric: str, results: Iterable[Result]) -> list[Result]:
    """The runs whose summary has a meaningful value of a metric."""
    return [result for result in results if metric in result.summary and result.shows(metric)]


def task_columns(results: Iterable[Result]) -> list[str]:
    """Those that any of the runs has."""
    return list(dict.fromkeys(name for result in results for name in result.task_columns))


def label_keys(runs: Runs) -> list[str]:
    """Those that any of the runs has."""
    return list(dict.fromkeys(key for labels, _ in runs for key in labels))


def label_key(runs: Runs, name: str, option: str) -> str:
    """The swept key that a user means. The end of its path is enough, if no other key has it."""
    keys = label_keys(runs)
    if key := find_key(keys, name):
        return key
    raise InputError(f"{option}: {name} was not swept; {suggest(name, keys) if keys else 'no key was'}")


def find_key(keys: list[str], name: str) -> str | None:
    name = name.lower()
    matches = [name] if name in keys else [key for key in keys if _short_key(key) == name]
    return matches[0] if len(matches) == 1 else None


def values_of(runs: Runs, key: str) -> list[Any]:
    """Each only once. They are told apart by their text, since lists and dicts cannot be hashed."""
    by_text = {value_text(labels[key]): labels[key] for labels, _ in runs if key in labels}
    return list(by_text.values())


def are_numbers(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def without(labels: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {other: value for other, value in labels.items() if other != key}


def group_name(labels: Mapping[str, Any]) -> str:
    return point_name(labels) or "all seeds"


def point_name(labels: Mapping[str, Any]) -> str:
    """``REED, channel=tdl, snr_db=10`` for ``{"case": "REED", "channel.kind": "tdl", "channel.snr_db": 10}``."""
    return ", ".join(
        value if key in (CASE, FOLDER) else f"{_short_key(key)}={value_text(value)}" for key, value in labels.items()
    )


def value_text(value: Any) -> str:
    """As one would write it on the command line."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False).replace('"', "")


def _short_key(key: str) -> str:
    return key.removesuffix(".kind").split(".")[-1]
