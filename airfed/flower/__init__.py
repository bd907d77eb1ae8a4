"""Strategies that send a Flower app's updates over the air. They need the extra ``flower``."""

from airfed.flower.legacy import LegacyAirFedAvg
from airfed.flower.strategy import AirFedAvg

__all__ = ["AirFedAvg", "LegacyAirFedAvg"]
