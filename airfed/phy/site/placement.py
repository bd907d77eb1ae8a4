"""Where the devices are, and how they move. A place or a velocity is the complex number x + jy, the server is at 0."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core import rng
from airfed.core.components import Component
from airfed.core.errors import BadKeyError, InputError
from airfed.phy.setup import Setup

SPEED_OF_LIGHT = 299_792_458.0
Point = tuple[float, float]


class Tracks(NamedTuple):
    """Of all devices. Each tensor is ``[devices]`` in double precision."""

    places: Callable[[float], Tensor]
    """Takes seconds, and gives metres."""
    velocities: Tensor
    """At the start, in metres per second."""
    height: float
    min_distance: float

    def distances(self, seconds: float) -> Tensor:
        """From the server's antennas."""
        on_ground = self.places(seconds).abs().clamp(min=self.min_distance)
        return (on_ground.square() + self.height**2).sqrt()


class Placement(Component):
    """Where the devices are, in metres from the server. It takes the place of `channel.path_loss.distances`."""

    family: ClassVar[str] = "placement"
    default_kind: ClassVar[str] = "disc"

    height: float = Field(0.0, ge=0, le=1e8)
    """Of the server's antennas above the devices."""

    def defaults(self) -> dict[str, int]:
        """Top-level keys that follow from it, unless the scenario gives them."""
        return {}

    @property
    @abstractmethod
    def moves(self) -> bool:
        """Whether any device does."""

    @abstractmethod
    def starts(self, seed: int, devices: Sequence[int]) -> Tensor:
        """Where some devices are at first."""

    @abstractmethod
    def tracks(self, setup: Setup) -> Tracks: ...

    def bearings(self, seed: int, devices: Sequence[int]) -> Tensor:
        """At the start, in radians from the x axis, which the server's line of antennas faces."""
        return self.starts(seed, devices).angle().float()


class Disc(Placement):
    """Devices are dropped evenly over a disc about the server, anew for each seed."""

    kind: str = "disc"
    radius: float = Field(100.0, gt=0, le=1e8)
    """Metres."""
    min_distance: float = Field(10.0, gt=0)
    """No device is dropped nearer, and one that passes nearer counts as this far away."""
    speed: float = Field(0.0, ge=0, le=1e5)
    """Metres per second. Each device goes straight in a random direction, and bounces off the rim."""

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.min_distance > self.radius:
            raise BadKeyError("min_distance", f"{self.min_distance:g} m is beyond the radius; lower it")
        return self

    @property
    def moves(self) -> bool:
        return self.speed > 0

    def starts(self, seed: int, devices: Sequence[int]) -> Tensor:
        area_shares = _draws(seed, "area share", devices).abs()
        distances = (self.min_distance**2 + area_shares * (self.radius**2 - self.min_distance**2)).sqrt()
        return torch.polar(distances, math.pi * _draws(seed, "bearing", devices))

    def tracks(self, setup: Setup) -> Tracks:
        starts = self.starts(setup.seed, range(setup.devices))
        headings = torch.exp(1j * math.pi * _draws(setup.seed, "heading", range(setup.devices)))

        # A device runs along chords that are all alike, each turned from the one before by the same angle.
        along, across = torch.view_as_real(starts / headings).unbind(1)
        half_chord = (self.radius**2 - across.square()).clamp(min=1e-12).sqrt()
        turn = (torch.complex(half_chord, across) / torch.complex(-half_chord, across)).angle()

        def places(seconds: float) -> Tensor:
            travelled = along + self.speed * seconds
            bounces = ((travelled + half_chord) / (2 * half_chord)).floor()
            on_chord = torch.complex(travelled - 2 * half_chord * bounces, across)
            return on_chord * headings * torch.exp(1j * turn * bounces)

        return Tracks(places, self.speed * headings, self.height, self.min_distance)


class Positions(Placement):
    """Devices start where you say, and go straight on."""

    kind: str = "positions"
    positions: list[Point] = Field(min_length=1)
    """`[x, y]` for each device. They set `devices`, unless the scenario does."""
    velocities: list[Point] | None = None
    """`[x, y]` in metres per second for each device. By default they stand still."""
    min_distance: float = Field(1.0, gt=0)
    """A device that passes nearer counts as this far away."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.velocities is not None and len(self.velocities) != len(self.positions):
            raise BadKeyError(
                "velocities", f"{len(self.velocities)} for {len(self.positions)} positions; give one for each"
            )
        for device, position in enumerate(self.positions):
            if math.hypot(*position, self.height) < self.min_distance:
                raise BadKeyError(
                    "positions", f"device {device} is within min_distance of the server, which is at [0, 0]; move it"
                )
        return self

    def defaults(self) -> dict[str, int]:
        return {"devices": len(self.positions)}

    @property
    def moves(self) -> bool:
        return any(map(any, self.velocities or ()))

    def starts(self, seed: int, devices: Sequence[int]) -> Tensor:
        return _as_complex([self.positions[device] for device in devices])

    def tracks(self, setup: Setup) -> Tracks:
        if len(self.positions) != setup.devices:
            raise InputError(
                f"placement.positions: {len(self.positions)} for {setup.devices} devices; give one for each"
            )
        starts = _as_complex(self.positions)
        velocities = _as_complex(self.velocities) if self.velocities else torch.zeros_like(starts)
        return Tracks(lambda seconds: starts + velocities * seconds, velocities, self.height, self.min_distance)


def _draws(seed: int, purpose: str, devices: Sequence[int]) -> Tensor:
    """One in [-1, 1) for each device, so that adding a device moves no other."""
    draws = [rng.uniform(seed, f"placement's {purpose}", device) for device in devices]
    return torch.tensor(draws, dtype=torch.float64)


def _as_complex(points: list[Point]) -> Tensor:
    return torch.tensor([complex(*point) for point in points], dtype=torch.complex128)
