"""What the strategies for Flower's two interfaces share."""

import inspect
import math
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

from airfed.core.errors import InputError
from airfed.orchestrator import loading
from airfed.testbed.testbed import Testbed

SIGN_STEP = 0.01
"""How far each value moves in a round if the scheme returns only signs."""
SHOWN = ("nmse", "participants", "energy", "airtime")
"""The round's metrics that Flower gets, each as ``air_NAME``."""
Node = int | str
"""A node's ID, which the older interface gives as text."""


class Trained(NamedTuple):
    """A node's reply."""

    model: Any
    weight: float


class Federation:
    """Flower's nodes as the devices of a testbed. It takes the testbed's own arguments out of ``options``."""

    def __init__(self, scenario: loading.Source, overrides: Mapping[str, Any] | None, options: dict[str, Any]) -> None:
        own = {name: options.pop(name) for name in inspect.signature(Testbed).parameters if name in options}
        own.setdefault("sign_step", SIGN_STEP)
        self.testbed = Testbed(scenario, overrides, **own)
        self.devices: dict[Node, int] = {}
        """The device of each node, by its ID."""
        self.latest_round: int | None = None
        """Flower's latest round that went on the air."""

    def average(self, round_: int, replies: Mapping[Any, Trained], start: Any, connected: Iterable[Node]) -> Any:
        """The new model. Nodes get their devices in the order of their IDs, and those that join later the next ones."""
        for node in sorted({*connected, *replies}):
            self.devices.setdefault(node, len(self.devices))
        count = self.testbed.devices or len(self.devices)
        models: list[Any] = [None] * count
        weights = [0.0] * count
        for node, reply in replies.items():
            device = self.devices[node]
            if device >= count:
                raise InputError(
                    f"devices: there are {count}, and Flower has had {len(self.devices)} nodes; "
                    "set the scenario's devices to the number of all that will join"
                )
            models[device], weights[device] = reply
        model = self.testbed.aggregate(models, weights, start=start)
        self.latest_round = round_
        return model

    def air_metrics(self) -> dict[str, float]:
        metrics = self.testbed.metrics
        return {f"air_{name}": metrics[name] for name in SHOWN if not math.isnan(metrics[name])}

    def log(self, round_: int, stage: str, metrics: Mapping[str, Any] | None) -> None:
        """Add the numbers among the app's metrics to their round, with names that begin with the ``stage``."""
        if round_ != self.latest_round or not metrics:
            return
        numbers = {}
        for name, value in metrics.items():
            if isinstance(value, Real):
                numbers[f"{stage}_" + re.sub(r"\W", "_", name).removeprefix(f"{stage}_")] = float(value)
        self.testbed.log(**numbers)
