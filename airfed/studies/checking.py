"""Scenario regression: running scenarios for the sake of what they expect."""

import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airfed.core import process
from airfed.core.errors import InputError, RunError
from airfed.orchestrator import loading, running
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.scenario import Scenario
from airfed.results.records import Verdict

SUFFIXES = (".yaml", ".yml", ".json")


@dataclass
class Checked:
    """A scenario that was run for the sake of what it expects."""

    name: str
    """Its file or built-in name."""
    verdicts: list[Verdict]
    """One for each of its checks."""
    seconds: float
    """How long it took."""

    @property
    def passed(self) -> bool:
        """Whether all its checks did."""
        return not self.failures

    @property
    def failures(self) -> list[str]:
        """A line for each check that failed."""
        failed = [verdict for verdict in self.verdicts if not verdict.passed]
        return [f"{verdict.metric}: expected {verdict.expected}, measured {verdict.measured}" for verdict in failed]


def check(
    *scenarios: loading.Source, overrides: Mapping[str, Any] | None = None, in_process: bool = True
) -> list[Checked]:
    """Run scenarios for the sake of what they expect. It is made for pytest.

    Args:
        scenarios: Files, folders of them, built-in names or dictionaries of keys.
        overrides: Values by key path, for all of them.
        in_process: Run all nodes in this process, unless the radios are real.

    Raises:
        AssertionError: A scenario does not do what it expects, or expects nothing.
        InputError: A scenario cannot be used. None has then been run.
    """
    __tracebackhide__ = True
    if not scenarios:
        raise InputError("name at least one scenario to check")
    results = [check_one(name, scenario, in_process) for name, scenario in gather(scenarios, overrides, record=False)]
    if failures := [f"{result.name}: {failure}" for result in results for failure in result.failures]:
        raise AssertionError("\n".join(failures))
    return results


@process.borrowed()
def gather(
    sources: Sequence[loading.Source], overrides: Mapping[str, Any] | None, record: bool
) -> list[tuple[str, Scenario]]:
    """The scenarios in some files and folders by name, all validated. With no source, the quick built-in ones."""
    sources = sources or [name for name in loading.built_in() if "/" not in name]
    scenarios = []
    for source in itertools.chain(*map(_expand, sources)):
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else "scenario"
        try:
            scenario = loading.load(source, overrides)
            # A baseline that is about to be recorded need not exist yet.
            checked = scenario.model_copy(update={"expect": {}}) if record else scenario
            Experiment.of(checked, in_process=not scenario.live)
        except InputError as error:
            raise InputError(str(error) if name in str(error) else f"{name}: {error}") from error
        scenarios.append((name, scenario))
    return scenarios


def _expand(source: loading.Source) -> Sequence[loading.Source]:
    """The scenarios in a folder; anything else stands for itself."""
    if not isinstance(source, str | os.PathLike) or not Path(source).is_dir():
        return [source]
    files = [path for path in sorted(Path(source).rglob("*")) if path.suffix.lower() in SUFFIXES]
    files = [path for path in files if not _is_result(path.parent)]
    if not files:
        raise InputError(f"{source} holds no scenario, so there is nothing to check")
    return files


def _is_result(folder: Path) -> bool:
    """Such a folder keeps the scenario that made it, and may lie among the scenarios as a baseline."""
    return (folder / "run.json").exists() or (folder / "sweep.json").exists()


def check_one(name: str, scenario: Scenario, in_process: bool = True, record: bool = False) -> Checked:
    started = time.monotonic()
    in_process = in_process and not scenario.live
    verdicts = [Verdict("expect", "something to check", "the scenario has no expect section", False)]
    with tempfile.TemporaryDirectory(prefix="airfed-check-") as scratch:
        try:
            if record:
                _record_baselines(scenario, Path(scratch, "baseline"), in_process)
            if scenario.expect:
                verdicts = running.run(scenario, out=Path(scratch, "run"), in_process=in_process, report=False).verdicts
        except RunError as error:
            verdicts = [Verdict("run", "it finishes", str(error), False)]
    return Checked(name, verdicts, time.monotonic() - started)


def _record_baselines(scenario: Scenario, scratch: Path, in_process: bool) -> None:
    """Make those that do not exist yet."""
    baselines = {expectation.baseline_file for expectation in scenario.expect.values() if expectation.baseline}
    if missing := [path for path in baselines if not path.exists()]:
        result = running.run(scenario, {"expect": {}}, out=scratch, in_process=in_process, report=False)
        for path in missing:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(result.folder / "metrics.csv", path)
