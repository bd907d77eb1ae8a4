"""A whole scenario: the nodes' parts, and the keys that only the orchestrator reads."""

from typing import Literal

from pydantic import Field, field_validator

from airfed.core.options import Options
from airfed.nodes.config import EmulatorConfig, StationConfig
from airfed.orchestrator.expect import Expectation
from airfed.phy.channels import Channel

COLUMNS = ("round", "mse", "nmse", "theory_mse", "participants")
COSTS = ("energy", "samples", "channel_uses", "airtime", "papr_db", "control_bits", "broadcast_bits")


class Calibration(Options):
    """Measuring the links over the air. It is done with `csi: estimated`, and whenever something drifts."""

    interval: int = Field(0, ge=0)
    """Rounds between calibrations; 0 calibrates only before round 1."""
    fades: int = Field(64, ge=1, le=4096)
    """Energy pilots for each device."""
    spacing: float | None = Field(None, ge=0)
    """Seconds between them. By default the channel's coherence time, and 0 on real radios."""


class Participation(Options):
    """Which devices take part in a round. The weights are normalised over those that do."""

    fraction: float = Field(1.0, gt=0, le=1)
    """The share of devices that is drawn for each round."""
    stragglers: float = Field(0.0, ge=0, lt=1)
    """The chance that a drawn device misses the round."""
    deadline: float | None = Field(None, gt=0)
    """Seconds of real time that each device gets to compute; a pause does not count. By default it is waited for."""
    silence: float = Field(5.0, ge=2)
    """Seconds for which a device may be frozen or cut off before the run goes on without it."""


class Scenario(StationConfig, EmulatorConfig):
    """The top-level keys."""

    format: Literal[1] = 1
    """The version of this file format."""
    description: str = ""
    """Shown by `airfed list` and in the report."""
    rounds: int = Field(20, ge=1, le=10**8)
    """How many to run."""
    processes: int | None = Field(None, ge=1)
    """How many processes the local devices share. By default one each, and for over 100 devices one per core."""
    calibration: Calibration = Calibration()
    participation: Participation = Participation()
    expect: dict[str, Expectation] = {}
    """What a column of `metrics.csv` must do."""

    @field_validator("record", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        names = [given] if isinstance(given, str) else given
        return [str(name).lower() for name in names] if isinstance(names, list) else names

    @field_validator("expect", mode="before")
    @classmethod
    def _lower(cls, given: object) -> object:
        return {str(name).lower(): value for name, value in given.items()} if isinstance(given, dict) else given or {}

    @property
    def live(self) -> bool:
        """Whether the radios are real, so that there is no emulator."""
        return self.radio.lead_time is not None

    @property
    def model(self) -> Channel | None:
        return None if self.live else self.channel

    @property
    def stations(self) -> list[str]:
        return ["server", *(f"device-{device}" for device in range(self.devices))]

    @property
    def columns(self) -> tuple[str, ...]:
        signs = ("sign_errors",) if self.scheme.signs else ()
        return (
            *COLUMNS,
            *self.task.columns,
            *signs,
            *self.scheme.columns,
            *COSTS,
            "calibration_error_db",
            "time",
            "seconds",
            "mean_square",
        )

    def part(self, role: str) -> dict[str, object]:
        """The keys that a node is told."""
        return self.model_dump(
            mode="json", include=set((EmulatorConfig if role == "emulator" else StationConfig).model_fields)
        )
