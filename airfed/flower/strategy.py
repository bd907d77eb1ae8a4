"""FedAvg over the air, for apps on ``flwr.serverapp``."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Result

from airfed.flower.federation import Federation, Trained
from airfed.orchestrator import loading


class AirFedAvg(FedAvg):
    """Takes the place of ``flwr.serverapp.strategy.FedAvg``. The change in each node's model goes over the air.

    Args:
        scenario: A file, a built-in name or a dictionary of keys.
        overrides: Values by key path.
        **options: The other arguments of `airfed.Testbed`, such as ``out``, and those of ``FedAvg``.
    """

    def __init__(self, scenario: loading.Source, overrides: Mapping[str, Any] | None = None, **options: Any) -> None:
        self.federation = Federation(scenario, overrides, options)
        self.testbed = self.federation.testbed
        super().__init__(**options)

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int = 3,
        timeout: float = 3600,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        """Run the rounds, and then close the testbed."""

        def evaluate(round_: int, arrays: ArrayRecord) -> MetricRecord | None:
            assert evaluate_fn
            metrics = evaluate_fn(round_, arrays)
            self.federation.log(round_, "server", metrics)
            return metrics

        logged = evaluate if evaluate_fn else None
        with self.testbed:
            return super().start(grid, initial_arrays, num_rounds, timeout, train_config, evaluate_config, logged)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self.broadcast = arrays
        self.grid = grid
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        valid, _ = self._check_and_log_replies(replies, is_train=True)
        if not valid:
            return None, None
        trained = {reply.metadata.src_node_id: self._trained(reply) for reply in valid}
        model = self.federation.average(server_round, trained, _to_numpy(self.broadcast), self.grid.get_node_ids())
        metrics = self.train_metrics_aggr_fn([reply.content for reply in valid], self.weighted_by_key)
        self.federation.log(server_round, "train", metrics)
        arrays = ArrayRecord({name: Array(array) for name, array in model.items()})
        return arrays, MetricRecord({**(metrics or {}), **self.federation.air_metrics()})

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        metrics = super().aggregate_evaluate(server_round, replies)
        self.federation.log(server_round, "eval", metrics)
        return metrics

    def _trained(self, reply: Message) -> Trained:
        (arrays,) = reply.content.array_records.values()
        (metrics,) = reply.content.metric_records.values()
        weight = metrics[self.weighted_by_key]
        assert not isinstance(weight, list)
        return Trained(_to_numpy(arrays), weight)


def _to_numpy(arrays: ArrayRecord) -> dict[str, np.ndarray]:
    return {name: array.numpy() for name, array in arrays.items()}
