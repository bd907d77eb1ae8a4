"""The run that is to be explained, as its folder has it."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from airfed.core.errors import InputError
from airfed.orchestrator import inputs, loading
from airfed.orchestrator.scenario import Scenario
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import DeviceFigures
from airfed.results.result import Result
from airfed.results.sweep import Sweep

TRUE_LINK_POWER = DeviceFigures._fields.index("true_link_power")
CALIBRATED_LINK_POWER = DeviceFigures._fields.index("calibrated_link_power")


@dataclass
class PastRun:
    result: Result
    scenario: Scenario

    @classmethod
    def read(cls, folder: Path) -> "PastRun":
        """Raises `InputError` if its rounds cannot be repeated. It opens no radio."""
        if (folder / "sweep.json").exists():
            example = next((f", such as {result.folder}" for _, result in Sweep(folder).runs), "")
            raise InputError(f"{folder} holds a sweep; name the folder of one of its runs{example}")
        result = Result(folder)
        if not result.metrics:
            raise InputError(f"{folder} holds no finished round, so there is no error to explain")
        stored = result.folder / "scenario.yaml"
        keys = loading.keys_of(stored)
        keys.pop("expect", None)  # Its baselines need no longer exist.
        scenario = loading.load(keys)
        if migrated := scenario.task.migrated(keys["task"]):
            scenario = loading.load(keys, {"task": migrated})
        if scenario.live:
            raise InputError(
                f"{folder} was run on real radios, whose faults and channel cannot be removed afterwards. To measure "
                f"them, which transmits, run: airfed doctor {shlex.quote(str(stored))}"
            )
        if name := inputs.changed(scenario, result.described.get("inputs", {})):
            raise InputError(f"{name} has changed since {folder} was run; restore it, or run the scenario again")
        run = cls(result, scenario)
        if np.isnan(run.errors).all():
            raise InputError(f"no honest device has sent anything in {folder}; its events.csv says why")
        return run

    @property
    def rounds(self) -> int:
        """Those that have finished."""
        return len(self.result.metrics["round"])

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The latest. It may be some rounds behind if the run has not ended."""
        return Checkpoint.load(self.result.folder / "checkpoint.safetensors")

    @property
    def metric(self) -> str:
        """The error that is explained."""
        return "sign_errors" if self.scenario.scheme.signs else "mse_scheduled"

    @cached_property
    def errors(self) -> np.ndarray:
        """Each round's `metric`. It is infinite if nobody was heard, and NaN if no honest device had a vector."""
        metrics = self.result.metrics
        errors = np.where(np.isnan(metrics[self.metric]), metrics["mse"], metrics[self.metric])  # For release 0.1.0.
        return np.where((metrics["participants"] == 0) & (metrics["airtime"] > 0), np.inf, errors)

    @cached_property
    def calibrated_powers(self) -> np.ndarray:
        """``[rounds, devices]``; NaN for a device that did not send."""
        return self.result.devices[..., CALIBRATED_LINK_POWER]

    @cached_property
    def may_go_stale(self) -> bool:
        """Whether a round may differ from the calibration before it."""
        scenario = self.scenario
        phases_are_kept = scenario.csi == "estimated" and not scenario.pilots.phase_tracking
        has_gaps = scenario.calibration.interval != 1 and self.rounds > 1
        return has_gaps and (phases_are_kept or self._links_change())

    def _links_change(self) -> bool:
        """Whether their mean powers or their radios' chains do, or may."""
        placement = self.scenario.placement
        if self.scenario.drift.active or (placement and placement.moves):
            return True
        powers = self.result.devices[..., TRUE_LINK_POWER]
        return bool((np.fmax.reduce(powers) > np.fmin.reduce(powers)).any())

    def start_of(self, round_: int) -> int:
        """In samples."""
        return round(self.result.metrics["time"][round_ - 1] * self.scenario.ofdm.sample_rate)
