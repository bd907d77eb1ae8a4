"""Following a folder, which may come to hold a run or a sweep."""

import csv
from pathlib import Path

from airfed.results import wording
from airfed.results.watch.described import read_sweep
from airfed.results.watch.files import Cached, ReplacedError
from airfed.results.watch.run import RunWatcher
from airfed.results.watch.sweep import SweepWatcher
from airfed.results.watch.view import Choice, Head, RunView, View

UNREADABLE = (OSError, ValueError, LookupError, TypeError, csv.Error, ReplacedError)
"""What a folder can cause that is being copied or removed, or is not airfed's."""


class FolderWatcher:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.title = wording.path_text(folder.name)
        self._forget()

    def _forget(self) -> None:
        self.run = RunWatcher(self.folder)
        self.sweep = Cached(self.folder / "sweep.json", lambda path: SweepWatcher(self.folder, read_sweep(path)))

    def view(self, choice: Choice) -> View:
        try:
            if self.sweep.path.exists():
                return self.sweep.content().view(self.title, choice)
            return View(self.run.view(self.title, choice.devices_page))
        except UNREADABLE as error:
            self._forget()
            text = f"Its files cannot be read now: {type(error).__name__}: {error}"
            return View(RunView(Head(self.title, "unreadable", [text])))
