"""The scenario's keys for radios on SoapySDR."""

from typing import Literal

from pydantic import Field

from airfed.core.options import Options
from airfed.nodes.radios.bench.environment import BenchSettings
from airfed.nodes.radios.live import LiveFrontEnd


class Unit(Options):
    """One node's radio."""

    args: str = Field(pattern="driver=")
    """SoapySDR's device arguments, such as `driver=uhd,serial=31F0A2B`. The driver must be named."""
    tx_gain_db: float | None = None
    """In place of the common one."""
    rx_gain_db: float | None = None
    """In place of the common one."""
    tx_antenna: str | None = None
    """The transmit port, such as `TX/RX`."""
    rx_antenna: str | None = None
    """The receive port, such as `RX2`."""


class SoapyKeys(LiveFrontEnd):
    frequency: float = Field(gt=0)
    """Hertz. It has no default, and takes the place of `ofdm.carrier`."""
    tx_gain_db: float
    """It has no default, so that nothing transmits by accident."""
    rx_gain_db: float
    """AGC is always off."""
    clock: Literal["internal", "external", "gpsdo"] = "internal"
    """The source of the reference frequency. Schemes with transmit CSI need a shared one."""
    time: Literal["host", "external", "gpsdo"] = "host"
    """`host` needs no wiring and leaves the radios' clocks as they are. The others set them at a pulse per second."""
    nodes: dict[str, Unit]
    """The radio of `server`, `device-0` and so on."""
    bench: bool | BenchSettings = False
    """Rehearse on simulated radios, so that nothing transmits: `true`, or a section of their settings."""
