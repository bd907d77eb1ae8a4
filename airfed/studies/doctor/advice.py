"""Gains and a back-off that would suit the levels that were measured."""

import math
from collections.abc import Iterator

from airfed.results.records import Verdict
from airfed.studies.doctor.observations import Observations

SENT_PEAK_DB = -2.0
"""Where the largest sample that is sent should lie, below full scale."""
RECEIVED_PEAK_DB = -8.0
SATURATED_DB = -0.1
SATURATION_STEP_DB = 15
"""How far a receiver is overdriven cannot be measured."""
GOOD_ENOUGH_DB = 6


def of(observed: Observations) -> Iterator[Verdict]:
    """They all pass. Only real radios have levels."""
    sent = [inspection.sent_peak for inspection in observed.inspections.values() if inspection.sent_peak]
    if not sent:
        return
    peak_db = 20 * math.log10(max(sent))
    measured = f"peak {peak_db:.1f} dBFS; {_step('radio.backoff_db', peak_db - SENT_PEAK_DB, peak_db > SATURATED_DB)}"
    yield Verdict("advice: back-off", f"peak near {SENT_PEAK_DB:g} dBFS", measured, True)
    for name, inspection in observed.inspections.items():
        if inspection.received_peak:
            yield _receive_gain(name, 20 * math.log10(inspection.received_peak))
    yield from _transmit_gains(observed)


def _receive_gain(name: str, peak_db: float) -> Verdict:
    saturated = peak_db > SATURATED_DB
    change_db = -SATURATION_STEP_DB if saturated else RECEIVED_PEAK_DB - peak_db
    measured = f"peak {peak_db:.1f} dBFS; {_step('its rx_gain_db', change_db, saturated)}"
    return Verdict(f"advice: {name} receives", f"peak near {RECEIVED_PEAK_DB:g} dBFS", measured, True)


def _transmit_gains(observed: Observations) -> Iterator[Verdict]:
    """The weakest link sets the gain that all devices share."""
    snrs_db = observed.snrs_db()
    for device, snr_db in snrs_db.items():
        behind_db = max(snrs_db.values()) - snr_db
        measured = f"{behind_db:.1f} dB below it; {_step('its tx_gain_db', behind_db)}"
        yield Verdict(f"advice: device-{device} sends", "as strong as the strongest", measured, True)


def _step(key: str, change_db: float, is_needed: bool = False) -> str:
    if abs(change_db) < GOOD_ENOUGH_DB and not is_needed:
        return f"keep {key}"
    return f"{'raise' if change_db > 0 else 'lower'} {key} by {abs(change_db):.0f}"
