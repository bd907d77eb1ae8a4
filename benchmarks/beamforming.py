"""The solver of `beamforming` against a semidefinite relaxation, on the same Rayleigh draws and on one thread."""

import statistics
import time
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch

from airfed.phy.schemes.beamforming import Beamforming
from airfed.phy.schemes.beamforming_solver import max_min_combiners
from benchmarks.timing import duration_text, threads

HEADER = (
    "20 devices, 8 antennas",
    "CPU time a problem",
    "Speed-up",
    "Weakest gain, mean",
    "Draws on which it is worse",
)
DEVICES = 20
ANTENNAS = 8
DRAWS = 200
RANDOMISATIONS = 100
TRIAL_DRAWS = 5
"""On so many each of CVXPY's solvers is timed, to find the fastest."""


class Relaxation:
    """Minimise tr M subject to hᴴMh ≥ 1 and M ⪰ 0; then draw combiners from CN(0, M), and keep the best.

    The channels are a parameter, so CVXPY compiles the problem once. This form is quicker than its dual, and than
    a real matrix of twice the size.
    """

    def __init__(self, cvxpy):
        self.matrix = cvxpy.Variable((ANTENNAS, ANTENNAS), hermitian=True)
        self.outer_products = cvxpy.Parameter((DEVICES, 2 * ANTENNAS**2))
        parts = cvxpy.vstack([cvxpy.real(self.matrix), cvxpy.imag(self.matrix)])
        gains = self.outer_products @ cvxpy.vec(parts, order="C")
        objective = cvxpy.Minimize(cvxpy.real(cvxpy.trace(self.matrix)))
        self.problem = cvxpy.Problem(objective, [self.matrix >> 0, gains >= 1])
        self.random = np.random.default_rng(0)

    def combiner(self, channels, solver, randomisations):
        outer = channels[:, :, None] * channels.conj()[:, None, :]
        self.outer_products.value = np.hstack([outer.real, outer.imag]).reshape(DEVICES, -1)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Clarabel doubts its last digits.
            self.problem.solve(solver=solver)
        eigenvalues, eigenvectors = np.linalg.eigh(self.matrix.value)
        white = self.random.normal(size=(ANTENNAS, 2 * randomisations)).view(complex)
        drawn = (eigenvectors * np.sqrt(eigenvalues.clip(0))) @ white
        candidates = np.column_stack([eigenvectors[:, -1], drawn / np.linalg.norm(drawn, axis=0)])
        weakest = abs(channels.conj() @ candidates).min(0)
        return candidates[:, weakest.argmax()]


def rows():
    if not find_spec("cvxpy"):
        yield "CVXPY is not installed; `make bench` installs it", "", "", "", ""
        return
    with threads(1):
        yield from compare()


def compare():
    import cvxpy

    random = torch.Generator().manual_seed(0)
    draws = torch.randn(DRAWS, DEVICES, ANTENNAS, dtype=torch.complex64, generator=random)
    arrays = draws.numpy().astype(complex)
    relaxation = Relaxation(cvxpy)
    solver = fastest_solver(cvxpy, relaxation, arrays[:TRIAL_DRAWS])
    relaxed = partial(relaxation.combiner, solver=solver)
    baseline_seconds, baseline_combiners = solve_each(partial(relaxed, randomisations=RANDOMISATIONS), arrays)
    baseline_gains = gains_db(arrays, baseline_combiners)

    def row(name, seconds, combiners):
        gains = gains_db(arrays, combiners)
        worse = (gains < baseline_gains).sum()
        speed_up = baseline_seconds / seconds
        return name, duration_text(seconds), f"{speed_up:.3g}", f"{gains.mean():+.2f} dB", f"{worse} of {DRAWS}"

    yield row(
        f"Relaxation in CVXPY with {solver}, {RANDOMISATIONS} randomisations", baseline_seconds, baseline_combiners
    )

    default = Beamforming()
    ours = partial(max_min_combiners, starts=default.starts, iterations=default.iterations, random=random)
    yield row("airfed with its defaults, one problem to a call", *solve_each(ours, draws.split(1)))


def fastest_solver(cvxpy, relaxation, draws):
    seconds = {}
    for solver in cvxpy.installed_solvers():
        try:
            seconds[solver], _ = solve_each(partial(relaxation.combiner, solver=solver, randomisations=1), draws)
        except cvxpy.SolverError:
            continue  # It takes no semidefinite programs.
    return min(seconds, key=seconds.get)


def solve_each(solve, problems):
    """The median seconds for one, and all their combiners. The warm-up lets CVXPY compile.

    It is CPU time, since a busy machine interrupts a long call more often than a short one.
    """
    solve(problems[-1])
    times = []
    combiners = []
    for channels in problems:
        started = time.thread_time()
        combiner = solve(channels)
        times.append(time.thread_time() - started)
        combiners.append(np.asarray(combiner).ravel())
    return statistics.median(times), np.stack(combiners)


def gains_db(draws, combiners):
    """``min_k |mᴴh_k|² / |m|²`` for each draw."""
    combined = np.einsum("na,nka->nk", combiners.conj(), draws)
    return 20 * np.log10(abs(combined).min(1) / np.linalg.norm(combiners, axis=1))
