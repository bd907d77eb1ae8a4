"""The commands that play many runs and compare them."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from airfed.cli.options import Out, Reach, Scheduler, Settings, Workers, read_cases, read_grid, read_overrides
from airfed.cli.status import EXIT_FAILED

app = typer.Typer()


@app.command()
def sweep(
    scenario: Annotated[
        str,
        Argument(metavar="SCENARIO", help="A file or a built-in name. A file may have cases, vary, seeds and reach."),
    ],
    cases: Annotated[
        list[str] | None, Option("--case", metavar="NAME={KEY: VALUE, ...}", help="A named case and its keys.")
    ] = None,
    vary: Annotated[
        list[str] | None, Option(metavar="KEY.PATH=A,B,C", help="A key and the values that it takes.")
    ] = None,
    seeds: Annotated[int | None, Option(min=1, help="How many each point gets; all get the same ones.")] = None,
    reach: Reach = None,
    settings: Settings = None,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Run named cases or a grid of scenarios, and compare them. The same command resumes it."""
    from airfed.cli.progress import show_progress
    from airfed.cli.sweep_output import print_sweep
    from airfed.studies import sweeping

    grid = read_grid(vary)
    with show_progress() as progress:
        done = sweeping.sweep(
            scenario,
            grid,
            read_overrides(settings),
            cases=read_cases(cases),
            seeds=seeds,
            reach=reach,
            out=out,
            scheduler=scheduler,
            workers=workers,
            progress=progress,
        )
    print_sweep(done)
    if done.failed:
        raise typer.Exit(EXIT_FAILED)


@app.command()
def reproduce(
    paper: Annotated[
        Literal["blind", "quantized-csi", "reed", "comparison", "methods"],
        Argument(help="comparison sets all schemes side by side; methods tests compression and the geometric median."),
    ],
    quick: Annotated[bool, Option("--quick", help="A small edition on built-in data, in under two minutes.")] = False,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Reproduce a paper and check its claims. The same command resumes it."""
    from airfed.cli.progress import show_progress
    from airfed.cli.terminal import console, print_verdicts
    from airfed.studies.papers import reproducing

    with show_progress() as progress:
        reproduction = reproducing.reproduce(paper, quick, out, scheduler, workers, progress)
    print_verdicts(reproduction.verdicts)
    console.print(f"Report: {reproduction.report}")
    if not all(verdict.passed for verdict in reproduction.verdicts):
        raise typer.Exit(EXIT_FAILED)
