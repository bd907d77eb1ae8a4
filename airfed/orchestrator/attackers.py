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


def forge(attack: Attack, air: Air, vectors: dict[int, Tensor], model: Tensor | None) -> None:
    """Give the attackers among the round's devices their forged vectors."""
    attackers = sorted(vectors.keys() & set(attack.devices))
    if not attackers:
        return
    own = torch.stack([vectors[device] for device in attackers])
    state = copy.deepcopy(air.states.attack)
    view = AttackView(air.scenario.seed, air.schedule.round, attackers, None if model is None else model.clone(), state)
    try:
        forged = torch.as_tensor(attack.forge(own, view))
    except Exception as error:
        raise failure("the attack", error) from error
    if forged.shape != own.shape or forged.is_complex():
        raise RunError(f"the attack's forge gave {forged.dtype} of shape {list(forged.shape)}, not {list(own.shape)}")
    forged = forged.detach().float()
    if not is_finite(forged):
        raise RunError(f"the attack's vectors of round {view.round} are not finite, and no radio can send them")
    air.states.attack = state
    rows = zip(attackers, forged, strict=True)
    air.cluster.call([Call(air.names[device], "substitute", (vector,)) for device, vector in rows])
