"""What a link will carry in its first attempt, before the server has seen the fade."""

import numpy as np
import torch
from torch import Tensor

from airfed.core import rng
from airfed.phy.arrays import power_of
from airfed.phy.channels.base import Channel
from airfed.phy.schemes.digital import equalizer, qam
from airfed.phy.schemes.digital.link_adaptation import Information
from airfed.phy.schemes.views import ServerView
from airfed.phy.setup import Setup

FADES = 128
GAINS_PER_FADE = 32
MOST_ANTENNAS = 16
"""More add to the power, but hardly to the diversity."""
REMEMBERED_BURSTS = 8


def typical_fades(setup: Setup, channel: Channel) -> Tensor:
    """The power gain of a unit link, as a mean over independent antennas, ``[fades, gains within a fade]``."""
    another_seed = setup.model_copy(update={"seed": setup.seed ^ 1})  # The server knows the law, and not the draws.
    powers = power_of(channel.open(another_seed).sample(FADES)).cpu()
    antennas = min(setup.antennas, MOST_ANTENNAS)
    random = rng.generator(0, "typical fades")
    fades = torch.stack([powers[torch.randperm(len(powers), generator=random)] for _ in range(antennas)]).mean(0)
    # A fade's quantiles say as much as all its subcarriers.
    return fades.quantile((torch.arange(GAINS_PER_FADE) + 0.5) / GAINS_PER_FADE, dim=1).T.contiguous()


def forecast(view: ServerView, place: int, outage: float) -> Information:
    """The information that the link of the sender at this place falls short of with the probability ``outage``.

    The channel's model has one vote, and each of the sender's latest bursts another. So a fade that stays, a stale
    calibration and a distorting radio are all allowed for after a round or two.
    """
    by_model = np.quantile(_in_typical_fades(view, view.link_powers[place]), outage, axis=0)
    measured = view.state.get(str(view.devices[place]), [])
    bits = np.quantile([by_model, *measured], outage, axis=0)
    return dict(zip(qam.BITS_PER_SYMBOL.values(), bits.tolist(), strict=True))


def remember(view: ServerView, place: int, measured: Information) -> None:
    """Keep what a burst has shown for the next `forecast`."""
    name = str(view.devices[place])
    bursts = [*view.state.get(name, []), list(measured.values())]
    view.state[name] = bursts[-REMEMBERED_BURSTS:]


def _in_typical_fades(view: ServerView, link_power: float) -> np.ndarray:
    """The bits in a symbol, ``[fades, modulations]``, as the equalizer would find them."""
    powers = view.tables["fades"].double() * link_power * view.setup.power + equalizer.estimation_error(view)
    mean_powers = powers.mean(1, keepdim=True)
    trusts, noise_powers = equalizer.trust(mean_powers, torch.tensor(torch.inf), view)
    noise_powers = noise_powers.maximum(equalizer.LEAST_DISTORTION * mean_powers)
    snrs = view.setup.antennas * trusts**2 * powers / noise_powers
    return qam.information(snrs.nan_to_num(0).numpy())
