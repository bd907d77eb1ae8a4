"""The commands that set up radios and hosts."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from airfed.cli.options import (
    ALL_ROLES,
    Address,
    Keys,
    Remote,
    ScenarioName,
    Settings,
    read_listen,
    read_overrides,
)
from airfed.cli.status import EXIT_FAILED

app = typer.Typer()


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
