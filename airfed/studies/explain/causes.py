"""All possible causes of one run's error, gathered from the owners of their keys."""

from statistics import median_low

from airfed.phy.cause import Cause
from airfed.phy.channels import causes as channels
from airfed.phy.impairments import causes as impairments
from airfed.phy.interferers.causes import of_interferers
from airfed.phy.site import causes as site
from airfed.studies.explain.past_run import PastRun
from airfed.studies.explain.repeats import Repeats, calibrated_in

ATTACKERS = Cause("attackers", {"attack": None}, "attack: leave those devices out, or use a more robust scheme")
OUTDATED_CSI = Cause("outdated CSI", {"csi_age": None}, "csi_age: lower it")
STALE_CALIBRATION = Cause(
    "stale calibration", {"calibration.interval": 1}, "calibration.interval: the links drift or move; set it to 1"
)


def causes_of(repeats: Repeats) -> list[Cause]:
    """After the first repeat. Where two of them set one key, the later one's value stands for both."""
    run = repeats.run
    scenario = run.scenario
    medium = repeats.medium
    causes = [ATTACKERS] if scenario.attackers else []
    if not scenario.scheme.over_the_air:
        return causes
    budget = scenario.link_budget
    causes += [site.noise(budget, scenario.interferers)] if budget else channels.noise(scenario.channel)
    causes += of_interferers(scenario.interferers)
    middle_calibration = calibrated_in(scenario, median_low(repeats.shares))
    causes += channels.unequal_links(scenario.channel, medium, run.start_of(middle_calibration))
    causes += channels.movement(medium)
    if scenario.fidelity == "waveform":
        causes += channels.short_prefix(medium, scenario.ofdm)
    causes += impairments.of_radios(scenario.impairments, estimated=scenario.csi == "estimated")
    stale = (STALE_CALIBRATION,) if run.may_go_stale else ()
    return [*causes, *stale, *impairments.of_drift(scenario.drift, after=stale), *_imperfect_csi(run)]


def _imperfect_csi(run: PastRun) -> list[Cause]:
    scenario = run.scenario
    if scenario.csi == "oracle":
        return [OUTDATED_CSI] if scenario.csi_age is not None and scenario.scheme.csi != "none" else []
    # The oracle would leave the radios' offsets as they are, and estimation would seem to do nothing but good.
    offsets = tuple(impairments.offsets(scenario.impairments, estimated=True))
    remedy = (
        "csi: on a moving channel lower sync.turnaround, or pilots.spacing if the server has the CSI; "
        "in noise raise sync.beacon_symbols, pilots.sounding or calibration.fades"
    )
    return [Cause("estimated CSI", {"csi": "oracle"}, remedy, after=offsets)]
