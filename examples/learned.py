"""Learn a power policy on symbols, by gradient descent through the link, and then test it on waveforms."""

import safetensors.torch
import torch

import airfed

KNOTS = torch.linspace(0, 2.5, 16)


class Learned(airfed.Scheme):
    """Each device sets its power from its own channel, with no feedback, along a curve that has been learned."""

    file: airfed.File | None = None
    csi = "transmit"

    def prepare(self, setup, channel, progress):
        if self.file:
            return safetensors.torch.load_file(self.file)
        return {"curve": torch.zeros(len(KNOTS)), "log_gain": torch.zeros(1)}

    def report(self, values, view):
        return {}

    def plan(self, view):
        return {}

    def encode(self, values, view):
        nearness = torch.softmax(-40 * (view.channel.abs()[..., None] - KNOTS) ** 2, -1)
        amplitude = torch.sigmoid(nearness @ view.tables["curve"])  # At most 1, which is full power.
        unit_energy = airfed.pack(values / view.weight) / 2**0.5
        return unit_energy * amplitude * view.channel.sgn().conj()

    def decode(self, grid, view):
        return airfed.unpack(grid[0, 0], view.length) * view.tables["log_gain"].exp() / len(view.devices)


if __name__ == "__main__":
    keys = {"scheme": f"{__file__}:Learned", "channel.noise_power": 0.1}
    link = airfed.SymbolLink("sensors", keys)
    optimizer = torch.optim.Adam([table.requires_grad_() for table in link.tables.values()], lr=0.1)
    for _ in range(200):
        estimates, truths = link.aggregate(128)
        optimizer.zero_grad()
        (estimates - truths).square().mean().log().backward()
        optimizer.step()
    safetensors.torch.save_file(link.tables, "learned.safetensors")

    contenders = {
        "untrained": keys,
        "learned": keys | {"scheme.file": "learned.safetensors"},
        "inversion": keys | {"scheme": "inversion"},
        "optimal, with feedback": keys | {"scheme": "power-control"},
    }
    for name, overrides in contenders.items():
        result = airfed.run("sensors", overrides, in_process=True, report=False)
        print(f"{name}: nmse {result.summary['nmse']:.4f}")
