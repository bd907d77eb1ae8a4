"""Pictures of a run's devices: where they were, their links, and what they spent."""

import math
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from airfed.results.figures.line_chart import COLOURS, Chart, Line
from airfed.results.figures.saving import Drawing
from airfed.results.report.page import Picture
from airfed.results.report.site_map import has_map, site_map
from airfed.results.result import Result
from airfed.results.snapshot import Snapshot, link_levels

SHOWN_DEVICES = 5
MOST_SHOWN_ROUNDS = 2000
MOST_BARS = 100
"""With more devices, a histogram takes the place of a bar for each."""
SAME_DB = 0.1
"""Powers that differ by less count as equal."""
SAME_ENERGY = 0.1
"""Energies within this share of the largest count as equal."""


def device_drawings(result: Result, snapshot: Snapshot | None) -> Iterator[Drawing]:
    """Only what differs between the devices, or between the rounds."""
    if has_map(result):
        yield site_map(result)
    figures = result.devices
    if not np.isfinite(figures).any():
        return
    energies, true_powers, calibrated_powers = np.moveaxis(figures, -1, 0)
    are_known = np.isfinite(true_powers).any()
    transmit_power = result.scenario["power"]
    label, levels_db = link_levels(true_powers if are_known else calibrated_powers, snapshot, transmit_power)
    calibrated_db = link_levels(calibrated_powers, snapshot, transmit_power).values_db
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A device may never have sent.
        typical_db = np.nanmedian(levels_db, 0)
        do_differ = np.nanmax(typical_db) - np.nanmin(typical_db) > SAME_DB
        do_change = (abs(levels_db - typical_db) > SAME_DB).any()
    if do_differ:
        yield _of_each("links", "The devices' links", label, typical_db)
    if do_change:
        yield _drift(label, levels_db, calibrated_db)
    mean_energies = np.nan_to_num(energies).mean(0, np.float64)  # A round that a device sits out costs it nothing.
    # Of several trials, the file has only the first.
    if result.trials == 1 and np.ptp(mean_energies) > SAME_ENERGY * mean_energies.max():
        yield _of_each("power", "The devices' mean energies", "Payload energy per round", mean_energies)


def device_lines(values: np.ndarray) -> list[Line]:
    """For the first devices of ``[rounds, devices]`` that have values, in the rounds in which they do."""
    lines = []
    for device in np.flatnonzero(np.isfinite(values).any(0))[:SHOWN_DEVICES]:
        known = np.flatnonzero(np.isfinite(values[:, device]))
        shown = known[:: math.ceil(len(known) / MOST_SHOWN_ROUNDS)]
        lines.append(Line(f"device-{device}", shown + 1, values[shown, device], marked=False))
    return lines


def _drift(label: str, levels_db: np.ndarray, calibrated_db: np.ndarray) -> Picture:
    """Both are ``[rounds, devices]``."""
    lines = device_lines(levels_db)
    calibrated = device_lines(np.where(np.isfinite(levels_db), calibrated_db, np.nan))
    is_stale = bool((abs(levels_db - calibrated_db) > SAME_DB).any())
    title = "Links over the rounds, and pale as calibrated" if is_stale else "Links over the rounds"

    def draw(axes: Axes) -> None:
        Chart("", "", "Round", label, lines).draw(axes)
        for line, colour in zip(calibrated if is_stale else [], COLOURS, strict=False):
            axes.step(line.x, line.y, where="mid", color=colour, linewidth=2.5, alpha=0.25)

    rows: list[tuple[object, ...]] = [("Device", "Round", label, "As calibrated (dB)")]
    for line, own in zip(lines, calibrated, strict=True):
        rows += [(line.label, *point) for point in zip(line.x, line.y, own.y, strict=True)]
    return Picture("drift", title, draw, rows)


def _of_each(name: str, title: str, label: str, values: np.ndarray) -> Picture:
    draw = _bars if len(values) <= MOST_BARS else _histogram
    return Picture(name, title, partial(draw, label, values), [("Device", label), *enumerate(values.tolist())])


def _bars(label: str, values: np.ndarray, axes: Axes) -> None:
    axes.bar(np.arange(len(values)), values, color=COLOURS[0])
    axes.set(xlabel="Device", ylabel=label)
    axes.locator_params("x", integer=True)
    axes.grid(axis="y", alpha=0.25)


def _histogram(label: str, values: np.ndarray, axes: Axes) -> None:
    axes.hist(values[np.isfinite(values)], bins=40, color=COLOURS[0])
    axes.set(xlabel=label, ylabel="Devices")
