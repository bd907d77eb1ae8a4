"""A round of the REED paper's experiment, against its training steps alone."""

import statistics

import torch
from torch import nn

from benchmarks.bare_steps import CLASSES, IMAGE_SHAPE, WARM_UP_STEPS, bare_steps, steps_of, trainer
from benchmarks.timing import CORES, duration_text, median_seconds, threads, time_run

HEADER = ("REED round: 10 devices, 60,000 images, 4 chips", "Time", "Over the bare steps")
DEVICES = 10
SAMPLES = 6000
"""On each device."""


def plain_script_seconds():
    """The steps as a paper's script has them: one process, default memory layout, ReLU before pooling, no waveform."""
    model = nn.Sequential(
        nn.Conv2d(1, 10, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(10, 20, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(320, 50),
        nn.ReLU(),
        nn.Linear(50, CLASSES),
    )
    train = trainer(model, SAMPLES)
    test_batches = torch.randn(10, 1000, *IMAGE_SHAPE)

    def train_and_evaluate():
        train(steps_of(DEVICES, SAMPLES))
        with torch.no_grad():
            return [model(batch) for batch in test_batches]

    with threads(CORES):
        train(WARM_UP_STEPS)
        return median_seconds(train_and_evaluate, least_calls=1, least_seconds=0)


def airfed_row(job, time_bare_steps, partition, rounds, in_process=False):
    """A machine's speed wanders, so the bare steps are timed between the rounds that they are compared with."""
    round_times = []
    bare_times = []

    def after_round(record, folder):
        round_times.append(record.metrics["seconds"])
        bare_times.append(time_bare_steps())

    overrides = {"scheme.chips": 4, "task.partition": partition, "rounds": rounds}
    time_run("papers/reed", overrides, in_process, after_round)
    ours = statistics.median(round_times[1:])  # The first round is the warm-up.
    bare = statistics.median(bare_times[1:])
    return job, duration_text(ours), f"{ours / bare:.2f} (of {duration_text(bare)})"


def rows():
    with bare_steps("cnn", DEVICES, SAMPLES) as time_bare_steps:
        plain = plain_script_seconds()
        yield "A plain script on all cores, with no waveform", duration_text(plain), f"{plain / time_bare_steps():.2f}"
        yield airfed_row("airfed, 12 processes, with evaluation", time_bare_steps, "iid", rounds=7)
        yield airfed_row("The same with Dirichlet shares", time_bare_steps, "dirichlet", rounds=5)
        yield airfed_row("In-process, training on one core", time_bare_steps, "iid", rounds=2, in_process=True)
