"""A round of the REED paper's experiment, against its training steps alone."""

import multiprocessing
import time

import torch
from torch import nn

from airfed.nodes import roles
from airfed.nodes.tasks import models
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


def tuned_share(barrier, times):
    roles.tune_process()
    steps = stepper(models.cnn((1, 28, 28), 10))
    steps(20)
    for _ in range(3):
        barrier.wait()
        started = time.perf_counter()
        steps(STEPS // CORES)
        barrier.wait()
        times.put(time.perf_counter() - started)


def floor():
    context = multiprocessing.get_context("spawn")
    barrier, times = context.Barrier(CORES), context.Queue()
    workers = [context.Process(target=tuned_share, args=(barrier, times)) for _ in range(CORES)]
    for worker in workers:
        worker.start()
    measured = sorted(times.get() for _ in range(3 * CORES))
    for worker in workers:
        worker.join()
    return measured[len(measured) // 2]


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
    plain, bare = plain_script(), floor()
    keys = {"scheme.chips": 4, "task.partition": "iid", "rounds": 6}
    for name, taken in (
        ("Bare tuned steps on all cores", bare),
        ("airfed, 12 processes, with evaluation", round_seconds("papers/reed", keys)[0]),
        ("airfed, the same with Dirichlet shares", round_seconds("papers/reed", {"scheme.chips": 4, "rounds": 4})[0]),
        ("airfed in-process, one core", round_seconds("papers/reed", keys | {"rounds": 2}, in_process=True)[0]),
        ("A plain script on all cores, with no waveform", plain),
    ):
        yield name, duration(taken), f"{taken / bare:.2f}"
