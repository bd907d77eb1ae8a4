"""A level of a task's metric that runs are to reach, as a user writes it."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from airfed.core.errors import InputError, suggest

SHARES = ("accuracy", "balanced_accuracy", "f1", "top5_accuracy")
RISING = (*SHARES, "r2")
FALLING = ("loss", "perplexity", "test_mse", "rmse", "mae")
LEVEL = re.compile(r"(?:(?P<metric>[^<>=]+)(?P<sign>[<>]=|=))?(?P<value>[^<>=]+)")

Levels = str | float | Sequence[str | float]


class Level(NamedTuple):
    metric: str
    value: float
    rising: bool
    """Whether it is reached from below."""

    def __str__(self) -> str:
        return f"{self.metric}{'>=' if self.rising else '<='}{self.value:.12g}"

    def is_met(self, values: np.ndarray) -> np.ndarray:
        """Metrics are measured in single precision, in which 9 of 10 are a little under 0.9."""
        single = values.astype(np.float32)
        return single >= np.float32(self.value) if self.rising else single <= np.float32(self.value)


def read_levels(levels: Levels, task_columns: Sequence[str]) -> list[Level]:
    """From ``0.9`` for the main metric, ``loss=0.5``, or ``name>=0.6`` and ``name<=0.1``, which give the direction."""
    listed = levels if isinstance(levels, list | tuple | np.ndarray) else [levels]
    return [_read_level(str(level), task_columns) for level in listed]


def _read_level(text: str, task_columns: Sequence[str]) -> Level:
    if not task_columns:
        raise InputError(f"--reach {text}: this task has no metric of its own, such as an accuracy")
    parts = LEVEL.fullmatch(text)
    value = _number(parts["value"]) if parts else math.nan
    if not parts or not math.isfinite(value):
        raise InputError(f"--reach {text}: write it as 0.9, loss=0.5, name>=0.6 or name<=0.1")
    metric = (parts["metric"] or task_columns[0]).strip()
    if metric not in task_columns:
        raise InputError(f"--reach {text}: the task has no metric {metric}; {suggest(metric, task_columns)}")
    if metric in SHARES and not 0 <= value <= 1:
        raise InputError(f"--reach {text}: {metric} lies between 0 and 1, so 90% is 0.9")
    if parts["sign"] in (">=", "<="):
        return Level(metric, value, rising=parts["sign"] == ">=")
    if metric not in (*RISING, *FALLING):
        raise InputError(
            f"--reach {text}: say which way {metric} gets better, as {metric}>={value} or {metric}<={value}"
        )
    return Level(metric, value, rising=metric in RISING)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
