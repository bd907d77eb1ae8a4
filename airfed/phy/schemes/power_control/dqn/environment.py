"""The training environment. It alone sees the true magnitudes, and shows them only through rewards."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from airfed.phy.schemes.power_control.dqn.problem import Action, Problem
from airfed.phy.schemes.power_control.policies import error

MAX_PENALTY = 2.0
"""A device's penalty is capped here, so that hopeless actions do not use up the network."""


class Feedback(NamedTuple):
    """What the agent learns of an action."""

    rewards: Tensor
    """``[episodes, devices]``."""
    noise_cost: Tensor
    """One device's share of the error that noise makes under the chosen η, ``[episodes]``."""


class Environment:
    """Episodes that are played side by side, each on one draw of all channels. `reset` starts them.

    Args:
        problem: The links and the levels.
        pool: Magnitudes of unit mean power, ``[draws]``, from which the channels are drawn.
        random: The training's generator.
    """

    def __init__(self, problem: Problem, pool: Tensor, random: torch.Generator) -> None:
        self.problem = problem
        self.pool = pool
        self.random = random
        self.pool_cells = problem.codebook.cells(pool)

    def reset(self, episodes: int) -> None:
        """Draw new channels, and a random action to start from."""
        problem = self.problem
        shape = (episodes, len(problem.amplitudes))
        drawn = torch.randint(len(self.pool), shape, generator=self.random)
        self.magnitudes = self.pool[drawn] * problem.amplitudes
        self.cells = self.pool_cells[drawn]
        levels = torch.randint(len(problem.powers), shape, generator=self.random)
        eta_level = torch.randint(len(problem.etas), (episodes,), generator=self.random)
        self.action = Action(levels, eta_level)

    def error(self, action: Action) -> Tensor:
        """The mean squared error that an action gives, ``[episodes]``."""
        problem = self.problem
        powers = problem.powers[action.levels]
        return error(self.magnitudes, powers, problem.etas[action.eta_level], problem.noise_power)

    def step(self, action: Action, reward: Literal["error", "paper"]) -> Feedback:
        previous = self.action
        self.action = action
        if reward == "paper":
            return self._fall_in_error(previous, action)
        return self._own_errors(action)

    def _fall_in_error(self, previous: Action, action: Action) -> Feedback:
        """The same reward for all devices. It takes in the noise, which therefore has no cost of its own."""
        devices = action.levels.shape[-1]
        fall = (self.error(previous) - self.error(action)).clamp(min=0).float() * devices
        return Feedback(fall[:, None].expand_as(action.levels), torch.zeros_like(fall))

    def _own_errors(self, action: Action) -> Feedback:
        """Each device's reward is ``-(√(p/η)·|h| - 1)²``, and its noise cost ``σ² / (η·devices)``."""
        problem = self.problem
        devices = action.levels.shape[-1]
        eta = problem.etas[action.eta_level]
        gains = (problem.powers[action.levels] / eta[:, None]).sqrt() * self.magnitudes
        penalties = (gains - 1).square().clamp(max=MAX_PENALTY)
        noise_cost = (problem.noise_power / eta / devices).clamp(max=MAX_PENALTY)
        return Feedback(-penalties.float(), noise_cost.float())
