"""Result folders with given numbers, and sweeps that need no worker process."""

import json

import numpy as np
import yaml

import airfed
from airfed.results.sweep import Point, write_sweep
from airfed.studies import sweeping, workers

NAN = float("nan")
HOSTILE = r"=<b>&50% $x^{$ \input{a}_#"


def made_run(folder, seed=0, keys=None, **columns):
    """A finished run of two devices. Columns that are left out are constant."""
    rounds = max(np.size(values) for values in columns.values())
    constant = {"mse": 1, "nmse": 1, "theory_mse": NAN, "participants": 2, "energy": 1, "airtime": 1, "mean_square": 1}
    columns = {"round": np.arange(1, rounds + 1)} | constant | columns
    table = np.column_stack([np.broadcast_to(values, rounds) for values in columns.values()])
    folder.mkdir(parents=True)
    np.savetxt(folder / "metrics.csv", table, delimiter=",", header=",".join(columns), comments="")
    own = [name for name in ("accuracy", "loss", "worst") if name in columns]
    described = {"format": 1, "status": "finished", "summary": {"rounds": rounds}, "task_columns": own, "events": {}}
    (folder / "run.json").write_text(json.dumps(described))
    scenario = {"seed": seed, "devices": 2, "scheme": {"kind": "reed"}} | (keys or {})
    (folder / "scenario.yaml").write_text(yaml.safe_dump(scenario))
    return airfed.Result(folder)


def made_sweep(folder, *grid):
    """Each point is its labels or the name of its case, and then for each seed its columns, or None if it failed."""
    points = []
    for labels, *seeds in grid:
        for seed, columns in enumerate(seeds):
            named = {"case": labels} if isinstance(labels, str) else labels
            points.append(Point(named, seed, str(len(points)), "" if columns else "it broke"))
            if columns:
                made_run(folder / points[-1].folder, seed, **columns)
    write_sweep(folder, points)
    return airfed.Sweep(folder)


def sweep_here(monkeypatch):
    """Have sweeps play their runs in this process. Gives the list to which each job is added."""
    played = []

    def run_here(jobs, _):
        played.extend(jobs)
        return (workers.Done(job, workers._error_of(job)) for job in jobs)

    monkeypatch.setattr(sweeping, "run_here", run_here)
    return played
