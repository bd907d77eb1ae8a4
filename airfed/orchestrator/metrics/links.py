"""Each link's figures, and what only the emulator's knowledge of the true links allows."""

import math
from statistics import fmean

from torch import Tensor

from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.uplink import Payload
from airfed.orchestrator.metrics.costs import energy_by_device
from airfed.phy.frame import Frame
from airfed.phy.schemes.views import Truth
from airfed.results.records import DeviceFigures


def per_device(devices: int, payloads: list[Payload]) -> list[DeviceFigures]:
    """The link powers are those of a device's last segment."""
    figures = [DeviceFigures()] * devices
    energies = energy_by_device(payloads)
    for payload in payloads:
        for sender, device in enumerate(payload.senders.devices):
            true_power = payload.true_powers[sender] if payload.true_powers else math.nan
            figures[device] = DeviceFigures(energies[device], true_power, payload.senders.link_powers[sender])
    return figures


def against_truth(experiment: Experiment, payloads: list[Payload], values: list[Tensor]) -> dict[str, float]:
    """How stale calibration is, and the closed form, given each segment's weighted ``[senders, values]``."""
    last = payloads[-1]
    if last.true_powers is None:
        return {}
    scenario = experiment.scenario
    theory = 0.0
    for payload, own in zip(payloads, values, strict=True):
        theory += _theory(experiment, payload, own) * (payload.segment.count / experiment.length)
    return {
        "calibration_error_db": _rms_ratio_db(last.true_powers, last.senders.link_powers),
        "theory_mse": theory * scenario.task.gain(scenario) ** 2,
    }


def _theory(experiment: Experiment, payload: Payload, values: Tensor) -> float:
    scenario = experiment.scenario
    view = payload.senders.view(scenario, payload.segment, experiment.tables)
    view.plan = payload.plan
    slot_symbols = Frame(scenario, payload.window).slot_symbols
    assert payload.true_powers
    truth = Truth(values, payload.true_powers, scenario.channel, payload.true_channels, slot_symbols)
    theory = scenario.scheme.theory(view, truth)
    return math.nan if theory is None else theory


def _rms_ratio_db(true_powers: list[float], believed_powers: list[float]) -> float:
    if true_powers == believed_powers:
        return 0.0
    pairs = zip(true_powers, believed_powers, strict=True)
    bels = (math.log10(true / believed) if true else math.nan for true, believed in pairs)
    return 10 * math.sqrt(fmean(bel**2 for bel in bels))
