"""The keys of a scenario that each node is given. Stations are never told the channel."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self

import msgspec
from pydantic import field_validator, model_validator

from airfed.core.components import AnyKind, by_kind
from airfed.core.errors import BadKeyError, InputError
from airfed.core.options import Options
from airfed.nodes.radios import FrontEnd
from airfed.nodes.radios.emulated import Emulated
from airfed.phy.attacks import Attack
from airfed.phy.channels import Channel
from airfed.phy.channels.medium import Medium
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.downlink import AnalogDownlink, IdealDownlink, ModelDownlink
from airfed.phy.impairments.drift import Drift
from airfed.phy.impairments.keys import Impairments
from airfed.phy.interferers import Interferer
from airfed.phy.interferers.interference import Interference
from airfed.phy.schemes import Scheme
from airfed.phy.schemes.reed import Reed
from airfed.phy.schemes.views import Tables
from airfed.phy.setup import Prior, Setup
from airfed.phy.site.link_budget import LinkBudget
from airfed.phy.site.placement import Placement
from airfed.phy.window import Csi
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
            if name in ("channel", "impairments", "drift", "link_budget", "placement", "interferers"):
                raise AttributeError(
                    f"a device or server does not know the key {name}; a scheme gets the channel's model in prepare"
                )
            return super().__getattr__(name)

    def records(self, name: str) -> bool:
        return name in self.record or ("devices" in self.record and name != "server")


class EmulatorConfig(Setup):
    """For the emulator."""

    channel: Annotated[AnyKind[Channel], by_kind(Channel)] = Rayleigh()
    link_budget: LinkBudget | None = None
    """Transmit power and noise in physical units."""
    placement: Annotated[AnyKind[Placement], by_kind(Placement)] | None = None
    """Where the devices are, and how they move."""
    interferers: list[Annotated[AnyKind[Interferer], by_kind(Interferer)]] = []
    """Other transmitters that the server hears."""
    downlink: Annotated[AnyKind[ModelDownlink], by_kind(ModelDownlink)] = IdealDownlink()
    impairments: Impairments = Impairments()
    drift: Drift = Drift()

    @model_validator(mode="after")
    def _site_the_channel(self) -> Self:
        budget = self.link_budget
        if budget and (self.power != 1 or self.channel.snr_db is not None or self.channel.noise_power is not None):
            raise BadKeyError(
                "link_budget", "it takes the place of power, channel.snr_db and channel.noise_power; remove those"
            )
        if budget or self.placement:
            sited = self.channel.at_site(self.placement, budget.noise(self.ofdm) if budget else None)
            object.__setattr__(self, "channel", sited)  # The keys are frozen from here on.
        return self

    @property
    def analog_downlink(self) -> AnalogDownlink | None:
        return self.downlink if isinstance(self.downlink, AnalogDownlink) else None

    @property
    def suits_closed_forms(self) -> bool:
        """No scheme's knows of interferers, or of outdated CSI."""
        return not self.interferers and self.csi_age is None

    def check_air(self, csi: Csi) -> None:
        """Raise `InputError` if it cannot be emulated for a scheme that needs this CSI."""
        if self.csi_age is not None and self.csi != "oracle":
            raise InputError("csi_age: it is the oracle's, and estimated CSI is as old as its pilots; remove it")
        if self.link_budget:
            self.link_budget.check(self.ofdm)
        self.channel.check(self, csi)
        self.impairments.check(self)
        for interferer in self.interferers:
            interferer.check(self, self.link_budget)

    def open_channel(self) -> Medium:
        """Raises `InputError` if its links and its noise are in different units."""
        medium = self.channel.open(self)
        self.channel.check_units(medium.link_powers)
        for interferer in self.interferers:
            interferer.check_units(medium.link_powers)
        return medium

    def open_interference(self) -> Interference | None:
        return Interference(self.interferers, self.link_budget, self) if self.interferers else None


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
