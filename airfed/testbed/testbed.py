"""The physical layer as one call in a training loop."""

import math
import os
import re
import threading
import warnings
import weakref
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from airfed.core import process
from airfed.core.errors import InputError, RunError
from airfed.core.progress import Progress, quiet
from airfed.orchestrator import loading, running
from airfed.orchestrator.cluster.listen import Listen
from airfed.orchestrator.given import Given
from airfed.orchestrator.metrics.columns import is_standard
from airfed.results import folders
from airfed.results.records import Event, RoundRecord
from airfed.results.result import Result
from airfed.tasks import External
from airfed.testbed import forms, keys
from airfed.testbed.packer import Packer
from airfed.testbed.session import Session
from airfed.testbed.updates import Updates

METRIC_NAME = re.compile(r"[^\W\d]\w*")
SHARED_MEMORY = (
    "several devices' updates are the very same tensors, so all hold the last one's values; a state dict shares its "
    "memory with its model, so use copy.deepcopy"
)


class Testbed:
    """A scenario's scheme, channel and radios, for a training loop of your own.

    The nodes start in the first call of `aggregate`. They end with the ``with`` block, with `close`, or when the
    testbed is deleted or the program ends.

    Args:
        scenario: A file, a built-in name or a dictionary of keys. Your loop takes the place of its task and rounds.
        overrides: Values by key path, as with ``--set``: ``{"channel.snr_db": 0}``.
        in_process: Run all nodes in this process. The results are the same.
        out: The result folder. By default there is none.
        report: Write ``report.html`` there at the end, which takes a few seconds.
        sign_step: The size that each value of the estimate gets if the scheme returns only signs.
        listen: Wait for nodes on other hosts.
        progress: Called with what the first call is waiting for, the steps done and their total.

    Raises:
        InputError: The scenario or the folder cannot be used.
    """

    __test__ = False  # pytest would take it for a test by its name.

    def __init__(
        self,
        scenario: loading.Source,
        overrides: Mapping[str, Any] | None = None,
        in_process: bool = False,
        out: str | os.PathLike[str] | None = None,
        *,
        report: bool = True,
        sign_step: float | None = None,
        listen: Listen | None = None,
        progress: Progress = quiet,
    ) -> None:
        folder = None if out is None else Path(out).resolve()
        self._keys = keys.stated_keys(scenario, overrides)
        with process.borrowed():  # Loading runs the files that the scenario names.
            self._scenario = loading.load(self._keys)
        keys.check(self._scenario, has_folder=folder is not None)
        running.check_listen(listen, self._scenario, in_process)
        if folder and not folders.is_unused(folder):
            raise InputError(f"out: {folder} is not empty, and nothing is overwritten; choose another")
        if sign_step is not None and not 0 < sign_step < math.inf:
            raise InputError(f"sign_step: {sign_step} is no step; give a positive number")
        assert isinstance(self._scenario.task, External)
        self._task = self._scenario.task
        self._sign_step = sign_step
        self._packer: Packer | None = None
        self._lock = threading.Lock()
        self._session = Session(in_process, folder, report, listen, progress)
        placement = self._scenario.placement
        is_counted = "devices" in self._keys or (placement and placement.defaults())
        self.devices: int | None = self._scenario.devices if is_counted else None
        """How many there are, once the scenario or the first call has said."""
        self.metrics: dict[str, float] = {}
        """The latest round's row of ``metrics.csv``. A missing value is NaN."""
        self.events: list[Event] = []
        """What happened in the latest round. Each has a node, an event and a detail."""

    def aggregate(
        self, updates: Any, weights: Any = None, *, devices: Iterable[int] | None = None, start: Any = None
    ) -> Any:
        """Send one round's updates, and give the estimate of their weighted mean in the form of one of them.

        Integers stay off the air. An update that is not finite is left out, and if no device is heard the estimate
        is zeros, or a copy of ``start``. Both give a `RuntimeWarning`.

        Args:
            updates: An array or tensor of ``[devices, ...]``, or for each device an array, a list of arrays or a
                state dict. They may be NumPy's, PyTorch's or TensorFlow's. A device that is absent has None.
            weights: One for each update, in any unit; by default they are equal. A device with zero is absent.
            devices: Whose updates these are, counted from 0, if not those of all devices in their order.
            start: The model that the devices trained from. The updates are then their trained models, of which only
                the changes travel, and the estimate is the new model.

        Raises:
            InputError: An argument cannot be used, and no round was played; or in the first call the scenario cannot.
            RunError: A node failed, or no update is finite. The testbed is then closed, and its rounds are kept.
        """
        with self._lock, process.borrowed(generators=self._session.may_draw):
            self._check_open()
            given = Updates(updates, weights, devices, self.devices, self._task.weights)
            origin = None if start is None else forms.arrays_of(start)
            packer = self._packer.fitting(given, origin) if self._packer else self._first_packer(given, origin)
            try:
                if self._packer is None:
                    self._open(given.count, packer.layout.length)
                elif packer.layout.length > self._packer.layout.length:
                    self._session.lengthen(packer.layout.length)
                self._packer = packer
                record = self._session.play(Given(given.weights, partial(packer.vectors, given, origin)))
                estimate = record.estimate
                if estimate is not None and self._scenario.scheme.signs:
                    estimate = estimate * (self._sign_step or 1)
                result = packer.result(given, origin, estimate)
            except BaseException as error:
                self._session.close(error)  # A round that was cut short leaves the nodes in no known state.
                raise
            self.metrics = dict.fromkeys(self._columns, math.nan) | record.metrics
            self.events = record.events
        if record.checkpoint.round == 1 and packer.share_memory(given):
            warnings.warn(SHARED_MEMORY, RuntimeWarning, stacklevel=2)
        for text in self._surprises(record):
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        return result

    def _check_open(self) -> None:
        if self._session.is_closed:
            raise RunError("this Testbed is closed; make a new one")

    def _first_packer(self, given: Updates, start: forms.Arrays | None) -> Packer:
        packer = Packer(given, start, self._task.also_send)
        if self._task.length not in (None, packer.layout.length):
            raise InputError(f"task.length: {self._task.length}, but an update has {packer.layout.length}; remove it")
        return packer

    def _open(self, devices: int, length: int) -> None:
        self._scenario = loading.load(self._keys, {"devices": devices, "task.length": length})
        self._columns = self._scenario.columns
        self._session.open(self._scenario)
        weakref.finalize(self, self._session.close)
        self.devices = devices

    def _surprises(self, record: RoundRecord) -> Iterable[str]:
        """The ways in which the estimate is not what the caller may take it for."""
        round_ = record.checkpoint.round
        scheme = self._scenario.scheme
        if left_out := [event.node for event in record.events if event.event == "left out"]:
            yield f"round {round_} left out {', '.join(left_out)}, whose update is not finite"
        if record.estimate is None:
            yield f"no device was heard in round {round_}, so its estimate is that of no change"
        if round_ == 1 and scheme.signs and self._sign_step is None:
            yield f"{scheme.kind} returns only signs, ±1; give the Testbed a sign_step, by which it multiplies them"

    def log(self, **metrics: float) -> None:
        """Add your own metrics to the latest round, as in ``air.log(accuracy=0.9)``. They count as the task's."""
        with self._lock:
            self._check_open()
            if not self.metrics:
                raise InputError("log: metrics belong to the latest round, and there is none yet; aggregate first")
            self.metrics |= {name: self._checked_metric(name, value) for name, value in metrics.items()}
            if self._session.writer:
                self._session.writer.amend(self.metrics)

    def _checked_metric(self, name: str, value: Any) -> float:
        if name in self._columns or is_standard(name):
            raise InputError(f"log: airfed uses the name {name} itself; choose another")
        if not METRIC_NAME.fullmatch(name):
            raise InputError(f"log: {name!r} cannot name a column; use letters, digits and _, and no digit first")
        try:
            return float(forms.to_numpy(value).item())
        except (TypeError, ValueError):
            raise InputError(f"log: {name} is {value!r:.80}; give one real number") from None

    @property
    def result(self) -> Result | None:
        """The folder ``out``, once the testbed has played a round and is closed."""
        return self._session.result

    def close(self) -> Result | None:
        """End the nodes, finish the folder and give `result`. It may be called again."""
        self._session.close()
        return self.result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._session.close(error)
