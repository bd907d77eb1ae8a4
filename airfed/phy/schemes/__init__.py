"""Aggregation schemes. Importing a module here makes its kind known."""

from airfed.phy.schemes import (
    beamforming,
    blind,
    compressed,
    digital,
    fsk_vote,
    geometric_median,
    ideal,
    inversion,
    obda,
    power_control,
    reed,
    sumcomp,
)
from airfed.phy.schemes.base import Scheme

__all__ = [
    "Scheme",
    "beamforming",
    "blind",
    "compressed",
    "digital",
    "fsk_vote",
    "geometric_median",
    "ideal",
    "inversion",
    "obda",
    "power_control",
    "reed",
    "sumcomp",
]
