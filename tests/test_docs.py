"""The manual's examples run, and an installed copy works."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """The examples that can run anywhere. Those marked `console` need a lab, or the repository."""
    return re.findall(r"^```(sh|python|yaml)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(kind != "yaml" for kind, _ in blocks(page))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for kind, code in blocks(page):
        if named := re.match(r"# (\S+\.\w+)\n", code):
            (tmp_path / named[1]).write_text(code)
        elif kind != "yaml":
            interpreter = ["bash", "-e"] if kind == "sh" else [sys.executable]
            subprocess.run([*interpreter, "-c", code], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"(?:]\(|src=\")(?!http)(.*?)[)\"]", page.read_text())
    ):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}" in path.read_text().lower()


def test_the_tutorials_scheme_is_the_example():
    assert (ROOT / "examples/regularised.py").read_text() in (ROOT / "docs/tutorial.md").read_text()


def test_the_scenario_reference_is_current():
    assert (
        subprocess.check_output([sys.executable, ROOT / "docs/reference.py"], text=True)
        == (ROOT / "docs/scenario.md").read_text()
    ), "run make docs"


@pytest.mark.slow
def test_an_installed_copy_works_away_from_the_repository(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", ROOT],
        check=True,
    )
    (tmp_path / "phy.py").write_text("import airfed\nprint(airfed.__file__, airfed.run('measured-channel').passed)")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "phy.py"], cwd=tmp_path, env=environment, text=True)
    assert printed.split() == [str(tmp_path / "site/airfed/__init__.py"), "True"]
