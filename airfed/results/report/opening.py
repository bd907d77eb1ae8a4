"""What a report begins with: what happened, in words and units."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from airfed.results import costs, liveness, wording
from airfed.results.figures.groups import Groups, having, task_columns
from airfed.results.measures import over_seeds
from airfed.results.report.page import Section
from airfed.results.report.progress import is_exact
from airfed.results.result import Result
from airfed.results.suspicion import suspicion
from airfed.results.sweep import Sweep
from airfed.results.wording import Fact

TITLE = "What happened"


def run_opening(result: Result) -> Section:
    scenario = result.scenario
    totals = costs.totals(result.metrics, scenario["devices"])
    status = "killed" if result.status == "running" and liveness.was_killed(result.folder) else result.status
    ending = wording.bad_ending(status, result.described.get("error", ""), result.folder, scenario)
    outcome = [wording.extent(totals, scenario), *_task(result), _error(result), *_troubles(result)]
    if status == "running":
        outcome.insert(1, "It had not ended when this was written.")
    conditions = [result.described.get("links"), _csi(result)]
    if totals.get("energy") and "joules" not in totals:
        conditions.append("The unit of energy is one resource element at power 1.")
    paragraphs = [
        scenario["description"],
        " ".join(filter(None, [wording.setting(scenario), *outcome])),
        " ".join(filter(None, conditions)),
    ]
    return Section(
        TITLE,
        "\n".join(filter(None, paragraphs)),
        warnings=list(filter(None, (ending, suspicion(result)))),
        facts=list(_facts(result, totals)) if totals else [],
    )


def _task(result: Result) -> Iterator[str]:
    for name in result.task_columns[:1]:
        known = np.flatnonzero(np.isfinite(result.metrics[name]))
        values = [wording.metric_value(name, result.metrics[name][index]) for index in known[[0, -1][: len(known)]]]
        if len(known) > 1:
            yield f"Its {name} went from {values[0]} after round {known[0] + 1:,} to {values[1]} at the end."
        elif values:
            yield f"Its {name} was {values[0]}."


def _error(result: Result) -> str:
    figures = result.summary
    if "sign_errors" in figures:
        return f"Of the aggregate's signs, {figures['sign_errors']:.1%} were wrong."
    if "nmse" not in figures:
        return ""
    if is_exact(result):
        return "The aggregate had no error beyond rounding."
    level_db = 10 * math.log10(figures["nmse"])
    side = "above" if level_db > 0 else "below"
    return f"The aggregate's error was {abs(level_db):.1f} dB {side} its signal."


def _troubles(result: Result) -> Iterator[str]:
    if counts := result.described["events"]:
        yield f"Its events were: {wording.event_counts(counts)}."
    if result.verdicts:
        yield wording.checks([verdict.passed for verdict in result.verdicts])


def _csi(result: Result) -> str:
    """Which kind the run had, since that decides whether two runs' errors and costs can be compared."""
    scenario = result.scenario
    if not result.summary.get("airtime"):
        return ""
    if scenario["csi"] == "estimated":
        return "Timing and any CSI were measured with pilots, whose airtime is counted."
    age = scenario.get("csi_age")
    known = "knew each symbol's channel beforehand" if age is None else f"knew the channel of {age:g} s earlier"
    return f"Timing and any CSI came from the oracle, which {known}. It is free: no pilots or airtime are counted."


def _facts(result: Result, totals: dict[str, float]) -> Iterator[Fact]:
    figures = result.summary
    for name in result.task_columns:
        if name in figures:
            yield Fact(f"Final {name}", wording.metric_value(name, figures[name]))
    if not is_exact(result):
        yield from _error_facts(result)
    yield Fact("Devices in a round", wording.number(figures["participants"]))
    if totals["airtime"]:
        yield Fact("Total airtime", wording.duration(totals["airtime"]))
    if "joules" in totals:
        yield Fact("Total radiated energy", wording.quantity(totals["joules"], "J"))
    elif totals["energy"]:
        yield Fact("Total energy per device", wording.number(totals["energy"]))
    if "papr_db" in figures:
        yield Fact("Peak over mean", f"{figures['papr_db']:.1f} dB")
    yield Fact("Time to compute", wording.duration(totals["seconds"]))


def _error_facts(result: Result) -> Iterator[Fact]:
    figures = result.summary
    yield from wording.error_facts(figures)
    if "mse" in figures and result.shows("mse"):
        yield Fact("Mean squared error", wording.number(figures["mse"]))
        if figures.get("mse_sem"):
            yield Fact("Its standard error", wording.number(figures["mse_sem"]))
        if "theory_mse" in figures:
            yield Fact("Its closed form", wording.number(figures["theory_mse"]))


def sweep_opening(sweep: Sweep, groups: Groups) -> Section:
    points = sweep.points
    keys = list(dict.fromkeys(key for point in points for key in point.labels))
    seeds = len({point.seed for point in points})
    varied = f" It varies {wording.listed(keys)}." if keys else ""
    outcome = f"{len(sweep.failed):,} did not finish" if sweep.failed else "all have finished"
    text = f"The sweep has {wording.counted(len(points), 'run')} on {wording.counted(seeds, 'seed')}, and {outcome}."
    return _groups_opening(text + varied, groups)


def comparison_opening(sources: Sequence[Result | Sweep], groups: Groups) -> Section:
    sentences = [f"This compares {wording.listed([source.folder.name for source in sources])}."]
    for source in sources:
        if isinstance(source, Sweep) and source.failed:
            sentences.append(f"Of {source.folder.name}, {wording.counted(len(source.failed), 'run')} did not finish.")
        elif isinstance(source, Result) and source.status != "finished":
            rounds = wording.counted(source.summary["rounds"], "round")
            sentences.append(f"The run {source.folder.name} did not finish, and has {rounds}.")
    return _groups_opening(" ".join(sentences), groups)


def _groups_opening(first_sentences: str, groups: Groups) -> Section:
    """Of several runs. Each group is represented by its first seed, but its figures are over all."""
    firsts = {name: results[0] for name, results in groups.items()}
    descriptions = {result.scenario["description"] for result in firsts.values()}
    settings = {wording.setting(result.scenario) for result in firsts.values()}
    description, setting = (texts.pop() if len(texts) == 1 else "" for texts in (descriptions, settings))
    paragraphs = [description, f"{first_sentences} {setting}".strip(), " ".join(_extremes(groups))]
    suspects = {name: finding for name, result in firsts.items() if (finding := suspicion(result))}
    warnings = [f"{name}: {finding}" for name, finding in suspects.items()][:1]
    if len(suspects) > 1:
        warnings[0] = f"The error is suspect in {len(suspects):,} of {len(groups):,} cases. The first is {warnings[0]}"
    return Section(TITLE, "\n".join(filter(None, paragraphs)), warnings=warnings)


def _extremes(groups: Groups) -> Iterator[str]:
    """Which groups lie at the two ends of the task's main metric and of the error."""
    everyone = [result for results in groups.values() for result in results]
    subjects = {name: f"final {name}" for name in task_columns(everyone)[:1]}
    subjects |= {"nmse": "error over the signal", "sign_errors": "share of wrong signs"}
    for metric, subject in subjects.items():
        means = {name: over_seeds(own, metric).value for name, own in groups.items() if having(metric, own)}
        texts = {name: wording.metric_value(metric, mean) for name, mean in means.items()}
        if len(set(texts.values())) == 1:
            whose = "" if len(texts) == len(groups) else f" ({wording.listed(list(texts))})"
            yield f"The {subject} is {texts.popitem()[1]}{whose}."
        elif texts:
            lowest = min(means, key=means.__getitem__)
            highest = max(means, key=means.__getitem__)
            yield f"The {subject} ranges from {texts[lowest]} ({lowest}) to {texts[highest]} ({highest})."
