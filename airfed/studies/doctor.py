"""Checking a scenario's radios and links before a run."""

import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from airfed.nodes.transport.wire import Call
from airfed.orchestrator import loading, running
from airfed.orchestrator.cluster.processes import Listen
from airfed.orchestrator.expect import Verdict
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.air import Air, SpoiledError
from airfed.orchestrator.link.sounding import Sounder
from airfed.phy.schemes.base import Progress

LEAST_SNR_DB = 0.0


def examine(
    source: loading.Source, overrides: Mapping[str, Any], listen: Listen | None, progress: Progress
) -> list[Verdict]:
    """Open the radios, which checks their settings and clocks, then send a beacon and have each device answer it."""
    sounding = {"csi": "estimated", "scheme": "reed", "task": {"kind": "vectors"}, "expect": {}, "record": []}
    given = loading.load(source, overrides)
    keys = given.model_dump(mode="json") | sounding | {"calibration": {"fades": 16, "spacing": 0}}
    scenario = loading.load(keys)
    with tempfile.TemporaryDirectory(prefix="airfed-doctor-") as scratch, running.computing():
        Path(scratch, "logs").mkdir()
        in_process = not (scenario.live or listen)
        with running.connect(Experiment.of(scenario, in_process), Path(scratch), listen, progress) as cluster:
            cluster.newcomers()
            described = cluster.call([Call(name, "describe") for name in scenario.stations])
            verdicts = [
                Verdict(
                    f"{name}: radio",
                    "takes its settings",
                    ", ".join(f"{k} {v}" for k, v in facts.items()) or "emulated",
                    True,
                )
                for name, facts in described.items()
            ]
            return verdicts + list(_links(Air(scenario, cluster)))


def _links(air: Air) -> Iterator[Verdict]:
    scenario, devices = air.scenario, list(range(air.scenario.devices))
    sounder, heard, found = Sounder(scenario, air), {}, list[int]()
    air.begin(1)
    with suppress(SpoiledError):
        heard = air.beacon(devices, pilots=False)
        found = sounder.calibrate(list(heard))
    for name in scenario.stations:
        troubles = [
            f"{e.event} ({e.detail})" if e.detail else e.event
            for e in air.cluster.events
            if e.node == name and e.event != "timeouts"
        ]
        yield Verdict(
            f"{name}: timed bursts", "on time, unclipped and heard", "; ".join(troubles) or "no trouble", not troubles
        )
    for device in devices:
        name, expected = f"{air.names[device]}: link", f"SNR above {LEAST_SNR_DB:g} dB"
        if device not in found:
            yield Verdict(name, expected, "not measured", False)
            continue
        link = sounder.links[device]
        snr_db = 10 * math.log10(link.power * scenario.power / sounder.noise) if sounder.noise else math.inf
        hertz = -heard[device].frequency * scenario.ofdm.sample_rate + 0.0
        measured = f"SNR {snr_db:.1f} dB, timing offset {-heard[device].shift} samples, advance {link.advance}, "
        yield Verdict(
            name,
            expected,
            f"{measured}carrier offset {hertz:.0f} Hz ({hertz / scenario.ofdm.carrier * 1e6:.2f} ppm)",
            snr_db > LEAST_SNR_DB,
        )
