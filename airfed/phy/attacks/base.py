"""The interface of an attack."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from pydantic import Field, field_validator
from torch import Tensor

from airfed.core import rng
from airfed.core.components import Component
from airfed.core.errors import InputError
from airfed.phy.schemes.messages import Report
from airfed.phy.schemes.views import DeviceView
from airfed.phy.setup import Setup, State


@dataclass(slots=True)
class AttackView:
    """What the attackers know together in a round. The honest devices' vectors are not among it."""

    seed: int
    """The scenario's."""
    round: int
    """The round's number, counted from 1."""
    devices: list[int]
    """The attackers that take part in this round, in the order of their vectors."""
    model: Tensor | None
    """The flat model that the server broadcast, if the task has one."""
    state: State
    """Where the attack keeps tensors, numbers and lists between rounds. It is changed in place, and checkpointed."""
    _trials: tuple[int, ...] = ()

    def generator(self, purpose: str) -> torch.Generator:
        """Randomness of this round. Each call with the same ``purpose`` starts the same draws again."""
        return rng.generator(self.seed, f"attack {purpose}", self.round, *self._trials)


class Attack(Component):
    """Devices that work against the aggregate. Their values are left out of the true one.

    An attacker follows the scheme with forged values, unless its class also overrides `report` or `burst`. Whatever it
    does, its radio holds each burst to `power` times `power_db`.
    """

    family: ClassVar[str] = "attack"
    """The scenario's key that chooses one."""
    default_kind: ClassVar[str] = "sign-flip"
    """The attack of a section that names none."""

    devices: list[Annotated[int, Field(ge=0)]]
    """The attackers' numbers, counted from 0. With none, the run is a clean one."""
    power_db: float = Field(0.0, ge=0, le=100)
    """How much more power than `power` they have. They amplify their payloads by it, unknown to the server."""

    @field_validator("devices", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        return [given] if isinstance(given, int) else given

    def check(self, setup: Setup) -> None:
        """Raise `InputError` if the scenario does not suit the attack."""
        for device in self.devices:
            if device >= setup.devices:
                raise InputError(f"attack.devices: there is no device {device}; they are 0 to {setup.devices - 1}")
            if self.devices.count(device) > 1:
                raise InputError(f"attack.devices: {device} is given twice; remove one")
        if len(self.devices) == setup.devices:
            raise InputError("attack.devices: all devices attack, so there is no true aggregate; leave one honest")

    def forge(self, vectors: Tensor, view: AttackView) -> Tensor:
        """What the attackers aggregate in place of their own unweighted ``[attackers, length]`` vectors."""
        return vectors

    def report(self, report: Report, view: DeviceView) -> Report:
        """What one attacker tells the server in place of the scheme's report."""
        return report

    def burst(self, grid: Tensor, view: DeviceView) -> Tensor:
        """What one attacker sends in place of the scheme's ``[slots, elements]``. By default that, with `power_db`."""
        return grid * 10 ** (self.power_db / 20)
