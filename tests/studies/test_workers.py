import os
from contextlib import closing

from airfed.core import child_process
from airfed.studies.workers import Job, WorkerPool


def test_workers_that_die_leave_no_files_open(tmp_path, monkeypatch):
    start = child_process.Child
    monkeypatch.setattr(child_process, "Child", lambda module: start("this_module_is_missing"))
    open_before = len(os.listdir("/proc/self/fd"))
    with closing(WorkerPool()) as pool:
        for _ in range(5):
            assert pool.run(Job({}, str(tmp_path))).error == "its process died with status 1"
        open_after = len(os.listdir("/proc/self/fd"))
        pool.stop()
    assert open_after <= open_before


def test_a_pool_that_was_stopped_starts_no_worker(tmp_path, monkeypatch):
    """A thread may have taken up its job just as the sweep was interrupted."""
    monkeypatch.delattr(child_process, "Child")
    pool = WorkerPool()
    pool.stop()
    assert pool.run(Job({}, str(tmp_path))).error == "not run"
