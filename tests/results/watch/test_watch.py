"""What the live page is sent, whatever state its folder is in, and to whom."""

import contextlib
import http.client
import json
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import ROOT, alive, started, wait_for

import airfed
from airfed.results import folders
from airfed.results.report.sections import run_sections
from airfed.results.sweep import Point, write_sweep
from airfed.results.watch import PageServer, files, history
from airfed.results.watch.folder import FolderWatcher
from airfed.results.watch.view import Choice

SMALL = {"devices": 3, "rounds": 4, "task": {"kind": "vectors", "length": 20}, "scheme": "inversion"}
STORED = sorted(path.parent for path in (ROOT / "tests/stored").rglob("run.json"))
CLAIM = """
import pathlib, sys
from airfed.results import folders

with folders.locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    keys = SMALL | {"channel": {"gains_db": [0, -3, -10], "snr_db": 15}}
    return airfed.run(keys, out=tmp_path_factory.mktemp("run"), in_process=True, report=False)


@pytest.fixture
def folder(finished, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(finished.folder, tmp_path / "copy")


def look(watcher, **choice):
    return watcher.view(Choice(**choice))


def curve(view, title="Mean squared error"):
    return next(plot for plot in view.plots if plot.title == title).curves[0]


def cells(listing):
    return [row.cells for row in listing.rows]


def describe(folder, **changes):
    (folder / "run.json").write_text(json.dumps(json.loads((folder / "run.json").read_text()) | changes))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@contextlib.contextmanager
def serving(folder):
    with PageServer(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def get(server, path, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.server_port)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_it_follows_each_round_from_before_the_folder_exists(run, tmp_path):
    watcher = FolderWatcher(tmp_path / "out")
    assert look(watcher).run.head.status == "waiting"
    assert not (tmp_path / "out").exists()
    seen = []
    result = run(SMALL, out=tmp_path / "out", on_round=lambda record: seen.append(look(watcher).run))
    assert [(view.head.status, view.head.progress) for view in seen] == [("running", n / 4) for n in (1, 2, 3, 4)]
    assert [curve(view).y for view in seen] == [result.metrics["mse"][:count].tolist() for count in (1, 2, 3, 4)]
    assert look(watcher).run.head.status == "finished"
    shutil.rmtree(result.folder)
    other = run(SMALL | {"seed": 1, "rounds": 2}, out=result.folder)
    assert curve(look(watcher).run).y == other.metrics["mse"].tolist()


def test_the_spectrum_comes_while_the_run_goes_on(run, tmp_path, monkeypatch):
    monkeypatch.setattr("airfed.results.writer.SNAPSHOT_SECONDS", 0)
    seen = []
    tone = {"interferers": [{"kind": "tone", "power_db": 20, "frequency": 1.2e6}], "rounds": 1}
    run(SMALL | tone, out=tmp_path / "out", on_round=lambda record: seen.append(look(FolderWatcher(tmp_path / "out"))))
    spectrum = curve(seen[0].run, "Spectrum at the server (dB)")
    assert spectrum.x[np.argmax(spectrum.y)] == pytest.approx(1.2)


def test_progress_is_towards_a_budget(run, tmp_path):
    watcher = FolderWatcher(tmp_path / "out")
    keys = {key: value for key, value in SMALL.items() if key != "rounds"} | {"budget": {"airtime": 3.5 * 320 / 7.68e6}}
    seen = []
    run(keys, out=tmp_path / "out", on_round=lambda record: seen.append(look(watcher).run.head.progress))
    assert seen == pytest.approx([1 / 3.5, 2 / 3.5, 3 / 3.5])


def test_a_testbeds_metrics_arrive_after_their_round(tmp_path):
    watcher = FolderWatcher(tmp_path / "out")
    with airfed.Testbed({"scheme": "ideal"}, in_process=True, out=tmp_path / "out", report=False) as air:
        for score in (0.25, 0.5, 0.75):
            air.aggregate(np.ones((2, 4)))
            look(watcher)
            air.log(score=score)
        view = look(watcher).run
    assert curve(view, "score").y == [0.25, 0.5, 0.75]
    assert view.head.progress is None


def test_devices_show_their_links_and_stay_lost_until_they_are_back(folder):
    watcher = FolderWatcher(folder)
    links = [["device-0", "sent", "15.0"], ["device-1", "sent", "12.0"], ["device-2", "sent", "5.0"]]
    assert cells(look(watcher).run.devices) == links
    figures = np.load(folder / "devices.npy")
    figures[1:, 2] = figures[3, 1] = np.nan
    np.save(folder / "devices.npy", figures)
    append(folder / "events.csv", "2,device-2,lost,killed\n4,device-1,straggled,\n")
    assert cells(look(watcher).run.devices) == [
        ["device-2", "lost", "5.0"],
        links[0],
        ["device-1", "straggled", "12.0"],
    ]
    describe(folder, resumed_after=2)
    assert look(watcher).run.devices.rows[2].cells[1] == "idle"
    describe(folder, resumed_after=0)
    append(folder / "events.csv", "4,device-2,rejoined,\n")
    assert look(watcher).run.devices.rows[2].cells[1] == "rejoined"


def test_half_a_line_waits_for_its_end(folder, finished):
    text = (folder / "metrics.csv").read_text()
    (folder / "metrics.csv").write_text(text[:-9])
    append(folder / "events.csv", "4,server,half")
    watcher = FolderWatcher(folder)
    view = look(watcher).run
    assert (curve(view).x, view.events.rows) == ([1, 2, 3], [])
    append(folder / "metrics.csv", text[-9:])
    append(folder / "events.csv", " and whole,\n")
    view = look(watcher).run
    assert (curve(view).y, cells(view.events)) == (
        finished.metrics["mse"].tolist(),
        [["4", "server", "half and whole"]],
    )


@pytest.mark.parametrize("name", ["run.json", "scenario.yaml", "metrics.csv", "devices.npy", "glimpse.safetensors"])
def test_a_damaged_file_is_reported_until_it_is_whole(folder, name):
    watcher = FolderWatcher(folder)
    whole = (folder / name).read_bytes()
    (folder / name).write_bytes(b"1,2\n3,x\n" if name == "metrics.csv" else whole[:30])
    assert look(watcher).run.head.status == "unreadable"
    (folder / name).write_bytes(whole)
    assert look(watcher).run.head.status == "finished"


def test_a_long_run_is_read_in_bounded_steps_and_only_once(tmp_path):
    rounds = np.arange(1, 50_001)
    path = tmp_path / "metrics.csv"
    path.write_text("round,mse,energy,participants\n" + "".join(f"{n},{n**2},2,1\n" for n in rounds))
    read = history.History(path, devices=4)
    offsets = []
    while not offsets or read.tail.behind:
        read.update()
        offsets.append(read.tail.offset)
    assert len(offsets) > 1 and np.diff([0, *offsets]).max() < files.MOST_BYTES + 100
    assert read.totals == {"energy": 25_000, "rounds": 50_000}
    means = read.curve("mse")
    assert history.MOST_POINTS / 2 <= len(means) <= history.MOST_POINTS + 1
    np.testing.assert_allclose(means[:100], (rounds[: 100 * 128] ** 2).reshape(100, 128).mean(1))
    assert means[-1] == 50_000**2


def test_many_devices_come_a_page_at_a_time_with_the_lost_first(folder):
    scenario = folder / "scenario.yaml"
    scenario.write_text(scenario.read_text().replace("devices: 3", "devices: 10000"))
    np.save(folder / "devices.npy", np.ones((4, 10_000, 3), np.float32))
    append(folder / "events.csv", "4,device-9000,lost,\n")
    watcher = FolderWatcher(folder)
    first = look(watcher).run.devices
    assert first.text == "In round 4: 9,999 sent and 1 lost."
    assert (len(first.rows), first.pages, first.rows[0].cells[0]) == (25, 400, "device-9000")
    assert look(watcher, devices_page=10**9).run.devices.rows[-1].cells[0] == "device-9999"


def test_a_killed_run_is_told_from_one_that_goes_on_without_taking_its_lock(folder):
    describe(folder, status="running")
    watcher = FolderWatcher(folder)
    with started(sys.executable, "-c", CLAIM, folder, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        assert look(watcher).run.head.status == "running"
        process.send_signal(signal.SIGKILL)
        wait_for(lambda: not alive(process.pid))
        head = look(watcher).run.head
    assert head.status == "killed"
    assert head.text[-1].endswith(f"airfed run {folder} --resume")
    assert "The run was killed." in run_sections(airfed.Result(folder))[0].warnings[0]


def test_a_sweep_is_followed_from_run_to_run(finished, tmp_path):
    sweep = tmp_path / "sweep"
    points = [Point({"case": "A", "power": number}, 0, f"points/{number}", "not run") for number in range(3)]
    watcher = FolderWatcher(sweep)
    with folders.locked(sweep):
        write_sweep(sweep, points)
        assert look(watcher).sweep.head.text == ["A sweep of 3 runs: 3 waiting."]
        shutil.copytree(finished.folder, sweep / "points/0")
        describe(shutil.copytree(finished.folder, sweep / "points/1"), status="running")
        view = look(watcher)
        level = f"error over signal {10 * np.log10(finished.summary['nmse']):.1f} dB"
        assert [row[1:] for row in cells(view.sweep.runs)] == [
            ["finished", level],
            ["running", "4 rounds"],
            ["waiting", ""],
        ]
        assert (view.sweep.head.status, view.run.head.title) == ("running", "A, power=1, seed 0")
        assert look(watcher, run=0).run.head.title == "A, power=0, seed 0"
    assert look(watcher).sweep.head.status == "interrupted"
    points[0].error = ""
    points[1].error = points[2].error = "its process died"
    write_sweep(sweep, points)
    view = look(watcher).sweep
    assert (view.head.status, view.runs.rows[1].cells[1:]) == ("failed", ["failed", "its process died"])


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_run_opens(stored):
    result = airfed.Result(stored)
    view = look(FolderWatcher(stored)).run
    assert (view.head.status, len(view.devices.rows)) == ("finished", result.scenario["devices"])
    for name in result.task_columns:
        assert curve(view, name).y[-1] == result.summary[name]


def test_it_serves_only_its_page_and_data_and_only_under_its_own_name(folder):
    before = {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}
    with serving(folder) as server:
        port = server.server_port
        assert server.socket.getsockname()[0] == "127.0.0.1"
        assert json.loads(get(server, "/data", Host=f"localhost:{port}")[1])["run"]["head"]["status"] == "finished"
        for host in (f"example.org:{port}", f"localhost.example.org:{port}", "localhost", ""):
            assert get(server, "/data", Host=host)[0] == 403
        for path in ("/metrics.csv", "/server.py", "/../scenario.yaml", f"/{folder}/run.json"):
            assert get(server, path)[0] == 404
        assert get(server, "/data?run=../x")[0] == 400
        with pytest.raises(airfed.InputError, match=f"--port: {port} is in use"):
            PageServer(folder, port)
    assert before == {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}
    with pytest.raises(airfed.InputError, match="is a file"):
        PageServer(folder / "run.json")
