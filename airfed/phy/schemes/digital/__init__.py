"""The conventional uplink: quantize, code and take turns."""

from airfed.phy.schemes.digital.scheme import Digital

__all__ = ["Digital"]
