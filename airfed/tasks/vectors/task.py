"""Aggregating given numbers: sensor readings, or any vectors."""

import math
from dataclasses import fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor

from airfed.core import array_files, rng
from airfed.core.errors import BadKeyError, InputError
from airfed.core.memory import require_memory
from airfed.core.options import per_device
from airfed.core.paths import File
from airfed.phy.setup import Prior, Setup, State
from airfed.tasks.base import Readings, Task, Worker, Workload
from airfed.tasks.vectors.csv_file import NO_KEYS, CsvKeys, read_table
from airfed.tasks.vectors.weights_file import read_weights

CSV_SUFFIXES = (".csv", ".tsv", ".txt")
LARGEST = 1e30
CHECKED_STDS = 7
"""The function is checked for Gaussian readings up to so many standard deviations from their mean."""
QUADRATURE_POINTS = 16
"""They lie within those standard deviations."""
VALUE_BYTES = 12
"""A value is held as float64, and as the float32 that its device sends."""


class Vectors(Task):
    """Devices hold vectors, and the server wants a function of them, value by value."""

    kind: str = "vectors"
    keeps_estimates: ClassVar[bool] = True
    has_trials: ClassVar[bool] = True
    rival_keys: ClassVar[tuple[str, ...]] = ("weights", "weights_file")

    file: File | None = None
    """An `.npy` of `[devices, d]` or `[rounds, devices, d]`, or a CSV file with one row per device."""
    delimiter: Literal["auto", "comma", "semicolon", "tab"] = "auto"
    """What separates a CSV file's values."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """A CSV file's decimal mark. Stating it also allows thousands separators."""
    skip_lines: list[PositiveInt] = []
    """Lines of a CSV file that are no device's, such as numeric headings or totals. The first line is 1."""
    keep_lines: list[PositiveInt] = []
    """Lines that are devices', though they look like headings or totals."""
    skip_columns: list[PositiveInt] = []
    """Columns of a CSV file that hold no values, such as row numbers, notes or totals. The first column is 1."""
    keep_columns: list[PositiveInt] = []
    """Columns that hold values, though they look like row numbers or totals."""
    length: int = Field(1000, ge=1)
    """Without a file: how many Gaussian readings each device takes in a round."""
    mean: float = Field(0.0, ge=-LARGEST, le=LARGEST)
    """Of the readings."""
    std: float = Field(1.0, ge=0, le=LARGEST)
    """Of the readings."""
    function: Literal["mean", "weighted-sum", "geometric-mean", "rms", "polynomial"] = "mean"
    """What the server wants. `polynomial` is the weighted sum of a polynomial of each value."""
    weights: list[float] | None = None
    """One per device; 1 by default. The means normalise them, and the sums allow negative ones."""
    weights_file: File | None = None
    """An `.npy` of `[rounds, devices]`, for a mean whose weights change. A device with zero sits the round out."""
    coefficients: list[float] | None = Field(None, min_length=1)
    """Of the polynomial, from the constant term up."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.function == "polynomial") != (self.coefficients is not None):
            raise BadKeyError("coefficients", "they go with function: polynomial; give both or neither")
        if self.weights is not None and not any(self.weights):
            raise BadKeyError("weights", "all are zero; give at least one device a weight")
        if self.weights and min(self.weights) < 0 and not self._is_sum:
            raise BadKeyError("weights", f"a mean has no negative weight like {min(self.weights):g}; use weighted-sum")
        if self.weights_file and self.weights:
            raise BadKeyError("weights_file", "it and weights both weigh the devices; give only one")
        if self.weights_file and self._is_sum:
            raise BadKeyError("weights_file", f"it is for the means, and not for {self.function}; use weights")
        return self

    @model_validator(mode="after")
    def _csv_keys_apply(self) -> Self:
        keys = self._csv_keys
        if self.file is None or self.file.suffix.lower() not in CSV_SUFFIXES:
            for field in fields(CsvKeys):
                key = field.name
                if getattr(keys, key) != getattr(NO_KEYS, key):
                    raise BadKeyError(key, f"{getattr(self, key)} is for a CSV file; give one as file, or remove this")
        if both := keys.skip_lines & keys.keep_lines:
            raise BadKeyError("keep_lines", f"{min(both)} is in skip_lines too; take it out of one")
        if both := keys.skip_columns & keys.keep_columns:
            raise BadKeyError("keep_columns", f"{min(both)} is in skip_columns too; take it out of one")
        return self

    @property
    def _csv_keys(self) -> CsvKeys:
        return CsvKeys(
            delimiter=self.delimiter,
            decimal=self.decimal,
            skip_lines=frozenset(self.skip_lines),
            keep_lines=frozenset(self.keep_lines),
            skip_columns=frozenset(self.skip_columns),
            keep_columns=frozenset(self.keep_columns),
        )

    @property
    def _is_sum(self) -> bool:
        return self.function in ("weighted-sum", "polynomial")

    def _stored(self) -> np.ndarray:
        """The file's values, ``[devices, d]`` or ``[rounds, devices, d]``."""
        assert self.file
        path = self._access.locate(self.file)
        return _read(path, path.stat().st_mtime_ns, self._csv_keys)

    @cached_property
    def _stored_weights(self) -> np.ndarray:
        """``[rounds, devices]``."""
        assert self.weights_file
        return read_weights(self._access.locate(self.weights_file))

    def weights_in(self, round_: int) -> list[float] | None:
        return self._stored_weights[round_ - 1].tolist() if self.weights_file else None

    def defaults(self) -> dict[str, int]:
        if self.file is None:
            return {}
        shape = self._stored().shape
        keys = {"devices": shape[-2]}
        if len(shape) == 3:
            keys["rounds"] = shape[0]
        return keys

    def preload(self) -> None:
        if self.file is not None:
            self._stored()

    def survey(self, setup: Setup, rounds: int, signs: bool) -> Workload:
        weights = [abs(weight) for weight in per_device(self.weights or 1.0, setup.devices, "task.weights")]
        if self.weights_file:
            self._check_weights_file(setup, rounds)
        if signs and self.function != "mean":
            raise InputError(f"task.function: {self.function} needs a linear scheme, and this one returns only signs")
        if self.file is None:
            reach = CHECKED_STDS * self.std
            self._check_range(self.mean - reach, self.mean + reach, f"task.mean ± {CHECKED_STDS}·task.std")
            return Workload(self.length, weights)
        stored = self._stored()
        self._check_shape(stored, setup, rounds)
        self._check_values(stored)
        return Workload(stored.shape[-1], weights)

    def _check_weights_file(self, setup: Setup, rounds: int) -> None:
        stored = self._stored_weights
        if len(stored) < rounds or stored.shape[1] != setup.devices:
            raise InputError(
                f"task.weights_file: {self.weights_file} is {list(stored.shape)}; it needs a row for each of the "
                f"{rounds} rounds, and a column for each of the {setup.devices} devices"
            )

    def _check_shape(self, stored: np.ndarray, setup: Setup, rounds: int) -> None:
        if stored.shape[-2] != setup.devices:
            raise InputError(
                f"devices: {setup.devices}, but {self.file} has {stored.shape[-2]} rows; give it one row per device, "
                "or leave a CSV file's other lines out with task.skip_lines"
            )
        if stored.ndim == 3 and len(stored) < rounds:
            raise InputError(f"rounds: {rounds}, but {self.file} holds only {len(stored)}; lower it")

    def _check_values(self, stored: np.ndarray) -> None:
        low = float(stored.min())
        high = float(stored.max())
        # Written with "not", so that a NaN fails too.
        if not (abs(low) <= LARGEST and abs(high) <= LARGEST):
            place = np.argwhere(~(abs(stored) <= LARGEST))[0]
            value = stored[tuple(place)]
            raise InputError(f"{self.file}: {value} at {place.tolist()} is not finite, or is beyond ±{LARGEST:g}")
        self._check_range(low, high, str(self.file))

    def _check_range(self, low: float, high: float, origin: str) -> None:
        if self.function == "geometric-mean" and low <= 0:
            raise InputError(f"task.function: geometric-mean needs positive values, and {origin} reaches {low:g}")
        sent = self._preprocess(torch.tensor([low, high], dtype=torch.float64), device=0)
        if not sent.abs().max() <= LARGEST:
            raise InputError(f"task.function: {self.function} takes the values of {origin} beyond ±{LARGEST:g}")

    def prior(self) -> Prior | None:
        """The moments of what devices send for Gaussian readings, by Gauss-Hermite quadrature."""
        if self.file is not None:
            return None
        nodes, masses = map(torch.from_numpy, np.polynomial.hermite_e.hermegauss(QUADRATURE_POINTS))
        masses = masses / masses.sum()
        readings = self.mean + self.std * nodes
        devices = len(self.weights) if self.weights else 1  # Without weights, all devices are alike.
        sent = torch.stack([self._preprocess(readings, device) for device in range(devices)])
        mean = (sent @ masses).mean()
        variance = ((sent - mean).square() @ masses).mean()
        is_rounding = mean.abs() < 1e-12 * variance.sqrt()
        return Prior(0.0 if is_rounding else mean.item(), variance.sqrt().item())

    def worker(self, setup: Setup, device: int) -> Worker:
        if self.file is None:
            return self._gaussian_worker(setup.seed, device)
        return self._file_worker(device)

    def trial(self, setup: Setup) -> Readings:
        """Each trial draws its own Gaussian readings, and all have a file's."""
        has_negative_weights = self.weights is not None and min(self.weights) < 0
        signs = torch.tensor(self.weights).sign()[:, None] if has_negative_weights else None

        def readings(round_: int, trial: Tensor, random: torch.Generator) -> Tensor:
            if self.file is None:
                shape = (setup.devices, self.length)
                sent = self._function_of(rng.normal(shape, random, self.mean, self.std))
            else:
                stored = self._stored()
                values = torch.from_numpy((stored if stored.ndim == 2 else stored[round_ - 1]).astype(np.float64))
                sent = self._function_of(values).float() + torch.zeros_like(trial)  # A copy for each trial.
            return sent if signs is None else sent * signs

        return readings

    def _gaussian_worker(self, seed: int, device: int) -> Worker:
        def measure(round_: int, model: Tensor | None, state: State) -> Tensor:
            random = rng.generator(seed, "readings", round_, device)
            readings = torch.normal(self.mean, self.std, (self.length,), generator=random)
            return self._preprocess(readings, device)

        return measure

    def _file_worker(self, device: int) -> Worker:
        stored = self._stored()

        @lru_cache(maxsize=1)  # A file without rounds has the same row for each.
        def sent(*index: int) -> Tensor:
            values = torch.from_numpy(stored[index].astype(np.float64))
            return self._preprocess(values, device).float()

        def look_up(round_: int, model: Tensor | None, state: State) -> Tensor:
            if stored.ndim == 2:
                return sent(device)
            return sent(round_ - 1, device)

        return look_up

    def _preprocess(self, values: Tensor, device: int) -> Tensor:
        """What a device sends, so that `result` of the weighted mean is the function."""
        sent = self._function_of(values)
        return -sent if self.weights and self.weights[device] < 0 else sent  # The link knows only the weights' sizes.

    def _function_of(self, values: Tensor) -> Tensor:
        match self.function:
            case "geometric-mean":
                return values.log()
            case "rms":
                return values.square()
            case "polynomial":
                powers = values[..., None] ** torch.arange(len(self.coefficients or ()))
                return powers @ torch.tensor(self.coefficients, dtype=values.dtype)
        return values

    def result(self, setup: Setup, mean: Tensor) -> Tensor:
        match self.function:
            case "geometric-mean":
                return mean.exp()
            case "rms":
                return mean.clamp(min=0).sqrt()  # Of all possible mean squares, zero is nearest to a negative estimate.
        return mean * self.gain(setup) if self._is_sum else mean

    def gain(self, setup: Setup) -> float:
        if self._is_sum:
            return sum(map(abs, self.weights)) if self.weights else setup.devices
        return 1.0 if self.function == "mean" else math.nan


@lru_cache(maxsize=1)
def _read(path: Path, modified: int, keys: CsvKeys) -> np.ndarray:
    """``modified`` only makes the cache read a file anew once it has changed."""
    if path.suffix.lower() in CSV_SUFFIXES:
        return read_table(path, keys)
    return _map_npy(path)


def _map_npy(path: Path) -> np.ndarray:
    try:
        header = array_files.npy_header(path)
        if header.dtype.kind == "c" or len(header.shape) not in (2, 3):
            raise InputError(f"it holds {header}; it must be real numbers, [devices, d] or [rounds, devices, d]")
        # The file is mapped, so only one round is in memory.
        one_round = math.prod(header.shape[-2:])
        require_memory(VALUE_BYTES * one_round, f"a round of {header}", "use fewer devices or values")
        return np.lib.format.open_memmap(path, "r")
    except InputError as error:
        raise InputError(f"task.file: {path}: {error}") from error
    except array_files.READ_ERRORS as error:
        raise InputError(
            f"task.file: {path} is not an .npy file of numbers, and its name does not end in .csv: {error}"
        ) from error
