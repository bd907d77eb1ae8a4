"""The columns of ``metrics.csv``, in their order."""

from airfed.phy.schemes import Scheme
from airfed.results.summary import RUNNING_STANDARD_ERROR, STANDARD_ERROR
from airfed.tasks import Task

FIRST = ("round", "mse", "nmse", "theory_mse", "participants")
COSTS = ("energy", "samples", "channel_uses", "airtime", "papr_db", "control_bits", "broadcast_bits")
LAST = ("calibration_error_db", "time", "seconds", "mean_square", "segments", "exchanges", "mse_scheduled", "latency")
WITH_STANDARD_ERRORS = ("mse", "sign_errors", "mse_scheduled", "energy", "theory_gap")
"""Over several trials these get ``NAME_sem`` and ``NAME_running_sem``. The last is ``mse`` less ``theory_mse``."""


def columns_of(task: Task, scheme: Scheme, trials: int, site: tuple[str, ...]) -> tuple[str, ...]:
    signs = ("sign_errors",) if scheme.signs else ()
    columns = (*FIRST, *task.columns, *signs, *scheme.columns, *COSTS, *site, *LAST)
    if trials == 1:
        return columns
    names = [name for name in WITH_STANDARD_ERRORS if name != "sign_errors" or scheme.signs]
    return (*columns, *(name + STANDARD_ERROR for name in names), *(name + RUNNING_STANDARD_ERROR for name in names))
