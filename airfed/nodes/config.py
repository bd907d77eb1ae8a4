"""The keys of a scenario that each node is given. Stations are never told the channel."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from pydantic import field_validator

from airfed.core.components import AnyKind, by_kind
from airfed.core.options import Options
from airfed.nodes.radios import FrontEnd
from airfed.nodes.radios.emulated import Emulated
from airfed.phy.attacks import Attack
from airfed.phy.channels import Channel
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.impairments.drift import Drift
from airfed.phy.impairments.keys import Impairments
from airfed.phy.schemes import Scheme
from airfed.phy.schemes.reed import Reed
from airfed.phy.schemes.views import Tables
from airfed.phy.setup import Prior, Setup
from airfed.tasks import Task
from airfed.tasks.learning.task import Learning


class StationConfig(Setup):
    """For the devices and the server."""

    task: Annotated[AnyKind[Task], by_kind(Task)] = Learning()
    scheme: Annotated[AnyKind[Scheme], by_kind(Scheme)] = Reed()
    radio: Annotated[AnyKind[FrontEnd], by_kind(FrontEnd)] = Emulated()
    record: list[str] = []
    """Nodes whose samples are saved as SigMF: `server`, `devices`, or names like `device-3`."""

    @cached_property
    def prior(self) -> Prior | None:
        return self.task.prior()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in ("channel", "impairments", "drift"):
                raise AttributeError(
                    f"a device or server does not know the key {name}; a scheme gets the channel's model in prepare"
                )
            return super().__getattr__(name)

    def records(self, name: str) -> bool:
        return name in self.record or ("devices" in self.record and name != "server")


class EmulatorConfig(Setup):
    """For the emulator."""

    channel: Annotated[AnyKind[Channel], by_kind(Channel)] = Rayleigh()
    impairments: Impairments = Impairments()
    drift: Drift = Drift()


class AttackConfig(Options):
    """For the devices that attack. No scheme can see it."""

    attack: Annotated[AnyKind[Attack], by_kind(Attack)] | None = None
    """Devices that work against the aggregate; `none` for a clean run."""

    @field_validator("attack", mode="before")
    @classmethod
    def _may_be_none(cls, given: object) -> object:
        kind = given.get("kind") if isinstance(given, dict) else given
        return None if str(kind).lower() == "none" and kind is not None else given

    @property
    def attackers(self) -> list[int]:
        return self.attack.devices if self.attack else []


class NodeConfig(msgspec.Struct):
    """All that a process is told in order to build its nodes."""

    keys: dict[str, Any]
    """Those of a `StationConfig` or an `EmulatorConfig`."""
    tables: Tables
    attack: dict[str, Any] = {}
    """Those of an `AttackConfig`, which only devices are told."""
