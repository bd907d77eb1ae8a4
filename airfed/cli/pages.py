"""The commands that show result folders in a browser."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from airfed.cli.options import Out

app = typer.Typer()
LOWEST_PRIORITY = 19


@app.command()
def report(folders: Annotated[list[Path], Argument(metavar="DIR...")], out: Out = None) -> None:
    """Write the report of a run or sweep, or compare several."""
    from airfed.results.report import report as write_report

    page = write_report(*folders, out=out)
    print(f"Report: {page}")


@app.command()
def watch(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of a run or sweep. It need not exist yet.")],
    port: Annotated[int, Option(min=0, max=65535, show_default=False, help="By default a free one.")] = 0,
) -> None:
    """Show a run or sweep on a live page, to this machine alone."""
    from airfed.results.watch import PageServer

    with PageServer(folder, port) as server:
        os.nice(LOWEST_PRIORITY)  # A run that needs every core comes first.
        print(f"Open {server.url} in a browser. Ctrl-C ends the page, and not the run.", flush=True)
        server.serve_forever()
