"""Choosing the report that some result folders get, and where it goes."""

import os
from collections import Counter
from pathlib import Path

from airfed.core.errors import InputError
from airfed.results import summary
from airfed.results.folders import new_folder
from airfed.results.report.page import FIGURES_FOLDER, PAGE_FILE, write_page
from airfed.results.report.sections import comparison_sections, run_sections, sweep_sections
from airfed.results.result import Result
from airfed.results.sources import read
from airfed.results.sweep import Sweep


def report(*folders: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Write the report of a run or sweep, or a comparison of several.

    Args:
        *folders: The result folders of runs or sweeps.
        out: The folder to write. By default a single report goes into its own result folder, and a comparison into a
            new one under ``results``.

    Returns:
        The path of ``report.html``. Its figures are also in ``figures`` beside it, as PNG and PDF, with their data as
        CSV.

    Raises:
        InputError: A folder holds no results, or ``out`` holds something other than a report.
    """
    if not folders:
        raise InputError("name at least one result folder")
    sources = [_read(folder) for folder in folders]
    if out and not _can_take_report(Path(out)):
        raise InputError(f"--out: {out} holds something other than a report; choose another")

    if len(sources) > 1:
        sections = comparison_sections(sources)
        return write_page(Path(out or new_folder("comparison")), "Comparison", sections)
    (source,) = sources
    sections = run_sections(source) if isinstance(source, Result) else sweep_sections(source)
    return write_page(Path(out or source.folder), source.folder.name, sections)


def _read(folder: str | os.PathLike[str]) -> Result | Sweep:
    """Until a run has ended, its ``run.json`` describes only the rounds with which it began."""
    source = read(folder)
    if isinstance(source, Result) and source.status == "running":
        source.described["summary"] = summary.summarise(source.metrics, final=source.task_columns)
        source.described["events"] = Counter(event["event"] for event in source.events)
    return source


def _can_take_report(folder: Path) -> bool:
    """Whether it is new, or holds nothing but an earlier report."""
    if not folder.exists():
        return True
    return folder.is_dir() and all(path.name in (PAGE_FILE, FIGURES_FOLDER) for path in folder.iterdir())
