"""Everything that is checked and worked out before any process starts."""

from collections import Counter
from dataclasses import dataclass, field

import psutil
import torch

from airfed.core.errors import InputError
from airfed.core.options import suggest
from airfed.core.threads import cores
from airfed.nodes.roles import NodeConfig
from airfed.orchestrator.scenario import Scenario
from airfed.phy.frame import Frame, Window
from airfed.phy.schemes.base import Progress, Tables, check_declarations, trial_shape

MOST_OWN_PROCESSES = 100
PROCESS_BYTES = 30e6


@dataclass
class Experiment:
    scenario: Scenario
    in_process: bool
    length: int
    weights: list[float]
    shape: tuple[int, int]
    """The slots and elements of a device's grid."""
    tables: Tables = field(default_factory=dict)

    @classmethod
    def of(cls, scenario: Scenario, in_process: bool) -> "Experiment":
        """Raises `InputError` for anything that would make the run fail or mislead."""
        _check(scenario, in_process)
        length, weights = scenario.task.survey(scenario, scenario.rounds, scenario.scheme.signs)
        shape = scenario.scheme.shape(scenario, length) if scenario.scheme.over_the_air else None
        experiment = cls(scenario, in_process, length, weights, shape or (1, 1))
        experiment._check_memory()
        return experiment

    def prepare(self, saved: Tables, progress: Progress) -> None:
        """Get the scheme's tables, which may take long, and with them any shape that it does not state."""
        scenario, scheme = self.scenario, self.scenario.scheme
        self.tables = saved or scheme.prepare(scenario, scenario.model, progress)
        if scheme.over_the_air and scheme.shape(scenario, self.length) is None:
            try:
                self.shape = trial_shape(scheme, scenario, self.length, self.tables, scenario.prior)
            except Exception as error:
                raise InputError(
                    f"scheme: {scheme.kind} fails on a trial vector: {type(error).__name__}: {error}"
                ) from error
            self._check_memory()

    def briefing(self, role: str) -> NodeConfig:
        return NodeConfig(self.scenario.part(role), self.length, {} if role == "emulator" else self.tables)

    def groups(self) -> list[range]:
        """The devices of each local process. A real radio needs a process to itself."""
        scenario = self.scenario
        count = scenario.devices if scenario.devices <= MOST_OWN_PROCESSES else cores()
        count = scenario.devices if scenario.live else min(scenario.processes or count, scenario.devices)
        return [range(scenario.devices * n // count, scenario.devices * (n + 1) // count) for n in range(count)]

    def _check_memory(self) -> None:
        scenario, devices = self.scenario, self.scenario.devices
        csi, window = (
            scenario.scheme.csi,
            Window(1, 0, "payload", 0, tuple(range(devices)), *self.shape, scenario.scheme.turns),
        )
        grid = 8 * self.shape[0] * self.shape[1]
        received = grid * scenario.antennas * Frame(scenario, window).turns
        needs = {
            "the devices' vectors and grids": devices * (24 * self.length + 2 * grid * (1 + 2 * (csi == "transmit"))),
            "the server's grid and CSI": received
            * {"sum": 3, "each": 2 + devices}.get(csi, 2)
            * (2 if scenario.record or scenario.live else 1),
            "the channel": 0 if scenario.live else scenario.channel.memory(scenario),
            "the processes": 0 if self.in_process else PROCESS_BYTES * len(self.groups()),
        }
        if (total := sum(needs.values())) > (available := psutil.virtual_memory().available):
            largest = max(needs, key=lambda name: needs[name])
            raise InputError(
                f"the scenario needs about {total / 1e9:,.1f} GB of memory, {needs[largest] / 1e9:,.1f} of it for "
                f"{largest}, and {available / 1e9:.1f} GB is free; use fewer devices, antennas or values"
            )


def _check(scenario: Scenario, in_process: bool) -> None:
    check_declarations(scenario.scheme)
    for name, count in Counter(scenario.columns).items():
        if count > 1:
            raise InputError(f"scheme: {scenario.scheme.kind} declares the column {name}, which is taken; rename it")
    if scenario.live:
        if scenario.csi == "oracle":
            raise InputError("csi: only the emulator has an oracle; on real radios set csi: estimated")
        if in_process:
            raise InputError("real radios run in real time, and need a process each; leave out --in-process")
    else:
        scenario.channel.check(scenario, scenario.scheme.csi)
        scenario.impairments.check(scenario)
    if scenario.csi == "estimated" and scenario.ofdm.subcarriers * scenario.sync.beacon_symbols < 128:
        raise InputError("sync.beacon_symbols: a beacon of under 128 elements cannot be told from noise; raise it")
    if scenario.compute == "cuda" and not torch.cuda.is_available():
        raise InputError("compute: cuda, but PyTorch finds no GPU here; set compute: cpu")
    scenario.radio.check(scenario, scenario.stations)
    scenario.scheme.check(scenario, scenario.model)
    for name in scenario.record:
        if name not in (*scenario.stations, "devices"):
            raise InputError(
                f"record: there is no node {name}; choose server, devices, or device-0 to device-{scenario.devices - 1}"
            )
    for metric, expectation in scenario.expect.items():
        if metric not in scenario.columns:
            raise InputError(f"expect.{metric}: this run has no such metric; {suggest(metric, scenario.columns)}")
        expectation.check(metric, scenario.rounds)
