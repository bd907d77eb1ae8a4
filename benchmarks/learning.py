"""A round of the REED paper's experiment, against its training steps alone."""

import contextlib
import multiprocessing
import statistics
import time

import torch
from torch import nn

from airfed.core import process
from airfed.tasks.learning import models
from benchmarks.timing import CORES, duration, round_seconds, seconds, threads

HEADER = ("REED round: 10 devices, 60,000 images, 4 chips", "Time", "Over the bare steps")
STEPS = 940


def stepper(model, batches=94):
    inputs, labels, parameters = (
        torch.randn(batches, 64, 1, 28, 28),
        torch.randint(10, (batches, 64)),
        [*model.parameters()],
    )

    def steps(count):
        for step in range(count):
            loss = nn.functional.cross_entropy(model(inputs[step % batches]), labels[step % batches])
            gradients = torch.autograd.grad(loss, parameters)
            with torch.no_grad():
                torch._foreach_add_(parameters, gradients, alpha=-0.001)

    return steps


def tuned_share(barrier):
    process.take_over()
    steps = stepper(models.cnn((1, 28, 28), 10))
    steps(20)
    while True:
        barrier.wait()
        steps(STEPS // CORES)
        barrier.wait()


@contextlib.contextmanager
def bare_steps():
    """A function that times a round's training steps, shared evenly among one process per core."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(CORES + 1)
    workers = [context.Process(target=tuned_share, args=(barrier,), daemon=True) for _ in range(CORES)]

    def measure():
        barrier.wait()
        started = time.perf_counter()
        barrier.wait()
        return time.perf_counter() - started

    for worker in workers:
        worker.start()
    yield measure
    for worker in workers:
        worker.kill()


def plain_script():
    """The steps as a paper's script has them: one process, default memory layout, ReLU before pooling, no waveform."""
    blocks = [layer for sizes in ((1, 10), (10, 20)) for layer in (nn.Conv2d(*sizes, 5), nn.ReLU(), nn.MaxPool2d(2))]
    model = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(320, 50), nn.ReLU(), nn.Linear(50, 10))
    steps, test = stepper(model), torch.randn(10, 1000, 1, 28, 28)

    def once():
        steps(STEPS)
        with torch.no_grad():
            return [model(batch) for batch in test]

    with threads(CORES):
        steps(20)
        return seconds(once, least=1, budget=0)


def rows():
    """A machine's speed wanders, so the bare steps are timed between the rounds that they are compared with."""
    with bare_steps() as measure:
        plain = plain_script()
        yield "A plain script on all cores, with no waveform", duration(plain), f"{plain / measure():.2f}"
        for name, partition, rounds, in_process in (
            ("airfed, 12 processes, with evaluation", "iid", 7, False),
            ("The same with Dirichlet shares", "dirichlet", 5, False),
            ("In-process, training on one core", "iid", 2, True),
        ):
            pairs, keys = [], {"scheme.chips": 4, "task.partition": partition, "rounds": rounds}
            round_seconds(
                "papers/reed",
                keys,
                in_process,
                lambda outcome, _, pairs=pairs: pairs.append((outcome.metrics["seconds"], measure())),
            )
            ours, bare = map(statistics.median, zip(*pairs[1:], strict=True))
            yield name, duration(ours), f"{ours / bare:.2f} (of {duration(bare)})"
