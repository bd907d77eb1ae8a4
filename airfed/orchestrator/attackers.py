"""The side channel on which attackers agree on what to send."""

import copy

import torch
from torch import Tensor

from airfed.core.errors import RunError
from airfed.nodes.remote import failure
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.link.air import Air
from airfed.phy.arrays import is_finite
from airfed.phy.attacks.base import Attack, AttackView
from airfed.results.records import Event

ALONE = Event("server", "heard only attackers", "there is no true aggregate, and so no mse")


def conspire(attack: Attack, air: Air, vectors: dict[int, Tensor], model: Tensor | None) -> None:
    """Give the attackers among the round's devices their forged vectors."""
    attackers = sorted(vectors.keys() & set(attack.devices))
    if not attackers:
        return
    own = torch.stack([vectors[device] for device in attackers])
    state = copy.deepcopy(air.states.attack)
    view = AttackView(air.scenario.seed, air.schedule.round, attackers, None if model is None else model.clone(), state)
    rows = zip(attackers, forged(attack, own, view).detach(), strict=True)
    air.states.attack = state
    air.cluster.call([Call(air.names[device], "substitute", (vector,)) for device, vector in rows])


def forged(attack: Attack, vectors: Tensor, view: AttackView) -> Tensor:
    """What `Attack.forge` gives."""
    try:
        forgeries = torch.as_tensor(attack.forge(vectors, view))
    except Exception as error:
        raise failure("the attack", error) from error
    if forgeries.shape != vectors.shape or forgeries.is_complex():
        raise RunError(
            f"the attack's forge gave {forgeries.dtype} of shape {list(forgeries.shape)}, not {list(vectors.shape)}"
        )
    if not is_finite(forgeries.float()):
        raise RunError(f"the attack's vectors of round {view.round} are not finite, and no radio can send them")
    return forgeries.float()
