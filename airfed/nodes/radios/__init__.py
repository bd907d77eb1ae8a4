"""Radio front ends. Importing a module here makes its kind known."""

from airfed.nodes.radios import emulated, gnuradio, mixed, soapy
from airfed.nodes.radios.base import FrontEnd

__all__ = ["FrontEnd", "emulated", "gnuradio", "mixed", "soapy"]
