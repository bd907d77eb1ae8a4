"""Running Flower's simulation so that neither it nor Ray can call home."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SILENT = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "RAY_USAGE_STATS_ENABLED": "0"}
ONLY_LOOPBACK = ("unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
"""Runs the command after it in a new network namespace."""


def simulate(devices, jobs):
    """For each job of `benchmarks.flower_app`, the time and the accuracy before the first round and after each."""
    # Imported by name, so that Ray's workers import it too, and keep its data.
    app = [sys.executable, "-c", "from benchmarks import flower_app; flower_app.main()"]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Short enough for Ray's sockets.
        answer = Path(folder, "answer.json")
        # Flower imports TensorFlow in each process if it can, which takes seconds and is of no use here.
        Path(folder, "tensorflow.py").write_text("raise ModuleNotFoundError")
        import_path = os.pathsep.join([folder, str(Path(__file__).parents[1])])
        done = subprocess.run(
            [*ONLY_LOOPBACK, *app, json.dumps([devices, jobs, str(answer)])],
            env=os.environ | SILENT | {"FLWR_HOME": folder, "PYTHONPATH": import_path},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"Flower's simulation failed:\n{done.stderr[-4000:]}")
        return json.loads(answer.read_text())
