"""What the page asks for, and what it is sent. The page shows every string as text."""

import math
from dataclasses import dataclass, field

import msgspec
import numpy as np

from airfed.results.wording import Fact

PAGE_ROWS = 25


class Choice(msgspec.Struct):
    """What the reader has clicked on."""

    run: int | None = None
    """The number of a sweep's run; by default one that is under way."""
    runs_page: int | None = None
    """By default that of the run."""
    devices_page: int = 0


@dataclass
class Curve:
    label: str
    x: list[float]
    y: list[float]
    dashed: bool = False

    @classmethod
    def of(cls, label: str, x: np.ndarray, y: np.ndarray, dashed: bool = False) -> "Curve":
        """Without the points that have no value."""
        known = np.isfinite(x) & np.isfinite(y)
        return cls(label, x[known].tolist(), y[known].tolist(), dashed)


@dataclass
class Plot:
    title: str
    x_label: str
    curves: list[Curve]
    log_y: bool = False


@dataclass
class Row:
    cells: list[str]
    trouble: bool = False
    run: int | None = None
    """The sweep's run that a click on it shows."""


@dataclass
class Listing:
    """One page of a table."""

    text: str
    header: list[str]
    rows: list[Row]
    page: int = 0
    pages: int = 1


@dataclass
class Paging:
    page: int
    pages: int
    rows: slice

    @classmethod
    def of(cls, wanted: int, rows: int) -> "Paging":
        """The page that is nearest to the one wanted."""
        pages = max(1, math.ceil(rows / PAGE_ROWS))
        page = min(max(wanted, 0), pages - 1)
        return cls(page, pages, slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS))

    @staticmethod
    def page_of(row: int) -> int:
        return row // PAGE_ROWS


@dataclass
class Head:
    title: str
    status: str
    text: list[str] = field(default_factory=list)
    """Paragraphs."""
    progress: float | None = None
    """From 0 to 1, if the end is known."""


@dataclass
class RunView:
    head: Head
    facts: list[Fact] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    devices: Listing | None = None
    events: Listing | None = None
    behind: bool = False
    """Whether there is more to read already."""


@dataclass
class SweepView:
    head: Head
    runs: Listing
    shown: int
    behind: bool


@dataclass
class View:
    run: RunView | None = None
    sweep: SweepView | None = None
