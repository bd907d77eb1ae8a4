"""What a round costs, in one account for every scheme."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from torch import Tensor

from airfed.core.batching import Number
from airfed.orchestrator.link.exchange import Exchange
from airfed.orchestrator.link.schedule import Schedule
from airfed.orchestrator.link.uplink import Delivery
from airfed.orchestrator.scenario import Scenario
from airfed.phy.arrays import energy_of
from airfed.phy.schemes import Scheme
from airfed.phy.schemes.base import SCALAR_BITS
from airfed.phy.schemes.messages import Report, StackedReports, bits_of
from airfed.phy.window import Window


def airtime(schedule: Schedule) -> dict[str, float]:
    """It includes pilots, padding, prefixes and discarded uplinks."""
    return {
        "samples": schedule.uplink_samples,
        "airtime": (schedule.uplink_samples + schedule.downlink_samples) / schedule.sample_rate,
        "time": schedule.round_start / schedule.sample_rate,
        "latency": (schedule.now - schedule.round_start) / schedule.sample_rate,
    }


def joules(scenario: Scenario, schedule: Schedule, metrics: Mapping[str, Number]) -> dict[str, Number]:
    """What all devices have radiated, with pilots and prefixes, given the round's other metrics."""
    if scenario.link_budget is None:
        return {}
    energy = metrics["energy"] * metrics["participants"] + schedule.pilot_energy
    return {"joules": energy * scenario.link_budget.joules_per_element(scenario.ofdm)}


def downlink(scenario: Scenario, schedule: Schedule, model: Tensor, copies: Iterable[Tensor]) -> dict[str, float]:
    """Of an analog downlink, whose windows are the only ones that the round has had so far."""
    assert scenario.analog_downlink
    power = scenario.analog_downlink.amplitude**2 * scenario.power
    errors = [energy_of(copy - model) / len(model) for copy in copies]
    payload_energy = 0.0
    pilot_energy = 0.0
    for frame in schedule.downlink_frames:
        if frame.window.purpose == "beacon":
            pilot_energy += scenario.power * frame.burst_symbols * frame.ofdm.subcarriers
        else:
            payload_energy += power * frame.window.elements
            pilot_energy += power * (frame.burst_symbols - frame.data_symbols) * frame.ofdm.subcarriers
    found = {
        "downlink_mse": fmean(errors) if errors else math.nan,
        "downlink_airtime": schedule.downlink_samples / schedule.sample_rate,
        "downlink_energy": payload_energy,
    }
    if budget := scenario.link_budget:
        found["downlink_joules"] = (payload_energy + pilot_energy) * budget.joules_per_element(scenario.ofdm)
    return found


def model_bits(scenario: Scenario, model: Tensor | None) -> int:
    """A model that goes over the air leaves only its parts' scales for the control plane."""
    if model is None:
        return 0
    if scenario.analog_downlink:
        return SCALAR_BITS * len(scenario.task.broadcast_parts(scenario, len(model)))
    return SCALAR_BITS * len(model)


def broadcast(scenario: Scenario, model: Tensor | None, deliveries: list[Delivery]) -> dict[str, float]:
    """The model, and what the scheme broadcasts between exchanges."""
    bits = model_bits(scenario, model)
    for exchange in _exchanges(deliveries):
        bits += bits_of(exchange.opening.broadcast, scenario.scheme.bits)
    return {"broadcast_bits": bits}


def uplink(scheme: Scheme, deliveries: list[Delivery], participants: int) -> dict[str, float]:
    """Over the segments that went on the air. The energy is that of all who sent, over the number of participants."""
    exchanges = _exchanges(deliveries)
    energies = energy_by_device(deliveries)
    peaks = [sent.papr_db for exchange in exchanges for sent in exchange.sent.values() if not math.isnan(sent.papr_db)]
    return {
        "energy": math.fsum(energies.values()) / participants if energies else 0.0,
        "channel_uses": sum(channel_uses(window) for exchange in exchanges for window in exchange.windows),
        "papr_db": fmean(peaks) if peaks else math.nan,
        "control_bits": sum(exchange.sounding_bits + _scheme_bits(scheme, exchange) for exchange in exchanges),
        "segments": len(deliveries),
        "exchanges": len(exchanges),
    }


def energy_by_device(deliveries: list[Delivery]) -> dict[int, float]:
    energies = defaultdict[int, float](float)
    for exchange in _exchanges(deliveries):
        for device, sent in exchange.sent.items():
            energies[device] += sent.energy
    return energies


def _exchanges(deliveries: list[Delivery]) -> list[Exchange]:
    return [exchange for delivery in deliveries for exchange in delivery.exchanges]


def channel_uses(window: Window) -> int:
    turns = len(window.devices) if window.turns else 1
    return turns * window.slots * window.elements


def _scheme_bits(scheme: Scheme, exchange: Exchange) -> int:
    return report_bits(scheme, exchange.senders.reports) + exchange.planned.bits(scheme.bits)


def report_bits(scheme: Scheme, reports: Sequence[Report]) -> int:
    if isinstance(reports, StackedReports):
        return bits_of(reports.columns, scheme.bits)
    return sum(bits_of(report, scheme.bits) for report in reports)
