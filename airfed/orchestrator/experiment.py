"""Everything that is checked and worked out before any process starts."""

import math
from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import torch

from airfed.core.batching import map_tensors
from airfed.core.errors import InputError
from airfed.core.memory import free_bytes, require_memory
from airfed.core.progress import Progress
from airfed.core.threads import cores
from airfed.nodes.config import NodeConfig
from airfed.orchestrator.link.air import Air
from airfed.orchestrator.link.emulated import EmulatedAir
from airfed.orchestrator.link.live import LiveAir
from airfed.orchestrator.scenario import Scenario
from airfed.orchestrator.symbols import limits
from airfed.phy.channels.grid import GridChannel
from airfed.phy.schemes.checks import check_declarations, trial_shape
from airfed.phy.schemes.views import Tables
from airfed.results.costs import NO_ROUND_LIMIT
from airfed.tasks import Task, checks, guarded

T = TypeVar("T")
MOST_OWN_PROCESSES = 32
"""More devices share processes, since switching between a process for each takes as long as their waveforms."""
MOST_WITH_A_DEADLINE = 100
"""A device that hangs makes all others of its process late."""
PROCESSES_PER_CORE = 2
"""With only one, a core would idle whenever its devices have less to do than the others."""
PROCESS_BYTES = 30e6
ELEMENT_BYTES = 8
VALUE_BYTES = 24
"""A device's value, with its weighted copy and those that the orchestrator scores."""


class GridShape(NamedTuple):
    """Of a device's grid."""

    slots: int = 1
    elements: int = 1


@dataclass
class Experiment:
    scenario: Scenario
    in_process: bool
    air: type[Air]
    length: int
    weights: list[float]
    """Of all devices, in any unit. The link replaces them for a round that has its own."""
    shape: GridShape
    tables: Tables = field(default_factory=dict)
    links: str = ""
    """Their SNRs in words, once the channel is open."""

    @classmethod
    def of(cls, scenario: Scenario, in_process: bool) -> "Experiment":
        """Raises `InputError` for anything that would make the run fail or mislead."""
        air = LiveAir if scenario.live else EmulatedAir
        _check_scheme(scenario)
        if scenario.fidelity == "symbol":
            limits.check(scenario)
        elif scenario.trials > 1:
            raise InputError(
                "trials: waveforms are sent one run at a time; add fidelity: symbol, or use seeds in a sweep"
            )
        air.check(scenario, in_process)
        _check_keys(scenario)
        length, weights = guarded.survey(scenario.task, scenario, scenario.rounds, scenario.scheme.signs)
        shape = GridShape()
        if scenario.scheme.over_the_air and (stated := scenario.scheme.shape(scenario, length)):
            shape = GridShape(*stated)
        experiment = cls(scenario, in_process, air, length, weights, shape)
        experiment._check_memory()
        return experiment

    def prepare(self, saved: Tables, progress: Progress) -> None:
        """Get the scheme's tables, which may take long, and with them any shape that it does not state."""
        scenario = self.scenario
        scheme = scenario.scheme
        self.tables = saved or scheme.prepare(scenario, scenario.channel_model, progress)
        if scheme.over_the_air and scheme.shape(scenario, self.length) is None:
            self.shape = self._find_shape(self.length)
            self._check_memory()

    def shape_of(self, values: int) -> GridShape:
        """Of the grid for so many of the vector's values."""
        return self.shape if values == self.length else self._find_shape(values)

    def _find_shape(self, values: int) -> GridShape:
        scenario = self.scenario
        scheme = scenario.scheme
        if stated := scheme.shape(scenario, values):
            return GridShape(*stated)
        try:
            return GridShape(*trial_shape(scheme, scenario, values, self.tables, scenario.prior))
        except Exception as error:
            raise InputError(
                f"scheme: {scheme.kind} fails on a trial vector: {type(error).__name__}: {error}. The trial finds "
                "its grid's shape from values and channels that are all ones; to skip it, give the scheme a shape"
            ) from error

    @property
    def nodes(self) -> list[str]:
        return [*self.air.own_nodes, *self.scenario.stations]

    def config_of(self, role: str) -> NodeConfig:
        keys = self.scenario.keys_of(role)
        if role == "emulator":
            return NodeConfig(keys, {})
        if role == "server":
            return NodeConfig(keys, self.tables)
        return NodeConfig(keys, self.tables, self.scenario.model_dump(mode="json", include={"attack"}))

    @cached_property
    def runs_users_code(self) -> bool:
        parts = (self.scenario.scheme, self.scenario.attack)
        return not all(type(part) in part.kinds.values() for part in parts if part)

    def without_autograd(self) -> AbstractContextManager[Any]:
        """Without its bookkeeping small rounds are a sixth faster, but a user's scheme or attack may need it."""
        return torch.inference_mode(not self.runs_users_code)

    def lent(self, tensors: T) -> T:
        """Tensors that are needed again, for a scheme. A user's may change them in place, so it gets copies."""
        return map_tensors(torch.clone, tensors) if self.runs_users_code else tensors

    @property
    def candidates(self) -> list[int]:
        """The devices that have a weight."""
        return [device for device, weight in enumerate(self.weights) if weight]

    def honest(self, devices: list[int]) -> list[int]:
        attackers = set(self.scenario.attackers)
        return [device for device in devices if device not in attackers] if attackers else devices

    def shares(self, senders: list[int]) -> list[float]:
        """The senders' weights, normalised over them."""
        total = math.fsum(self.weights[device] for device in senders)
        return [self.weights[device] / total for device in senders]

    def groups(self) -> list[range]:
        """The devices of each local process."""
        devices = self.scenario.devices
        count = self._device_processes()
        return [range(devices * number // count, devices * (number + 1) // count) for number in range(count)]

    def _device_processes(self) -> int:
        devices = self.scenario.devices
        if self.air is LiveAir:
            return devices  # A real radio needs a process to itself.
        if self.scenario.processes:
            return min(self.scenario.processes, devices)
        most = MOST_WITH_A_DEADLINE if self.scenario.participation.deadline else MOST_OWN_PROCESSES
        return devices if devices <= most else min(PROCESSES_PER_CORE * cores(), devices)

    def _check_memory(self) -> None:
        scenario = self.scenario
        if scenario.fidelity == "symbol":
            needed = limits.bytes_needed(scenario, self.length, self.shape)
            require_memory(needed, "the devices' vectors and grids", "use fewer devices, antennas or values")
            return
        model = scenario.channel_model
        needs = {
            "the devices' vectors and grids": scenario.devices * self._device_bytes(),
            "the server's grid and CSI": self._server_bytes(),
            "the channel": model.memory(scenario) if model else 0,
            "the processes": 0 if self.in_process else PROCESS_BYTES * self._device_processes(),
        }
        total = sum(needs.values())
        free = free_bytes()
        if total > free:
            largest = max(needs, key=lambda name: needs[name])
            raise InputError(
                f"the scenario needs about {total / 1e9:,.1f} GB of memory, {needs[largest] / 1e9:,.1f} of it for "
                f"{largest}, and {free / 1e9:.1f} GB is free; use fewer devices, antennas or values"
            )

    def _device_bytes(self) -> int:
        grids = 6 if self.scenario.scheme.csi == "transmit" else 2
        return VALUE_BYTES * self.length + grids * ELEMENT_BYTES * math.prod(self.shape)

    def _sounded_grids(self) -> int:
        """The oracle gives a gain for each link and element, unless the fading holds for the round."""
        channel = self.scenario.channel
        holds = isinstance(channel, GridChannel) and channel.coherence == "round"
        return 0 if holds or self.scenario.csi == "estimated" else 3 * self.scenario.devices

    def _server_bytes(self) -> int:
        scenario = self.scenario
        turns = scenario.devices if scenario.scheme.turns else 1
        csi_grids = {"sum": 1, "each": scenario.devices, "sounded": self._sounded_grids()}.get(scenario.scheme.csi, 0)
        grids = 2 + csi_grids
        if scenario.record or self.air is LiveAir:
            grids *= 2  # The whole window's samples are held too.
        return grids * ELEMENT_BYTES * math.prod(self.shape) * scenario.antennas * turns


def _check_scheme(scenario: Scenario) -> None:
    check_declarations(scenario.scheme)
    checks.columns(scenario.task)
    for name, count in Counter(scenario.columns).items():
        if count > 1:
            owner = scenario.scheme if name in scenario.scheme.columns else scenario.task
            raise InputError(f"{owner.family}: {owner.kind} declares the column {name}, which is taken; rename it")


def _check_keys(scenario: Scenario) -> None:
    if scenario.csi == "estimated" and scenario.ofdm.subcarriers * scenario.sync.beacon_symbols < 128:
        raise InputError("sync.beacon_symbols: a beacon of under 128 elements cannot be told from noise; raise it")
    if scenario.compute == "cuda" and not torch.cuda.is_available():
        raise InputError("compute: cuda, but PyTorch finds no GPU here; set compute: cpu")
    scenario.radio.check(scenario, scenario.stations)
    scenario.scheme.check(scenario, scenario.channel_model)
    _check_downlink(scenario)
    _check_budget(scenario)
    if scenario.attack:
        scenario.attack.check(scenario)
        if scenario.attack.power_db and not scenario.scheme.over_the_air:
            raise InputError(f"attack.power_db: {scenario.scheme.kind} uses no air, so power does nothing; remove it")
    for name in scenario.record:
        if name not in (*scenario.stations, "devices"):
            raise InputError(
                f"record: there is no node {name}; choose server, devices, or device-0 to device-{scenario.devices - 1}"
            )
    if scenario.save_updates and scenario.trials > 1:
        raise InputError("save_updates: each trial has updates of its own; remove it, or trials")
    if scenario.save_updates and scenario.task.gain(scenario) != 1:
        raise InputError("save_updates: a replay gives the weighted mean, and this task another function; remove it")
    if not scenario.has_caller:
        scenario.check_expectations(scenario.columns, None if scenario.budget else scenario.rounds)


def _check_budget(scenario: Scenario) -> None:
    if scenario.budget is None:
        return
    if scenario.trials > 1:
        raise InputError("budget: each trial would end at a round of its own; remove it, or trials")
    if scenario.budget.joules and not scenario.link_budget:
        raise InputError("budget.joules: only a run with a link_budget has joules; add one, or limit the energy")
    if not scenario.scheme.over_the_air and scenario.rounds == NO_ROUND_LIMIT:
        raise InputError(f"budget: {scenario.scheme.kind} uses no air, so the run would never end; give rounds too")


def _check_downlink(scenario: Scenario) -> None:
    downlink = scenario.analog_downlink
    if downlink is None:
        return
    if type(scenario.task).aggregator is Task.aggregator:
        raise InputError(f"downlink: the task {scenario.task.kind} broadcasts no model; remove it")
    if scenario.live and downlink.power_db:
        raise InputError("downlink.power_db: a real radio's power is set by its gain; use the server's tx_gain_db")
    if scenario.channel_model:
        scenario.channel_model.check(scenario, "sum")
