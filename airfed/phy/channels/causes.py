"""What any channel may do to a run's error. Its fading is not among these, since that is the scheme's to cope with."""

import math

from airfed.core.options import per_device
from airfed.phy.cause import Cause
from airfed.phy.channels.base import Channel
from airfed.phy.channels.medium import Medium
from airfed.phy.ofdm import Ofdm

NOISE_LEFT = 1e-10
"""The share of the noise that stays when it is removed, since receivers divide by it."""
UNEQUAL_DB = 1
"""Links that lie closer than this count as equal."""


def noise(channel: Channel) -> list[Cause]:
    """For a scenario without a link budget."""
    remedy = "channel.snr_db: raise it" if channel.noise_power is None else "channel.noise_power: lower it"
    return [Cause("noise", {"channel.noise_power": channel.noise * NOISE_LEFT}, remedy)] if channel.noise else []


def unequal_links(channel: Channel, medium: Medium, time: int) -> list[Cause]:
    """Each link is given the mean of their powers at a time in samples. One without a path stays dead."""
    levels_db = 10 * medium.mean_powers(time).double().log10()
    alive = levels_db[levels_db.isfinite()]
    if not len(alive) or alive.max() - alive.min() < UNEQUAL_DB:
        return []
    mean_db = 10 * (10 ** (alive / 10)).mean().log10()
    shortfalls_db = (mean_db - levels_db).nan_to_num(posinf=0).tolist()
    gains_db = per_device(channel.gains_db, len(levels_db), "channel.gains_db")
    equal = [gain_db + shortfall_db for gain_db, shortfall_db in zip(gains_db, shortfalls_db, strict=True)]
    weakest = shortfalls_db.index(max(shortfalls_db))
    remedy = (
        f"channel.gains_db and the distances: device {weakest} is {shortfalls_db[weakest]:.0f} dB below the mean; "
        "strengthen the weak links, or leave them out"
    )
    return [Cause("unequal links", {"channel.gains_db": equal}, remedy)]


def movement(medium: Medium) -> list[Cause]:
    remedy = f"the devices' speed: the Doppler shift is {medium.doppler:.0f} Hz; lower it, or use fresher CSI or none"
    return [Cause("movement", {}, remedy, holds_channel=True)] if medium.doppler else []


def short_prefix(medium: Medium, ofdm: Ofdm) -> list[Cause]:
    """A quarter of the prefix is for taps that come early, and the rest for those that come late."""
    needed = min(ofdm.fft_size, max(-4 * medium.lags[0], math.ceil(4 * medium.lags[-1] / 3)))
    if needed <= ofdm.cyclic_prefix:
        return []
    return [Cause("short cyclic prefix", {"ofdm.cyclic_prefix": needed}, f"ofdm.cyclic_prefix: raise it to {needed}")]
