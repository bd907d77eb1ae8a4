"""Channel models. Importing a module here makes its kinds known."""

from airfed.phy.channels import awgn, cdl, measured, rayleigh, rician, tdl, urban
from airfed.phy.channels.base import Channel

__all__ = ["Channel", "awgn", "cdl", "measured", "rayleigh", "rician", "tdl", "urban"]
