"""Impulse responses from a file: a reader gives a `Site`, whose chosen links become the channel's paths."""

from airfed.phy.channels.measured.channel import Measured

__all__ = ["Measured"]
