"""The runs of one or several result folders, each with the labels that tell it from the others."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from airfed.core.errors import InputError, suggest
from airfed.results.figures.groups import FOLDER, Runs, label_key, value_text, values_of, without
from airfed.results.result import Result
from airfed.results.sweep import Sweep

Source = str | os.PathLike[str] | Result | Sweep


class Gathered(NamedTuple):
    runs: Runs
    failed: int
    """How many runs of the sweeps did not finish, and are left out."""
    reach: list[str]
    """The levels that the sweeps were asked to report."""


def read(source: Source) -> Result | Sweep:
    if isinstance(source, Result | Sweep):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a {type(source).__name__} is no run or sweep; give each folder, Result or Sweep by itself")
    return Sweep(source) if Path(source, "sweep.json").exists() else Result(source)


def gather(sources: Sequence[Source], only: Mapping[str, Any] | None = None) -> Gathered:
    """Each of several sources is named by its path from the folder that holds them all.

    Args:
        sources: Runs and sweeps.
        only: For some swept keys, the value or the list of values to keep.
    """
    by_folder = {source.folder: source for source in map(read, sources)}
    if not by_folder:
        raise InputError("name at least one result folder")
    root = os.path.commonpath([folder.parent for folder in by_folder])
    runs: Runs = []
    for folder, source in by_folder.items():
        name = {FOLDER: os.path.relpath(folder, root)} if len(by_folder) > 1 else {}
        if isinstance(source, Result):
            runs.append((name, source))
        else:
            runs += [(name | labels, result) for labels, result in source.runs]
    runs = [(labels, result) for labels, result in runs if result.metrics]
    if not runs:
        raise InputError(f"{', '.join(map(str, by_folder))} holds no finished round")
    for key, wanted in (only or {}).items():
        runs = _only(runs, label_key(runs, key, "--only"), wanted if isinstance(wanted, list | tuple) else [wanted])
    sweeps = [source for source in by_folder.values() if isinstance(source, Sweep)]
    levels = dict.fromkeys(level for sweep in sweeps for level in sweep.reach)
    return Gathered(runs, sum(len(sweep.failed) for sweep in sweeps), list(levels))


def _only(runs: Runs, key: str, wanted: Sequence[Any]) -> Runs:
    """Runs without the key stay. If one value is left, it no longer tells the runs apart, and leaves their labels."""
    known = {value_text(value): value for value in values_of(runs, key)}
    kept = set()
    for value in wanted:
        matches = {text for text, own in known.items() if own == value or text == value_text(value)}
        if not matches:
            raise InputError(f"--only {key}: no finished run has {value}; {suggest(value_text(value), known)}")
        kept |= matches
    runs = [(labels, result) for labels, result in runs if key not in labels or value_text(labels[key]) in kept]
    others = [(without(labels, key), result) for labels, result in runs]
    return others if len(kept) == 1 and all(labels for labels, _ in others) else runs
