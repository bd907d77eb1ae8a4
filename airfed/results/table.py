"""A table of text, for the terminal, a report or a paper."""

from dataclasses import dataclass

from airfed.results import latex


@dataclass
class Table:
    """Every cell is text, and numbers are already rounded."""

    header: list[str]
    """The columns' names."""
    rows: list[list[str]]
    """Each has a cell for each column."""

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
        return "r" if all(cell.lstrip("+-")[:1].isdigit() for cell in cells) else "l"


def _latex_row(cells: list[str]) -> str:
    return " & ".join(latex.escape(cell) for cell in cells) + r" \\"
