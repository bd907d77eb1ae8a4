"""Power control from quantized CSI."""

from airfed.phy.schemes.power_control.scheme import PowerControl

__all__ = ["PowerControl"]
