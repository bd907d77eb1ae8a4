"""Scenario regression: running scenarios for the sake of what they expect."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from airfed.core.errors import InputError, RunError
from airfed.orchestrator import loading, running
from airfed.orchestrator.expect import Verdict
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.scenario import Scenario


@dataclass
class Checked:
    name: str
    verdicts: list[Verdict]
    seconds: float

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)


def gather(
    sources: list[loading.Source], overrides: Mapping[str, Any] | None, record: bool
) -> list[tuple[str, Scenario]]:
    """The scenarios in some files and folders, all validated. With no source, the quick built-in ones."""
    found: list[loading.Source] = [] if sources else [name for name in loading.built_in() if "/" not in name]
    for source in sources:
        if not isinstance(source, str | os.PathLike) or not Path(source).is_dir():
            found.append(source)
            continue
        # A result folder keeps the scenario that made it, and may lie among the scenarios as a baseline.
        files = [p for p in sorted(Path(source).rglob("*")) if p.suffix.lower() in (".yaml", ".yml", ".json")]
        files = [p for p in files if not any(p.with_name(mark).exists() for mark in ("run.json", "sweep.json"))]
        if not files:
            raise InputError(f"{source} holds no scenario, so there is nothing to check")
        found += files
    scenarios = []
    for source in found:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else "scenario"
        try:
            scenario = loading.load(source, overrides)
            with running.computing():
                Experiment.of(scenario.model_copy(update={"expect": {}}) if record else scenario, not scenario.live)
        except InputError as error:
            raise InputError(str(error) if name in str(error) else f"{name}: {error}") from error
        scenarios.append((name, scenario))
    return scenarios


def check_one(name: str, scenario: Scenario, in_process: bool = True, record: bool = False) -> Checked:
    started, in_process = time.monotonic(), in_process and not scenario.live
    with tempfile.TemporaryDirectory(prefix="airfed-check-") as scratch:
        missing = {
            e.baseline_file for e in scenario.expect.values() if record and e.baseline and not e.baseline_file.exists()
        }
        try:
            if missing:
                first = running.run(
                    scenario, {"expect": {}}, out=Path(scratch, "baseline"), in_process=in_process, report=False
                )
                for baseline in missing:
                    baseline.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(first.folder / "metrics.csv", baseline)
            verdicts = [Verdict("expect", "something to check", "the scenario has no expect section", False)]
            if scenario.expect:
                verdicts = running.run(scenario, out=Path(scratch, "run"), in_process=in_process, report=False).verdicts
        except RunError as error:
            verdicts = [Verdict("run", "it finishes", str(error), False)]
    return Checked(name, verdicts, time.monotonic() - started)


def check(
    *scenarios: loading.Source, overrides: Mapping[str, Any] | None = None, in_process: bool = True
) -> list[Checked]:
    """Run scenarios, or folders of them, and raise `AssertionError` unless all do what they expect. Made for pytest."""
    __tracebackhide__ = True
    if not scenarios:
        raise InputError("name at least one scenario to check")
    results = [check_one(name, scenario, in_process) for name, scenario in gather(list(scenarios), overrides, False)]
    if failures := [f"{result.name}: {text}" for result in results for text in _failures(result)]:
        raise AssertionError("\n".join(failures))
    return results


def _failures(result: Checked) -> Iterator[str]:
    return (f"{v.metric}: expected {v.expected}, measured {v.measured}" for v in result.verdicts if not v.passed)


def write_junit(path: Path, results: list[Checked]) -> None:
    def printable(text: str) -> str:
        return "".join(letter if letter.isprintable() else " " for letter in text)

    totals = {
        "tests": len(results),
        "failures": sum(not r.passed for r in results),
        "errors": 0,
        "time": sum(r.seconds for r in results),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {key: str(value) for key, value in totals.items()}, name="airfed")
    for result in results:
        case = ElementTree.SubElement(
            suite, "testcase", classname="airfed", name=printable(result.name), time=f"{result.seconds:.3f}"
        )
        if not result.passed:
            ElementTree.SubElement(case, "failure", message=printable("; ".join(_failures(result))))
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
