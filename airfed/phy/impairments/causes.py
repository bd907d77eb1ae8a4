"""The faults of a scenario's radios, as causes of its error."""

from typing import NamedTuple

from airfed.phy.cause import Cause
from airfed.phy.impairments.drift import Drift
from airfed.phy.impairments.keys import Analogue, Impairments


class Fault(NamedTuple):
    name: str
    keys: tuple[str, ...]
    remedy: str


OFFSETS = (
    Fault("random phase", ("random_phase",), "measure it in each round, with pilots.phase_tracking"),
    Fault("timing offset", ("timing_offset",), "raise sync.search and sync.max_advance"),
    Fault("carrier offset", ("cfo_ppm",), "raise sync.max_ppm, or sync.beacon_symbols for a finer estimate"),
    Fault("sample clock offset", ("clock_ppm",), "raise sync.max_ppm"),
)
"""The oracle does not know them, and the beacon and pilots measure them. Their remedies are for estimated CSI."""
UNMEASURED = "the oracle does not know it, and csi: estimated corrects it"
OTHERS = (
    Fault("timing jitter", ("timing_jitter",), "use steadier clocks, or a scheme that needs no phase"),
    Fault("phase noise", ("phase_noise_hz",), "use better oscillators, or a scheme that needs no phase"),
    Fault("IQ imbalance", ("iq_gain_db", "iq_phase_deg"), "calibrate the mixer"),
    Fault("carrier leak", ("dc_offset_db",), "calibrate the mixer"),
    Fault("amplifier compression", ("amplifier_backoff_db",), "back off further"),
    Fault("converter clipping and quantization", ("clipping_db", "converter_bits"), "give it more headroom or bits"),
)


def offsets(impairments: Impairments, estimated: bool) -> list[Cause]:
    """The faults that estimated CSI corrects."""
    if estimated:
        return _present(OFFSETS, impairments)
    return _present(tuple(fault._replace(remedy=UNMEASURED) for fault in OFFSETS), impairments)


def of_radios(impairments: Impairments, estimated: bool) -> list[Cause]:
    return offsets(impairments, estimated) + _present(OTHERS, impairments)


def _present(faults: tuple[Fault, ...], impairments: Impairments) -> list[Cause]:
    """Those that the devices have, and apart from them those that the server has."""
    causes = [_cause(fault, impairments, "impairments", fault.name) for fault in faults]
    causes += [_cause(fault, impairments.server, "impairments.server", f"server's {fault.name}") for fault in faults]
    return [cause for cause in causes if cause.without]


def _cause(fault: Fault, radio: Analogue, section: str, name: str) -> Cause:
    fields = type(radio).model_fields
    given = [key for key in fault.keys if key in fields and getattr(radio, key) != fields[key].default]
    without = {f"{section}.{key}": fields[key].default for key in given}
    return Cause(name, without, f"{', '.join(without)}: {fault.remedy}")


def of_drift(drift: Drift, after: tuple[Cause, ...]) -> list[Cause]:
    """What drift does even to links that have just been calibrated, and so ``after`` any stale calibration."""
    without = {f"drift.{key}": 0 for key in ("power_db", "chain_gain_db", "chain_phase_deg") if getattr(drift, key)}
    remedy = f"{', '.join(without)}: it weakens links, and has them measured; raise the power or calibration.fades"
    return [Cause("drift, even with a fresh calibration", without, remedy, after=after)] if without else []
