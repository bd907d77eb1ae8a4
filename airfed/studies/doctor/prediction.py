"""The error of the doctor's aggregation, beside that of perfect radios on the same links."""

import math
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch

from airfed.core.errors import InputError, RunError
from airfed.orchestrator import running
from airfed.phy.arrays import power_of
from airfed.phy.window import COHERENT
from airfed.results import summary
from airfed.results.records import Verdict
from airfed.studies.doctor.observations import Observations

MOST_EXCESS_DB = 2.0
DISTORTION_DB = -25.0
"""An error that good radios add by themselves."""


class Error(NamedTuple):
    ratio: float
    """Of the error's power to the signal's."""
    text: str

    @classmethod
    def of_values(cls, nmse: float) -> "Error":
        return cls(nmse, f"nmse {10 * math.log10(nmse):.1f} dB" if nmse else "nmse 0")

    @classmethod
    def of_signs(cls, wrong: float) -> "Error":
        """Gaussian noise of the ratio r turns the share ``arctan(√r) / π`` of a Gaussian signal's signs."""
        return cls(math.tan(math.pi * min(wrong, 0.5)) ** 2, f"sign_errors {wrong:.3f}")


def verdict(observed: Observations) -> Verdict:
    scenario = observed.scenario
    label = f"aggregation with {scenario.scheme.kind}"
    fewest = min(int(record.metrics["participants"]) for record in observed.records)
    if fewest < scenario.devices:
        return Verdict(label, f"all {scenario.devices} devices take part", f"only {fewest} did", False)
    try:
        emulated = _emulated(observed)
    except (InputError, RunError) as refusal:
        return Verdict(label, "the scheme suits the links", str(refusal), False)
    columns = {name: np.array([record.metrics[name] for record in observed.records]) for name in ("mse", "mean_square")}
    if scenario.scheme.signs:
        measured = Error.of_signs(fmean(record.metrics["sign_errors"] for record in observed.records))
        predicted = Error.of_signs(emulated["sign_errors"])
    else:
        measured = Error.of_values(summary.mean("nmse", [columns]))
        predicted = Error.of_values(emulated["nmse"])
    passed = measured.ratio <= predicted.ratio * 10 ** (MOST_EXCESS_DB / 10) + 10 ** (DISTORTION_DB / 10)
    found = measured.text
    if scenario.scheme.csi in COHERENT and (not passed or _carriers_run_free(observed)):
        passed = False
        found += "; transmit CSI needs a shared reference (radio.clock) and a channel that holds still"
    return Verdict(label, f"{predicted.text} at this SNR", found, passed)


def _carriers_run_free(observed: Observations) -> bool:
    """Their phases can happen to hold for a few rounds, which says nothing of a whole run."""
    scenario = observed.scenario
    return scenario.live and not all(map(observed.is_on_the_servers_carrier, scenario.device_names))


def _emulated(observed: Observations) -> dict[str, float]:
    """The summary of the same aggregation with perfect radios."""
    keys = observed.scenario.model_dump(mode="json")
    keys.update(impairments={}, drift={}, record=[])
    with tempfile.TemporaryDirectory(prefix="airfed-doctor-") as scratch:
        if observed.scenario.live:
            keys |= {"radio": "emulator", "channel": _measured_channel(observed, Path(scratch, "taps.npy"))}
        return running.run(keys, out=Path(scratch, "run"), in_process=True, report=False).summary


def _measured_channel(observed: Observations, file: Path) -> dict[str, Any]:
    """The section of a static channel with the impulse responses, link powers and noise that were measured."""
    scenario = observed.scenario
    links = []
    for device, link in enumerate(observed.calibration.links):
        taps = observed.impulse_responses[device]
        taps = taps[torch.arange(scenario.antennas) % len(taps)]
        response = taps @ scenario.ofdm.delay(torch.arange(taps.shape[1]))
        links.append(taps * math.sqrt(link.power / power_of(response).mean().item()))
    np.save(file, torch.stack(links).numpy())
    return {"kind": "file", "file": file, "noise_power": observed.calibration.noise}
