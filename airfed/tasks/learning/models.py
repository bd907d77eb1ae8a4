"""The built-in models, and building the user's own."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from airfed.core import global_rng, plugins
from airfed.core.access import Access
from airfed.core.errors import InputError, suggest
from airfed.tasks.learning.datasets.reading import Shape

KERNEL = 5
"""The side of the convolutions of `cnn`."""
SMALLEST_UNPADDED = 16
"""The side of the smallest image of which its two convolutions and poolings leave a pixel."""


def linear(shape: tuple[int, ...], outputs: int) -> nn.Module:
    """Linear, logistic or softmax regression, as the loss makes it."""
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), outputs))


def mlp(shape: tuple[int, ...], outputs: int) -> nn.Module:
    """One hidden layer of 64."""
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 64), nn.ReLU(), nn.Linear(64, outputs))


class MaxPool(nn.Module):
    """2×2 max pooling. PyTorch's also finds where each maximum was, which a test of the model does not need."""

    def forward(self, images: Tensor) -> Tensor:
        if images.requires_grad:
            return nn.functional.max_pool2d(images, 2)
        rows = torch.maximum(images[:, :, :-1:2], images[:, :, 1::2])
        return torch.maximum(rows[..., :-1:2], rows[..., 1::2])


def cnn(shape: tuple[int, ...], outputs: int) -> nn.Module:
    """The REED paper's network: 21,840 parameters on 28×28 images. Images under 16×16 are padded."""
    if len(shape) != 3 or min(shape[1:]) < 4:
        raise InputError(f"task.model: cnn needs images of 4×4 or more, and the samples are {list(shape)}; use mlp")
    channels, height, width = shape
    padding = KERNEL // 2 if min(height, width) < SMALLEST_UNPADDED else 0
    pixels_left = _side_left(height, padding) * _side_left(width, padding)
    # Pooling before the ReLU is the same function on a quarter of the values.
    network = nn.Sequential(
        nn.Conv2d(channels, 10, KERNEL, padding=padding),
        MaxPool(),
        nn.ReLU(),
        nn.Conv2d(10, 20, KERNEL, padding=padding),
        MaxPool(),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(20 * pixels_left, 50),
        nn.ReLU(),
        nn.Linear(50, outputs),
    )
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _side_left(side: int, padding: int) -> int:
    """Of an image, after the two convolutions and poolings of `cnn`."""
    for _ in range(2):
        convolved = side + 2 * padding - (KERNEL - 1)
        side = convolved // 2
    return side


BUILT_IN: dict[str, Callable[..., Any]] = {"linear": linear, "mlp": mlp, "cnn": cnn}


def find(name: str, access: Access) -> Callable[..., Any]:
    """The function that builds a model."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" not in name:
        raise InputError(f"task.model: unknown model {name!r}; {suggest(name, BUILT_IN)} Your own is file.py:function")
    with global_rng.LOCK:  # Importing the user's file may seed the global generators, or draw from them.
        return plugins.load(name, access)


def build(name: str, access: Access, shape: Shape, outputs: int) -> Any:
    """A built-in model, or what the user's function returns for ``(shape, outputs)`` or for no arguments."""
    function = find(name, access)
    try:
        return function(*_arguments_for(function, (shape, outputs)))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"task.model: {name} failed: {type(error).__name__}: {error}") from error


def outputs_of(returned: Any) -> Any:
    """The tensor that a model returns, alone or as the ``logits`` of an object or a dictionary."""
    if hasattr(returned, "shape"):
        return returned
    logits = returned.get("logits") if isinstance(returned, Mapping) else getattr(returned, "logits", None)
    if logits is None:
        raise InputError(
            f"task.model: it returns a {type(returned).__name__} without logits; return one tensor, or an object or "
            "a dictionary that has it as logits. Join several outputs along their last axis"
        )
    return logits


def _arguments_for(function: Callable[..., Any], offered: tuple[Any, ...]) -> tuple[Any, ...]:
    """As many as it requires by position, or all if it takes ``*args``."""
    required = 0
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            return offered
        by_position = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        if by_position and parameter.default is parameter.empty:
            required += 1
    return offered[:required]
