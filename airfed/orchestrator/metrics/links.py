"""Each link's figures, and what only the emulator's knowledge of the true links allows."""

import math

import torch
from torch import Tensor

from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.exchange import Exchange
from airfed.orchestrator.link.sounding import Sounder
from airfed.orchestrator.link.uplink import Delivery
from airfed.orchestrator.metrics.costs import energy_by_device
from airfed.orchestrator.metrics.errors import calibration_error_db
from airfed.orchestrator.scenario import Scenario
from airfed.phy.frame import Frame
from airfed.phy.schemes import checks
from airfed.phy.schemes.messages import stacked
from airfed.phy.schemes.views import Truth
from airfed.results.records import DeviceFigures, SyncEstimates


def described(scenario: Scenario, link_powers: Tensor | None) -> str:
    """The range of the links' SNRs at the start, in words. Nothing is known of real radios' before they are used."""
    if link_powers is None or not (scenario.scheme.over_the_air and scenario.channel.noise and link_powers.any()):
        return ""
    snrs_db = 10 * (link_powers[link_powers > 0].double() * scenario.power / scenario.channel.noise).log10()
    lowest = f"{snrs_db.min():.1f}"
    highest = f"{snrs_db.max():.1f}"
    extent = lowest if lowest == highest else f"{lowest} to {highest}"
    return f"The links have an SNR of {extent} dB at full power."


def per_device(devices: int, deliveries: list[Delivery]) -> list[DeviceFigures]:
    """The link powers are those of the last exchange in which a device sent."""
    figures = [DeviceFigures()] * devices
    energies = energy_by_device(deliveries)
    for delivery in deliveries:
        for exchange in delivery.exchanges:
            senders = exchange.senders
            true_powers = exchange.true_powers or [math.nan] * len(senders.devices)
            for device, true, believed in zip(senders.devices, true_powers, senders.link_powers, strict=True):
                if device in exchange.sent:
                    figures[device] = DeviceFigures(energies[device], true, believed)
    return figures


def sync_estimates(sounder: Sounder) -> list[SyncEstimates] | None:
    """What each device has found in the round's beacons, and the server in its bursts. An oracle sends no beacon."""
    air = sounder.air
    if not (sounder.estimated and air.scenario.scheme.over_the_air):
        return None
    estimates = []
    for name, link, calibrated in zip(air.names, sounder.links, sounder.calibrated, strict=True):
        beacon = air.states.of_device(name).tracker.latest
        if beacon is None or beacon.time < air.schedule.round_start:
            estimates.append(SyncEstimates())
            continue
        timing_offset = -(beacon.shift + beacon.delay)
        carrier_offset = -beacon.frequency * air.schedule.sample_rate
        advance = link.advance if calibrated else math.nan
        estimates.append(SyncEstimates(timing_offset, carrier_offset, advance))
    return estimates


def against_truth(experiment: Experiment, deliveries: list[Delivery], values: list[Tensor]) -> dict[str, float]:
    """How stale calibration is, and the closed form, given each segment's weighted ``[senders, values]``."""
    last = deliveries[-1].last
    if last.true_powers is None:
        return {}
    scenario = experiment.scenario
    theory = 0.0
    for delivery, own in zip(deliveries, values, strict=True):
        theory += _theory(experiment, delivery.last, own) * (delivery.segment.count / experiment.length)
    return {
        "calibration_error_db": _calibration_error_db(last.true_powers, last.senders.link_powers),
        "theory_mse": theory * scenario.task.gain(scenario) ** 2,
    }


def _theory(experiment: Experiment, exchange: Exchange, values: Tensor) -> float:
    """No scheme's closed form knows of attackers."""
    scenario = experiment.scenario
    if len(experiment.honest(exchange.selected)) < len(exchange.selected) or not scenario.suits_closed_forms:
        return math.nan
    view = exchange.senders.view(scenario, exchange.opening.segment, experiment.tables)
    view.plan = exchange.planned.plan.whole()
    view.broadcast = exchange.opening.broadcast
    view._selected = exchange.planned.selected
    slot_symbols = Frame(scenario, exchange.windows[0]).slot_symbols
    assert exchange.true_powers
    truth = Truth(values, exchange.true_powers, scenario.channel, exchange.true_channels, slot_symbols)
    if any(memory is not None for memory in exchange.memories):
        rows = [torch.zeros(view.length) if memory is None else memory for memory in exchange.memories]
        truth._memory = torch.stack(rows) * view.selected[:, None]
    return checks.theory(scenario.scheme, view, truth)


def _calibration_error_db(true_powers: list[float], believed_powers: list[float]) -> float:
    if true_powers == believed_powers:
        return 0.0
    return calibration_error_db(stacked(true_powers), stacked(believed_powers))
