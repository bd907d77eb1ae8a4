"""Judging each radio and each link."""

from collections import Counter
from collections.abc import Iterator

from airfed.orchestrator.link.live import WRONG_RATE
from airfed.results.records import Event, Verdict
from airfed.studies.doctor.observations import Observations

LEAST_SNR_DB = 0.0
DISTORTING = {
    "saturated samples": "its receiver saturates; lower its receive gain, or the others' transmit gains",
    "clipped samples": "it clips what it sends; raise radio.backoff_db",
}
HARMFUL = ("lost", "missed the beacon", WRONG_RATE)
"""Other troubles only have their window repeated."""


def of(observed: Observations) -> Iterator[Verdict]:
    for name in observed.scenario.stations:
        yield _radio(observed, name)
        yield _bursts(name, observed.events_of(name))
    for device in range(observed.scenario.devices):
        yield _link(observed, device)


def _radio(observed: Observations, name: str) -> Verdict:
    inspection = observed.inspections.get(name)
    if inspection is None:
        return Verdict(f"{name}: radio", "takes its settings", "its process was lost", False)
    settings = ", ".join(f"{setting} {value}" for setting, value in inspection.settings.items())
    measured = "; ".join(inspection.faults) or settings or "has none to tell"
    return Verdict(f"{name}: radio", "takes its settings", measured, not inspection.faults)


def _bursts(name: str, events: list[Event]) -> Verdict:
    counts = Counter(event.event for event in events if event.event != "not calibrated")
    details = {event.event: event.detail for event in events}
    troubles = []
    for event, count in counts.items():
        detail = DISTORTING.get(event, details[event])
        troubles.append(f"{event} ×{count} ({detail})" if detail else f"{event} ×{count}")
    passed = counts.keys().isdisjoint([*DISTORTING, *HARMFUL])
    return Verdict(f"{name}: timed bursts", "undistorted and heard", "; ".join(troubles) or "no trouble", passed)


def _link(observed: Observations, device: int) -> Verdict:
    scenario = observed.scenario
    name = scenario.device_names[device]
    label = f"{name}: link"
    expected = f"SNR above {LEAST_SNR_DB:g} dB"
    snr_db = observed.snrs_db().get(device)
    beacon = observed.beacon_of(name)
    if snr_db is None or beacon is None:
        reasons = [event.detail for event in observed.events_of(name) if event.event == "not calibrated"]
        return Verdict(label, expected, reasons[-1] if reasons else "not measured", False)
    ppm = observed.carrier_offset_ppm(name)
    hertz = ppm * 1e-6 * scenario.ofdm.carrier
    facts = [f"SNR {snr_db:.1f} dB"]
    if not scenario.live:  # Real radios' clocks have nothing to do with each other.
        facts.append(f"timing offset {-beacon.shift} samples")
    facts.append(f"advance {observed.calibration.links[device].advance} samples")
    facts.append(f"carrier offset {hertz:.0f} Hz ({ppm:.2f} ppm)")
    passed = snr_db > LEAST_SNR_DB
    if not passed:
        facts.append("so its signal is too weak")
    if _share_a_reference(observed, name) and not observed.is_on_the_servers_carrier(name):
        facts.append("so its reference or the server's is not locked")
        passed = False
    return Verdict(label, expected, ", ".join(facts), passed)


def _share_a_reference(observed: Observations, name: str) -> bool:
    """Whether the device and the server are meant to. A radio without a lock sensor shows it only by its carrier."""
    inspections = [observed.inspections.get(node) for node in ("server", name)]
    return all(inspection and "reference" in inspection.settings for inspection in inspections)
