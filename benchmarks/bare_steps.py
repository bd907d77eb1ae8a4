"""A round's training steps in plain PyTorch on all cores, with nothing else: no batching, sending or testing."""

import contextlib
import itertools
import multiprocessing
import time

import torch
from torch import nn

from airfed.core import process
from airfed.tasks.learning import models
from benchmarks.timing import CORES

IMAGE_SHAPE = (1, 28, 28)
CLASSES = 10
BATCH_SIZE = 64
WARM_UP_STEPS = 20
LEARNING_RATE = 0.001


def trainer(model, samples):
    """A function that takes so many steps of SGD, in epochs over one device's random images."""
    images = torch.randn(samples, *IMAGE_SHAPE).split(BATCH_SIZE)
    labels = torch.randint(CLASSES, (samples,)).split(BATCH_SIZE)
    batches = itertools.cycle(zip(images, labels, strict=True))
    parameters = list(model.parameters())

    def train(steps):
        for inputs, targets in itertools.islice(batches, steps):
            gradients = torch.autograd.grad(nn.functional.cross_entropy(model(inputs), targets), parameters)
            with torch.no_grad():
                torch._foreach_add_(parameters, gradients, alpha=-LEARNING_RATE)

    return train


def steps_of(devices, samples):
    """In a round of one epoch, if each device has so many samples."""
    return devices * len(range(0, samples, BATCH_SIZE))


def train_one_share(barrier, model, devices, samples):
    """Take one core's share of a round's steps between each two barriers."""
    process.take_over()
    train = trainer(models.BUILT_IN[model](IMAGE_SHAPE, CLASSES), samples)
    train(WARM_UP_STEPS)
    while True:
        barrier.wait()
        train(steps_of(devices, samples) // CORES)
        barrier.wait()


@contextlib.contextmanager
def bare_steps(model, devices, samples):
    """A function that times a round's steps on a built-in model, shared evenly among one process per core."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(CORES + 1)
    arguments = (barrier, model, devices, samples)
    workers = [context.Process(target=train_one_share, args=arguments, daemon=True) for _ in range(CORES)]

    def time_bare_steps():
        barrier.wait()
        started = time.perf_counter()
        barrier.wait()
        return time.perf_counter() - started

    for worker in workers:
        worker.start()
    yield time_bare_steps
    for worker in workers:
        worker.kill()
