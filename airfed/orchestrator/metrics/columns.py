"""The columns of ``metrics.csv``, in their order."""

from airfed.phy.schemes import Scheme
from airfed.tasks import Task

FIRST = ("round", "mse", "nmse", "theory_mse", "participants")
COSTS = ("energy", "samples", "channel_uses", "airtime", "papr_db", "control_bits", "broadcast_bits")
LAST = ("calibration_error_db", "time", "seconds", "mean_square", "segments", "exchanges", "mse_scheduled")


def columns_of(task: Task, scheme: Scheme) -> tuple[str, ...]:
    signs = ("sign_errors",) if scheme.signs else ()
    return (*FIRST, *task.columns, *signs, *scheme.columns, *COSTS, *LAST)
