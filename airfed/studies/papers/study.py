"""What a reproduction is made of: runs, and findings about them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from airfed.results.records import Verdict
from airfed.results.report.page import Section
from airfed.results.sweep import Sweep
from airfed.studies.sweeping import RunSpec

Overrides = dict[str, Any]
"""Values by key path. Their digest names a run's folder, so specs with equal overrides share one run."""

ON_SYMBOLS: Overrides = {"fidelity": "symbol"}
"""For runs whose claims need no waveform."""

Finding = Section | Verdict
"""A part of the report, or the outcome of checking a claim."""


@dataclass(frozen=True)
class Study:
    """The runs that it needs, and what it makes of them. Both are told whether it is the quick edition."""

    title: str
    specs: Callable[[bool], Iterable[RunSpec]]
    findings: Callable[[Sweep, bool], Iterable[Finding]]


def near(claim: str, measured: float, *, expected: float, tolerance: float) -> Verdict:
    holds = bool(abs(measured - expected) <= tolerance)
    return Verdict(claim, f"{expected:.4g} ± {tolerance:.2g}", f"{measured:.4g}", holds)


def above(claim: str, measured: float, *, bound: float) -> Verdict:
    holds = bool(measured > bound)
    return Verdict(claim, f"> {bound:.4g}", f"{measured:.4g}", holds)
