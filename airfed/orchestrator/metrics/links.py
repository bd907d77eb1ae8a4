"""Each link's figures, and what only the emulator's knowledge of the true links allows."""

import math
from statistics import fmean

from torch import Tensor

from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.uplink import Payload
from airfed.phy.frame import Frame
from airfed.phy.schemes.base import Truth
from airfed.results.records import DeviceFigures


def per_device(devices: int, payload: Payload | None) -> list[DeviceFigures]:
    figures = [DeviceFigures()] * devices
    if payload:
        for sender, device in enumerate(payload.senders.devices):
            true_power = payload.true_powers[sender] if payload.true_powers else math.nan
            figures[device] = DeviceFigures(
                payload.sent[sender].energy, true_power, payload.senders.link_powers[sender]
            )
    return figures


def against_truth(experiment: Experiment, payload: Payload, values: Tensor) -> dict[str, float]:
    """How stale calibration is, and the closed form for the senders' weighted ``[senders, length]`` values."""
    if payload.true_powers is None:
        return {}
    scenario = experiment.scenario
    view = payload.senders.view(scenario, experiment.length, experiment.tables)
    view.plan = payload.plan
    slot_symbols = Frame(scenario, payload.window).slot_symbols
    truth = Truth(values, payload.true_powers, scenario.channel, payload.true_channels, slot_symbols)
    theory = scenario.scheme.theory(view, truth)
    return {
        "calibration_error_db": _rms_ratio_db(payload.true_powers, payload.senders.link_powers),
        "theory_mse": math.nan if theory is None else theory * scenario.task.gain(scenario) ** 2,
    }


def _rms_ratio_db(true_powers: list[float], believed_powers: list[float]) -> float:
    if true_powers == believed_powers:
        return 0.0
    pairs = zip(true_powers, believed_powers, strict=True)
    bels = (math.log10(true / believed) if true else math.nan for true, believed in pairs)
    return 10 * math.sqrt(fmean(bel**2 for bel in bels))
