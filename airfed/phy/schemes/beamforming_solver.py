"""The search for max-min combiners. Importing this compiles it with Numba, or loads it from Numba's cache.

The starts are the last axis of every array and the innermost loop, so that one vector instruction serves several. For
the same reason the ascent keeps real and imaginary parts apart, on a first axis, and its constants in float32.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from airfed.core.compiling import cached, compiled

STEP = np.float32(10)
"""Of the ascent, with the weakest channel scaled to unit norm. It was tuned on Rayleigh fading, as was the momentum."""
MOMENTUM = np.float32(0.8)
START_SIZE = np.float32(0.07)
"""Scales the mixtures. A small start is soon outgrown, and leaves only its phases."""
STRONGEST = 1e9
"""No channel counts as more than so many times the weakest, so that no square overflows."""
TINY = np.float32(1e-30)
"""Makes it safe to divide by a magnitude."""


def max_min_combiners(channels: Tensor, starts: int, iterations: int, random: torch.Generator) -> Tensor:
    """For each block, a unit m that makes ``min_k |mᴴh_k|`` as large as a local search can.

    It climbs a soft minimum with momentum, from several starts at once, and keeps the best. Nothing holds the length
    of m, and as that grows the soft minimum turns into the true one. m stays in the span of the channels, so a single
    device gets maximum-ratio combining.

    Args:
        channels: Complex64 ``[blocks, devices, antennas]``. A device whose channel is zero is left out.
        starts: How many for each block. Each is a random mixture of the block's channels.
        iterations: The steps from each start.
        random: Draws the mixtures.

    Returns:
        The combiners, ``[blocks, antennas]``; zero for a block without devices.
    """
    devices = channels.shape[1]
    mixtures = torch.randn(1, 2, devices, starts, generator=random)
    return torch.ops.airfed.search_combiners(channels[None], mixtures, iterations)[0]


# Compiled code cannot read the tensors of `torch.func.vmap`, so it is an operator with a rule for batches.
torch.library.define("airfed::search_combiners", "(Tensor channels, Tensor mixtures, int iterations) -> Tensor")


@torch.library.impl("airfed::search_combiners", "cpu")
def _search_tensors(channels: Tensor, mixtures: Tensor, iterations: int) -> Tensor:
    return torch.from_numpy(_search(channels.contiguous().numpy(), mixtures.contiguous().numpy(), iterations))


@torch.library.register_vmap("airfed::search_combiners")
def _search_batch(info: Any, axes: Any, channels: Tensor, mixtures: Tensor, iterations: int) -> tuple[Tensor, int]:
    """The batch's axis joins that of the trials."""

    def as_trials(tensor: Tensor, axis: int | None) -> Tensor:
        batch = tensor.expand(info.batch_size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
        return batch.flatten(0, 1)

    channels = as_trials(channels, axes[0])
    mixtures = as_trials(mixtures, axes[1])
    combiners = torch.ops.airfed.search_combiners(channels, mixtures, iterations)
    return combiners.unflatten(0, (info.batch_size, -1)), 0


@compiled
def _scaled(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrices ``[devices, antennas]`` of rows hᴴ and ``[antennas, devices]`` of columns h/|h|².

    The weakest h has unit norm, and those that are zero are left out. Along h/|h|², a step changes |mᴴh| as much for a
    strong device as for a weak one.
    """
    devices, antennas = channels.shape
    norms = np.empty(devices)
    weakest = 0.0
    audible = 0
    for device in range(devices):
        energy = 0.0
        for gain in channels[device]:
            energy += np.float64(gain.real) ** 2 + np.float64(gain.imag) ** 2
        norms[device] = np.sqrt(energy)
        if energy > 0:
            weakest = min(weakest, norms[device]) if audible else norms[device]
            audible += 1

    adjoint = np.empty((audible, antennas), np.complex64)
    directions = np.empty((antennas, audible), np.complex64)
    row = 0
    for device in range(devices):
        if norms[device] > 0:
            strength = min(norms[device] / weakest, STRONGEST)
            for antenna in range(antennas):
                unit = channels[device, antenna] * (1 / norms[device])
                adjoint[row, antenna] = unit.conjugate() * strength
                directions[antenna, row] = unit * (1 / strength)
            row += 1
    return adjoint, directions


@compiled
def _multiply(matrix: np.ndarray, vectors: np.ndarray, products: np.ndarray) -> None:
    """A complex ``[rows, columns]`` times ``[2, columns, starts]``, into ``[2, rows, starts]``."""
    rows, columns = matrix.shape
    products.fill(0)
    for row in range(rows):
        for column in range(columns):
            entry = matrix[row, column]
            for start in range(vectors.shape[2]):
                real = vectors[0, column, start]
                imag = vectors[1, column, start]
                products[0, row, start] += entry.real * real - entry.imag * imag
                products[1, row, start] += entry.real * imag + entry.imag * real


@compiled
def _measure(gains: np.ndarray, magnitudes: np.ndarray, least: np.ndarray) -> None:
    """From ``[2, devices, starts]``, fill in the ``[devices, starts]`` magnitudes and each start's least."""
    devices, starts = magnitudes.shape
    least.fill(1 / TINY)
    for device in range(devices):
        for start in range(starts):
            magnitude = np.sqrt(gains[0, device, start] ** 2 + gains[1, device, start] ** 2 + TINY)
            magnitudes[device, start] = magnitude
            least[start] = min(least[start], magnitude)


@compiled
def _ascend(adjoint: np.ndarray, directions: np.ndarray, mixtures: np.ndarray, iterations: int) -> np.ndarray:
    """Where the starts end, ``[2, antennas, starts]``.

    In each step every device pulls m along its direction, in the phase that its mᴴh has now. Its weight is
    ``(1 - x/8)⁸`` down to zero, with x its magnitude's excess over the least. That is near exp(-x), and vectorises.
    """
    devices, antennas = adjoint.shape
    starts = mixtures.shape[2]
    combiners = np.zeros((2, antennas, starts), np.float32)
    velocity = np.zeros((2, antennas, starts), np.float32)
    gradient = np.empty((2, antennas, starts), np.float32)
    gains = np.empty((2, devices, starts), np.float32)
    magnitudes = np.empty((devices, starts), np.float32)
    least = np.empty(starts, np.float32)
    total = np.empty(starts, np.float32)

    _multiply(directions, mixtures, velocity)
    for part in range(2):
        for antenna in range(antennas):
            for start in range(starts):
                velocity[part, antenna, start] *= START_SIZE
                combiners[part, antenna, start] = velocity[part, antenna, start]
    for _ in range(iterations):
        _multiply(adjoint, combiners, gains)
        _measure(gains, magnitudes, least)
        total.fill(0)
        for device in range(devices):
            for start in range(starts):
                excess = magnitudes[device, start] - least[start]
                weight = max(np.float32(1) - excess / np.float32(8), np.float32(0)) ** 8
                total[start] += weight
                pull = weight / magnitudes[device, start]
                gains[0, device, start] *= pull
                gains[1, device, start] *= pull
        _multiply(directions, gains, gradient)
        for part in range(2):
            for antenna in range(antennas):
                for start in range(starts):
                    push = STEP * gradient[part, antenna, start] / total[start]
                    velocity[part, antenna, start] = MOMENTUM * velocity[part, antenna, start] + push
                    combiners[part, antenna, start] += velocity[part, antenna, start]
    return combiners


@compiled
def _keep_best(adjoint: np.ndarray, combiners: np.ndarray, best: np.ndarray) -> None:
    """Of ``[2, antennas, starts]``, put the one with the largest least gain into ``[antennas]``, at unit length."""
    devices, antennas = adjoint.shape
    starts = combiners.shape[2]
    gains = np.empty((2, devices, starts), np.float32)
    magnitudes = np.empty((devices, starts), np.float32)
    least = np.empty(starts, np.float32)
    _multiply(adjoint, combiners, gains)
    _measure(gains, magnitudes, least)
    best_gain = 0.0
    for start in range(starts):
        energy = TINY
        for antenna in range(antennas):
            energy += combiners[0, antenna, start] ** 2 + combiners[1, antenna, start] ** 2
        length = np.sqrt(energy)
        if least[start] / length > best_gain:
            best_gain = least[start] / length
            for antenna in range(antennas):
                best[antenna] = complex(combiners[0, antenna, start] / length, combiners[1, antenna, start] / length)


@cached("complex64[:, :, ::1](complex64[:, :, :, ::1], float32[:, :, :, ::1], int64)")
def _search(channels: np.ndarray, mixtures: np.ndarray, iterations: int) -> np.ndarray:
    """``[trials, blocks, antennas]`` for ``[trials, blocks, devices, antennas]``, ``[trials, 2, devices, starts]``."""
    trials, blocks, _, antennas = channels.shape
    best = np.zeros((trials, blocks, antennas), np.complex64)
    for trial in range(trials):
        for block in range(blocks):
            adjoint, directions = _scaled(channels[trial, block])
            if len(adjoint):
                combiners = _ascend(adjoint, directions, mixtures[trial], iterations)
                _keep_best(adjoint, combiners, best[trial, block])
    return best
