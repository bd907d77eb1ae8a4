"""The arguments and options that commands share, and what their texts mean."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from airfed.core.errors import InputError
from airfed.core.yaml_text import parse

if TYPE_CHECKING:
    from airfed.orchestrator.cluster.listen import Listen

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
Reach = Annotated[
    list[str] | None,
    Option(metavar="[METRIC=]LEVEL", help="Report what it costs to reach this level, such as 0.9 or loss=0.5."),
]
ALL_ROLES = "device,server,emulator"


def read_overrides(settings: list[str] | None) -> dict[str, Any]:
    """The value of each key path that ``--set`` names."""
    overrides = {}
    for setting in settings or ():
        key, value = _assignment(setting, "--set")
        overrides[key] = parse(value, f"--set {key}")
    return overrides


def read_grid(vary: list[str] | None, option: str = "--vary") -> dict[str, list[Any]]:
    """The values of each key path that ``--vary``, or an option like it, names."""
    assignments = [_assignment(text, option) for text in vary or ()]
    grid = {key.lower(): parse(f"[{values}]", f"{option} {key}") for key, values in assignments}
    if len(grid) < len(assignments):
        raise InputError(f"{option}: a key is given twice; put all its values in one list")
    return grid


def _assignment(text: str, option: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not all(key.strip().split(".")):
        raise InputError(f"{option} {text}: write it as key.path=value")
    return key.strip(), value


def read_cases(texts: list[str] | None) -> dict[str, Any]:
    """The keys of each name that ``--case`` gives. A name may hold an equals sign itself."""
    cases = {}
    for text in texts or ():
        parts = re.fullmatch(r"(.+?)=\s*(\{.*)", text, re.DOTALL)
        if not parts:
            raise InputError(f"--case {text}: write it as 'NAME={{key: value, key.path: value}}'")
        name = parts[1].strip()
        if name in cases:
            raise InputError(f"--case: the name {name} is given twice; put all its keys in one pair of braces")
        cases[name] = parse(parts[2], f"--case {name}")
    return cases


def read_listen(address: str | None, keys: Path | None, remote: str) -> "Listen | None":
    """From ``--listen``, ``--keys`` and ``--remote``; None if all nodes start here."""
    from airfed.orchestrator.cluster.listen import Listen

    if address is None and (keys or remote != ALL_ROLES):
        raise InputError("--keys and --remote go with --listen")
    if not address:
        return None
    keys_folder = keys.resolve() if keys else None
    return Listen(address, keys_folder, tuple(remote.split(",")))
