"""Drives Flower's strategies in this process, with no Ray and no socket.

Import this before anything else of Flower's, which reads its switches for calling home as it is imported. Without
Flower, importing it skips the test, or the module, that does so.
"""

import os
from importlib.util import find_spec

import pytest

os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1", RAY_USAGE_STATS_ENABLED="0")

if not find_spec("flwr"):  # As `support.need`, which cannot skip a whole module.
    if os.environ.get("AIRFED_REQUIRE_ALL"):
        pytest.fail("needs the flower extra")
    pytest.skip("needs the flower extra", allow_module_level=True)

from flwr.app import Context, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.task_identity import TaskIdentity

RUN = 1
SERVER = 1
FIRST_NODE = 100


class LocalGrid(Grid):
    """Calls a `ClientApp` for each message. As in Flower's simulation, a node's config has its ``partition-id``."""

    def __init__(self, client_app, clients):
        # A message takes its sender from these, which Flower's runtime would have set.
        TaskIdentity.run_id = RUN
        TaskIdentity.node_id = SERVER
        TaskIdentity.task_id = 1
        self.client_app = client_app
        self.contexts = {}
        for client in range(clients):
            node = FIRST_NODE + client
            config = {"partition-id": client, "num-partitions": clients}
            self.contexts[node] = Context(RUN, node, node_config=config, state=RecordDict(), run_config={})

    def get_node_ids(self):
        return list(self.contexts)

    def send_and_receive(self, messages, *, timeout=None):
        return [self.client_app(message, self.contexts[message.metadata.dst_node_id]) for message in messages]

    def _unused(self, *arguments, **keywords):
        raise NotImplementedError("strategies only call get_node_ids and send_and_receive")

    set_run = create_message = push_messages = pull_messages = _unused
    run = property(_unused)
