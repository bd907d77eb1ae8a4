"""The manual's examples run, and an installed copy works."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import airfed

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


@pytest.mark.parametrize("page", ["scenario", "python"])
def test_the_reference_is_current(page):
    written = subprocess.check_output([sys.executable, ROOT / f"docs/{page}_reference.py"], text=True)
    assert written == (ROOT / f"docs/{page}.md").read_text(), "run make docs"


@pytest.mark.parametrize("view", ["DeviceView", "ServerView", "Truth"])
def test_the_reference_lists_all_that_a_scheme_can_read(view):
    section = (ROOT / "docs/python.md").read_text().split(f"### {view}\n")[1].split("\n### ")[0]
    members = {name for name in dir(getattr(airfed, view)) if not name.startswith("_")}
    assert set(re.findall(r"^\| `(\w+)", section, re.MULTILINE)) == members


TYPED = """
import airfed

reveal_type(airfed.run("quickstart").summary)
airfed.run("quickstart", in_process="yes")

class Plain(airfed.Scheme):
    csi = "sum"

class Computed(airfed.Scheme):
    @property
    def csi(self) -> airfed.Csi:
        return "transmit"
"""


@pytest.mark.slow
def test_mypy_knows_the_types_of_an_installed_copy(installed, tmp_path):
    (tmp_path / "script.py").write_text(TYPED)
    check = [sys.executable, "-m", "mypy", "--cache-dir", ROOT / ".mypy_cache", "script.py"]
    printed = subprocess.run(check, cwd=tmp_path, env=installed, capture_output=True, text=True).stdout
    assert re.search(r'Revealed type is "(builtins.)?dict\[(builtins.)?str, (builtins.)?float\]"', printed)
    assert 'Argument "in_process" to "run" has incompatible type' in printed
    assert "Found 1 error" in printed


@pytest.fixture
def installed(tmp_path):
    """The environment in which a copy that pip has built is imported."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", ROOT]
    subprocess.run(install, check=True)
    return os.environ | {"PYTHONPATH": str(tmp_path / "site")}


@pytest.mark.slow
def test_an_installed_copy_works_away_from_the_repository(installed, tmp_path):
    (tmp_path / "phy.py").write_text("import airfed\nprint(airfed.__file__, airfed.run('measured-channel').passed)")
    printed = subprocess.check_output([sys.executable, "phy.py"], cwd=tmp_path, env=installed, text=True)
    assert printed.split() == [str(tmp_path / "site/airfed/__init__.py"), "True"]
