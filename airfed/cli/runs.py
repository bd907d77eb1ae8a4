"""The commands that play scenarios one by one."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from airfed.cli.options import (
    ALL_ROLES,
    Address,
    Keys,
    Out,
    Remote,
    ScenarioName,
    Settings,
    read_listen,
    read_overrides,
)
from airfed.cli.status import EXIT_FAILED
from airfed.core.errors import InputError

app = typer.Typer()


@app.command()
def run(
    scenario: ScenarioName,
    settings: Settings = None,
    out: Out = None,
    in_process: Annotated[
        bool, Option("--in-process", help="Run all nodes in one process, with the same results.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
    address: Address = None,
    keys: Keys = None,
    remote: Remote = ALL_ROLES,
) -> None:
    """Run a scenario."""
    from airfed.cli.progress import show_progress
    from airfed.cli.terminal import console, print_run
    from airfed.core import process
    from airfed.orchestrator import running

    process.take_over()
    with show_progress() as progress:
        result = running.run(
            scenario,
            read_overrides(settings),
            out=out,
            in_process=in_process,
            resume=resume,
            report=report,
            listen=read_listen(address, keys, remote),
            progress=progress,
            on_start=console.print,
            on_round=progress.on_round,
        )
    print_run(result)
    if report:
        console.print(f"Report: {result.folder / 'report.html'}")
    else:
        console.print(f"Results: {result.folder}")
    if not result.passed:
        raise typer.Exit(EXIT_FAILED)


@app.command()
def check(
    scenarios: Annotated[
        list[str] | None, Argument(metavar="SCENARIO_OR_FOLDER...", help="By default the quick built-in ones.")
    ] = None,
    settings: Settings = None,
    junit: Annotated[Path | None, Option(dir_okay=False, help="Write JUnit XML to this file.")] = None,
    record: Annotated[bool, Option("--record", help="Record the baselines that do not exist yet.")] = False,
    processes: Annotated[bool, Option("--processes", help="Run the nodes in processes of their own.")] = False,
) -> None:
    """Run scenarios and compare them with what they expect."""
    from airfed.cli.terminal import console, print_verdicts
    from airfed.core import process
    from airfed.studies import checking
    from airfed.studies.junit import write_junit

    process.take_over()
    in_process = not processes
    results = []
    for name, scenario in checking.gather(list(scenarios or ()), read_overrides(settings), record):
        result = checking.check_one(name, scenario, in_process, record)
        results.append(result)
        console.print(f"\n{name} ({result.seconds:.1f} s)", style="bold")
        print_verdicts(result.verdicts)
    if junit:
        write_junit(junit, results)
    failed = [result for result in results if not result.passed]
    console.print(f"\n{len(results) - len(failed)} passed, {len(failed)} failed")
    if failed:
        raise typer.Exit(EXIT_FAILED)


@app.command()
def explain(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run's result folder.")],
    rounds: Annotated[int, Option(help="How many rounds to repeat for each cause.")] = 3,
) -> None:
    """Rank the causes of a run's error."""
    from airfed.cli.progress import show_progress
    from airfed.cli.terminal import console
    from airfed.core import process
    from airfed.studies.explain import explaining

    process.take_over()
    with show_progress() as progress:
        explanation = explaining.explain(folder, rounds=rounds, progress=progress)
    console.print(str(explanation))
    console.print(f"Ranking: {folder / 'explain.csv'}")


@app.command()
def replay(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run with record: [server].")],
    settings: Settings = None,
    out: Annotated[Path | None, Option(help="The .npy file to write; by default replayed.npy in DIR.")] = None,
) -> None:
    """Decode a recording of the server again."""
    import numpy as np

    from airfed.core import process
    from airfed.studies import replaying

    process.take_over()
    out = out or folder / "replayed.npy"
    if out.exists():
        raise InputError(f"{out} exists, and a result is never overwritten; name another with --out")
    estimates = replaying.replay(folder, read_overrides(settings))
    if not estimates:
        raise InputError(f"the recording in {folder} holds no finished round")
    last_round = max(estimates)
    rows = np.full((last_round, len(estimates[last_round])), np.nan, np.float32)
    for round_, estimate in estimates.items():
        rows[round_ - 1] = np.pad(estimate, (0, rows.shape[1] - len(estimate)))  # A testbed's vectors may have grown.
    with out.open("xb") as file:
        np.save(file, rows)
    print(f"Decoded {len(estimates)} rounds: {out}")
