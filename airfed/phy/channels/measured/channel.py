"""The channel whose paths come from a file, and its keys."""

from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from airfed.core import array_files
from airfed.core.errors import BadKeyError, InputError
from airfed.core.paths import File
from airfed.phy.channels.measured import as_paths, formats
from airfed.phy.channels.measured.choice import Choice
from airfed.phy.channels.measured.responses import Responses
from airfed.phy.channels.taps import Paths, TapChannel
from airfed.phy.ofdm import Ofdm
from airfed.phy.setup import Setup
from airfed.phy.window import Csi

READ_ERRORS = (*array_files.READ_ERRORS, LookupError, OverflowError)
"""A damaged MATLAB file may also lack an entry that its layout has, or state an absurd size."""


class Measured(TapChannel):
    """Impulse responses from a file, measured or ray traced."""

    kind: str = "file"
    file: File
    """An `.npy` of taps at the sample rate; an `.npz` with path gains `a` and delays `tau` in seconds, also as Sionna
    gives them; or a `.mat` file with those, or from QuaDRiGa or DeepMIMO."""
    normalize: bool = False
    """Scale all links by one factor, so that the mean power of those with a path is 1."""
    users: list[NonNegativeInt] | Literal["random"] | None = None
    """Which of the file's users the devices are, counted from 0; by default all. With `random`, the seed draws them
    from those who have a path."""
    base_station: NonNegativeInt | None = None
    """Which of the file's base stations the server is, counted from 0, if it has several."""
    direction: Literal["uplink", "downlink"] | None = None
    """Whether the file's base stations are its receivers or its transmitters, if its shape does not tell."""
    device_antenna: NonNegativeInt | None = None
    """Which of a user's antennas a device has, counted from 0, if the file has several."""
    drop: NonNegativeInt | None = None
    """Which example to take from a batch of one of Sionna's system-level models, counted from 0."""
    time_step: float | None = Field(None, gt=0)
    """Seconds between the file's time steps, if its paths change."""
    snapshot: NonNegativeInt | None = None
    """In place of `time_step`: the one step to hold for the whole run, counted from 0."""
    extrapolate: bool = False
    """Let the run outlast the file's steps: each path then keeps its last strength, Doppler shift and delay. Paths that
    only turn at a constant rate, as Sionna RT's do, always go on."""

    @model_validator(mode="after")
    def _moves_or_holds(self) -> Self:
        if self.time_step is not None and self.snapshot is not None:
            raise BadKeyError("snapshot", "it holds one step, and time_step plays them all; give only one")
        if self.extrapolate and self.time_step is None:
            raise BadKeyError("extrapolate", "it has no effect without time_step; give that, or remove it")
        return self

    def check(self, setup: Setup, csi: Csi) -> None:
        if self._placement:
            raise InputError("placement: a file's links have their places already; remove it")
        if self.normalize and self._budget_noise is not None and not (self.path_loss or self.gains_db):
            raise InputError("channel.normalize: a link_budget needs the file's absolute gains; remove it")
        super().check(setup, csi)

    @property
    def _has_own_loss(self) -> bool:
        return not self.normalize

    def paths(self, setup: Setup) -> Paths:
        if isinstance(self.users, list) and len(self.users) != setup.devices:
            raise InputError(f"channel.users: {len(self.users)} users for {setup.devices} devices; give one per device")
        choice = Choice(
            devices=setup.devices,
            antennas=setup.antennas,
            seed=setup.seed if self.users == "random" else 0,
            users=tuple(self.users) if isinstance(self.users, list) else self.users,
            base_station=self.base_station,
            direction=self.direction,
            device_antenna=self.device_antenna,
            drop=self.drop,
            snapshot=self.snapshot,
        )
        path = self._access.locate(self.file)
        status = path.stat()
        version = (status.st_mtime_ns, status.st_size)
        try:
            return _paths(path, version, choice, self.normalize, self.time_step, self.extrapolate, setup.ofdm)
        except InputError as error:
            raise InputError(f"channel.file: {self.file}: {error}") from error


@lru_cache(maxsize=1)
def _paths(
    path: Path,
    version: tuple[int, int],
    choice: Choice,
    normalize: bool,
    time_step: float | None,
    extrapolate: bool,
    ofdm: Ofdm,
) -> Paths:
    """``version`` only makes the cache read a file anew once it has changed."""
    responses = _read(path, choice, ofdm.sample_rate)
    if normalize:
        responses = responses.normalized()
    if time_step is not None and responses.steps == 1:
        raise InputError("it has one time step; remove channel.time_step")
    if not responses.change():
        return as_paths.still(responses, ofdm)
    if time_step is None:
        raise InputError(
            f"it has {responses.steps} time steps; give the seconds between them as channel.time_step, or hold one "
            "with channel.snapshot"
        )
    return as_paths.moving(responses, time_step, extrapolate, ofdm)


def _read(path: Path, choice: Choice, sample_rate: float) -> Responses:
    try:
        with formats.opened(path, choice.direction, sample_rate) as site:
            return choice.responses(site)
    except InputError:
        raise
    except READ_ERRORS as error:
        raise InputError(
            f"it is damaged, or is not an .npy of taps, an .npz with a and tau or a .mat file ({error}); save it again"
        ) from error
