"""The deep Q-network that picks power levels from quantized CSI."""

import copy
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from airfed.core import global_rng, rng
from airfed.core.options import Options
from airfed.core.paths import WRITTEN, File
from airfed.core.progress import Progress
from airfed.phy.schemes.base import Tables
from airfed.phy.schemes.power_control import policies

HIDDEN = 96
EPISODE = 4
"""Steps on one channel draw."""
PARALLEL = 16
"""Episodes played side by side."""
BATCH = 32
MEMORY = 20_000
TARGET_EVERY = 50
LEAST_EPSILON = 0.05
WORST_ERROR = 2.0
"""A device's penalty is capped here, so that hopeless actions do not use up the network."""


class Dqn(Options):
    """How the agent of `policy: dqn` is trained."""

    reward: Literal["error", "paper"] = "error"
    """Each device's own squared misalignment, negated; or for all devices the fall in the total error, else zero."""
    steps: int = Field(4000, ge=1)
    """Gradient steps."""
    lr: float = Field(3e-3, gt=0)
    """Adam's learning rate at the start."""
    discount: float = Field(0.1, ge=0, lt=1)
    """Of future rewards."""
    seed: int = Field(0, ge=0)
    """Of the training, which does not depend on the run's seed."""
    file: File | None = Field(None, json_schema_extra=WRITTEN)
    """The policy is read from here if it exists, and else trained and saved here. By default in the user's cache."""


@dataclass(frozen=True)
class Problem:
    """What a policy is trained for."""

    codebook: policies.Codebook
    powers: Tensor
    etas: Tensor
    amplitudes: Tensor
    """Each device's RMS link gain."""
    noise: float


class QNetwork(nn.Module):
    """Q-values of each η, and of each device's power levels under a chosen η. Devices share their weights."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem = problem
        self.device = _layers(4, len(problem.powers))
        self.embed = nn.Sequential(nn.Linear(2, 32), nn.Tanh())
        self.server = _layers(32, len(problem.etas))
        self.log_etas, self.middle = _standard(problem.etas.log()), problem.amplitudes.log().mean()

    def observe(self, cells: Tensor, levels: Tensor, amplitudes: Tensor) -> Tensor:
        """The state, ``[..., devices, 3]``: the quantized magnitude, its cell, and the current power."""
        means = self.problem.codebook.means
        magnitude = (means[cells] * amplitudes).log() - self.middle
        return torch.stack((magnitude, cells / len(means) - 0.5, levels / len(self.problem.powers) - 0.5), -1).float()

    def eta_values(self, state: Tensor) -> Tensor:
        return self.server(self.embed(state[..., :2]).mean(-2))

    def power_values(self, state: Tensor, eta: Tensor) -> Tensor:
        return self.device(torch.cat((state, self.log_etas[eta][..., None, None].expand(*state.shape[:-1], 1)), -1))

    @torch.no_grad()
    def act(self, state: Tensor) -> tuple[Tensor, Tensor]:
        eta = self.eta_values(state).argmax(-1)
        return self.power_values(state, eta).argmax(-1), eta


def _layers(inputs: int, outputs: int) -> nn.Sequential:
    sizes = (inputs, HIDDEN, HIDDEN, HIDDEN)
    hidden = [layer for size in sizes[:-1] for layer in (nn.Linear(size, HIDDEN), nn.ReLU(inplace=True))]
    return nn.Sequential(*hidden, nn.Linear(HIDDEN, outputs))


def _standard(values: Tensor) -> Tensor:
    return ((values - values.mean()) / (values.std(correction=0) + 1e-9)).float()


def build(problem: Problem, seed: int = 0) -> QNetwork:
    with global_rng.seeded(rng.key(seed, "dqn weights")):
        return QNetwork(problem)


def train(options: Dqn, problem: Problem, magnitudes: Tensor, progress: Progress) -> Tables:
    """Learn from rewards alone, on channels drawn from the unit-power ``magnitudes``.

    Returns:
        The weights, and ``curve``: rows of step, mean reward, and the greedy policy's error on fixed channels.
    """
    network, random = build(problem, options.seed), rng.generator(options.seed, "dqn")
    target, optimizer = copy.deepcopy(network), torch.optim.Adam(network.parameters(), options.lr, fused=True)
    world, trial = _World(problem, network, magnitudes, random), _World(problem, network, magnitudes, random)
    trial.reset(256)
    memory, rewards, curve = _Memory(), [], []
    for step in range(options.steps):
        done = step / options.steps
        if step % EPISODE == 0:
            world.reset(PARALLEL)
        state = world.state()
        levels, eta = _explore(network, state, max(LEAST_EPSILON, 1 - done / 0.8), random)
        reward, cost = world.step(levels, eta, options.reward)
        going_on = torch.full_like(cost, (step + 1) % EPISODE != 0)
        memory.add(state, levels, eta, reward, cost, world.state(), going_on)
        rewards.append((reward.mean() - cost.mean()).item())

        optimizer.param_groups[0]["lr"] = options.lr * min(1, 2.02 - 2 * done)
        optimizer.zero_grad()
        _loss(network, target, options.discount, *memory.sample(random)).backward()
        optimizer.step()
        if (step + 1) % TARGET_EVERY == 0 or step + 1 == options.steps:
            target.load_state_dict(network.state_dict())
            curve.append(
                (step + 1, sum(rewards) / len(rewards), trial.error(*network.act(trial.state())).mean().item())
            )
            rewards.clear()
            progress("Training the DQN", step + 1, options.steps)
    return {f"network.{name}": value for name, value in network.state_dict().items()} | {"curve": torch.tensor(curve)}


@torch.no_grad()
def _explore(network: QNetwork, state: Tensor, epsilon: float, random: torch.Generator) -> tuple[Tensor, Tensor]:
    def choose(values: Tensor) -> Tensor:
        guess = torch.randint(values.shape[-1], values.shape[:-1], generator=random)
        return torch.where(torch.rand(guess.shape, generator=random) < epsilon, guess, values.argmax(-1))

    eta = choose(network.eta_values(state))
    return choose(network.power_values(state, eta)), eta


def _loss(network: QNetwork, target: QNetwork, discount: float, *transition: Tensor) -> Tensor:
    """Bellman errors of a step in two moves: the server picks η at its noise cost, then each device a power."""
    state, levels, eta, reward, cost, following, going_on = transition
    with torch.no_grad():
        eta_target = target.power_values(state, eta).amax(-1).mean(-1) - cost
        power_target = reward + (discount * going_on * target.eta_values(following).amax(-1))[:, None]
    powers = network.power_values(state, eta).gather(-1, levels[..., None])[..., 0]
    etas = network.eta_values(state).gather(-1, eta[:, None])[:, 0]
    return nn.functional.mse_loss(powers, power_target) + nn.functional.mse_loss(etas, eta_target)


class _World:
    """The training environment. It alone sees the true magnitudes, and shows them only through rewards."""

    def __init__(self, problem: Problem, network: QNetwork, magnitudes: Tensor, random: torch.Generator) -> None:
        self.problem, self.network, self.pool, self.random = problem, network, magnitudes, random
        self.pool_cells = torch.tensor([problem.codebook.cell(magnitude) for magnitude in magnitudes.tolist()])

    def reset(self, episodes: int) -> None:
        problem, shape = self.problem, (episodes, len(self.problem.amplitudes))
        drawn = torch.randint(len(self.pool), shape, generator=self.random)
        self.magnitudes, self.cells = self.pool[drawn] * problem.amplitudes, self.pool_cells[drawn]
        self.levels = torch.randint(len(problem.powers), shape, generator=self.random)
        self.eta = torch.randint(len(problem.etas), shape[:1], generator=self.random)

    def state(self) -> Tensor:
        return self.network.observe(self.cells, self.levels, self.problem.amplitudes)

    def error(self, levels: Tensor, eta: Tensor) -> Tensor:
        return policies.error(self.magnitudes, self.problem.powers[levels], self.problem.etas[eta], self.problem.noise)

    def step(self, levels: Tensor, eta: Tensor, reward: str) -> tuple[Tensor, Tensor]:
        """Each device's reward, and the cost of η's noise for each device."""
        problem, devices = self.problem, levels.shape[-1]
        before, self.levels, self.eta = (self.levels, self.eta), levels, eta
        if reward == "paper":
            fall = (self.error(*before) - self.error(levels, eta)).clamp(min=0).float() * devices
            return fall[:, None].expand_as(levels), torch.zeros_like(fall)
        gains = (problem.powers[levels] / problem.etas[eta, None]).sqrt() * self.magnitudes
        cost = problem.noise / problem.etas[eta] / devices
        return -(gains - 1).square().clamp(max=WORST_ERROR).float(), cost.clamp(max=WORST_ERROR).float()


class _Memory:
    """The replay memory: a ring of transitions."""

    def __init__(self) -> None:
        self.columns: list[Tensor] = []
        self.added = 0

    def add(self, *transition: Tensor) -> None:
        self.columns = self.columns or [part.new_empty(MEMORY, *part.shape[1:]) for part in transition]
        for column, part in zip(self.columns, transition, strict=True):
            column[self.added % MEMORY : self.added % MEMORY + PARALLEL] = part
        self.added += PARALLEL

    def sample(self, random: torch.Generator) -> list[Tensor]:
        rows = torch.randint(min(self.added, MEMORY), (BATCH,), generator=random)
        return [column[rows] for column in self.columns]
