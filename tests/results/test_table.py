"""Users' text stays text in a table."""

import shutil
import subprocess

import pytest

from airfed.results.table import Table


@pytest.mark.parametrize(
    ("text", "written"),
    [
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("50% & #1_$", r"50\% \& \#1\_$\$$"),
        ("^^5c~", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("[a]\n*b--c", "{[}a] {*}b-{}-c"),
        ("-1e-05 ± 2", r"$-$1e-05 $\pm$ 2"),
        ("α=0.1, café", r"$\alpha$=0.1, café"),
    ],
)
def test_latex_gets_no_markup_from_a_cell(text, written):
    assert f"\n{written} \\\\\n" in Table(["name"], [[text]]).latex()


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and poppler")
@pytest.mark.slow
def test_pdflatex_prints_every_cell(tmp_path):
    letters = "".join(map(chr, range(1, 0x500))) + "📡字\ud83d"
    hostile = [r"\input{secret}", "[1] a&b", "*50% #2", "a<b>c|d", r"\end{tabular}"]
    cells = hostile + [letters[start : start + 64] for start in range(0, len(letters), 64)]
    tabular = Table(["name"], [[cell] for cell in cells]).latex()
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{tabular}\end{{document}}")
    subprocess.run(["pdflatex", "-interaction=batchmode", "-halt-on-error", "paper"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, text=True)
    assert printed.splitlines()[1:6] == hostile


def test_a_notebook_gets_neither_tags_nor_mathematics():
    page = Table(["<i>"], [["<script>$x$"]]).html("<b>")
    assert not any(markup in page for markup in ("<i>", "<script>", "<b>", "$x$"))
    assert "&lt;script&gt;" in page
