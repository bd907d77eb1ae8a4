"""Where a testbed runs, and how it ends."""

import os
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec

import numpy as np
import psutil
import pytest
from support import AIRFED, alive, free_port, lab, need, pids, started, wait_for

import airfed

UPDATES = np.random.default_rng(0).normal(1, 0.1, (2, 500))


def test_without_a_folder_nothing_is_left_even_if_it_is_never_closed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    air = airfed.Testbed({}, in_process=True)
    air.aggregate(UPDATES)
    assert any(tmp_path.iterdir())
    del air
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("error", "status"), [(OSError, "failed"), (KeyboardInterrupt, "interrupted")])
def test_the_callers_error_passes_through_and_the_rounds_are_kept(tmp_path, error, status):
    air = airfed.Testbed({}, in_process=True, out=tmp_path)
    air.aggregate(UPDATES)
    with pytest.raises(error, match="mine"), air:
        raise error("mine")
    assert (air.result.status, air.result.summary["rounds"]) == (status, 1)


@pytest.mark.slow
def test_a_device_that_dies_between_calls_comes_back_and_an_error_ends_all(tmp_path):
    air = airfed.Testbed({"scheme": "ideal"}, out=tmp_path)
    air.aggregate(UPDATES)
    victim = pids(tmp_path)["device-1"]
    os.kill(victim, signal.SIGKILL)
    wait_for(lambda: not alive(victim))
    air.aggregate(UPDATES)
    wait_for(lambda: air.aggregate(UPDATES) is not None and air.metrics["participants"] == 2)
    np.testing.assert_allclose(air.aggregate(UPDATES), UPDATES.mean(0), rtol=1e-6)
    with pytest.raises(KeyError), air:
        raise KeyError
    assert [event["event"] for event in air.result.events if event["node"] == "device-1"] == ["lost", "rejoined"]
    assert not any(map(alive, pids(tmp_path).values()))


FORGETFUL = """
import os, sys, numpy, torch, airfed

torch.set_default_dtype(torch.float64)
air = airfed.Testbed({}, out="out")
air.aggregate(numpy.ones((2, 10)))
if not os.fork():
    sys.exit()
os.wait()
air.aggregate(numpy.ones((2, 10)))
air.log(accuracy=0.5, loss=1)
airfed.Testbed({}, in_process=True).aggregate(numpy.ones((2, 10)))
"""


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_no_close_and_may_fork(tmp_path):
    (tmp_path / "script.py").write_text(FORGETFUL)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")
    result = airfed.Result(tmp_path / "out")
    assert result.passed and result.metrics["participants"].tolist() == [2, 2]
    assert (result.folder / "report.html").exists()
    assert not any(map(alive, pids(result.folder).values()))


@pytest.mark.slow
def test_it_outlasts_a_notebooks_cells_and_interrupts_but_not_its_kernel(tmp_path, monkeypatch):
    need(find_spec("ipykernel"), "ipykernel")
    from jupyter_client import KernelManager

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    with tempfile.TemporaryDirectory() as sockets:
        kernel = KernelManager(transport="ipc", ip=f"{sockets}/kernel", connection_file=f"{sockets}/kernel.json")
        kernel.start_kernel(cwd=str(tmp_path))
        client = kernel.blocking_client()
        try:
            client.start_channels()
            client.wait_for_ready(timeout=60)

            def cell(code):
                reply = client.execute_interactive(code, timeout=120)["content"]
                assert reply["status"] == "ok", reply

            cell("import airfed, numpy; air = airfed.Testbed({'scheme': 'ideal'}, out='out', report=False)")
            cell("air.aggregate(numpy.eye(2))")
            kernel.interrupt_kernel()
            cell("assert air.aggregate(numpy.eye(2), [3, 1]).tolist() == [0.75, 0.25]")
            nodes = psutil.Process(kernel.provisioner.pid).children(recursive=True)
        finally:
            client.stop_channels()
            kernel.shutdown_kernel()
    assert len(nodes) > 4
    wait_for(lambda: not any(alive(node.pid) for node in nodes))
    result = airfed.Result(tmp_path / "out")
    assert (result.status, result.summary["rounds"]) == ("finished", 2)


@pytest.mark.slow
def test_devices_that_join_from_elsewhere_give_the_same_estimates():
    address = f"tcp://127.0.0.1:{free_port()}"
    with airfed.Testbed({}, in_process=True) as air:
        reference = air.aggregate(UPDATES)
    with (
        started(AIRFED, "node", "device", "--connect", address, "--count", 2) as node,
        airfed.Testbed({}, listen=airfed.Listen(address, remote=("device",))) as air,
    ):
        np.testing.assert_array_equal(air.aggregate(UPDATES), reference)
        air.close()
        assert node.wait(30) == 0


@pytest.mark.slow
def test_real_radios_carry_the_updates():
    with airfed.Testbed(lab("b210", "b210", "b210") | {"scheme": {"chips": 4}}) as air:
        air.aggregate(UPDATES)
        assert air.aggregate(-UPDATES).mean() == pytest.approx(-1, abs=0.2)
        assert air.aggregate([None, 3 * UPDATES[1]]).mean() == pytest.approx(3, abs=0.6)
