"""Over-the-air computation with power control from quantized CSI (doi 10.1155/2023/8559701)."""

import math
from functools import cached_property
from statistics import fmean
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.phy.arrays import energy_of, pack, unpack
from airfed.phy.channels import Channel
from airfed.phy.channels.grid import GridChannel
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.errors import InputError
from airfed.phy.frame import Csi
from airfed.phy.options import BadKeyError
from airfed.phy.schemes import policies, policy_file
from airfed.phy.schemes.base import DeviceView, Plan, Progress, Report, Scheme, ServerView, Tables, Truth
from airfed.phy.schemes.dqn import Dqn, Network, Problem, build, train
from airfed.phy.setup import Setup

Levels = Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=1, max_length=1024)]
DEFAULT_LEVELS = 20
MOST_RIPPLE = 0.1
"""The variance of |h| across the band, over its mean power, up to which a channel counts as flat. Rayleigh fading that
is independent across subcarriers has 0.21."""


class PowerControl(Scheme):
    """Coherent, for flat fading: devices cancel their channel's phase, and the server picks their powers."""

    kind: str = "power-control"
    policy: Literal["optimal", "plug-in", "exact", "dqn"] = "optimal"
    """`optimal` knows each magnitude exactly; the others know only its cell."""
    csi_bits: int = Field(2, ge=1, le=8)
    """Feedback per device; there are 2^bits cells."""
    power_levels: Levels | None = None
    """The powers that a device can send. Default: none for `plug-in`, else 20 from 0.003 to 1 times `power`."""
    eta_levels: Levels | None = None
    """The server's factors η. Default: none for `plug-in`, else 20 that suit the links."""
    dqn: Dqn = Dqn()

    @model_validator(mode="after")
    def _distinct_levels(self) -> Self:
        for name, levels in (("power_levels", self.power_levels), ("eta_levels", self.eta_levels)):
            if levels and len(set(levels)) < len(levels):
                raise BadKeyError(name, "a level is given twice; remove one")
        return self

    @property
    def csi(self) -> Csi:
        return "transmit"

    def check(self, setup: Setup, channel: Channel | None) -> None:
        super().check(setup, channel)
        if self.power_levels and max(self.power_levels) > setup.power:
            raise InputError(
                f"scheme.power_levels: {max(self.power_levels):g} exceeds power, {setup.power:g}; raise that"
            )
        if isinstance(channel, GridChannel):
            if channel.coherence == "symbol" or channel.frequency_correlation < 1:
                raise InputError(
                    "channel: power-control needs flat fading that holds for the round; set channel.coherence: round "
                    "and channel.frequency_correlation: 1, or use the scheme inversion"
                )
        elif channel is not None:
            magnitudes = channel.open(setup).sample(256).abs()
            if (ripple := magnitudes.var(-1, correction=0).mean().item()) > MOST_RIPPLE:
                raise InputError(
                    f"channel: power-control needs flat fading, and this channel's magnitude varies across the band "
                    f"(by {ripple:.2f} of its power; the limit is {MOST_RIPPLE}); narrow the band or use inversion"
                )

    def prepare(self, setup: Setup, channel: Channel | None, progress: Progress) -> Tables:
        if self.policy == "optimal":
            return {}
        channel = channel or Rayleigh(frequency_correlation=1)
        # The codebook is that of the channel's law, so one policy serves every seed with the same link powers.
        magnitudes = policies.magnitudes_of(channel.open(setup.model_copy(update={"seed": 0})).sample(10_000))
        links = channel.open(setup).link_powers.double()
        codebook = policies.Codebook.fit(magnitudes, 2**self.csi_bits)
        tables = {"means": codebook.means, "squares": codebook.squares}
        useful = max(3 * links.median().item(), channel.noise / setup.power) * setup.power
        for name, given, low, high in (
            ("powers", self.power_levels, 0.003 * setup.power, setup.power),
            ("etas", self.eta_levels, 0.01 * links.min().item() * setup.power, useful),
        ):
            if given:
                tables[name] = torch.tensor(sorted(given), dtype=torch.float64)
            elif self.policy != "plug-in":
                tables[name] = low * (high / low) ** torch.linspace(0, 1, DEFAULT_LEVELS, dtype=torch.float64)
        if self.policy != "dqn":
            return tables
        problem = Problem(codebook, tables["powers"], tables["etas"], links.sqrt(), channel.noise)
        purpose = {"devices": setup.devices, "csi_bits": self.csi_bits, "noise_power": _rounded(channel.noise)}
        purpose |= {"power_levels": _rounded(problem.powers), "eta_levels": _rounded(problem.etas)}
        purpose |= {"link_powers": _rounded(links), "codebook": _rounded(codebook.means, 2)}
        recipe = self.dqn.model_dump(exclude={"file"})
        learned = policy_file.load_or_train(
            self.dqn.file, purpose, recipe, lambda: train(self.dqn, problem, magnitudes, progress)
        )
        return tables | learned | {"amplitudes": problem.amplitudes}

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, (length + 1) // 2

    def bits(self, name: str) -> int:
        levels = len(self.power_levels) if self.power_levels else DEFAULT_LEVELS
        # Only the server needs η.
        return {"cell": self.csi_bits, "level": math.ceil(math.log2(levels)), "eta": 0}.get(name, 32)

    def report(self, values: Tensor, view: DeviceView) -> Report:
        magnitude = policies.magnitudes_of(view.channel).item()
        spread, mean = torch.std_mean(values.double(), correction=0)
        moments = {"mean": mean.item() * view.senders, "spread": spread.item() * view.senders}
        if self.policy == "optimal":
            return moments | {"magnitude": magnitude}
        return moments | {"cell": _codebook(view.tables).cell(magnitude / math.sqrt(view.link_power))}

    def plan(self, view: ServerView) -> Plan:
        choice = self._choose(view)
        powers = view.tables["powers"][choice["level"]].tolist() if "level" in choice else choice["power"]
        return choice | _shared_map(view, powers)

    def _choose(self, view: ServerView) -> Plan:
        tables, budget, noise = view.tables, view.setup.power, view.noise_power
        if self.policy == "optimal":
            magnitudes = torch.tensor([report["magnitude"] for report in view.reports], dtype=torch.float64)
            powers, eta = policies.optimal(magnitudes, budget, noise)
            return {"power": powers.tolist(), "eta": eta}
        cells = torch.tensor([int(report["cell"]) for report in view.reports])
        links = torch.tensor(view.link_powers, dtype=torch.float64)
        means = tables["means"][cells] * links.sqrt()
        if self.policy == "plug-in":
            powers, eta = policies.optimal(means, budget, noise)
            if "etas" in tables:
                eta = tables["etas"][(tables["etas"] - eta).abs().argmin()].item()
            if "powers" not in tables:
                return {"power": powers.tolist(), "eta": eta}
            return {"level": (powers[:, None] - tables["powers"]).abs().argmin(1).tolist(), "eta": eta}
        if self.policy == "exact":
            levels, best = policies.exact(
                means, tables["squares"][cells] * links, tables["powers"], tables["etas"], noise
            )
        else:
            current = view.state.get("levels", torch.zeros(view.setup.devices, dtype=torch.int64))
            network = self._network(tables)
            levels, chosen = network.act(network.observe(cells, current[view.devices], links.sqrt()))
            best, view.state["levels"] = int(chosen), current.index_copy(0, torch.tensor(view.devices), levels)
        return {"level": levels.tolist(), "eta": tables["etas"][best].item()}

    @cached_property
    def _built(self) -> dict[str, Any]:
        return {}

    def _network(self, tables: Tables) -> Network:
        if self._built.get("tables") is not tables:
            network = build(Problem(_codebook(tables), tables["powers"], tables["etas"], tables["amplitudes"], 0))
            network.load_state_dict({name: tables[f"network.{name}"] for name in network.state_dict()})
            self._built.update(tables=tables, network=network)
        return self._built["network"]

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        plan = view.plan
        power = view.tables["powers"].tolist()[int(plan["level"])] if "level" in plan else plan["power"]
        scale = math.sqrt(power) / plan["scale"] if plan["scale"] else 0.0
        return (
            pack((values - plan["mean"] / view.senders) * (view.senders * scale)) * view.channel.sgn().conj_physical()
        )

    def decode(self, grid: Tensor, view: ServerView) -> Tensor:
        plan = view.plan
        return (
            unpack(grid[0, 0], view.length) * (plan["scale"] / (len(view.devices) * math.sqrt(plan["eta"])))
            + plan["mean"]
        )

    def theory(self, view: ServerView, truth: Truth) -> float | None:
        """Given the round's channels and values: misalignment plus noise."""
        if truth.channels is None:
            return None
        plan, devices = view.plan, len(view.devices)
        powers = view.tables["powers"][plan["level"]] if "level" in plan else torch.tensor(plan["power"])
        misalignment = truth.channels.abs()[:, 0] * (powers.float()[:, None] / plan["eta"]).sqrt() - 1
        wrong = (pack(truth.values - plan["mean"] / devices) * misalignment).sum(0)
        return energy_of(wrong) / view.length + truth.model.noise / (2 * plan["eta"]) * (plan["scale"] / devices) ** 2


def _shared_map(view: ServerView, powers: list[float]) -> Plan:
    """The mean and scale that give the senders' values, taken together, zero mean and unit energy per element.

    A device whose values are larger than the rest would then exceed its power. It may, but only by the energy that it
    has saved in earlier rounds; beyond that the scale is raised.
    """
    mean, per_element = fmean(report["mean"] for report in view.reports), view.length / ((view.length + 1) // 2)
    sizes = [(report["spread"] ** 2 + (report["mean"] - mean) ** 2) * per_element for report in view.reports]
    needs = [size * power / view.setup.power for size, power in zip(sizes, powers, strict=True)]
    saved = list(view.state.get("saved", [0.0] * view.setup.devices))
    square = max(fmean(sizes), *(need / (1 + saved[device]) for need, device in zip(needs, view.devices, strict=True)))
    for need, device in zip(needs, view.devices, strict=True):
        saved[device] += 1 - need / (square or 1)
    view.state["saved"] = saved
    return {"mean": mean, "scale": math.sqrt(square)}


def _codebook(tables: Tables) -> policies.Codebook:
    return policies.Codebook(tables["means"], tables["squares"])


def _rounded(values: Tensor | float, digits: int = 4) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in torch.as_tensor(values).flatten().tolist()]
