"""The error of the doctor's aggregation, beside that of perfect radios on the same links."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from airfed.core.errors import InputError, RunError
from airfed.orchestrator import running
from airfed.phy.arrays import power_of
from airfed.results.records import Verdict
from airfed.studies.doctor.observations import Observations

MOST_EXCESS_DB = 3.0
DISTORTION_DB = -25.0
"""An error that good radios add by themselves."""


def verdict(observed: Observations) -> Verdict:
    scenario = observed.scenario
    label = f"aggregation with {scenario.scheme.kind}"
    fewest = min(int(record.metrics["participants"]) for record in observed.records)
    if fewest < scenario.devices:
        return Verdict(label, f"all {scenario.devices} devices take part", f"only {fewest} did", False)
    error = sum(record.metrics["mse"] for record in observed.records)
    measured = error / sum(record.metrics["mean_square"] for record in observed.records)
    try:
        predicted = _emulated_nmse(observed)
    except (InputError, RunError) as refusal:
        return Verdict(label, "the scheme suits the links", str(refusal), False)
    passed = measured <= predicted * 10 ** (MOST_EXCESS_DB / 10) + 10 ** (DISTORTION_DB / 10)
    found = f"nmse {_decibels(measured)}"
    if not passed and scenario.scheme.csi == "transmit":
        found += "; transmit CSI needs a shared reference (radio.clock) and a channel that holds still"
    return Verdict(label, f"nmse {_decibels(predicted)} at this SNR", found, passed)


def _decibels(ratio: float) -> str:
    return f"{10 * math.log10(ratio):.1f} dB" if ratio else "0"


def _emulated_nmse(observed: Observations) -> float:
    keys = observed.scenario.model_dump(mode="json")
    keys.update(impairments={}, drift={}, record=[])
    with tempfile.TemporaryDirectory(prefix="airfed-doctor-") as scratch:
        if observed.scenario.live:
            keys |= {"radio": "emulator", "channel": _measured_channel(observed, Path(scratch, "taps.npy"))}
        return running.run(keys, out=Path(scratch, "run"), in_process=True, report=False).summary["nmse"]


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
