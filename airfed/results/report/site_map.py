"""A map of where a run's devices were."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from airfed.phy.setup import Setup
from airfed.phy.site.placement import Disc, Placement
from airfed.results.figures.line_chart import COLOURS
from airfed.results.report.page import Picture
from airfed.results.result import Result

TRACK_POINTS = 200
MOST_TRACKS = 100
MOST_LABELS = 30
MANY_DEVICES = 500


def has_map(result: Result) -> bool:
    """A placement of the user's own is not drawn, since reading a result runs none of the code that it names."""
    keys = result.scenario.get("placement")
    return keys is not None and keys["kind"] in Placement.kinds and "time" in result.metrics


def site_map(result: Result) -> Picture:
    scenario = result.scenario
    placement = Placement.choose(scenario["placement"])
    tracks = placement.tracks(Setup(seed=scenario["seed"], devices=scenario["devices"]))
    seconds = np.linspace(0, result.metrics["time"][-1], TRACK_POINTS if placement.moves else 1)
    places = np.array([tracks.places(second).numpy() for second in seconds])
    rows: list[tuple[object, ...]] = [("Device", "Time (s)", "x (m)", "y (m)")]
    for device, track in enumerate(places.T[:MOST_TRACKS] if placement.moves else places.T):
        rows += [(device, second, place.real, place.imag) for second, place in zip(seconds, track, strict=True)]
    return Picture("map", "Where the devices are", partial(_draw, placement, places), rows)


def _draw(placement: Placement, places: np.ndarray, axes: Axes) -> None:
    """From ``[times, devices]``."""
    starts = places[0]
    tracks = places[:, :MOST_TRACKS]
    if isinstance(placement, Disc):
        axes.add_patch(Circle((0, 0), placement.radius, fill=False, color="0.7"))
    axes.plot(tracks.real, tracks.imag, color=COLOURS[0], linewidth=0.8, alpha=0.4)
    size = 5 if len(starts) <= MANY_DEVICES else 1.5
    label = "Start" if placement.moves else "Device"
    axes.plot(starts.real, starts.imag, "o", color=COLOURS[0], markersize=size, markeredgewidth=0, label=label)
    axes.plot(0, 0, "k^", markersize=8, label="Server")
    if len(starts) <= MOST_LABELS:
        for device, start in enumerate(starts):
            axes.annotate(str(device), (start.real, start.imag), xytext=(3, 3), textcoords="offset points", fontsize=8)
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(fontsize=8, loc="upper right")
