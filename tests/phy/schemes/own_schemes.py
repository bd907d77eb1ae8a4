"""Schemes as a user would write them, one for each thing that the interface allows."""

import torch

import airfed


class Plain(airfed.Scheme):
    """Exact on a noiseless `awgn` channel."""

    def encode(self, values, view):
        return values

    def decode(self, grid, view):
        return grid[0, 0].real


class Aligning(airfed.Scheme):
    """Combines with the sum of the antennas, and tells each device a complex factor for each block."""

    csi = "sounded"
    separable = True
    columns = ("blocks",)

    def plan(self, view):
        assert view.channel.shape[:2] == (len(view.devices), view.setup.antennas)
        factors = 1 / view.channel.sum(1)
        scale = (factors.abs().amax(1) * view.reported("rms")).max().item()
        return {"factors": factors / scale, "scale": airfed.Private(scale)}

    def encode(self, values, view):
        assert "scale" not in view.plan
        return airfed.pack(values) * view.plan["factors"][view.blocks]

    def decode(self, grid, view):
        view.metrics["blocks"] = view.channel.shape[-1]
        return airfed.unpack(grid.sum(0), view.length) * view.plan["scale"]


class AligningInTurns(Aligning):
    turns = True

    def decode(self, grid, view):
        return super().decode(grid.sum(1, keepdim=True), view)


class ShowingTheChannel(Plain):
    csi = "sounded"

    def decode(self, grid, view):
        return view.channel[0, 0, view.blocks[0]].abs()


class Talkative(Plain):
    """Sends every kind of entry, and checks what arrives."""

    def shape(self, setup, length):
        return 1, length

    def bits(self, name):
        return 3 if name == "cells" else 32

    def report(self, values, view):
        cells = torch.full((2, 3), view.device, dtype=torch.uint8)
        return {"gain": complex(view.device, 1), "cells": cells, "size": torch.tensor(2.5)}

    def plan(self, view):
        assert view.reported("gain").tolist() == [complex(device, 1) for device in view.devices]
        assert view.reported("cells")[:, 1, 2].tolist() == view.devices
        assert type(view.reports[0]["size"]) is float
        view.state["turn"] = view.state.get("turn", 1) * 1j
        view.state["gains"] = view.reported("gain")
        return {
            "turn": view.state["turn"],
            "own": view.reported("gain"),
            "rows": view.reported("gain")[:, None].expand(-1, 5),
            "table": airfed.ToAll(torch.arange(7.0).numpy()),
            "secret": airfed.Private(torch.eye(3, dtype=torch.complex64)),
        }

    def encode(self, values, view):
        plan = view.plan
        assert plan.keys() == {"turn", "own", "rows", "table"}
        assert plan["own"] == complex(view.device, 1) and plan["rows"].tolist() == 5 * [plan["own"]]
        assert plan["table"].tolist() == list(range(7))
        plan["table"].zero_()  # No other device may notice.
        return values * plan["turn"]

    def decode(self, grid, view):
        return (grid[0, 0] / view.state["turn"] * view.plan["secret"][1, 1]).real


class Choosy(Plain):
    chosen: list[int] = [0, 2]

    def shape(self, setup, length):
        return 1, length

    def report(self, values, view):
        view.state["asked"] = view.state.get("asked", 0) + 1
        return {"asked": view.state["asked"]}

    def select_senders(self, view):
        assert view.reported("asked").tolist() == len(view.devices) * [view.round] or not self.chosen
        return [device in self.chosen for device in view.devices]

    def plan(self, view):
        return {"place": list(range(len(view.devices)))}

    def encode(self, values, view):
        assert view.device in self.chosen
        return values

    def theory(self, view, truth):
        assert not truth.values[~view.selected].any()
        return truth.model.noise / 2


class ChoosyOffTheAir(Choosy):
    over_the_air = False


class ChoosyInTurns(Choosy):
    turns = True
    csi = "each"

    def decode(self, grid, view):
        own = view.channel[:, 0].diagonal().T  # Each sender's channel in its own turn.
        assert not grid[0, ~view.selected].any() and not own[~view.selected].any()
        return (grid[0] / own)[view.selected].real.sum(0)


class Uneven(airfed.Scheme):
    """Device k repeats its values k // 2 + 1 times in its turn."""

    turns = True
    csi = "sum"

    def shape(self, setup, length):
        return 1, length

    def plan(self, view):
        return {"copies": [device // 2 + 1 for device in view.devices]}

    def burst_elements(self, view):
        return [copies * view.length for copies in view.plan["copies"]]

    def encode(self, values, view):
        return values.repeat(int(view.plan["copies"]))

    def decode(self, grid, view):
        matched = (grid * view.channel.conj()).sum(0).unflatten(1, (-1, view.length)).sum(1)
        energies = view.channel.abs().square().sum(0).unflatten(1, (-1, view.length)).sum(1)
        return (matched.real / energies).sum(0)


class Centring(airfed.Scheme):
    """First finds the mean of all values in one element, broadcasts it, and then sums what is left."""

    separable = True
    csi = "transmit"
    columns = ("decodes",)

    def shape(self, setup, length):
        return 1, 1

    def report(self, values, view):
        view.scratch["exchanges"] = view.scratch.get("exchanges", 0) + 1
        assert view.scratch["exchanges"] == view.exchange + 1
        return {}

    def plan(self, view):
        return {}

    def encode(self, values, view):
        if view.exchange == 0:
            return values.mean() / view.channel
        return (values - view.weight * view.broadcast["mean"]) / view.channel

    def decode(self, grid, view):
        view.metrics["decodes"] = 1
        view.state["decodes"] = view.state.get("decodes", 0) + 1
        if view.exchange == 0:
            return airfed.NextExchange({"mean": grid[0, 0].real}, shape=(1, view.length))
        assert view.state["decodes"] % 2 == 0
        return grid[0, 0].real + view.broadcast["mean"]


class Scrambling(Plain):
    shared: bool = True

    def flips(self, view):
        random = view.shared_generator("signs") if self.shared else view.generator("signs")
        return torch.randint(2, (view.length,), generator=random) * 2 - 1

    def encode(self, values, view):
        return values * self.flips(view)

    def decode(self, grid, view):
        view.events["first signs"] = str(self.flips(view)[:20].tolist())
        return grid[0, 0].real * self.flips(view)


class Rounding(airfed.Scheme):
    """Sends whole quarters, and remembers the rest. It can fail its round after the bursts have been sent."""

    separable = True
    csi = "transmit"
    failing_round: int = 0
    left_out: int = -1

    def report(self, values, view):
        view.memory += values  # In place, and before it is known whether the device will send.
        return {}

    def select_senders(self, view):
        return [device != self.left_out and not view.exchange for device in view.devices]

    def plan(self, view):
        return {}

    def encode(self, values, view):
        sent = (4 * view.memory).round() / 4
        view.memory = view.memory - sent
        return sent / view.channel

    def decode(self, grid, view):
        return airfed.NextExchange() if view.round == self.failing_round else grid[0, 0].real

    def theory(self, view, truth):
        sent = (4 * (truth.values + truth.memory)).round() / 4
        return (sent - truth.values).sum(0).square().mean()


class Spoiling(airfed.Emulated):
    """The server loses one payload."""

    payload: int

    def open(self, name, setup, port):
        radio = SpoilingRadio(name, port, 1)
        radio.remaining = self.payload
        return radio


class SpoilingRadio(airfed.EmulatedRadio):
    def listen(self, window, start, count):
        super().listen(window, start, count)
        if window.purpose == "payload":
            self.remaining -= 1
            self.spoiled = "" if self.remaining else "an overflow"
