"""A Flower app that trains airfed's models as its FedAvg does. Start it only through `benchmarks.flower_simulation`.

Each core gets one of Ray's workers, which reads the data once and indexes it in memory. Only the server evaluates.
"""

import functools
import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

from airfed.core.threads import cores
from airfed.tasks.learning import models

TEST_BATCH = 1000

client = ClientApp()


@functools.cache
def read(dataset, part):
    with np.load(dataset) as arrays:
        return torch.from_numpy(arrays[f"x_{part}"]), torch.from_numpy(arrays[f"y_{part}"])


@functools.cache
def build(dataset, name):
    inputs, labels = read(dataset, "test")
    return models.BUILT_IN[name](inputs.shape[1:], int(labels.max()) + 1)


@client.train()
def train(message, context):
    torch.set_num_threads(1)
    config = message.content["config"]
    model = build(config["dataset"], config["model"])
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    inputs, labels = read(config["dataset"], "train")
    share = torch.arange(context.node_config["partition-id"], len(labels), context.node_config["num-partitions"])
    parameters = list(model.parameters())
    for batch in share[torch.randperm(len(share))].split(config["batch_size"]):
        loss = torch.nn.functional.cross_entropy(model(inputs.index_select(0, batch)), labels[batch])
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            torch._foreach_add_(parameters, gradients, alpha=-config["lr"])
    reply = {"arrays": ArrayRecord(model.state_dict()), "metrics": MetricRecord({"num-examples": len(share)})}
    return Message(RecordDict(reply), reply_to=message)


def federate(grid, job, devices):
    """The time and the accuracy at the end of each round."""
    from airfed.flower import AirFedAvg  # Here, so that the workers start without it.

    config = job["config"]
    model = build(config["dataset"], config["model"])
    inputs, labels = read(config["dataset"], "test")
    rounds = []

    @torch.no_grad()
    def evaluate(round_, arrays):
        model.load_state_dict(arrays.to_torch_state_dict())
        logits = torch.cat([model(batch) for batch in inputs.split(TEST_BATCH)])
        accuracy = (logits.argmax(1) == labels).float().mean().item()
        rounds.append({"time": time.perf_counter(), "accuracy": accuracy})
        return MetricRecord({"accuracy": accuracy})

    options = {"fraction_evaluate": 0.0, "min_train_nodes": devices}
    strategy = AirFedAvg(**job["air"], **options) if "air" in job else FedAvg(**options)
    initial = ArrayRecord(model.state_dict())
    strategy.start(grid, initial, job["rounds"], train_config=ConfigRecord(config), evaluate_fn=evaluate)
    return rounds


def main():
    devices, jobs, answer = json.loads(sys.argv[1])
    server = ServerApp()

    @server.main()
    def serve(grid, context):
        Path(answer).write_text(json.dumps([federate(grid, job, devices) for job in jobs]))

    ray = {
        "_node_ip_address": "127.0.0.1",
        "_temp_dir": str(Path(answer).parent),
        "include_dashboard": False,
        "num_cpus": cores(),
    }
    resources = {"num_cpus": 1, "num_gpus": 0}
    run_simulation(server, client, devices, backend_config={"init_args": ray, "client_resources": resources})
