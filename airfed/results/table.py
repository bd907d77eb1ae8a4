"""A table of text, for the terminal, a report or a paper."""

import html
import re
from dataclasses import dataclass

from airfed.results import latex


@dataclass
class Table:
    """Every cell is text, and numbers are already rounded."""

    header: list[str]
    """The columns' names."""
    rows: list[list[str]]
    """Each has a cell for each column."""

    def __str__(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def html(self, caption: str) -> str:
        """For a notebook."""
        rows = [_html_row(self.header, "th"), *(_html_row(row, "td") for row in self.rows)]
        return f"<p>{html_text(caption)}</p><table>{''.join(rows)}</table>"

    def latex(self) -> str:
        """A ``tabular`` that needs no package. No cell is read as markup."""
        columns = "".join(self._alignment(column) for column in range(len(self.header)))
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", _latex_row(self.header), r"\hline"]
        lines += [_latex_row(row) for row in self.rows]
        lines += [r"\hline", r"\end{tabular}"]
        return "\n".join(lines) + "\n"

    def _alignment(self, column: int) -> str:
        """Columns that start with numbers stand to the right, and others to the left."""
        cells = [row[column] for row in self.rows if row[column]]
        return "r" if all(cell.lstrip("+-≥ ")[:1].isdigit() for cell in cells) else "l"


def html_text(text: str) -> str:
    """Neither a browser nor a notebook's MathJax reads it as markup."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))


def _html_row(cells: list[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{html_text(cell)}</{tag}>" for cell in cells) + "</tr>"


def _latex_row(cells: list[str]) -> str:
    return " & ".join(latex.escape(cell) for cell in cells) + r" \\"
