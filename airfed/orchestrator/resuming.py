"""Whether a folder may be written to, and whether the run in it may go on."""

from pathlib import Path
from typing import Any

from airfed.core.errors import InputError
from airfed.orchestrator import inputs, loading
from airfed.orchestrator.scenario import Scenario
from airfed.results import folders
from airfed.results.result import Result

MAY_CHANGE = ("rounds", "budget", "expect", "description")


def as_stored(folder: Path, scenario: Scenario) -> Scenario:
    """With any keys that its task needs to mean what it did in the release that wrote the folder."""
    stored = folder / "scenario.yaml"
    if not stored.exists():
        return scenario
    keys = scenario.task.migrated(loading.keys_of(stored).get("task") or {})
    return loading.load(scenario, {"task": keys}) if keys else scenario


def check_folder(folder: Path, scenario: Scenario, resume: bool) -> None:
    """Refuse to overwrite anything, and to resume what is not the same run."""
    stored = folder / "scenario.yaml"
    if folders.is_unused(folder):
        return
    if not stored.exists():
        raise InputError(f"{folder} is not empty and holds no run; choose another --out")
    if not resume:
        raise InputError(f"{folder} already holds a result; choose another --out, or add --resume")
    before = as_stored(folder, loading.load(stored))
    _check_keys(folder, before=before.model_dump(mode="json"), now=scenario.model_dump(mode="json"))
    _check_inputs(folder, scenario)


def _check_keys(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    if now["rounds"] < before["rounds"]:
        raise InputError(f"rounds: {folder} was run for {before['rounds']}, and --resume can only add more")
    for name, limit in (now["budget"] or {}).items():
        earlier = (before["budget"] or {}).get(name)
        if limit and not (earlier and earlier <= limit):
            raise InputError(f"budget.{name}: {folder} was run with {earlier or 'none'}; --resume can only raise it")
    unchanged = {key: before[key] for key in MAY_CHANGE}
    if change := _first_difference(before, now | unchanged, ()):
        raise InputError(f"{change} in {folder}; --resume allows no change but more rounds or a larger budget")


def _first_difference(before: Any, now: Any, path: tuple[str, ...]) -> str | None:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            if change := _first_difference(before.get(key), now.get(key), (*path, key)):
                return change
        return None
    return None if before == now else f"{'.'.join(path)}: {now}, but it is {before}"


def _check_inputs(folder: Path, scenario: Scenario) -> None:
    if not (folder / "run.json").exists():
        return
    result = Result(folder)
    if not result.metrics:
        return  # No round has finished, so nothing can be stale.
    if name := inputs.changed(scenario, result.described.get("inputs", {})):
        raise InputError(f"{name} has changed since {folder} was run; restore it, or choose another --out")


def end_of(scenario: Scenario) -> dict[str, float]:
    """What ends its run."""
    return {"rounds": scenario.rounds, **(scenario.budget.limits if scenario.budget else {})}


def is_finished(folder: Path, scenario: Scenario) -> bool:
    """Whether the folder holds all the scenario's rounds, judged by what it now expects."""
    if not (folder / "run.json").exists():
        return False
    result = Result(folder)
    has_ended = result.summary["rounds"] == scenario.rounds or result.described.get("end") == end_of(scenario)
    if result.status != "finished" or not has_ended:
        return False
    return result.scenario["expect"] == scenario.model_dump(mode="json")["expect"]
