"""What a reproduction is made of."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from airfed.results import summary
from airfed.results.records import Verdict
from airfed.results.report.page import Section
from airfed.results.result import Result
from airfed.results.sweep import Sweep
from airfed.studies.sweeping import RunSpec


@dataclass(frozen=True)
class Study:
    """The runs that it needs, and what it makes of them. Both are told whether it is the quick edition."""

    title: str
    specs: Callable[[bool], Iterable[RunSpec]]
    findings: Callable[[Sweep, bool], Iterable[Section | Verdict]]


def decibels(results: list[Result], metric: str = "mse") -> float:
    return float(10 * np.log10(summary.mean(metric, [result.metrics for result in results])))


def accuracies(results: list[Result], last: int = 1) -> np.ndarray:
    """Each run's accuracy in percent, averaged over its last rounds."""
    return np.array([100 * np.nanmean(result.metrics["accuracy"][-last:]) for result in results])


def spread(values: np.ndarray) -> str:
    """The mean, and with several seeds their standard deviation."""
    if np.isnan(values).any():
        return "no round"
    return f"{values.mean():.2f}" + (f" ± {values.std(ddof=1):.2f}" if len(values) > 1 else "")


def near(claim: str, measured: float, expected: float, tolerance: float) -> Verdict:
    return Verdict(
        claim, f"{expected:.4g} ± {tolerance:.2g}", f"{measured:.4g}", bool(abs(measured - expected) <= tolerance)
    )


def above(claim: str, measured: float, least: float) -> Verdict:
    return Verdict(claim, f"> {least:.4g}", f"{measured:.4g}", bool(measured > least))
