"""The built-in models, and building the user's own."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from airfed.core import plugins
from airfed.core.access import Access
from airfed.core.errors import InputError, suggest


def linear(shape: tuple[int, ...], classes: int) -> nn.Module:
    """Softmax regression."""
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), classes))


def mlp(shape: tuple[int, ...], classes: int) -> nn.Module:
    """One hidden layer of 64."""
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 64), nn.ReLU(), nn.Linear(64, classes))


class MaxPool(nn.Module):
    """2×2 max pooling. PyTorch's also finds where each maximum was, which a test of the model does not need."""

    def forward(self, images: Tensor) -> Tensor:
        if images.requires_grad:
            return nn.functional.max_pool2d(images, 2)
        rows = torch.maximum(images[:, :, :-1:2], images[:, :, 1::2])
        return torch.maximum(rows[..., :-1:2], rows[..., 1::2])


def cnn(shape: tuple[int, ...], classes: int) -> nn.Module:
    """The REED paper's network: 21,840 parameters on 28×28 images. Images under 16×16 are padded."""
    if len(shape) != 3 or min(shape[1:]) < 4:
        raise InputError(f"task.model: cnn needs images of 4×4 or more, and the samples are {list(shape)}; use mlp")
    padding = 2 if min(shape[1:]) < 16 else 0
    height, width = (((side + 2 * padding - 4) // 2 + 2 * padding - 4) // 2 for side in shape[1:])
    # Pooling before the ReLU is the same function on a quarter of the values.
    return nn.Sequential(
        *(nn.Conv2d(shape[0], 10, 5, padding=padding), MaxPool(), nn.ReLU()),
        *(nn.Conv2d(10, 20, 5, padding=padding), MaxPool(), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(20 * height * width, 50), nn.ReLU(), nn.Linear(50, classes)),
    ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


BUILT_IN: dict[str, Callable[..., Any]] = {"linear": linear, "mlp": mlp, "cnn": cnn}


def find(name: str, access: Access) -> Callable[..., Any]:
    """The function that builds a model."""
    if ":" not in name and name not in BUILT_IN:
        raise InputError(f"task.model: unknown model {name!r}; {suggest(name, BUILT_IN)} Your own is file.py:function")
    return BUILT_IN.get(name) or plugins.load(name, access)


def build(name: str, access: Access, shape: tuple[int, ...], classes: int) -> Any:
    """A built-in model, or what the user's function returns for ``(shape, classes)`` or for no arguments."""
    function = find(name, access)
    try:
        required = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
        return function(*(shape, classes)[: len(required)])
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"task.model: {name} failed: {type(error).__name__}: {error}") from error
