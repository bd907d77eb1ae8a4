"""The Q-network, and its weights as a scheme's tables."""

import torch
from torch import Tensor, nn

from airfed.core import global_rng, rng
from airfed.phy.schemes.power_control.codebook import Codebook
from airfed.phy.schemes.power_control.dqn.problem import Action, Problem
from airfed.phy.schemes.views import Tables

HIDDEN_UNITS = 96
HIDDEN_LAYERS = 3
EMBEDDING_UNITS = 32
CHANNEL_FEATURES = 2
"""A device's state starts with these, which describe its channel."""
STATE_FEATURES = 3


class QNetwork(nn.Module):
    """Q-values of each η, and of each device's power levels under a chosen η. Devices share their weights."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem = problem
        # These three names are in every saved policy.
        self.device = _perceptron(STATE_FEATURES + 1, len(problem.powers))  # It also sees η.
        self.embed = nn.Sequential(nn.Linear(CHANNEL_FEATURES, EMBEDDING_UNITS), nn.Tanh())
        self.server = _perceptron(EMBEDDING_UNITS, len(problem.etas))
        self.eta_features = _standardized(problem.etas.log())
        self.mean_log_amplitude = problem.amplitudes.log().mean()

    def observe(self, cells: Tensor, levels: Tensor, amplitudes: Tensor) -> Tensor:
        """The state, ``[..., devices, 3]``: the quantized magnitude, its cell and the current power, each about 0.

        Args:
            cells: Each device's cell of the codebook, ``[..., devices]``.
            levels: Its current power level, ``[..., devices]``.
            amplitudes: Its RMS link gain, ``[devices]``.
        """
        means = self.problem.codebook.means
        log_magnitudes = (means[cells] * amplitudes).log() - self.mean_log_amplitude
        centred_cells = cells / len(means) - 0.5
        centred_levels = levels / len(self.problem.powers) - 0.5
        return torch.stack((log_magnitudes, centred_cells, centred_levels), -1).float()

    def eta_values(self, state: Tensor) -> Tensor:
        """``[..., etas]``. They depend on a mean over the devices, so any number of them may send."""
        embeddings = self.embed(state[..., :CHANNEL_FEATURES])
        return self.server(embeddings.mean(-2))

    def power_values(self, state: Tensor, eta_level: Tensor) -> Tensor:
        """``[..., devices, powers]``, given the ``[...]`` index of η."""
        eta_feature = self.eta_features[eta_level[..., None, None]].expand(*state.shape[:-1], 1)
        return self.device(torch.cat((state, eta_feature), -1))

    @torch.no_grad()
    def act(self, state: Tensor) -> Action:
        """The greedy choice: first η, and then the powers under it."""
        eta_level = self.eta_values(state).argmax(-1)
        levels = self.power_values(state, eta_level).argmax(-1)
        return Action(levels, eta_level)

    def tables(self) -> Tables:
        return {_table_name(name): weights for name, weights in self.state_dict().items()}


class NetworkCache:
    """Keeps the network of the latest tables, so that it is not built again in every round."""

    def __init__(self) -> None:
        self.tables: Tables | None = None

    def of(self, tables: Tables) -> QNetwork:
        if tables is not self.tables:
            self.network = _from_tables(tables)
            self.tables = tables
        return self.network


def untrained_network(problem: Problem, seed: int = 0) -> QNetwork:
    with global_rng.seeded(rng.key(seed, "dqn weights")):
        return QNetwork(problem)


def _from_tables(tables: Tables) -> QNetwork:
    codebook = Codebook.from_tables(tables)
    # Only training looks at the noise.
    problem = Problem(codebook, tables["powers"], tables["etas"], tables["amplitudes"], noise_power=0)
    network = untrained_network(problem)
    network.load_state_dict({name: tables[_table_name(name)] for name in network.state_dict()})
    return network


def _table_name(parameter: str) -> str:
    return f"network.{parameter}"


def _perceptron(inputs: int, outputs: int) -> nn.Sequential:
    layers = nn.Sequential()
    width = inputs
    for _ in range(HIDDEN_LAYERS):
        layers.append(nn.Linear(width, HIDDEN_UNITS))
        layers.append(nn.ReLU(inplace=True))
        width = HIDDEN_UNITS
    layers.append(nn.Linear(width, outputs))
    return layers


def _standardized(values: Tensor) -> Tensor:
    deviation = values.std(correction=0) + 1e-9  # There may be only one value.
    return ((values - values.mean()) / deviation).float()
