"""Aggregation schemes. Importing a module here makes its kind known."""

from airfed.phy.schemes import (
    beamforming,
    blind,
    digital,
    fsk_vote,
    geometric_median,
    ideal,
    inversion,
    obda,
    power_control,
    reed,
)
from airfed.phy.schemes.base import Scheme

__all__ = [
    "Scheme",
    "beamforming",
    "blind",
    "digital",
    "fsk_vote",
    "geometric_median",
    "ideal",
    "inversion",
    "obda",
    "power_control",
    "reed",
]
