"""Gains and a back-off that would suit the levels that were measured."""

import math
from collections.abc import Iterator

from airfed.results.records import Verdict
from airfed.studies.doctor.observations import Observations

SENT_PEAK_DB = -5.0
"""Where the largest sample that is sent should lie, below full scale."""
RECEIVED_PEAK_DB = -8.0
SATURATED_DB = -0.1
SATURATION_STEP_DB = 15
"""How far a receiver is overdriven cannot be measured."""
GOOD_ENOUGH_DB = 6


def of(observed: Observations) -> Iterator[Verdict]:
    """They all pass, and are meant to be followed together. Only real radios have levels."""
    sent = [inspection.sent_peak for inspection in observed.inspections.values() if inspection.sent_peak]
    if not sent:
        return
    peak_db = 20 * math.log10(max(sent))
    backoff_change_db = _worthwhile(peak_db - SENT_PEAK_DB, is_needed=peak_db > SATURATED_DB)
    measured = f"peak {peak_db:.1f} dBFS; {_step('radio.backoff_db', backoff_change_db)}"
    yield Verdict("advice: back-off", f"peak near {SENT_PEAK_DB:g} dBFS", measured, True)

    # The weakest link sets the gain that all devices share.
    snrs_db = observed.snrs_db()
    largest_raise_db = 0.0
    for device, snr_db in snrs_db.items():
        behind_db = max(snrs_db.values()) - snr_db
        raise_db = _worthwhile(behind_db)
        largest_raise_db = max(largest_raise_db, raise_db)
        measured = f"{behind_db:.1f} dB below it; {_step('its tx_gain_db', raise_db)}"
        yield Verdict(f"advice: device-{device} sends", "as strong as the strongest", measured, True)

    for name, inspection in observed.inspections.items():
        louder_db = -backoff_change_db
        if name == "server" and largest_raise_db:
            louder_db += min(largest_raise_db, 20 * math.log10(len(snrs_db)))
        if inspection.received_peak:
            yield _receive_gain(name, 20 * math.log10(inspection.received_peak), louder_db)


def _receive_gain(name: str, peak_db: float, louder_db: float) -> Verdict:
    """``louder_db`` is the most that the other advice adds to its peak."""
    if peak_db > SATURATED_DB:
        change_db = -SATURATION_STEP_DB - louder_db
    else:
        change_db = _worthwhile(RECEIVED_PEAK_DB - peak_db - louder_db)
    measured = f"peak {peak_db:.1f} dBFS; {_step('its rx_gain_db', change_db)}"
    return Verdict(f"advice: {name} receives", f"peak near {RECEIVED_PEAK_DB:g} dBFS", measured, True)


def _worthwhile(change_db: float, is_needed: bool = False) -> float:
    return round(change_db) if is_needed or abs(change_db) >= GOOD_ENOUGH_DB else 0


def _step(key: str, change_db: float) -> str:
    if not change_db:
        return f"keep {key}"
    return f"{'raise' if change_db > 0 else 'lower'} {key} by {abs(change_db):.0f}"
