"""Each device's state in the latest round, and its link."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from airfed.results import wording
from airfed.results.snapshot import Snapshot, link_levels
from airfed.results.watch.events import EventLog
from airfed.results.watch.files import last_rows
from airfed.results.watch.view import Listing, Paging, Row

MOST_ROUNDS = 50
MOST_FIGURES = 50_000
"""A device that sat the latest round out is looked for in earlier ones, up to so many rounds times devices."""
ORDINARY = ("sent", "idle", "present")


class Devices:
    """As they are after a round."""

    def __init__(self, folder: Path, scenario: Mapping[str, Any], round_: int) -> None:
        self.scenario = scenario
        self.round = round_
        count = max(1, min(MOST_ROUNDS, MOST_FIGURES // scenario["devices"]))
        figures = last_rows(folder / "devices.npy", round_, count)
        energies, true_powers, calibrated_powers = np.moveaxis(figures, -1, 0)
        self.has_sent = np.isfinite(energies[-1])
        self.powers = _last_known(true_powers if np.isfinite(true_powers).any() else calibrated_powers)
        self.carrier_offsets = None
        if (folder / "sync.npy").exists():
            _, carrier_offsets, _ = np.moveaxis(last_rows(folder / "sync.npy", round_, count), -1, 0)
            self.carrier_offsets = _last_known(carrier_offsets)

    def states(self, events: EventLog, resumed_after: int, any_heard: bool) -> list[str]:
        """A resumed run begins with all its devices, and a scheme that uses no air does not say who has sent."""
        silent = "present" if any_heard and not self.has_sent.any() else "idle"
        states = ["sent" if has_sent else silent for has_sent in self.has_sent.tolist()]
        for device, happened in events.latest.items():
            if happened.round >= self.round and not self.has_sent[device]:
                states[device] = happened.event
        for device, round_ in events.lost.items():
            has_sent_since = round_ < self.round and self.has_sent[device]
            if round_ > resumed_after and not has_sent_since:
                states[device] = "lost"
        return states

    def listing(self, states: list[str], snapshot: Snapshot | None, page: int) -> Listing:
        """Lost devices come first."""
        levels = link_levels(self.powers, snapshot, self.scenario["power"])
        columns = {levels.name: levels.values_db, "Carrier offset (Hz)": self.carrier_offsets}
        shown = {name: values for name, values in columns.items() if values is not None and np.isfinite(values).any()}
        order = sorted(range(len(states)), key=lambda device: states[device] != "lost")
        paging = Paging.of(page, len(order))
        rows = []
        for device in order[paging.rows]:
            cells = [f"device-{device}", states[device], *(_cell(values[device]) for values in shown.values())]
            rows.append(Row(cells, trouble=states[device] not in ORDINARY))
        counts = wording.listed([f"{count:,} {state}" for state, count in Counter(states).most_common()])
        text = f"In round {self.round:,}: {counts}."
        return Listing(text, ["Device", "State", *shown], rows, paging.page, paging.pages)


def _last_known(values: np.ndarray) -> np.ndarray:
    """Of each device in ``[rounds, devices]``."""
    newest_first = values[::-1]
    return newest_first[np.isfinite(newest_first).argmax(0), np.arange(values.shape[1])]


def _cell(value: float) -> str:
    return f"{value:z,.1f}" if math.isfinite(value) else ""
