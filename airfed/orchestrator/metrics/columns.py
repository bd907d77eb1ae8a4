"""The columns of ``metrics.csv``, in their order."""

from airfed.core.errors import InputError
from airfed.phy.schemes import Scheme
from airfed.results.summary import RUNNING_STANDARD_ERROR, STANDARD_ERROR
from airfed.tasks import Task

FIRST = ("round", "mse", "nmse", "theory_mse", "participants")
COSTS = ("energy", "samples", "channel_uses", "airtime", "papr_db", "control_bits", "broadcast_bits")
DOWNLINK = ("downlink_mse", "downlink_airtime", "downlink_energy")
JOULES = ("downlink_joules", "joules")
LAST = ("calibration_error_db", "time", "seconds", "mean_square", "segments", "exchanges", "mse_scheduled", "latency")
WITH_STANDARD_ERRORS = ("mse", "sign_errors", "mse_scheduled", "energy", "theory_gap")
"""Over several trials these get ``NAME_sem`` and ``NAME_running_sem``. The last is ``mse`` less ``theory_mse``."""
ELSEWHERE = ("rounds", "seed", "status", "error")
"""They stand beside the metrics in a run's summary or in ``sweep.csv``."""


def is_standard(name: str) -> bool:
    """Whether airfed itself gives the name a meaning, whatever the task and the scheme."""
    own = (*FIRST, "sign_errors", *COSTS, *DOWNLINK, *JOULES, *LAST, *ELSEWHERE)
    return name in own or name.endswith(STANDARD_ERROR)


def columns_of(task: Task, scheme: Scheme, trials: int, analog_downlink: bool, link_budget: bool) -> tuple[str, ...]:
    for name in task.columns:
        if is_standard(name):
            raise InputError(f"task: its metric {name} has the name of one of airfed's own; rename it")
    signs = ("sign_errors",) if scheme.signs else ()
    site: tuple[str, ...] = DOWNLINK if analog_downlink else ()
    if link_budget:
        site += JOULES if analog_downlink else ("joules",)
    columns = (*FIRST, *task.columns, *signs, *scheme.columns, *COSTS, *site, *LAST)
    if trials == 1:
        return columns
    names = [name for name in WITH_STANDARD_ERRORS if name != "sign_errors" or scheme.signs]
    return (*columns, *(name + STANDARD_ERROR for name in names), *(name + RUNNING_STANDARD_ERROR for name in names))
