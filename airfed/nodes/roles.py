"""What each kind of node is told of the scenario, and how it is built and called."""

import ctypes
import platform
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import torch

from airfed.core.errors import InputError, RunError
from airfed.nodes.config import EmulatorConfig, StationConfig
from airfed.nodes.device import Device
from airfed.nodes.emulator import Emulator
from airfed.nodes.radios.recording import Recorder
from airfed.nodes.server import Server
from airfed.nodes.transport.ports import Port
from airfed.phy.schemes.base import Tables


class NodeConfig(msgspec.Struct):
    """What a process needs to build its nodes."""

    part: dict[str, Any]
    length: int
    tables: Tables


def create(names: list[str], briefing: NodeConfig, port: Port, recordings: Path) -> dict[str, Any]:
    """The nodes of one role. They know their briefing and nothing else, also in the orchestrator's own process."""
    if names == ["emulator"]:
        return {"emulator": Emulator(EmulatorConfig.model_validate(briefing.part), port)}
    part, nodes = StationConfig.model_validate(briefing.part), dict[str, Any]()
    for name in names:
        radio = part.radio.open(name, part, port)
        if part.records(name):
            radio = Recorder(radio, recordings, name, part)
        if name == "server":
            nodes[name] = Server(part, radio, briefing.length, briefing.tables)
        else:
            nodes[name] = Device(part, radio, int(name.removeprefix("device-")), briefing.tables)
    return nodes


def method(node: Any, name: str) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A method that may be called from afar, and the types of its arguments and then of its result."""
    hints = signature(type(node), name)  # type: ignore[arg-type]
    return getattr(node, name), hints


@cache
def signature(kind: type, name: str) -> tuple[Any, ...]:
    function = getattr(kind, name, None)
    if not getattr(function, "remote", False):
        raise RunError(f"{kind.__name__} has no call {name!r}")
    return tuple(get_type_hints(function).values())


def failure(node: str, error: Exception) -> InputError | RunError:
    """A node's own error, with its name."""
    if isinstance(error, InputError):
        return InputError(f"{node}: {error}")
    return RunError(f"{node} failed: {error if isinstance(error, RunError) else f'{type(error).__name__}: {error}'}")


def start_logs(folder: Path, names: list[str], first_line: str) -> Path:
    """Begin the logs of one process, and give the one that takes its output. Earlier logs are kept apart."""
    for name in names:
        log = folder / f"{name}.log"
        if log.exists():
            with (folder / f"{name}.earlier.txt").open("ab") as earlier:
                earlier.write(log.read_bytes())
        log.write_text(f"{first_line}\n" + (f"shares its process with {names[0]}\n" if name != names[0] else ""))
    return folder / f"{names[0]}.log"


def tune_process() -> None:
    """Compute on one thread, so that results do not depend on the machine's cores, and keep freed memory."""
    torch.set_num_threads(1)
    if platform.libc_ver()[0] == "glibc":
        # By default each large array is mapped anew, and faulting its pages in costs more than the arithmetic.
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**28)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
