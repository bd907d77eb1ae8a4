"""The orchestrator's one socket."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import zmq

from airfed.core.errors import InputError
from airfed.nodes.transport import addresses, security, wire

BACKLOG = 4096
FAREWELL_MS = 1000


class Letter(NamedTuple):
    """A message that is not yet decoded."""

    sender: bytes
    frames: list[zmq.Frame]


class Endpoint:
    def __init__(self, address: str, keys: Path | None, cleanup: ExitStack) -> None:
        self.address = address
        context = zmq.Context()
        cleanup.callback(context.destroy)
        self.socket = context.socket(zmq.ROUTER)
        self.socket.router_handover = True
        self.socket.router_mandatory = True
        self.socket.backlog = BACKLOG
        self.socket.linger = 0
        self.socket.sndhwm = 0  # A frozen node must not block the orchestrator.
        self.socket.handshake_ivl = 0  # A node's lifeline is a connection that never shakes hands.
        self.roles: dict[bytes, str] = {}
        """The role of each public key."""
        if keys:
            identity, self.roles = security.load_keys(keys, "orchestrator")
            cleanup.enter_context(security.AllowList(self.roles).guarding(context))
            identity.serve(self.socket)
        try:
            addresses.bind(self.socket, address)
        except zmq.ZMQError as error:
            raise InputError(f"--listen: cannot use {address}: {error}") from error

    def send(self, message: Any, to: bytes) -> bool:
        """Queue a message. False if the receiver has no connection."""
        try:
            wire.send(self.socket, message, to)
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
            return False
        return True

    def letters(self) -> Iterator[Letter]:
        """All that has come."""
        while int(self.socket.getsockopt(zmq.EVENTS)) & zmq.POLLIN:
            sender, *frames = wire.receive(self.socket)
            yield Letter(sender.bytes, frames)

    def key_of(self, letter: Letter) -> bytes:
        return str(letter.frames[0].get("User-Id")).encode() if self.roles else b""

    def host_of(self, letter: Letter) -> str:
        if not self.address.startswith("tcp"):
            return "localhost"
        return addresses.plain(str(letter.frames[0].get("Peer-Address")))

    def close(self) -> None:
        self.socket.close(FAREWELL_MS)
