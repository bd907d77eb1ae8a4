"""Devices that work against the aggregate. Importing a module here makes its kind known."""

from airfed.phy.attacks import collude, noise, sign_flip
from airfed.phy.attacks.base import Attack

__all__ = ["Attack", "collude", "noise", "sign_flip"]
