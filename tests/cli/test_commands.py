import json
import subprocess
import sys
from unittest.mock import Mock

import pytest
from support import alive, assert_same, command, pids

import airfed
from airfed.cli.commands import app
from airfed.core import process


def test_quickstart_from_a_folder_that_shadows_our_names(tmp_path, run):
    for name in ("phy.py", "nodes.py", "orchestrator.py", "airfed.py", "torch.py"):
        (tmp_path / name).write_text("raise SystemExit('shadowed')")
    (tmp_path / "scenarios").mkdir()
    done = command("run", "quickstart", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = airfed.Result(next((tmp_path / "results").iterdir()))
    assert str(result.folder / "report.html") in done.stdout
    assert result.summary["accuracy"] > 0.9
    columns = {"round", "mse", "nmse", "energy", "samples", "participants", "seconds", "accuracy", "loss"}
    assert columns <= result.metrics.keys()
    assert json.loads((result.folder / "run.json").read_text())["format"] == 1
    assert len(set(pids(result.folder).values())) == 12
    assert not any(map(alive, pids(result.folder).values()))
    assert_same(run(result.folder / "scenario.yaml"), result)


def test_help_imports_nothing_heavy():
    script = "import sys, airfed.cli; print({'torch', 'numpy', 'pydantic', 'zmq'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_list_names_scenarios_and_parts():
    assert {"quickstart", "papers/reed", "power-control", "cdl", "soapy"} <= set(command("list").stdout.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["quickstrat"], "did you mean quickstart"),
        (["quickstart", "--set", "rounds"], "key.path=value"),
        (["rayleigh", "--set", "task.file=no.npy"], "no.npy"),
    ],
)
def test_bad_input_is_status_2_and_one_line(tmp_path, arguments, cause):
    done = command("run", *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert done.stdout == ""
    assert done.stderr.count("\n") == 1
    assert cause in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_failed_expectation_is_status_1(tmp_path):
    done = command("run", "rayleigh", "--set", "expect.mse.max=1e-9", "--in-process", "--no-report", cwd=tmp_path)
    assert done.returncode == 1
    assert "FAILED" in done.stdout


@pytest.mark.parametrize("name", ["run", "check", "replay", "doctor"])
def test_commands_that_compute_take_over_their_process(name, tmp_path, monkeypatch):
    take_over = Mock()
    monkeypatch.setattr(process, "take_over", take_over)
    with pytest.raises(airfed.InputError):
        app([name, str(tmp_path / "missing")], standalone_mode=False)
    take_over.assert_called_once()
