"""What each kind of report holds, from top to bottom."""

import os
from collections.abc import Sequence

from airfed.results.figures.charts import progress_charts
from airfed.results.figures.groups import Groups, groups_of
from airfed.results.figures.swept_keys import swept_key_charts
from airfed.results.report.page import Section
from airfed.results.report.signals import pictures
from airfed.results.report.tables import SUMMARY_CAPTION, event_table, failure_table, summary_table, verdict_table
from airfed.results.result import Result
from airfed.results.sweep import Sweep


def run_sections(result: Result) -> list[Section]:
    summary = summary_table({result.folder.name: [result]})
    sentences = [f"{_headline(result)}.", result.described.get("links"), _csi(result), SUMMARY_CAPTION]
    sections = [Section("Summary", " ".join(filter(None, sentences)), tables=[summary])]
    if result.verdicts:
        sections.append(Section("Expectations", tables=[verdict_table(result.verdicts)]))
    if result.events:
        sections.append(Section("Events", "All are in events.csv.", tables=[event_table(result)]))
    sections.append(_progress({"measured": [result]}))
    sections.append(Section("Signals", drawings=list(pictures(result))))
    sections.append(Section("Scenario", code=(result.folder / "scenario.yaml").read_text("utf-8")))
    return sections


def sweep_sections(sweep: Sweep) -> list[Section]:
    groups = groups_of(sweep)
    sections = [Section("Summary", f"Over all seeds. {SUMMARY_CAPTION}", tables=[summary_table(groups)])]
    if sweep.failed:
        sections.append(Section("Failed points", tables=[failure_table(sweep.failed)]))
    charts = list(swept_key_charts(sweep))
    sections.append(Section("Against the swept keys", "Bands are 95% confidence intervals.", drawings=charts))
    sections.append(_progress(groups))
    return sections


def comparison_sections(sources: Sequence[Result | Sweep]) -> list[Section]:
    """Runs and sweeps side by side, each named by its path from the folder that holds them all."""
    root = os.path.commonpath([source.folder.parent for source in sources])
    groups: dict[str, list[Result]] = {}
    for source in sources:
        name = os.path.relpath(source.folder, root)
        if isinstance(source, Result):
            groups[name] = [source]
        else:
            for point, results in groups_of(source).items():
                groups[f"{name}: {point}"] = results
    return [Section("Summary", SUMMARY_CAPTION, tables=[summary_table(groups)]), _progress(groups)]


def _progress(groups: Groups) -> Section:
    return Section("Progress", drawings=list(progress_charts(groups)))


def _headline(result: Result) -> str:
    """What was run, over what, and how it ended."""
    scenario = result.scenario
    radio = scenario["radio"]["kind"]
    air = scenario["channel"]["kind"] if radio == "emulator" else f"{radio} radios"
    rounds = len(result.metrics.get("round", ()))
    devices = f"{scenario['devices']} devices"
    if attack := scenario.get("attack"):
        devices += f" of which {len(attack['devices'])} attack by {attack['kind']}"
    length = f"{rounds} rounds"
    if scenario.get("fidelity") == "symbol":
        length += " on symbols" if scenario["trials"] == 1 else f" of {scenario['trials']:,} trials on symbols"
    facts = f"{scenario['scheme']['kind']} over {air}, {devices}, {length}: {result.status}"
    if scenario["description"]:
        return f"{scenario['description']} ({facts})"
    return facts


def _csi(result: Result) -> str:
    """Which kind the run had, since that decides whether two runs' errors and costs can be compared."""
    scenario = result.scenario
    if scenario["csi"] == "estimated":
        return "Timing and any CSI were measured with pilots, whose airtime is counted."
    age = scenario.get("csi_age")
    known = "knew each symbol's channel beforehand" if age is None else f"knew the channel of {age:g} s earlier"
    return f"Timing and any CSI came from the oracle, which {known}. It is free: no pilots or airtime are counted."
