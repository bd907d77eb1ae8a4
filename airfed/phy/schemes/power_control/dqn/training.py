"""Q-learning, with a replay memory and a target network."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from airfed.core import rng
from airfed.core.progress import Progress
from airfed.phy.schemes.power_control.dqn.environment import Environment
from airfed.phy.schemes.power_control.dqn.keys import Dqn
from airfed.phy.schemes.power_control.dqn.network import QNetwork, untrained_network
from airfed.phy.schemes.power_control.dqn.problem import Action, Problem
from airfed.phy.schemes.power_control.dqn.replay_memory import ReplayMemory, Transition
from airfed.phy.schemes.views import Tables

EPISODE_STEPS = 4
"""Steps on one channel draw."""
PARALLEL_EPISODES = 16
"""Episodes played side by side."""
EVALUATION_EPISODES = 256
BATCH_ROWS = 32
MEMORY_ROWS = 20_000
TARGET_EVERY = 50
"""Steps between two updates of the target network, and between two points of the curve."""
LEAST_EPSILON = 0.05
EXPLORING_SHARE = 0.8
"""ε falls from 1 along a line that reaches 0 at this share of the steps."""


class _CurvePoint(NamedTuple):
    step: int
    mean_reward: float
    greedy_error: float


def train(options: Dqn, problem: Problem, magnitudes: Tensor, progress: Progress) -> Tables:
    """Learn from rewards alone, on channels drawn from the unit-power ``magnitudes``.

    Returns:
        The weights, and ``curve``: rows of step, mean reward, and the greedy policy's error on fixed channels.
    """
    network = untrained_network(problem, options.seed)
    target = copy.deepcopy(network)
    optimizer = torch.optim.Adam(network.parameters(), options.lr, fused=True)
    random = rng.generator(options.seed, "dqn")
    environment = Environment(problem, magnitudes, random)
    evaluation = Environment(problem, magnitudes, random)
    evaluation.reset(EVALUATION_EPISODES)
    memory = ReplayMemory(MEMORY_ROWS)
    recent_rewards = []
    curve = []
    for step in range(options.steps):
        transition = _play(network, environment, step, options, random)
        memory.add(transition)
        recent_rewards.append((transition.rewards.mean() - transition.noise_cost.mean()).item())

        optimizer.param_groups[0]["lr"] = _learning_rate(step, options)
        optimizer.zero_grad()
        _loss(network, target, memory.sample(BATCH_ROWS, random), options.discount).backward()
        optimizer.step()

        steps_done = step + 1
        if steps_done % TARGET_EVERY == 0 or steps_done == options.steps:
            target.load_state_dict(network.state_dict())
            mean_reward = sum(recent_rewards) / len(recent_rewards)
            recent_rewards.clear()
            curve.append(_CurvePoint(steps_done, mean_reward, _greedy_error(network, evaluation)))
            progress("Training the DQN", steps_done, options.steps)
    return network.tables() | {"curve": torch.tensor(curve)}


def _epsilon(step: int, options: Dqn) -> float:
    """The probability of a random choice."""
    share_done = step / options.steps
    return max(LEAST_EPSILON, 1 - share_done / EXPLORING_SHARE)


def _learning_rate(step: int, options: Dqn) -> float:
    """It holds for about half of the steps, and then falls along a line to 2 % of its start."""
    share_done = step / options.steps
    return options.lr * min(1, 2.02 - 2 * share_done)


def _play(network: QNetwork, environment: Environment, step: int, options: Dqn, random: torch.Generator) -> Transition:
    """One ε-greedy step in each of the parallel episodes."""
    step_in_episode = step % EPISODE_STEPS
    if step_in_episode == 0:
        environment.reset(PARALLEL_EPISODES)
    state = _state(network, environment)
    action = _explore(network, state, _epsilon(step, options), random)
    feedback = environment.step(action, options.reward)
    is_last = step_in_episode == EPISODE_STEPS - 1
    return Transition(
        state=state,
        levels=action.levels,
        eta_level=action.eta_level,
        rewards=feedback.rewards,
        noise_cost=feedback.noise_cost,
        next_state=_state(network, environment),
        continues=torch.full_like(feedback.noise_cost, 0.0 if is_last else 1.0),
    )


def _state(network: QNetwork, environment: Environment) -> Tensor:
    return network.observe(environment.cells, environment.action.levels, environment.problem.amplitudes)


def _greedy_error(network: QNetwork, environment: Environment) -> float:
    action = network.act(_state(network, environment))
    return environment.error(action).mean().item()


@torch.no_grad()
def _explore(network: QNetwork, state: Tensor, epsilon: float, random: torch.Generator) -> Action:
    eta_level = _epsilon_greedy(network.eta_values(state), epsilon, random)
    levels = _epsilon_greedy(network.power_values(state, eta_level), epsilon, random)
    return Action(levels, eta_level)


def _epsilon_greedy(values: Tensor, epsilon: float, random: torch.Generator) -> Tensor:
    """For ``[..., choices]`` Q-values, the index of the best, or with the probability ε of any."""
    guesses = torch.randint(values.shape[-1], values.shape[:-1], generator=random)
    explores = torch.rand(guesses.shape, generator=random) < epsilon
    return torch.where(explores, guesses, values.argmax(-1))


def _loss(network: QNetwork, target: QNetwork, batch: Transition, discount: float) -> Tensor:
    """Bellman errors of a step in two moves: the server picks η at its noise cost, then each device a power."""
    with torch.no_grad():
        best_power_values = target.power_values(batch.state, batch.eta_level).amax(-1)
        eta_targets = best_power_values.mean(-1) - batch.noise_cost
        future = discount * batch.continues * target.eta_values(batch.next_state).amax(-1)
        power_targets = batch.rewards + future[:, None]
    power_values = _chosen(network.power_values(batch.state, batch.eta_level), batch.levels)
    eta_values = _chosen(network.eta_values(batch.state), batch.eta_level)
    return nn.functional.mse_loss(power_values, power_targets) + nn.functional.mse_loss(eta_values, eta_targets)


def _chosen(values: Tensor, indices: Tensor) -> Tensor:
    """Of ``[..., choices]`` Q-values, those of the ``[...]`` choices that were made."""
    return values.gather(-1, indices[..., None])[..., 0]
