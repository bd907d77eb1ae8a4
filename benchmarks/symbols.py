"""Trials a second at `fidelity: symbol`, against scripts that must find the same error.

To time one scheme at one length, call `process.take_over` as the command does, and then ``compare("reed", 32)``.
"""

import math
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

import airfed
from benchmarks import scripts
from benchmarks.jobs import vectors
from benchmarks.scripts import ANTENNAS, DEVICES, NOISE_POWER
from benchmarks.timing import CORES, command_seconds, duration_text, threads

HEADER = ("Job", "airfed", "Baseline", "Its speed or time", "Speed ratio", "airfed's error", "The baseline's")
LENGTHS = (1, 32, 1000)
SECONDS = 0.5
"""For which each side is timed."""
PROBE_SHARE = 0.1
"""Of that time, for which each way to run a script is tried."""
BATCH_NUMBERS = (2**16, 2**18, 2**20)
"""The sizes of a batch's largest array that are tried."""
LOOP_TRIALS = 100
"""Between two looks at the clock."""
MEDIAN_TRIALS = 20_000
"""The most that are played again for a median."""
SIGMAS = 4.5
"""Wide enough that chance fails about one run of the whole section in 4,000."""
SWEEP_SCHEMES = "power-control,inversion,reed,blind"
SWEEP_SNRS_DB = range(-10, 40, 5)
FADING = {"channel": {"kind": "rayleigh", "noise_power": NOISE_POWER}}
FLAT = {"channel": FADING["channel"] | {"coherence": "round", "frequency_correlation": 1}}
ARRAY = {"antennas": ANTENNAS}


class Job(NamedTuple):
    script: Callable
    keys: dict = FADING
    shortcut: Callable | None = None
    """A link for the script that draws the superposition in place of each device's fading, as airfed does."""
    width: Callable = lambda length: length
    """About how many real numbers the script's largest array holds for each device."""
    heavy_tailed: bool = False
    """Inverting every fade leaves the mean error to a few trials, so medians are compared."""


JOBS = {
    "power-control": Job(scripts.power_control, FLAT),
    "reed": Job(scripts.reed, shortcut=scripts.energy_difference_shortcut),
    "fsk-vote": Job(scripts.fsk_vote, shortcut=scripts.energy_difference_shortcut),
    "blind": Job(scripts.blind, FADING | ARRAY, scripts.superpose_shortcut, lambda length: ANTENNAS * length),
    "inversion": Job(scripts.inversion),
    "obda": Job(scripts.obda),
    "beamforming": Job(scripts.beamforming, FLAT | ARRAY, width=lambda length: max(length, 2 * scripts.STARTS)),
    "compressed": Job(scripts.compressed, heavy_tailed=True),
    "sumcomp": Job(scripts.sumcomp, heavy_tailed=True),
    "geometric-median": Job(scripts.geometric_median, width=lambda length: length + scripts.COPIES),
}


class Error(NamedTuple):
    statistic: str
    value: float
    standard_error: float

    def __str__(self):
        return f"{self.statistic} {self.value:.4g} ± {self.standard_error:.2g}"

    def agrees_with(self, other):
        return abs(self.value - other.value) <= SIGMAS * math.hypot(self.standard_error, other.standard_error)


class Simulated(NamedTuple):
    rate: float
    """Trials a second."""
    errors: torch.Tensor


def rows():
    yield from compare("power-control", 32)
    for scheme in JOBS:
        if scheme != "power-control":
            for length in LENGTHS:
                yield from compare(scheme, length)
    yield sweep_row()


def compare(scheme, length, seconds=SECONDS):
    """A row for each of the scheme's baselines. It raises if one of them finds another error than airfed."""
    job = JOBS[scheme]
    keys = vectors(DEVICES, length, rounds=1) | job.keys | {"scheme": scheme, "fidelity": "symbol"}
    name = f"`{scheme}`, length {length:,}"
    rate, error = time_airfed(keys, job, seconds)
    table = []
    for baseline, simulated in baselines(scheme, length, seconds):
        its_error = median_of(simulated.errors) if job.heavy_tailed else mean_of(simulated.errors)
        if not error.agrees_with(its_error):
            raise RuntimeError(f"{name}: airfed's error is {error}, and that of the {baseline} is {its_error}")
        ratio = f"{rate / simulated.rate:.3g}"
        table.append(
            (name, trials_text(rate), baseline, trials_text(simulated.rate), ratio, str(error), str(its_error))
        )
    return table


def trials_text(rate):
    return f"{rate:,.0f} trials/s"


def mean_of(errors):
    return Error("mean", errors.mean().item(), errors.std().item() / math.sqrt(len(errors)))


def median_of(errors):
    """The share of n draws that lie below the true median has the standard deviation 1/(2√n)."""
    deviation = 0.5 / math.sqrt(len(errors))
    low, median, high = np.quantile(errors.numpy(), [0.5 - 2 * deviation, 0.5, 0.5 + 2 * deviation])
    return Error("median", median, (high - low) / 4)


def time_call(keys, trials):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        result = airfed.run(keys, {"trials": trials}, out=folder, report=False)
        return time.perf_counter() - started, result.metrics


def time_airfed(keys, job, seconds):
    """Trials a second of one whole call, and its error. Shorter calls warm it up and find its number of trials."""
    trials = 64
    time_call(keys, trials)
    elapsed, metrics = time_call(keys, trials)
    # A call's fixed cost makes each estimate of the trials too low, so they grow until a call is long enough.
    while elapsed < 0.8 * seconds:
        trials = round(trials * seconds / elapsed)
        elapsed, metrics = time_call(keys, trials)
    if job.heavy_tailed:
        error = median_of(trial_errors(keys, min(trials, MEDIAN_TRIALS)))
    else:
        error = Error("mean", metrics["mse"][0], metrics["mse_sem"][0])
    return trials / elapsed, error


def trial_errors(keys, trials):
    """Of at least so many trials. A run keeps only their mean."""
    link = airfed.SymbolLink(keys)
    batch = min(trials, max(BATCH_NUMBERS) // (DEVICES * keys["task"]["length"]))
    return torch.cat([scripts.squared_error(*link.aggregate(batch)) for _ in range(0, trials, batch)])


def baselines(scheme, length, seconds):
    job = JOBS[scheme]
    if scheme == "power-control" and length % 2 == 0:
        yield "NumPy loop", time_loop(length, seconds)
    yield "batched script", time_script(job.script, length, job.width(length), seconds)
    if job.shortcut:
        script = partial(job.script, link=job.shortcut)
        yield "batched script with the exact shortcut", time_script(script, length, length, seconds)


def time_loop(length, seconds):
    play = partial(scripts.power_control_loop, LOOP_TRIALS, length)
    generators = [np.random.default_rng(0)]
    play(*generators)
    return simulate(play, generators, torch_threads=1, seconds=seconds)


def time_script(script, length, width, seconds):
    """With the fastest batch size and use of the cores. ``width`` is how many numbers it holds for each device."""
    generators = [torch.Generator().manual_seed(seed) for seed in range(CORES)]
    ways = []
    for numbers in BATCH_NUMBERS:
        play = partial(script, math.ceil(numbers / (DEVICES * width)), length)
        ways.append(partial(simulate, play, generators[:1], torch_threads=CORES))
        ways.append(partial(simulate, play, generators, torch_threads=1))
    script(1, length, generators[0])
    fastest = max(ways, key=lambda way: way(seconds=PROBE_SHARE * seconds).rate)
    return fastest(seconds=seconds)


def simulate(play, generators, torch_threads, seconds):
    """Play batches until the time is up, on a thread for each generator."""

    @torch.inference_mode()
    def work(random):
        torch.set_num_threads(torch_threads)
        batches = [play(random)]
        while time.perf_counter() - started < seconds:
            batches.append(play(random))
        errors = torch.cat(batches)
        # Each thread has its own clock, so that waiting for another's last batch does not count against the script.
        return Simulated(len(errors) / (time.perf_counter() - started), errors)

    with threads(torch_threads), ThreadPoolExecutor(len(generators)) as pool:
        started = time.perf_counter()
        rates, errors = zip(*pool.map(work, generators), strict=True)
    return Simulated(sum(rates), torch.cat(errors))


def sweep_row():
    snrs = ",".join(map(str, SWEEP_SNRS_DB))
    arguments = ["sweep", "monte-carlo", "--vary", f"scheme={SWEEP_SCHEMES}", "--vary", f"channel.snr_db={snrs}"]
    sweep = command_seconds(*arguments)
    quickstart = command_seconds("run", "quickstart")
    job = "`airfed sweep`: 4 schemes at 10 SNRs, 10,000 trials each, with its report"
    ratio = f"{quickstart / sweep:.3g}"
    return job, duration_text(sweep), "`airfed run quickstart`", duration_text(quickstart), ratio, "", ""
