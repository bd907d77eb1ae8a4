"""A round's errors and costs."""

import math
from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.device import Sent
from airfed.nodes.server import Senders, view_of
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.air import Air
from airfed.orchestrator.scenario import Scenario
from airfed.phy.arrays import energy_of
from airfed.phy.frame import Window, frame_of
from airfed.phy.schemes.base import Plan, Truth


@dataclass
class Uplink:
    """A payload that arrived."""

    window: Window
    roster: Senders
    plan: Plan
    sent: list[Sent]
    true_powers: list[float] | None
    """Of all devices; unknown on real radios."""
    channels: Tensor | None
    sounding_bits: int
    exact: Tensor | None = None
    """For a scheme that is not over the air: the grid that the server gets."""


def errors(scenario: Scenario, estimate: Tensor, truth: Tensor) -> dict[str, float]:
    """A scheme that returns signs is scored against the true aggregate's signs, since it carries no scale."""
    found = {}
    if scenario.scheme.signs:
        truth = truth.sign()
        wrong_signs = ((estimate != truth) & (truth != 0)).sum().item()
        found["sign_errors"] = wrong_signs / max(1, truth.count_nonzero().item())
    wrong, size = energy_of(estimate - truth), energy_of(truth)
    if not math.isfinite(wrong):
        raise RunError("the estimate of the task's function is not finite; the noise is too strong for it")
    return found | {
        "mse": wrong / len(truth),
        "mean_square": size / len(truth),
        "nmse": wrong / size if size else math.nan,
    }


def costs(experiment: Experiment, air: Air, uplink: Uplink | None, model: Tensor | None) -> dict[str, float]:
    """One account for every scheme. Samples and airtime include pilots, padding, prefixes and discarded uplinks."""
    scenario, rate = experiment.scenario, experiment.scenario.ofdm.sample_rate
    found = {
        "samples": air.uplink_samples,
        "airtime": (air.uplink_samples + air.downlink_samples) / rate,
        "broadcast_bits": 0 if model is None else 32 * len(model),
        "time": air.started / rate,
    }
    if uplink is None:
        return found | {"energy": 0.0, "channel_uses": 0, "control_bits": 0}
    window, senders = uplink.window, len(uplink.sent)
    counts = list(Counter(name for report in uplink.roster.reports for name in report).items())
    counts += [(name, senders if isinstance(value, list) else 1) for name, value in uplink.plan.items()]
    peaks = [sent.papr_db for sent in uplink.sent if not math.isnan(sent.papr_db)]
    return found | {
        "energy": fmean(sent.energy for sent in uplink.sent),
        "channel_uses": window.slots * window.elements * (senders if window.turns else 1),
        "papr_db": fmean(peaks) if peaks else math.nan,
        "control_bits": uplink.sounding_bits + sum(scenario.scheme.bits(name) * count for name, count in counts),
    }


def against_truth(experiment: Experiment, uplink: Uplink, values: Tensor) -> dict[str, float]:
    """What only the emulator's knowledge allows: how stale calibration is, and the closed form of a perfect radio."""
    scenario, roster = experiment.scenario, uplink.roster
    if uplink.true_powers is None:
        return {}
    true = [uplink.true_powers[device] for device in roster.devices]
    stale = (
        fmean(math.log10(a / b) ** 2 if a else math.nan for a, b in zip(true, roster.link_powers, strict=True))
        if true != roster.link_powers
        else 0.0
    )
    view = view_of(scenario, roster, experiment.length, experiment.tables)
    view.plan = uplink.plan
    truth = Truth(values, true, scenario.channel, uplink.channels, frame_of(scenario, uplink.window).slot_symbols)
    theory, gain = scenario.scheme.theory(view, truth), scenario.task.gain(scenario)
    return {
        "calibration_error_db": 10 * math.sqrt(stale),
        "theory_mse": math.nan if theory is None else theory * gain**2,
    }


def per_device(devices: int, uplink: Uplink | None) -> list[tuple[float, float, float]]:
    rows = [(math.nan, math.nan, math.nan)] * devices
    if uplink:
        for device, sent, believed in zip(uplink.roster.devices, uplink.sent, uplink.roster.link_powers, strict=True):
            rows[device] = sent.energy, uplink.true_powers[device] if uplink.true_powers else math.nan, believed
    return rows
