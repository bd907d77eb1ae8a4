"""All that the next round depends on."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
from torch import Tensor

from airfed.nodes.device import DeviceState
from airfed.nodes.emulator import EmulatorState
from airfed.nodes.server import ServerState
from airfed.nodes.transport.wire import convert
from airfed.phy.calibration import CalibrationState
from airfed.phy.setup import State
from airfed.results import storage


class Clock(msgspec.Struct, frozen=True, array_like=True):
    """In samples of the server's clock."""

    now: int = 0
    next_round: int = 0
    """The earliest start of the next round."""


@dataclass
class NodeStates:
    """The latest state that each node has returned."""

    server: ServerState = field(default_factory=ServerState)
    emulator: EmulatorState = field(default_factory=EmulatorState)
    devices: dict[str, DeviceState] = field(default_factory=dict)
    """By name, for those that have returned one."""
    memories: dict[int, Tensor] = field(default_factory=dict)
    """The devices' error memories, by their numbers, for those that have one."""
    attack: State = field(default_factory=dict)
    workers: dict[int, State] = field(default_factory=dict)
    """What the task keeps on the devices, by their numbers, for those on which it keeps anything."""

    def commit_workers(self, states: dict[int, State]) -> None:
        """Keep the task's states of devices whose vectors have been used."""
        for device, state in states.items():
            if state:
                self.workers[device] = state
            else:
                self.workers.pop(device, None)

    def of(self, node: str) -> ServerState | EmulatorState | DeviceState:
        if node == "server":
            return self.server
        if node == "emulator":
            return self.emulator
        return self.of_device(node)

    def of_device(self, name: str) -> DeviceState:
        return self.devices.get(name) or DeviceState()

    def copy(self) -> "NodeStates":
        return replace(self, devices=dict(self.devices), memories=dict(self.memories), workers=dict(self.workers))


@dataclass
class Checkpoint:
    """By default, that before round 1."""

    round: int = 0
    clock: Clock = field(default_factory=Clock)
    calibration: CalibrationState | None = None
    nodes: NodeStates = field(default_factory=NodeStates)
    symbols: State = field(default_factory=dict)
    """All of the link at `fidelity: symbol`."""

    def save(self, path: Path) -> None:
        nodes = {"server": self.nodes.server, "emulator": self.nodes.emulator, **self.nodes.devices}
        stored = {"round": self.round, "clock": self.clock, "sounder": self.calibration, "nodes": nodes}
        stored |= {"memories": self.nodes.memories, "attack": self.nodes.attack, "symbols": self.symbols}
        stored["workers"] = self.nodes.workers
        storage.save_state(path, stored)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        stored = storage.load_state(path)
        if not stored:
            return cls()
        nodes = stored["nodes"]
        server = convert(nodes.pop("server"), ServerState)
        emulator = convert(nodes.pop("emulator", {}), EmulatorState)
        devices = convert(nodes, dict[str, DeviceState])
        later = {name: stored.get(name, {}) for name in ("memories", "attack", "workers")}  # Format 1 has none.
        return cls(
            round=stored["round"],
            clock=convert(stored["clock"], Clock),
            calibration=convert(stored["sounder"], CalibrationState | None),
            nodes=NodeStates(server, emulator, devices, **later),
            symbols=stored.get("symbols", {}),
        )
