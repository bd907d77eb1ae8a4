"""All that a bug report about radios needs, in one archive."""

import dataclasses
import json
import platform
import zipfile
from pathlib import Path

import yaml

from airfed.orchestrator.scenario import Scenario
from airfed.results.records import Verdict
from airfed.results.writer import library_versions
from airfed.studies.doctor.observations import Observations


def save(file: Path, given: Scenario, verdicts: list[Verdict], observed: Observations | None, scratch: Path) -> None:
    """``scratch`` has the logs and recordings of the nodes on this host. No key of ``airfed keys`` is among them."""
    records = observed.records if observed else []
    report = {
        "versions": library_versions() | {"python": platform.python_version(), "system": platform.platform()},
        "verdicts": [dataclasses.asdict(verdict) for verdict in verdicts],
        "rounds": [record.metrics for record in records],
        "events": [{"round": r.checkpoint.round, **event._asdict()} for r in records for event in r.events],
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file, "x") as archive:
        archive.writestr("doctor.json", json.dumps(report, indent=2))
        archive.writestr("scenario.yaml", yaml.safe_dump(given.model_dump(mode="json"), sort_keys=False))
        for path in sorted(scratch.rglob("*")):
            if path.is_file():
                archive.write(path, path.relative_to(scratch))
