"""What a round costs, in one account for every scheme."""

import math
from statistics import fmean

from torch import Tensor

from airfed.orchestrator.link.schedule import Schedule
from airfed.orchestrator.link.uplink import Payload
from airfed.phy.schemes import Scheme


def airtime(schedule: Schedule) -> dict[str, float]:
    """It includes pilots, padding, prefixes and discarded uplinks."""
    return {
        "samples": schedule.uplink_samples,
        "airtime": (schedule.uplink_samples + schedule.downlink_samples) / schedule.sample_rate,
        "time": schedule.round_start / schedule.sample_rate,
    }


def broadcast(model: Tensor | None) -> dict[str, float]:
    return {"broadcast_bits": 0 if model is None else 32 * len(model)}


def uplink(scheme: Scheme, payload: Payload | None) -> dict[str, float]:
    """Without a payload on the air they are zero."""
    if payload is None:
        return {"energy": 0.0, "channel_uses": 0, "control_bits": 0}
    window = payload.window
    turns = len(window.devices) if window.turns else 1
    peaks = [sent.papr_db for sent in payload.sent if not math.isnan(sent.papr_db)]
    return {
        "energy": fmean(sent.energy for sent in payload.sent),
        "channel_uses": turns * window.slots * window.elements,
        "papr_db": fmean(peaks) if peaks else math.nan,
        "control_bits": payload.sounding_bits + _scheme_bits(scheme, payload),
    }


def _scheme_bits(scheme: Scheme, payload: Payload) -> int:
    """Of the reports and the plan."""
    bits = sum(scheme.bits(name) for report in payload.senders.reports for name in report)
    for name, entry in payload.plan.items():
        numbers = len(entry) if isinstance(entry, list) else 1
        bits += scheme.bits(name) * numbers
    return bits
