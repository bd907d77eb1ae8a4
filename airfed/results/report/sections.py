"""What each kind of report holds, from top to bottom. A section with nothing to show is left out of the page."""

from collections.abc import Sequence

from airfed.results.comparison import compare
from airfed.results.comparison.sheets import Comparison
from airfed.results.figures.groups import Groups, groups_of
from airfed.results.figures.swept_keys import swept_key_charts
from airfed.results.report.causes import causes_section
from airfed.results.report.channel import channel_section
from airfed.results.report.devices import device_drawings
from airfed.results.report.events import events_section
from airfed.results.report.opening import comparison_opening, run_opening, sweep_opening
from airfed.results.report.page import Section
from airfed.results.report.progress import telling_charts
from airfed.results.report.signals import signal_drawings
from airfed.results.report.synchronisation import synchronisation_section
from airfed.results.report.tables import SUMMARY_CAPTION, failure_table, summary_table, verdict_table
from airfed.results.result import Result
from airfed.results.snapshot import read_snapshot
from airfed.results.sources import gather
from airfed.results.sweep import Sweep


def run_sections(result: Result) -> list[Section]:
    snapshot = read_snapshot(result.folder)
    return [
        run_opening(result),
        causes_section(result),
        Section("Expectations", tables=[verdict_table(result.verdicts)] if result.verdicts else []),
        _progress({"measured": [result]}),
        events_section(result),
        Section("Signals", drawings=list(signal_drawings(result, snapshot)) if snapshot else []),
        channel_section(result),
        synchronisation_section(result),
        Section("Devices", drawings=list(device_drawings(result, snapshot))),
        _summary({result.folder.name: [result]}),
        Section("Scenario", code=(result.folder / "scenario.yaml").read_text("utf-8"), folded="Every key"),
    ]


def sweep_sections(sweep: Sweep) -> list[Section]:
    groups = groups_of(sweep)
    charts = list(swept_key_charts(sweep))
    return [
        sweep_opening(sweep, groups),
        Section("Against the swept keys", "Bands are 95% confidence intervals." if charts else "", charts),
        Section("Runs that did not finish", tables=[failure_table(sweep.failed)] if sweep.failed else []),
        *_side_by_side(sweep.comparison, groups),
    ]


def comparison_sections(sources: Sequence[Result | Sweep]) -> list[Section]:
    groups = groups_of(gather(sources))
    return [comparison_opening(sources, groups), *_side_by_side(compare(*sources), groups)]


def _side_by_side(comparison: Comparison, groups: Groups) -> list[Section]:
    if not groups:
        return []
    sheets = {
        "Results and costs": comparison.means,
        "Differences": comparison.differences,
        "Costs of reaching a level": comparison.reach,
    }
    tables = [Section(title, sheet.caption, tables=[sheet.table]) for title, sheet in sheets.items() if sheet.records]
    return [*tables, _progress(groups), _summary(groups)]


def _progress(groups: Groups) -> Section:
    return Section("Progress", drawings=telling_charts(groups))


def _summary(groups: Groups) -> Section:
    return Section("Summary", SUMMARY_CAPTION, tables=[summary_table(groups)], folded="Every metric")
