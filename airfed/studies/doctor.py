"""Checking a scenario's radios and links before a run."""

import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from airfed.core import process
from airfed.core.progress import Progress
from airfed.nodes.device import Heard
from airfed.nodes.transport.wire import Call
from airfed.orchestrator import loading, running
from airfed.orchestrator.cluster.listen import Listen
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.air import Air, SpoiledError
from airfed.orchestrator.link.sounding import Sounder
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import Event, Verdict

LEAST_SNR_DB = 0.0
LINK_EXPECTED = f"SNR above {LEAST_SNR_DB:g} dB"
SOUNDING_ONLY = {
    "csi": "estimated",
    "scheme": "reed",
    "task": {"kind": "vectors"},
    "calibration": {"fades": 16, "spacing": 0},
    "expect": {},
    "record": [],
}


@process.borrowed()
def examine(
    source: loading.Source, overrides: Mapping[str, Any], listen: Listen | None, progress: Progress
) -> list[Verdict]:
    """Open the radios, which checks their settings and clocks, then send a beacon and have each device answer it."""
    given = loading.load(source, overrides)
    scenario = loading.load(given.model_dump(mode="json") | SOUNDING_ONLY)
    experiment = Experiment.of(scenario, in_process=not (scenario.live or listen))
    with tempfile.TemporaryDirectory(prefix="airfed-doctor-") as scratch:
        Path(scratch, "logs").mkdir()
        with running.connect(experiment, Path(scratch), listen, progress) as cluster:
            cluster.newcomers()
            settings = cluster.call([Call(name, "describe") for name in scenario.stations])
            verdicts = [_radio(name, facts) for name, facts in settings.items()]
            return verdicts + list(_sound(experiment.air(scenario, cluster, Checkpoint())))


def _radio(name: str, facts: dict[str, str]) -> Verdict:
    measured = ", ".join(f"{setting} {value}" for setting, value in facts.items())
    return Verdict(f"{name}: radio", "takes its settings", measured or "emulated", True)


def _sound(air: Air) -> Iterator[Verdict]:
    sounder = Sounder(air, None)
    heard = {}
    found = []
    air.schedule.begin(1)
    with suppress(SpoiledError):
        heard = air.beacon(range(air.scenario.devices), pilots=False)
        found = sounder.calibrate(list(heard))
    for name in air.scenario.stations:
        yield _bursts(name, air.cluster.events)
    for device, name in enumerate(air.names):
        if device in found:
            yield _link(sounder, device, heard[device])
        else:
            yield Verdict(f"{name}: link", LINK_EXPECTED, "not measured", False)


def _bursts(name: str, events: list[Event]) -> Verdict:
    own = [event for event in events if event.node == name and event.event != "timeouts"]
    troubles = "; ".join(f"{event.event} ({event.detail})" if event.detail else event.event for event in own)
    return Verdict(f"{name}: timed bursts", "on time, unclipped and heard", troubles or "no trouble", not troubles)


def _link(sounder: Sounder, device: int, heard: Heard) -> Verdict:
    scenario = sounder.scenario
    link = sounder.links[device]
    snr_db = 10 * math.log10(link.power * scenario.power / sounder.noise) if sounder.noise else math.inf
    hertz = 0.0 - heard.frequency * scenario.ofdm.sample_rate
    ppm = hertz / scenario.ofdm.carrier * 1e6
    measured = (
        f"SNR {snr_db:.1f} dB, timing offset {-heard.shift} samples, advance {link.advance}, "
        f"carrier offset {hertz:.0f} Hz ({ppm:.2f} ppm)"
    )
    return Verdict(f"device-{device}: link", LINK_EXPECTED, measured, snr_db > LEAST_SNR_DB)
