"""The commands. Exit status: 0 done, 1 the run or an expectation failed, 2 bad input, 130 interrupted."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from airfed.core.errors import InputError, RunError
from airfed.core.yaml_text import parse

if TYPE_CHECKING:
    from airfed.orchestrator.cluster.listen import Listen

app = typer.Typer(
    help="A physical-layer testbed for over-the-air computation and federated learning. Try: airfed run quickstart",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

ScenarioName = Annotated[str, Argument(metavar="SCENARIO", help="A YAML or JSON file, or a built-in name.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY.PATH=VALUE", help="Change a key.")]
Out = Annotated[Path | None, Option(help="The folder to write; by default one under ./results.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")]
Workers = Annotated[int | None, Option(min=1, help="Runs at a time on this machine; by default one per core.")]
Keys = Annotated[Path | None, Option(help="The folder from airfed keys. Needed beyond loopback.")]
Address = Annotated[
    str | None, Option("--listen", metavar="tcp://HOST:PORT", help="Wait here for nodes started elsewhere.")
]
Remote = Annotated[str, Option(help="With --listen: the roles to wait for. The others start here.")]
ALL_ROLES = "device,server,emulator"


def _overrides(settings: list[str] | None) -> dict[str, Any]:
    from airfed.orchestrator import loading

    return {key: parse(value, f"--set {key}") for key, value in map(loading.assignment, settings or ())}


def _listen(address: str | None, keys: Path | None, remote: str) -> "Listen | None":
    from airfed.orchestrator.cluster.listen import Listen

    if address is None and (keys or remote != ALL_ROLES):
        raise InputError("--keys and --remote go with --listen")
    return Listen(address, keys and keys.resolve(), tuple(remote.split(","))) if address else None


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
    from airfed.cli import terminal
    from airfed.core import process
    from airfed.orchestrator import running

    process.take_over()

    with terminal.progress() as bars:
        options: dict[str, Any] = {"out": out, "in_process": in_process, "resume": resume, "report": report}
        result = running.run(
            scenario,
            _overrides(settings),
            listen=_listen(address, keys, remote),
            progress=bars,
            on_round=bars.on_round,
            **options,
        )
    terminal.summary(result)
    if result.verdicts:
        terminal.verdicts(result.verdicts)
    terminal.console.print(f"Report: {result.folder / 'report.html'}" if report else f"Results: {result.folder}")
    raise typer.Exit(int(not result.passed))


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
    from airfed.cli import terminal
    from airfed.core import process
    from airfed.studies import checking
    from airfed.studies.junit import write_junit

    process.take_over()

    results = []
    for name, scenario in checking.gather([*(scenarios or ())], _overrides(settings), record):
        results.append(result := checking.check_one(name, scenario, not processes, record))
        terminal.console.print(f"\n{name} ({result.seconds:.1f} s)", style="bold")
        terminal.verdicts(result.verdicts)
    if junit:
        write_junit(junit, results)
    failed = sum(not result.passed for result in results)
    terminal.console.print(f"\n{len(results) - failed} passed, {failed} failed")
    raise typer.Exit(int(failed > 0))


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
    from airfed.cli import terminal
    from airfed.orchestrator import loading
    from airfed.studies import sweeping

    pairs = [loading.assignment(text, "--vary") for text in vary or ()]
    grid = {key.lower(): parse(f"[{values}]", f"--vary {key}") for key, values in pairs}
    if len(grid) < len(pairs):
        raise InputError("--vary: a key is given twice; put all its values in one list")
    with terminal.progress() as bars:
        done = sweeping.sweep(
            scenario,
            grid,
            _overrides(settings),
            seeds=seeds,
            out=out,
            scheduler=scheduler,
            workers=workers,
            progress=bars,
        )
    for point in done.failed:
        terminal.console.print(f"Failed: {point.labels}, seed {point.seed}: {point.error}", style="red")
    terminal.sweep_events(done)
    terminal.console.print(f"{len(done.runs)} of {len(done.points)} runs finished")
    terminal.console.print(f"Table: {done.folder / 'sweep.csv'}\nReport: {done.folder / 'report.html'}")
    raise typer.Exit(int(bool(done.failed)))


@app.command()
def reproduce(
    paper: Annotated[
        Literal["blind", "quantized-csi", "reed", "comparison"],
        Argument(help="comparison sets all schemes side by side."),
    ],
    quick: Annotated[bool, Option("--quick", help="A small edition on built-in data, in under two minutes.")] = False,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Reproduce a paper and check its claims. The same command resumes it."""
    from airfed.cli import terminal
    from airfed.studies.papers import reproduce

    with terminal.progress() as bars:
        verdicts, page = reproduce(paper, quick, out, scheduler, workers, bars)
    terminal.verdicts(verdicts)
    terminal.console.print(f"Report: {page}")
    raise typer.Exit(int(not all(verdict.passed for verdict in verdicts)))


@app.command()
def report(folders: Annotated[list[Path], Argument(metavar="DIR...")], out: Out = None) -> None:
    """Write the report of a run or sweep, or compare several."""
    from airfed.results.report import report

    print(f"Report: {report(*folders, out=out)}")


@app.command()
def replay(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run with record: [server].")],
    settings: Settings = None,
    out: Annotated[Path | None, Option(help="The .npy file to write; by default replayed.npy in DIR.")] = None,
) -> None:
    """Decode a recording of the server again."""
    import numpy as np

    from airfed.studies import replaying

    if (out := out or folder / "replayed.npy").exists():
        raise InputError(f"{out} exists, and a result is never overwritten; name another with --out")
    if not (estimates := replaying.replay(folder, _overrides(settings))):
        raise InputError(f"the recording in {folder} holds no finished round")
    missing = np.full_like(next(iter(estimates.values())), np.nan)
    with out.open("xb") as file:
        np.save(file, np.stack([estimates.get(number, missing) for number in range(1, max(estimates) + 1)]))
    print(f"Decoded {len(estimates)} rounds: {out}")


@app.command()
def doctor(
    scenario: ScenarioName,
    settings: Settings = None,
    address: Address = None,
    keys: Keys = None,
    remote: Remote = ALL_ROLES,
) -> None:
    """Check a scenario's radios and sound its links. It transmits."""
    from airfed.cli import terminal
    from airfed.studies import doctor

    with terminal.progress() as bars:
        verdicts = doctor.examine(scenario, _overrides(settings), _listen(address, keys, remote), bars)
    terminal.verdicts(verdicts)
    raise typer.Exit(int(not all(verdict.passed for verdict in verdicts)))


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

    process.take_over()
    host = Host(role, connect, index or [-1] * count, Access(tuple(allow or ())), keys, listen)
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
    """List the built-in scenarios, schemes, channels and radios."""
    from airfed.cli import terminal
    from airfed.core.components import Component
    from airfed.orchestrator import loading

    described = {name: parse(path.read_bytes(), name)["description"] for name, path in loading.built_in().items()}
    terminal.table(("Scenario", ""), described.items())
    for name in ("scheme", "channel", "task", "radio"):
        family = Component.families[name]
        kinds = {kind: member.__doc__.partition("\n")[0] for kind, member in family.kinds.items()} | family.installed()
        terminal.console.print()
        terminal.table((name.capitalize(), ""), kinds.items())


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (InputError, RunError, OSError) as error:
        print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(1 if isinstance(error, RunError) else 2)  # A path that cannot be written is bad input too.
