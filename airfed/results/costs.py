"""What rounds have cost in all, and how much of a budget that is."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from airfed.results.summary import Columns

NO_ROUND_LIMIT = 10**8
"""The ``rounds`` of a run that only its budget ends."""


def totals(columns: Columns, devices: int) -> dict[str, float]:
    """Of the ``rounds``, ``seconds``, ``airtime``, ``energy`` per device and, with a link budget, ``joules``."""
    if not columns:
        return {}
    spent = {name: float(np.nansum(columns[name])) for name in ("seconds", "airtime", "joules") if name in columns}
    spent["energy"] = float(np.nansum(columns["energy"] * columns["participants"])) / devices
    spent["rounds"] = len(columns["round"])
    return spent


def limits(scenario: Mapping[str, Any]) -> dict[str, float]:
    """The `totals` that end a run. A testbed's has none, since its caller ends it."""
    if scenario["task"]["kind"] == "external":
        return {}
    found = {name: limit for name, limit in (scenario.get("budget") or {}).items() if limit}
    if scenario["rounds"] < NO_ROUND_LIMIT:
        found["rounds"] = scenario["rounds"]
    return found
