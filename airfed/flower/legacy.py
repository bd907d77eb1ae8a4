"""FedAvg over the air, for apps on the older ``flwr.server``."""

from collections.abc import Mapping
from typing import Any

from flwr.common import EvaluateRes, FitIns, FitRes, Parameters, Scalar, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server.client_manager import ClientManager
from flwr.server.client_proxy import ClientProxy
from flwr.server.strategy import FedAvg

from airfed.flower.federation import Federation, Trained
from airfed.orchestrator import loading

Metrics = dict[str, Scalar]


class LegacyAirFedAvg(FedAvg):
    """Takes the place of ``flwr.server.strategy.FedAvg``, with the arguments of `AirFedAvg`.

    That interface does not say when the last round is over. So the testbed is closed when the program ends, unless
    ``strategy.testbed.close()`` is called before.
    """

    def __init__(self, scenario: loading.Source, overrides: Mapping[str, Any] | None = None, **options: Any) -> None:
        self.federation = Federation(scenario, overrides, options)
        self.testbed = self.federation.testbed
        super().__init__(**options)

    def configure_fit(
        self, server_round: int, parameters: Parameters, client_manager: ClientManager
    ) -> list[tuple[ClientProxy, FitIns]]:
        self.broadcast = parameters
        self.clients = client_manager
        return super().configure_fit(server_round, parameters, client_manager)

    def aggregate_fit(
        self,
        server_round: int,
        results: list[tuple[ClientProxy, FitRes]],
        failures: list[tuple[ClientProxy, FitRes] | BaseException],
    ) -> tuple[Parameters | None, Metrics]:
        if not results or (failures and not self.accept_failures):
            return None, {}
        trained = {
            client.cid: Trained(parameters_to_ndarrays(fit.parameters), fit.num_examples) for client, fit in results
        }
        start = parameters_to_ndarrays(self.broadcast)
        model = self.federation.average(server_round, trained, start, self.clients.all())
        metrics = {}
        if self.fit_metrics_aggregation_fn:
            metrics = self.fit_metrics_aggregation_fn([(fit.num_examples, fit.metrics) for _, fit in results])
        self.federation.log(server_round, "train", metrics)
        return ndarrays_to_parameters(model), {**metrics, **self.federation.air_metrics()}

    def evaluate(self, server_round: int, parameters: Parameters) -> tuple[float, Metrics] | None:
        evaluated = super().evaluate(server_round, parameters)
        if evaluated:
            loss, metrics = evaluated
            self.federation.log(server_round, "server", {"loss": loss, **metrics})
        return evaluated

    def aggregate_evaluate(
        self,
        server_round: int,
        results: list[tuple[ClientProxy, EvaluateRes]],
        failures: list[tuple[ClientProxy, EvaluateRes] | BaseException],
    ) -> tuple[float | None, Metrics]:
        loss, metrics = super().aggregate_evaluate(server_round, results, failures)
        self.federation.log(server_round, "eval", {"loss": loss, **metrics})
        return loss, metrics
