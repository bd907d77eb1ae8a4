"""The program: all its commands, and what becomes of their errors."""

import signal
import sys

import typer

from airfed.cli import figures, lab, pages, runs, sweeps
from airfed.cli.status import EXIT_BAD_INPUT, EXIT_FAILED
from airfed.core.errors import InputError, RunError
from airfed.core.yaml_text import parse

app = typer.Typer(
    help="A physical-layer testbed for over-the-air computation and federated learning. Try: airfed run quickstart",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (runs, sweeps, figures, pages, lab):
    app.add_typer(group.app)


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
