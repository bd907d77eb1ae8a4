"""Numbers with their units, and a run in words. The report and the live page share them."""

import math
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airfed.results import costs

PREFIXES = {-4: "p", -3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G"}
"""By the power of a thousand."""
SHARES = ("accuracy", "sign_errors")
"""Metrics that are shown in per cent."""
TASKS = {"learning": "train a model", "vectors": "aggregate vectors", "external": "send a testbed's updates"}
SHOWN_KINDS = 5


@dataclass
class Fact:
    """A figure that a page sets apart."""

    name: str
    value: str


def number(value: float) -> str:
    """With three significant digits, or as a whole number if it has more before the point."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def quantity(value: float, unit: str) -> str:
    """``12.3 ms`` for 0.01234 and ``s``."""
    rounded = float(f"{value:z.3g}")
    power = math.floor(math.log10(abs(rounded)) / 3) if rounded else 0
    if power not in PREFIXES:
        return f"{rounded:g} {unit}"
    return f"{rounded / 1000**power:.3g} {PREFIXES[power]}{unit}"


def duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{number(seconds / 3600)} h"
    if seconds >= 120:
        return f"{seconds / 60:.0f} min"
    return quantity(seconds, "s")


def counted(count: float, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,.0f} {noun}s"


def listed(items: Sequence[str]) -> str:
    """``a, b and c``."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def metric_value(name: str, value: float) -> str:
    if name == "nmse":
        return f"{10 * math.log10(value):z.1f} dB" if value else "zero"
    return f"{value:.1%}" if name in SHARES else number(value)


def error_facts(figures: Mapping[str, float]) -> Iterator[Fact]:
    """The error that says most, if there is any among the figures."""
    if "sign_errors" in figures:
        yield Fact("Wrong signs", metric_value("sign_errors", figures["sign_errors"]))
    elif "nmse" in figures:
        yield Fact("Error over signal", metric_value("nmse", figures["nmse"]))


def cost(name: str, value: float) -> str:
    """Airtime, joules or energy."""
    match name:
        case "airtime":
            return f"{duration(value)} of airtime"
        case "joules":
            return f"{quantity(value, 'J')} of radiated energy"
    return f"{number(value)} of payload energy per device"


def event_counts(counts: Mapping[str, int]) -> str:
    """The most frequent kinds, each with how often it came."""
    kinds = sorted(counts, key=counts.__getitem__, reverse=True)
    items = [f"{kind} ({counts[kind]:,})" for kind in kinds[:SHOWN_KINDS]]
    if len(kinds) > SHOWN_KINDS:
        items.append(counted(len(kinds) - SHOWN_KINDS, "other kind"))
    return listed(items)


def setting(scenario: Mapping[str, Any]) -> str:
    """Who does what, with which scheme and over what."""
    task = _kind(scenario["task"])
    work = TASKS.get(task, f"run the task {task}")
    if scenario["devices"] == 1:
        work = work.replace(" ", "s ", 1)
    radio = _kind(scenario["radio"])
    air = f"the {_kind(scenario['channel'])} channel" if radio == "emulator" else f"{radio} radios"
    if scenario["radio"].get("bench"):
        air += " on the simulated bench"
    text = f"{counted(scenario['devices'], 'device')} {work} with the {_kind(scenario['scheme'])} scheme over {air}"
    if scenario["antennas"] > 1:
        text += f", to a server with {scenario['antennas']:,} antennas"
    if scenario.get("fidelity") == "symbol":
        text += ", on symbols" if scenario["trials"] == 1 else f", in {scenario['trials']:,} trials on symbols"
    if attack := scenario.get("attack"):
        text += f". The {_kind(attack)} attack is made by {len(attack['devices']):,} of them"
    return f"{text}."


def _kind(section: Mapping[str, Any]) -> str:
    """A user's class is named without its file."""
    return section["kind"].rpartition(":")[2]


def extent(totals: Mapping[str, float], scenario: Mapping[str, Any]) -> str:
    """How far a run has come, given its `costs.totals`."""
    limits = costs.limits(scenario)
    rounds = totals.get("rounds", 0)
    most_rounds = limits.pop("rounds", None)
    if most_rounds and rounds < most_rounds:
        text = f"The run has played {rounds:,} of {counted(most_rounds, 'round')}"
    else:
        text = f"The run has played {counted(rounds, 'round')}"
    shares = [f"{totals.get(name, 0) / most:.0%} of its budget of {cost(name, most)}" for name, most in limits.items()]
    return f"{text}, and spent {listed(shares)}." if shares else f"{text}."


def checks(passed: Sequence[bool]) -> str:
    """What became of a scenario's expectations."""
    if all(passed):
        return "It met all that its scenario expects."
    return f"It failed {passed.count(False)} of its scenario's {counted(len(passed), 'check')}."


def bad_ending(status: str, error: str, folder: Path, scenario: Mapping[str, Any]) -> str:
    """Empty for a run that has finished or is under way."""
    if status in ("finished", "running"):
        return ""
    if status == "failed":
        return f"The run failed: {error}"
    if scenario["task"]["kind"] == "external":
        return f"The run was {status}."
    return f"The run was {status}. To go on with it, run: airfed run {shlex.quote(path_text(folder))} --resume"


def path_text(path: str | Path) -> str:
    """A path need not be in UTF-8."""
    return os.fsencode(path).decode(errors="replace")
