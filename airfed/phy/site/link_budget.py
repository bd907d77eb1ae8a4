"""Transmit power and receiver noise in physical units."""

from pydantic import Field

from airfed.core.errors import InputError
from airfed.core.options import Options
from airfed.phy.ofdm import Ofdm

BOLTZMANN = 1.380649e-23
"""Joules per kelvin."""
NOISE_KELVINS = 290
LEAST_HERTZ = 1000
MOST_DBM = 90


class LinkBudget(Options):
    """Physical units, in place of `power`, `channel.snr_db` and `channel.noise_power`. Link gains are then absolute."""

    tx_power_dbm: float = Field(23.0, ge=-60, le=MOST_DBM)
    """A device's total over all subcarriers in use, when it sends at full power."""
    noise_figure_db: float = Field(7.0, ge=0, le=100)
    """Of every receiver. The noise is that of 290 K plus this, over the subcarriers in use."""

    @property
    def watts(self) -> float:
        """A device's full power."""
        return 10 ** (self.tx_power_dbm / 10) / 1000

    def check(self, ofdm: Ofdm) -> None:
        """Refuse a numerology that is not in hertz, since noise, path loss and joules follow from it."""
        if ofdm.sample_rate < LEAST_HERTZ:
            raise InputError(f"ofdm.sample_rate: {ofdm.sample_rate:g} is per second; write 7.68 MS/s as 7.68e6")
        if ofdm.carrier < ofdm.sample_rate / 2:
            raise InputError(f"ofdm.carrier: {ofdm.carrier:g} is in hertz; write 3.5 GHz as 3.5e9")

    def noise(self, ofdm: Ofdm) -> float:
        """Per resource element, in the unit of a device's full power on one: ``k·T·F·B / P``."""
        bandwidth = ofdm.subcarriers * ofdm.sample_rate / ofdm.fft_size
        return BOLTZMANN * NOISE_KELVINS * 10 ** (self.noise_figure_db / 10) * bandwidth / self.watts

    def joules_per_element(self, ofdm: Ofdm) -> float:
        """What a device radiates for one resource element at full power, with its share of the prefix."""
        return self.watts / ofdm.subcarriers * ofdm.symbol_length / ofdm.sample_rate
