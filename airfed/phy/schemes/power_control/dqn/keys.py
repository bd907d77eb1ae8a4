"""The keys under ``scheme.dqn``."""

from typing import Literal

from pydantic import Field

from airfed.core.options import Options
from airfed.core.paths import WRITTEN, File


class Dqn(Options):
    """How the agent of `policy: dqn` is trained."""

    reward: Literal["error", "paper"] = "error"
    """Each device's own squared misalignment, negated; or for all devices the fall in the total error, else zero."""
    steps: int = Field(4000, ge=1)
    """Gradient steps."""
    lr: float = Field(3e-3, gt=0)
    """Adam's learning rate at the start."""
    discount: float = Field(0.1, ge=0, lt=1)
    """Of future rewards."""
    seed: int = Field(0, ge=0)
    """Of the training, which does not depend on the run's seed."""
    file: File | None = Field(None, json_schema_extra=WRITTEN)
    """The policy is read from here if it exists, and else trained and saved here. By default in the user's cache."""
