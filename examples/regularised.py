"""A scheme of your own: channel inversion that sends less where the channel is weak, and is never silent."""

import torch
from pydantic import Field

import airfed


class Regularised(airfed.Scheme):
    """Regularised inversion."""

    floor: float = Field(0.05, gt=0)
    """Added to the channel's power before it is inverted, relative to the link's mean."""

    separable = True  # Any part of a vector can be sent by itself, so a long one gets fresh CSI on the way.

    @property
    def csi(self):
        return "transmit"  # Each device gets its own channel, from the oracle or from pilots.

    def precoded(self, values, view):
        channel = view.channel
        return airfed.pack(values) * channel.conj() / (channel.abs() ** 2 + self.floor * view.link_power)

    def report(self, values, view):
        """Tell the server how strong the signal would be, and how much of it will arrive."""
        strength = view.channel.abs() ** 2
        return {
            "rms": self.precoded(values, view).abs().double().square().mean().sqrt().item(),
            "arrives": (strength / (strength + self.floor * view.link_power)).mean().item(),
        }

    def plan(self, view):
        """One scale for all, so that the device that needs most sends at full power."""
        return {"scale": max(report["rms"] for report in view.reports) / view.setup.power**0.5 or 1.0}

    def encode(self, values, view):
        return self.precoded(values, view) / view.plan["scale"]

    def decode(self, grid, view):
        arrives = torch.tensor(view.weights) @ torch.tensor([report["arrives"] for report in view.reports])
        return airfed.unpack(grid[0, 0], view.length) * view.plan["scale"] / arrives
