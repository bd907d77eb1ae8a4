"""The commands that show result folders in a browser."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from airfed.cli.options import (
    Out,
)

app = typer.Typer()


@app.command()
def report(folders: Annotated[list[Path], Argument(metavar="DIR...")], out: Out = None) -> None:
    """Write the report of a run or sweep, or compare several."""
    from airfed.results.report import report as write_report

    page = write_report(*folders, out=out)
    print(f"Report: {page}")
