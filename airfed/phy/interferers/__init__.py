"""Transmitters that are no part of the run. Importing a module here makes its kind known."""

from airfed.phy.interferers import noise, ofdm, recording, tone
from airfed.phy.interferers.base import Interferer

__all__ = ["Interferer", "noise", "ofdm", "recording", "tone"]
