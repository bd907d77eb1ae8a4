"""Tasks as users might write them, with no thought of processes or checkpoints."""

import os
import signal

import numpy as np
import torch

import airfed


class Counting(airfed.Task):
    """Device k sends [k, its count of rounds, a global draw, the broadcast], and changes in place all that it can."""

    columns = ("heard", "total")
    keeps_estimates = True
    broken: int | None = None
    """This device's vector of round 2 is not finite."""
    dies: int | None = None
    """This device's process ends in round 2, after it has counted."""

    def survey(self, setup, rounds, signs):
        return airfed.Workload(np.int64(4), np.ones(setup.devices, int))

    def worker(self, setup, device):
        def work(round_, broadcast, state):
            state.setdefault("count", torch.zeros(())).add_(1)
            state["rounds"] = (*state.get("rounds", ()), np.int64(round_))
            vector = np.array([device, state["count"], np.random.rand() + torch.rand(()), broadcast[0]], float)
            broadcast.zero_()
            if round_ == 2 and device == self.dies:
                os.kill(os.getpid(), signal.SIGKILL)
            return vector * np.nan if round_ == 2 and device == self.broken else vector

        return work

    def aggregator(self, setup, signs):
        return Summing()


class Summing(airfed.Aggregator):
    def __init__(self):
        self.restore({})

    def apply(self, round_, estimate, devices, last):
        if estimate is not None:
            self.total += estimate[1]
            estimate.zero_()
        return {"heard": sum(10**device for device in devices), "total": self.total}

    def broadcast(self):
        return self.total

    def state(self):
        return {"total": self.total}

    def restore(self, state):
        self.total = state.get("total", torch.zeros(1))


class Forgetful(Summing):
    state = airfed.Aggregator.state


class Together(Counting):
    def export(self, setup, model):
        return {"whole": model, "repeated": model.expand(2), "array": model.numpy()}

    def cohort(self, setup):
        def work(round_, devices, broadcast, states):
            for state in states:
                state["count"] = state.get("count", 0) + 1
            return np.array([[device, state["count"], 0, 0] for device, state in zip(devices, states, strict=True)])

        return work


class Mistaken(Counting):
    mistake: str

    @property
    def columns(self):
        return {"text": "total", "taken": ("mse",), "undeclared": ("heard",)}.get(self.mistake, Counting.columns)

    def survey(self, setup, rounds, signs):
        length = {"length": 5, "no length": 0}.get(self.mistake, 4)
        weights = {"few weights": [1], "negative weight": [2, -1, 1]}.get(self.mistake, [1, 1, 1])
        return airfed.Workload(length, weights)

    def worker(self, setup, device):
        def work(round_, broadcast, state):
            if self.mistake == "state":
                state["seen"] = {1, 2}
            wrong = {"complex": torch.ones(4) * 1j, "matrix": torch.ones(2, 2), "nothing": None}
            return wrong.get(self.mistake, torch.ones(4))

        return work

    def aggregator(self, setup, signs):
        aggregator = Forgetful() if self.mistake == "no state" else Summing()
        if self.mistake == "no number":
            aggregator.apply = lambda *given: {"total": torch.ones(2)}
        if self.mistake == "no columns":
            aggregator.apply = lambda *given: None
        if self.mistake == "broadcast":
            aggregator.broadcast = lambda: torch.ones(2, 2)
        return aggregator


class Picky(airfed.Inversion):
    """Leaves device 1 out of round 2."""

    def select_senders(self, view):
        return [view.round != 2 or device != 1 for device in view.devices]
