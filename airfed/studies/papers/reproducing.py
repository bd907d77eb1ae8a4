"""Running a study, and reporting on its claims."""

from pathlib import Path
from typing import NamedTuple

from airfed.core.errors import RunError
from airfed.core.progress import Progress
from airfed.results.records import Verdict
from airfed.results.report.page import Section, write_page
from airfed.results.report.tables import verdict_table
from airfed.studies import sweeping
from airfed.studies.papers import blind, comparison, methods, quantized_csi, reed

STUDIES = {
    "blind": blind.STUDY,
    "quantized-csi": quantized_csi.STUDY,
    "reed": reed.STUDY,
    "comparison": comparison.STUDY,
    "methods": methods.STUDY,
}


class Reproduction(NamedTuple):
    verdicts: list[Verdict]
    """One for each of the study's claims."""
    report: Path


def reproduce(
    name: str, quick: bool, out: Path | None, scheduler: str | None, workers: int | None, progress: Progress
) -> Reproduction:
    """Run or resume a study, and write its report."""
    study = STUDIES[name]
    folder = out or Path("results", f"reproduce-{name}-quick" if quick else f"reproduce-{name}")
    sweep = sweeping.run_specs(list(study.specs(quick)), folder, scheduler, workers, progress)
    if sweep.failed:
        raise RunError(f"{len(sweep.failed)} runs failed, the first with: {sweep.failed[0].error}")

    findings = list(study.findings(sweep, quick))
    verdicts = [finding for finding in findings if isinstance(finding, Verdict)]
    sections = [finding for finding in findings if isinstance(finding, Section)]
    claims = Section("Claims", "The quick edition." if quick else "", tables=[verdict_table(verdicts)])
    return Reproduction(verdicts, write_page(sweep.folder, study.title, [claims, *sections]))
