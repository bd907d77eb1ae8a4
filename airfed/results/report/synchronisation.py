"""What the devices found of their timing and carrier, in a run with ``csi: estimated``."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from airfed.results import wording
from airfed.results.figures.line_chart import Chart
from airfed.results.report.devices import device_lines
from airfed.results.report.page import Section
from airfed.results.result import Result
from airfed.results.table import Table

TITLE = "Timing and carrier"
LISTED_DEVICES = 16
TEXT = (
    "Each device estimates its offsets from the server's beacon. The server measures the timing advance, by which a "
    "device sends early. The table has the latest estimates."
)


def synchronisation_section(result: Result) -> Section:
    path = result.folder / "sync.npy"
    estimates = np.load(path) if path.exists() else np.empty((0, 0, 0))
    if not np.isfinite(estimates).any():
        return Section(TITLE)
    text = TEXT
    if estimates.shape[1] > LISTED_DEVICES:
        text += " Those of all devices are in sync.npy."
    return Section(TITLE, text, drawings=list(_charts(result, estimates)), tables=[_table(result, estimates)])


def _charts(result: Result, estimates: np.ndarray) -> Iterator[Chart]:
    """Each device's own offset is taken off, since it would hide how the estimates move."""
    timing_offsets, carrier_offsets, _ = np.moveaxis(estimates, -1, 0)
    microseconds = timing_offsets / result.scenario["ofdm"]["sample_rate"] * 1e6
    timing = [replace(line, y=line.y - line.y[0]) for line in device_lines(microseconds)]
    if any(line.y.any() for line in timing):
        yield Chart("timing", "Timing estimates", "Round", "Change since the first (µs)", timing)
    carrier = [replace(line, y=line.y - np.median(line.y)) for line in device_lines(carrier_offsets)]
    if any(line.y.any() for line in carrier):
        yield Chart("carrier", "Carrier estimates", "Round", "Deviation from the median (Hz)", carrier)


def _table(result: Result, estimates: np.ndarray) -> Table:
    header = ["Device", "Carrier offset", "Timing offset", "Timing advance"]
    if result.scenario["radio"]["kind"] != "emulator":
        header.remove("Timing offset")  # Each real radio's clock starts anywhere.
    rows = []
    for device in range(min(estimates.shape[1], LISTED_DEVICES)):
        cells = {"Device": f"device-{device}"} | _latest(estimates[:, device], result.scenario["ofdm"])
        rows.append([cells.get(name, "") for name in header])
    return Table(header, rows)


def _latest(estimates: np.ndarray, ofdm: dict[str, float]) -> dict[str, str]:
    """One device's cells, from ``[rounds, 3]``."""
    heard = estimates[np.isfinite(estimates[:, 0])]
    if not len(heard):
        return {"Carrier offset": "heard no beacon"}
    timing_offset, carrier_offset, advance = heard[-1]
    ppm = carrier_offset / ofdm["carrier"] * 1e6
    return {
        "Carrier offset": f"{wording.quantity(carrier_offset, 'Hz')} ({ppm:z.2f} ppm)",
        "Timing offset": wording.quantity(timing_offset / ofdm["sample_rate"], "s"),
        "Timing advance": wording.counted(advance, "sample") if math.isfinite(advance) else "not found",
    }
