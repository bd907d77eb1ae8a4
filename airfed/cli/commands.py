"""The commands. Exit status: 0 done, 1 the run or an expectation failed, 2 bad input, 130 interrupted."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from airfed.cli.options import (
    ALL_ROLES,
    Address,
    Keys,
    Out,
    Remote,
    ScenarioName,
    Scheduler,
    Settings,
    Workers,
    read_grid,
    read_listen,
    read_overrides,
)
from airfed.core.errors import InputError, RunError
from airfed.core.yaml_text import parse

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2

app = typer.Typer(
    help="A physical-layer testbed for over-the-air computation and federated learning. Try: airfed run quickstart",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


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
def sweep(
    scenario: ScenarioName,
    vary: Annotated[
        list[str] | None, Option(metavar="KEY.PATH=A,B,C", help="A key and the values that it takes.")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="Seeds for each point; all points get the same ones.")] = 1,
    settings: Settings = None,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Run a grid of scenarios. The same command resumes it."""
    from airfed.cli.progress import show_progress
    from airfed.cli.terminal import print_sweep
    from airfed.studies import sweeping

    grid = read_grid(vary)
    with show_progress() as progress:
        done = sweeping.sweep(
            scenario,
            grid,
            read_overrides(settings),
            seeds=seeds,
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


@app.command()
def report(folders: Annotated[list[Path], Argument(metavar="DIR...")], out: Out = None) -> None:
    """Write the report of a run or sweep, or compare several."""
    from airfed.results.report import report as write_report

    page = write_report(*folders, out=out)
    print(f"Report: {page}")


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
    missing = np.full_like(estimates[last_round], np.nan)
    rows = [estimates.get(round_, missing) for round_ in range(1, last_round + 1)]
    with out.open("xb") as file:
        np.save(file, np.stack(rows))
    print(f"Decoded {len(estimates)} rounds: {out}")


@app.command()
def doctor(
    scenario: ScenarioName,
    settings: Settings = None,
    address: Address = None,
    keys: Keys = None,
    remote: Remote = ALL_ROLES,
    bundle: Annotated[
        Path | None, Option(metavar="FILE.zip", help="Save the findings, logs and samples for a bug report.")
    ] = None,
) -> None:
    """Check a scenario's radios and links, and aggregate known values over them. It transmits."""
    from airfed.cli.progress import show_progress
    from airfed.cli.terminal import print_verdicts
    from airfed.core import process
    from airfed.studies.doctor.examination import examine

    process.take_over()
    with show_progress() as progress:
        verdicts = examine(scenario, read_overrides(settings), read_listen(address, keys, remote), progress, bundle)
    print_verdicts(verdicts)
    if bundle:
        print(f"Bundle: {bundle}")
    if not all(verdict.passed for verdict in verdicts):
        raise typer.Exit(EXIT_FAILED)


@app.command()
def node(
    role: Literal["device", "server", "emulator"],
    connect: Annotated[str, Option(metavar="tcp://HOST:PORT", help="Where the orchestrator listens.")],
    index: Annotated[list[int] | None, Option(min=0, help="Be this device; by default the first that is free.")] = None,
    count: Annotated[int, Option(min=1, help="Without --index: how many devices this process hosts.")] = 1,
    keys: Keys = None,
    allow: Annotated[
        list[str] | None, Option(help="A file, folder, module or kind of radio that the scenario may use.")
    ] = None,
    listen: Annotated[
        str | None, Option(metavar="tcp://HOST:PORT", help="Where an emulator takes samples; by default any free port.")
    ] = None,
) -> None:
    """Join a run that was started with --listen."""
    from airfed.core import process
    from airfed.core.access import Access
    from airfed.nodes.host import Host
    from airfed.nodes.transport.wire import ANY_DEVICE

    process.take_over()
    devices = index or [ANY_DEVICE] * count
    access = Access(tuple(allow or ()))
    host = Host(role, connect, devices, access, keys, listen)
    print(f"Waiting for the orchestrator at {connect}", flush=True)
    host.serve()


@app.command()
def keys(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Make the keys for a run across several hosts."""
    from airfed.nodes.transport import security

    security.create_keys(folder)
    print(
        f"Made keys in {folder}. Copy each host only the folder of its role: orchestrator, emulator, server or device."
    )


@app.command("list")
def list_() -> None:
    """List the built-in scenarios, schemes, channels, radios and attacks."""
    from airfed.cli.terminal import console, print_table
    from airfed.core.components import Component
    from airfed.orchestrator import loading

    scenarios = {name: parse(path.read_bytes(), name)["description"] for name, path in loading.built_in().items()}
    print_table(("Scenario", ""), scenarios.items())
    for name in ("scheme", "channel", "task", "radio", "attack"):
        family = Component.families[name]
        descriptions = {kind: component.__doc__.split("\n")[0] for kind, component in family.kinds.items()}
        descriptions |= family.installed()
        console.print()
        print_table((name.capitalize(), ""), descriptions.items())


def main() -> None:
    # Both raise KeyboardInterrupt, so that a run ends tidily, also as a background job, where SIGINT starts ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except RunError as error:
        _print_error(error)
        sys.exit(EXIT_FAILED)
    except (InputError, OSError) as error:  # A path that cannot be written is bad input too.
        _print_error(error)
        sys.exit(EXIT_BAD_INPUT)


def _print_error(error: Exception) -> None:
    print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
