"""What ``airfed explain`` has found about a run's error."""

from airfed.core.errors import InputError
from airfed.results import csv_files
from airfed.results.report.page import Section
from airfed.results.result import Result
from airfed.results.table import Table

TITLE = "Causes of the error"
TEXT = "airfed explain has repeated some rounds with one cause removed at a time. The error fell by this much."


def causes_section(result: Result) -> Section:
    path = result.folder / "explain.csv"
    if not path.exists():
        return Section(TITLE)
    try:
        rows = [[row["cause"], _gain(row["gain_db"])] for row in csv_files.read_rows(path)]
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not one that airfed explain wrote; remove it, or run that again") from error
    return Section(TITLE, TEXT, tables=[Table(["Cause", "Gain without it"], rows)])


def _gain(cell: str) -> str:
    return f"{float(cell):z.1f} dB" if cell else ""
