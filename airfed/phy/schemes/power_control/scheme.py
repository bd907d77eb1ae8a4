"""Over-the-air computation with power control from quantized CSI (doi 10.1155/2023/8559701)."""

import math
from functools import cached_property, partial
from statistics import fmean
from typing import Annotated, Any, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from airfed.core.errors import BadKeyError, InputError
from airfed.core.progress import Progress
from airfed.phy.arrays import energy_of, pack, unpack
from airfed.phy.channels import Channel
from airfed.phy.channels.grid import GridChannel
from airfed.phy.channels.rayleigh import Rayleigh
from airfed.phy.schemes.base import DeviceView, Plan, Report, Scheme, ServerView, Tables, Truth
from airfed.phy.schemes.power_control import policies, policy_file
from airfed.phy.schemes.power_control.dqn import Dqn, Problem, QNetwork, build, train
from airfed.phy.setup import Prior, Setup
from airfed.phy.window import Csi

Levels = Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=1, max_length=1024)]
DEFAULT_LEVELS = 20
MOST_RIPPLE = 0.1
"""The variance of |h| across the band, over its mean power, up to which a channel counts as flat. Rayleigh fading that
is independent across subcarriers has 0.21."""


class PowerControl(Scheme):
    """Coherent, for flat fading: devices cancel their channel's phase, and the server picks their powers."""

    kind: str = "power-control"
    csi: ClassVar[Csi] = "transmit"
    policy: Literal["optimal", "plug-in", "exact", "dqn"] = "optimal"
    """`optimal` knows each magnitude exactly; the others know only its cell."""
    csi_bits: int = Field(2, ge=1, le=8)
    """Feedback per device; there are 2^bits cells."""
    power_levels: Levels | None = None
    """The powers that a device can send. Default: none for `plug-in`, else 20 from 0.003 to 1 times `power`, and
    from lower on unequal links."""
    eta_levels: Levels | None = None
    """The server's factors η. Default: none for `plug-in`, else 20 that suit the links."""
    mean: float | None = Field(None, ge=-1e30, le=1e30)
    """What devices take off their values, and the server adds again. Default: the task's stated mean, else 0."""
    std: float | None = Field(None, gt=0, le=1e30)
    """The values' RMS about that mean. Default: as the task states it, else each device reports its own."""
    dqn: Dqn = Dqn()

    @model_validator(mode="after")
    def _distinct_levels(self) -> Self:
        for name, levels in (("power_levels", self.power_levels), ("eta_levels", self.eta_levels)):
            if levels and len(set(levels)) < len(levels):
                raise BadKeyError(name, "a level is given twice; remove one")
        return self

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
        tables |= self._levels(setup, links, channel.noise)
        if self.policy != "dqn":
            return tables
        problem = Problem(codebook, tables["powers"], tables["etas"], links.sqrt(), channel.noise)
        purpose = {"devices": setup.devices, "csi_bits": self.csi_bits, "noise_power": _rounded(channel.noise)}
        purpose |= {"power_levels": _rounded(problem.powers), "eta_levels": _rounded(problem.etas)}
        purpose |= {"link_powers": _rounded(links), "codebook": _rounded(codebook.means, 2)}
        recipe = self.dqn.model_dump(exclude={"file"})
        learned = policy_file.load_or_train(
            self.dqn.file, purpose, recipe, partial(train, self.dqn, problem, magnitudes), progress
        )
        return tables | learned | {"amplitudes": problem.amplitudes}

    def _levels(self, setup: Setup, links: Tensor, noise: float) -> Tables:
        """The powers and the factors η to choose from: those given, or log-spaced ones that suit the links."""
        weakest, strongest = links.min().item(), links.max().item()
        # The strongest device must be able to come down to the weakest, unless that one is lost in the noise.
        spread = min(1.0, max(weakest, noise / setup.power) / strongest)
        least_power = 0.003 * spread * setup.power
        if self.policy == "dqn" and self.dqn.file and (trained := policy_file.least_power(self.dqn.file)):
            least_power = trained
        useful = max(3 * links.median().item(), noise / setup.power) * setup.power
        levels = {}
        for name, given, low, high in (
            ("powers", self.power_levels, least_power, setup.power),
            ("etas", self.eta_levels, 0.01 * weakest * setup.power, useful),
        ):
            if given:
                levels[name] = torch.tensor(sorted(given), dtype=torch.float64)
            elif self.policy != "plug-in":
                levels[name] = low * (high / low) ** torch.linspace(0, 1, DEFAULT_LEVELS, dtype=torch.float64)
        return levels

    def shape(self, setup: Setup, length: int) -> tuple[int, int]:
        return 1, (length + 1) // 2

    def bits(self, name: str) -> int:
        levels = len(self.power_levels) if self.power_levels else DEFAULT_LEVELS
        # Only the server needs η, and all know the mean beforehand.
        return {"cell": self.csi_bits, "level": math.ceil(math.log2(levels)), "eta": 0, "mean": 0}.get(name, 32)

    def _mean(self, prior: Prior | None) -> float:
        """It must be known beforehand: means that the devices reported would hand the server the answer."""
        if self.mean is not None:
            return self.mean
        return prior.mean if prior else 0.0

    def _std(self, prior: Prior | None) -> float | None:
        if self.std is not None or prior is None:
            return self.std
        return math.hypot(prior.std, prior.mean - self._mean(prior))

    def report(self, values: Tensor, view: DeviceView) -> Report:
        magnitude = policies.magnitudes_of(view.channel).item()
        if self.policy == "optimal":
            report = {"magnitude": magnitude}
        else:
            report = {"cell": _codebook(view.tables).cell(magnitude / math.sqrt(view.link_power))}
        if self._std(view.prior) is None:
            centred = values - view.weight * self._mean(view.prior)
            report["rms"] = view.senders * math.sqrt(energy_of(centred) / len(values))
        return report

    def plan(self, view: ServerView) -> Plan:
        choice = self._choose(view)
        powers = view.tables["powers"][choice["level"]].tolist() if "level" in choice else choice["power"]
        if (std := self._std(view.prior)) is None:
            sizes = [report["rms"] for report in view.reports]
        else:
            sizes = [len(view.devices) * weight * std for weight in view.weights]
        return choice | {"mean": self._mean(view.prior), "scale": _shared_scale(view, sizes, powers)}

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

    def _network(self, tables: Tables) -> QNetwork:
        if self._built.get("tables") is not tables:
            network = build(Problem(_codebook(tables), tables["powers"], tables["etas"], tables["amplitudes"], 0))
            network.load_state_dict({name: tables[f"network.{name}"] for name in network.state_dict()})
            self._built.update(tables=tables, network=network)
        return self._built["network"]

    def encode(self, values: Tensor, view: DeviceView) -> Tensor:
        plan = view.plan
        power = view.tables["powers"].tolist()[int(plan["level"])] if "level" in plan else plan["power"]
        scale = math.sqrt(power) / plan["scale"] if plan["scale"] else 0.0
        centred = values - view.weight * plan["mean"]
        return pack(centred * (view.senders * scale)) * view.channel.sgn().conj_physical()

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
        centred = truth.values - torch.tensor(view.weights)[:, None] * plan["mean"]
        wrong = (pack(centred) * misalignment).sum(0)
        return energy_of(wrong) / view.length + truth.model.noise / (2 * plan["eta"]) * (plan["scale"] / devices) ** 2


def _shared_scale(view: ServerView, sizes: list[float], powers: list[float]) -> float:
    """The scale that gives values of these RMS sizes, taken together, unit energy per element.

    A device whose values are larger than the rest would then exceed its power. It may, but only by the energy that it
    has saved in earlier rounds; beyond that the scale is raised.
    """
    values_per_element = view.length / ((view.length + 1) // 2)
    energies = [size**2 * values_per_element for size in sizes]
    needs = [energy * power / view.setup.power for energy, power in zip(energies, powers, strict=True)]
    saved = list(view.state.get("saved", [0.0] * view.setup.devices))
    least = max(need / (1 + saved[device]) for need, device in zip(needs, view.devices, strict=True))
    square = max(fmean(energies), least)
    for need, device in zip(needs, view.devices, strict=True):
        saved[device] += 1 - need / (square or 1)
    view.state["saved"] = saved
    return math.sqrt(square)


def _codebook(tables: Tables) -> policies.Codebook:
    return policies.Codebook(tables["means"], tables["squares"])


def _rounded(values: Tensor | float, digits: int = 4) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in torch.as_tensor(values).flatten().tolist()]
