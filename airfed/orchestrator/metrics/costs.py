"""What a round costs, in one account for every scheme."""

import math
from collections import defaultdict
from statistics import fmean

from torch import Tensor

from airfed.orchestrator.link.schedule import Schedule
from airfed.orchestrator.link.uplink import Payload
from airfed.phy.schemes import Scheme
from airfed.phy.window import Window


def airtime(schedule: Schedule) -> dict[str, float]:
    """It includes pilots, padding, prefixes and discarded uplinks."""
    return {
        "samples": schedule.uplink_samples,
        "airtime": (schedule.uplink_samples + schedule.downlink_samples) / schedule.sample_rate,
        "time": schedule.round_start / schedule.sample_rate,
    }


def broadcast(model: Tensor | None) -> dict[str, float]:
    return {"broadcast_bits": 0 if model is None else 32 * len(model)}


def uplink(scheme: Scheme, payloads: list[Payload]) -> dict[str, float]:
    """Over the segments that went on the air."""
    energies = energy_by_device(payloads)
    peaks = [sent.papr_db for payload in payloads for sent in payload.sent if not math.isnan(sent.papr_db)]
    return {
        "energy": fmean(energies.values()) if energies else 0.0,
        "channel_uses": sum(_channel_uses(payload.window) for payload in payloads),
        "papr_db": fmean(peaks) if peaks else math.nan,
        "control_bits": sum(payload.sounding_bits + _scheme_bits(scheme, payload) for payload in payloads),
        "segments": len(payloads),
    }


def energy_by_device(payloads: list[Payload]) -> dict[int, float]:
    energies = defaultdict[int, float](float)
    for payload in payloads:
        for device, sent in zip(payload.senders.devices, payload.sent, strict=True):
            energies[device] += sent.energy
    return energies


def _channel_uses(window: Window) -> int:
    turns = len(window.devices) if window.turns else 1
    return turns * window.slots * window.elements


def _scheme_bits(scheme: Scheme, payload: Payload) -> int:
    """Of the reports and the plan."""
    bits = sum(scheme.bits(name) for report in payload.senders.reports for name in report)
    for name, entry in payload.plan.items():
        numbers = len(entry) if isinstance(entry, list) else 1
        bits += scheme.bits(name) * numbers
    return bits
