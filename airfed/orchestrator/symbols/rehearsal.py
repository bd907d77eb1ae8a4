"""Finding out whether a user's scheme gives in a batch what it gives alone.

`torch.func.vmap` refuses what it cannot batch, but it does not see plain Python. A scheme that draws from NumPy, counts
its calls or catches that refusal would run once for a whole batch, and be wrong in silence. So one round is played with
a batch of one trial and groups of one device, and then plainly. Both get the same random draws, and must agree.
"""

import copy
import math
from functools import partial

import torch
from torch import Tensor

from airfed.core import rng
from airfed.core.batching import for_each_row
from airfed.orchestrator.symbols.deployment import Batching, Deployment, TrialState
from airfed.orchestrator.symbols.outcome import Outcome
from airfed.orchestrator.symbols.plain_python import DiffersInBatchError
from airfed.orchestrator.symbols.trial import TrialRound

MOST_DEVICES = 32
TOLERANCE = 1e-3


def rehearse(deployment: Deployment, batching: Batching, model: Tensor | None = None) -> None:
    """Raises whatever keeps the scheme from being batched in this way."""
    if not (deployment.experiment.runs_users_code and any(batching)):
        return
    deployment = copy.copy(deployment)
    deployment.senders_at_once = 1
    honest = deployment.experiment.honest(deployment.candidates)
    attackers = sorted(set(deployment.candidates).difference(honest))
    devices = sorted(honest[:MOST_DEVICES] + attackers[:MOST_DEVICES])
    play = partial(_play, deployment, devices, model)
    try:
        alone = play(Batching(trials=False, devices=False))
    except Exception:  # It may need more devices or other values. If the error is real, the run will show it.
        return
    if not _agree(play(batching), alone, len(devices)):
        raise DiffersInBatchError(deployment.scenario.scheme)


def _play(deployment: Deployment, devices: list[int], model: Tensor | None, batching: Batching) -> Outcome:
    vectors = torch.randn(len(devices), deployment.experiment.length, generator=rng.generator(0, "rehearsal"))

    def one_trial(own: tuple[Tensor, Tensor]) -> Outcome:
        trial, vectors = own
        playing = TrialRound(deployment, TrialState(), 1, trial, (0,), batching.devices)
        return playing.play(devices, deployment.attackers_among(devices), vectors, model)

    if batching.trials:
        return for_each_row(one_trial, (torch.tensor([0]), vectors[None]))
    return one_trial((torch.tensor(0), vectors))


def _agree(batched: Outcome, alone: Outcome, senders: int) -> bool:
    for name in ("participants", "energy"):
        if not math.isclose(float(batched.metrics[name]), alone.metrics[name], rel_tol=TOLERANCE):
            return False
    # In a batch the devices that are not selected use up draws too, so after a selection the two runs part.
    if batched.mean is None or alone.mean is None or alone.metrics["participants"] < senders:
        return True
    return bool((batched.mean.flatten() - alone.mean).norm() <= TOLERANCE * alone.mean.norm())
