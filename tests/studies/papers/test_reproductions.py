import pytest
from support import command

from airfed.results.csv_files import cell, read_rows
from airfed.results.sweep import Point, write_sweep
from airfed.studies.papers.reproducing import STUDIES


@pytest.mark.slow
@pytest.mark.timeout(620)
@pytest.mark.parametrize("paper", STUDIES)
def test_quick_reproduction_holds(paper, tmp_path):
    done = command("reproduce", paper, "--quick", "--out", tmp_path, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    _, body = (tmp_path / "report.html").read_text().split("</style>")
    assert "FAILED" not in body


@pytest.mark.slow
def test_a_reproduction_fails_when_its_claims_do_not_hold(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "from airfed.phy.schemes.blind import Blind\n"
        "honest = Blind.decode\n"
        "Blind.decode = lambda self, grid, view: 1.1 * honest(self, grid, view)\n"
        "from airfed.studies.papers import blind\n"
        "blind.SMALL_TASK['rounds'] = 20\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = command("reproduce", "blind", "--quick", "--out", tmp_path / "out")
    assert done.returncode == 1
    assert any("FAILED" in line and "follows its law" in line for line in done.stdout.splitlines())


@pytest.mark.parametrize("paper", STUDIES)
def test_the_table_of_a_reproduction_keeps_every_label(paper, tmp_path):
    points = [Point(spec.labels, seed=0, folder="", error="not run") for spec in STUDIES[paper].specs(True)]
    write_sweep(tmp_path, points)
    for point, row in zip(points, read_rows(tmp_path / "sweep.csv"), strict=True):
        for key, value in point.labels.items():
            assert row[key] == str(cell(value)), key


@pytest.mark.parametrize("paper", ["blind", "reed", "comparison", "methods"])
def test_a_full_reproduction_runs_on_waveforms(paper):
    assert not any("fidelity" in spec.overrides for spec in STUDIES[paper].specs(False))
