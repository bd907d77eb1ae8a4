"""USRP, LimeSDR, bladeRF and other radios with timestamps, through SoapySDR."""

from airfed.nodes.radios.soapy.front_end import Soapy

__all__ = ["Soapy"]
