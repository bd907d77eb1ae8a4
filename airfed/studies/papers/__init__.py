"""The three papers, and one comparison of all schemes, as sweeps that check their own claims."""

from pathlib import Path

from airfed.core.errors import RunError
from airfed.core.progress import Progress
from airfed.results.records import Verdict
from airfed.results.report import page
from airfed.results.report.page import Section
from airfed.studies import sweeping
from airfed.studies.papers import blind, comparison, quantized_csi, reed

STUDIES = {
    "blind": blind.STUDY,
    "quantized-csi": quantized_csi.STUDY,
    "reed": reed.STUDY,
    "comparison": comparison.STUDY,
}


def reproduce(
    name: str, quick: bool, out: Path | None, scheduler: str | None, workers: int | None, progress: Progress
) -> tuple[list[Verdict], Path]:
    """Run or resume a study. Gives the verdicts on its claims, and its report."""
    study, folder = STUDIES[name], out or Path("results", f"reproduce-{name}{'-quick' * quick}")
    sweep = sweeping.run_specs(list(study.specs(quick)), folder, scheduler, workers, progress)
    if sweep.failed:
        raise RunError(f"{len(sweep.failed)} runs failed, the first with: {sweep.failed[0].error}")
    findings = list(study.findings(sweep, quick))
    verdicts = [finding for finding in findings if isinstance(finding, Verdict)]
    claims = Section("Claims", "The quick edition." * quick, tables=[page.verdict_table(verdicts)])
    return verdicts, page.write(sweep.folder, study.title, [claims, *(f for f in findings if isinstance(f, Section))])
