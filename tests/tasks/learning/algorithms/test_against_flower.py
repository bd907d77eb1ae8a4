"""With `ideal`, airfed trains the model that Flower's own strategies train on the same clients."""

import copy

import pytest
import torch
from torch.nn.functional import cross_entropy

from airfed.core import rng
from airfed.orchestrator import loading

ROUNDS = 4
DEVICES = 5
LOCAL = {"epochs": 2, "batch_size": 64, "lr": 0.1, "momentum": 0.5}


def flowers_model(scenario, strategy, **keys):
    """The clients are plain PyTorch. Of airfed they have the first model, their samples, and the order of these."""
    from flower_grid import LocalGrid
    from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
    from flwr.clientapp import ClientApp
    from flwr.serverapp import strategy as strategies

    task = scenario.task
    first = task.learner(scenario).module
    app = ClientApp()

    @app.train()
    def train(message, context):
        client = context.node_config["partition-id"]
        config = message.content["config"]
        inputs, labels = task._training_samples(scenario, task._shares(scenario)[client])
        module = copy.deepcopy(first)
        module.load_state_dict(message.content["arrays"].to_torch_state_dict())
        received = [parameter.detach().clone() for parameter in module.parameters()]
        sgd = torch.optim.SGD(module.parameters(), LOCAL["lr"], LOCAL["momentum"])
        random = rng.generator(scenario.seed, "batches", config["server-round"], client)
        for _ in range(LOCAL["epochs"]):
            for batch in torch.randperm(len(labels), generator=random).split(LOCAL["batch_size"]):
                pairs = zip(module.parameters(), received, strict=True)
                proximal = config.get("proximal-mu", 0) / 2 * sum((now - then).square().sum() for now, then in pairs)
                sgd.zero_grad()
                (cross_entropy(module(inputs[batch]), labels[batch]) + proximal).backward()
                sgd.step()
        reply = {"arrays": ArrayRecord(module.state_dict()), "metrics": MetricRecord({"num-examples": len(labels)})}
        return Message(RecordDict(reply), reply_to=message)

    server = getattr(strategies, strategy)(fraction_evaluate=0, **keys)
    result = server.start(LocalGrid(app, DEVICES), ArrayRecord(first.state_dict()), ROUNDS)
    return dict(result.arrays.to_torch_state_dict())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "strategy", "keys"),
    [
        ({"kind": "fedavg"}, "FedAvg", {}),
        ({"kind": "fedprox", "mu": 0.3}, "FedProx", {"proximal_mu": 0.3}),
        ({"optimizer": "momentum", "server_lr": 0.7}, "FedAvgM", {"server_momentum": 0.9, "server_learning_rate": 0.7}),
    ],
)
def test_the_model_is_that_of_flowers_strategy(run, algorithm, strategy, keys):
    task = {"model": "mlp", "partition": "dirichlet", "algorithm": LOCAL | algorithm}
    scenario = {"rounds": ROUNDS, "devices": DEVICES, "scheme": "ideal", "task": task}
    expected = flowers_model(loading.load(scenario), strategy, **keys)
    torch.testing.assert_close(run(scenario).model, expected, atol=1e-6, rtol=0)
