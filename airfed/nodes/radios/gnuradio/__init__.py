"""Any radio or channel that has a GNU Radio block, through ZeroMQ streams with UHD's time tags."""

from airfed.nodes.radios.gnuradio.front_end import GnuRadio

__all__ = ["GnuRadio"]
