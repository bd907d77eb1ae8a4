"""All the tables that compare some runs, and their files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airfed.core.errors import InputError
from airfed.core.paths import write_atomically
from airfed.results import latex
from airfed.results.comparison.differences import differences
from airfed.results.comparison.levels import Levels, read_levels
from airfed.results.comparison.means import means
from airfed.results.comparison.reaching import reaching, usual_levels
from airfed.results.comparison.sheet import Sheet
from airfed.results.figures.groups import Runs, results_of, task_columns
from airfed.results.measures import LEFT_OUT, check_metric, main_error

COMPARISON_FOLDER = "comparison"
"""Within a sweep's."""
MARK = "% Written by airfed."
"""The start of each LaTeX file, by which it is told from one that must not be replaced."""


@dataclass(repr=False)
class Comparison:
    """What `compare` finds. It shows itself in a notebook."""

    means: Sheet
    """Each case's metrics and total costs."""
    differences: Sheet
    """Each case minus the baseline, paired by seed."""
    reach: Sheet
    """The rounds, airtime and energy that each case needs to reach each level."""

    @property
    def sheets(self) -> list[Sheet]:
        """Those of the three that have rows."""
        return [sheet for sheet in vars(self).values() if sheet.records]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write each table as CSV and LaTeX, in place of any that airfed wrote there before."""
        sheets = {Path(folder, name): sheet for name, sheet in vars(self).items()}
        for stem in sheets:
            _check_replaceable(stem)
        Path(folder).mkdir(parents=True, exist_ok=True)
        for stem, sheet in sheets.items():
            if sheet.records:
                text = f"{MARK} {latex.escape(sheet.caption)}\n{sheet.latex()}"
                write_atomically(stem.with_suffix(".tex"), text.encode())
                write_atomically(stem.with_suffix(".csv"), sheet.csv())
            else:
                stem.with_suffix(".csv").unlink(missing_ok=True)
                stem.with_suffix(".tex").unlink(missing_ok=True)

    def __repr__(self) -> str:
        return "\n\n".join(f"{sheet.caption}\n{sheet.table}" for sheet in self.sheets)

    def _repr_html_(self) -> str:
        return "".join(sheet._repr_html_() for sheet in self.sheets)


def comparison_of(
    runs: Runs,
    failed: int,
    reach: Levels = (),
    metrics: Sequence[str] = (),
    by: str | None = None,
    baseline: Any = None,
    db: bool = False,
) -> Comparison:
    """``failed`` counts the runs that are left out. The other arguments are those of `compare`."""
    if not runs:
        return Comparison(Sheet(), Sheet(), Sheet())
    results = results_of(runs)
    for metric in metrics:
        check_metric(results, metric, "--metric")
    own_columns = task_columns(results)
    metrics = metrics or own_columns[:1] or [main_error(results)]
    levels = read_levels(reach, own_columns) or usual_levels(runs)
    comparison = Comparison(means(runs, metrics), differences(runs, metrics, by, baseline, db), reaching(runs, levels))
    if failed:
        for sheet in comparison.sheets:
            sheet.caption += f" {LEFT_OUT.format(failed)}"
    return comparison


def _check_replaceable(stem: Path) -> None:
    tex = stem.with_suffix(".tex")
    is_ours = tex.exists() and tex.read_bytes().startswith(MARK.encode())
    for path in (tex, stem.with_suffix(".csv")):
        if path.exists() and not is_ours:
            raise InputError(f"{path} exists, and is not a table that airfed wrote; move it, or choose another --out")
