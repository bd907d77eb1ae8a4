"""A whole scenario: the nodes' keys, and those that only the orchestrator reads."""

from typing import Any, Literal

from pydantic import Field, field_validator

from airfed.core.errors import InputError, suggest
from airfed.nodes.config import AttackConfig, EmulatorConfig, StationConfig
from airfed.orchestrator.budget import Budget
from airfed.orchestrator.expect import Expectation
from airfed.orchestrator.metrics.columns import columns_of
from airfed.orchestrator.participation import Participation
from airfed.phy.calibration import Calibration
from airfed.phy.channels import Channel
from airfed.results.costs import NO_ROUND_LIMIT
from airfed.tasks import External


class Scenario(AttackConfig, StationConfig, EmulatorConfig):
    """The top-level keys."""

    format: Literal[1] = 1
    """The version of this file format."""
    description: str = ""
    """Shown by `airfed list` and in the report."""
    rounds: int = Field(20, ge=1, le=NO_ROUND_LIMIT)
    """How many to run. With a `budget` there is by default no limit, which is written as 100,000,000."""
    budget: Budget | None = None
    """Ends the run in place of `rounds`. If both are given together, the first that is reached ends it."""
    fidelity: Literal["waveform", "symbol"] = "waveform"
    """Whether OFDM samples pass between nodes, or resource grids go straight through `y = Σ h·x + n`."""
    trials: int = Field(1, ge=1, le=10**9)
    """With `fidelity: symbol` and `vectors`: independent copies of the run, whose metrics are averaged."""
    processes: int | None = Field(None, ge=1)
    """How many processes the local devices share. By default one each, and two per core for over 32 devices, or with
    `participation.deadline` for over 100."""
    save_updates: bool = False
    """Keep every round's true updates and weights, and `updates.yaml`, a scenario that sends them again."""
    calibration: Calibration = Calibration()
    participation: Participation = Participation()
    expect: dict[str, Expectation] = {}
    """What a column of `metrics.csv` must do."""

    @field_validator("record", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        names = [given] if isinstance(given, str) else given
        return [str(name).lower() for name in names] if isinstance(names, list) else names

    @field_validator("description", mode="before")
    @classmethod
    def _may_be_empty(cls, given: object) -> object:
        return "" if given is None else given

    @field_validator("expect", mode="before")
    @classmethod
    def _lower(cls, given: object) -> object:
        if isinstance(given, dict):
            return {str(name).lower(): value for name, value in given.items()}
        return given or {}

    @property
    def live(self) -> bool:
        """Whether the radios are real, so that there is no emulator."""
        return self.radio.lead_time is not None

    @property
    def has_caller(self) -> bool:
        """Whether the caller of a `Testbed` gives the vectors, and decides how many rounds there are."""
        return isinstance(self.task, External)

    @property
    def channel_model(self) -> Channel | None:
        """Real radios have none."""
        return None if self.live else self.channel

    @property
    def measures_link_powers(self) -> bool:
        """Whether calibration takes pilots, or can ask the oracle."""
        return self.csi == "estimated" or bool(self.drift.power_db or self.drift.chain_gain_db)

    @property
    def pilot_spacing(self) -> float:
        """Seconds between two energy pilots of a device."""
        if self.calibration.spacing is not None:
            return self.calibration.spacing
        return self.channel_model.coherence_time(self) if self.channel_model else 0.0

    @property
    def device_names(self) -> list[str]:
        return [f"device-{device}" for device in range(self.devices)]

    @property
    def stations(self) -> list[str]:
        """The nodes that have a radio."""
        return ["server", *self.device_names]

    @property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.task, self.scheme, self.trials, bool(self.analog_downlink), bool(self.link_budget))

    def check_expectations(self, columns: tuple[str, ...], rounds: int | None) -> None:
        """Refuse those that cannot be judged on a run with these columns and, if that is known, so many rounds."""
        for metric, expectation in self.expect.items():
            if metric not in columns:
                raise InputError(f"expect.{metric}: this run has no such metric; {suggest(metric, columns)}")
            expectation.check(metric, rounds)

    def keys_of(self, role: str) -> dict[str, Any]:
        """Those that a node is told."""
        config = EmulatorConfig if role == "emulator" else StationConfig
        return self.model_dump(mode="json", include=set(config.model_fields))
