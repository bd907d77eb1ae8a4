"""Chen and Bozorgasl's REED: its variance law, its learning experiment, and what they leave open."""

from collections.abc import Iterator

from airfed.results.sweep import Sweep
from airfed.studies.papers.reed import chips, correlation, drift, law, schemes
from airfed.studies.papers.study import ON_SYMBOLS, Finding, Study
from airfed.studies.sweeping import RunSpec


def specs(quick: bool) -> Iterator[RunSpec]:
    link = ON_SYMBOLS if quick else {}
    for spec in _specs(quick):
        yield RunSpec(spec.labels, spec.scenario, spec.overrides | link)


def _specs(quick: bool) -> Iterator[RunSpec]:
    yield from schemes.specs(quick)
    yield from chips.specs(quick)
    yield from law.specs()
    yield from correlation.specs(quick)
    yield from drift.specs(quick)


def findings(sweep: Sweep, quick: bool) -> Iterator[Finding]:
    yield from law.findings(sweep)
    yield from schemes.findings(sweep, quick)
    yield from chips.findings(sweep, quick)
    yield from correlation.findings(sweep)
    yield from drift.findings(sweep)


STUDY = Study("Resource-element energy difference", specs, findings)
