"""The scenario of a `Testbed`, in which the caller's loop takes the place of the task."""

from collections.abc import Mapping
from typing import Any

from airfed.core.errors import InputError
from airfed.orchestrator import loading
from airfed.orchestrator.scenario import Scenario

OF_VECTORS = ("length", "weights")
"""Keys of the task ``vectors`` that mean the same here."""


def stated_keys(source: loading.Source, overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    """Any scenario serves, so that one file can describe the link for `run` and for a `Testbed`."""
    keys = loading.stated_keys(source)
    if loading.is_built_in(source):  # Its task, and what it expects of that, are only a demonstration.
        keys |= {"task": {}, "expect": {}, "trials": 1}
    keys["task"] = _external(keys.get("task") or {})
    keys = loading.stated_keys(keys, overrides)
    keys["task"] = _external(keys["task"] or {})
    return keys


def _external(task: Any) -> dict[str, Any]:
    section = task if isinstance(task, dict) else {"kind": task}
    kind = str(section.get("kind", "")).lower()
    is_ours = kind == "external" or (not kind and section.keys() <= {*OF_VECTORS, "also_send"})
    if is_ours:
        return section | {"kind": "external"}
    if kind != "vectors":
        return {"kind": "external"}
    if str(section.get("function", "mean")).lower() != "mean":
        raise InputError(f"task.function: a Testbed gives the weighted mean, not {section['function']}; remove it")
    if section.get("weights_file"):
        raise InputError("task.weights_file: a Testbed takes each round's weights from its caller; remove it")
    return {"kind": "external"} | {key: section[key] for key in OF_VECTORS if key in section}


def check(scenario: Scenario, has_folder: bool) -> None:
    """Refuse the keys that cannot take effect."""
    if scenario.trials > 1:
        raise InputError("trials: a Testbed gives one estimate for each call; remove it")
    if scenario.budget:
        raise InputError("budget: with a Testbed, your loop decides when to stop; remove it")
    if scenario.participation.deadline:
        raise InputError("participation.deadline: the updates of a Testbed are computed by its caller; remove it")
    if scenario.analog_downlink:
        raise InputError("downlink: with a Testbed, your loop gives the devices their model; remove it")
    for key in ("record", "save_updates", "expect"):
        if getattr(scenario, key) and not has_folder:
            raise InputError(f"{key}: it needs a result folder; give the Testbed one with out, or remove the key")
