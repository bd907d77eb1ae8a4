"""A process that hosts nodes: it joins the orchestrator and makes the calls that it is sent."""

import os
import secrets
import socket as network
import sys
import threading
import time
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
import zmq
from zmq.utils.monitor import recv_monitor_message

from airfed.nodes import roles
from airfed.nodes.parts import remote
from airfed.nodes.roles import Briefing
from airfed.nodes.transport import security, wire
from airfed.nodes.transport.ports import LARGEST_FRAME, InterruptError, SocketPort
from airfed.phy.errors import InputError

BEAT = 0.5
"""Seconds between signs of life."""
SILENCE = 2.0
ORPHANED = 6.5
"""A connection is closed after `SILENCE`, and the process exits if it is not back within this many seconds more."""
REACH = 25
"""Seconds in which the emulator must answer."""


class Peers(msgspec.Struct):
    """Who is on the data plane."""

    routes: dict[str, bytes]
    keys: list[bytes]


class Host:
    def __init__(
        self,
        role: str,
        address: str,
        devices: list[int],
        keys: Path | None = None,
        data: str | None = None,
        recordings: str = "recordings",
    ) -> None:
        security.check_address(address, bool(keys))
        self.role, self.address, self.devices, self.data_address = role, address, devices, data
        self.recordings = Path(recordings)
        self.identity: security.Identity | None
        self.identity, peers = security.load_keys(keys, role) if keys else (None, dict[bytes, str]())
        self.orchestrator_key = next((key for key, owner in peers.items() if owner == "orchestrator"), b"")
        self.token, self.context, self.allowed = secrets.token_hex(16).encode(), zmq.Context(), security.AllowList()
        self.nodes: dict[str, Any] = {"host": self}
        self.working = False
        self.port: Any = None
        """Real radios need none."""

    def serve(self) -> None:
        """Work until dismissed. Raises `InputError` if refused, and `RunError` if a node fails."""
        with ExitStack() as self.cleanup:
            self.control = self._dealer(self.token, self.orchestrator_key)
            self.control.connect(self.address)
            self.cleanup.callback(self.control.close, 1000)
            threading.Thread(target=self._beat, daemon=True).start()
            data = self._bind() if self.role == "emulator" else ""
            wire.send(self.control, wire.Hello(self.role, self.devices, network.gethostname(), os.getpid(), data))
            while isinstance(message := self._next(), wire.Request):
                self._answer(message)
            if message.reason:
                raise InputError(f"the orchestrator refused this node: {message.reason}")

    def _next(self) -> wire.Request | wire.Dismissal:
        try:
            return wire.decode(wire.receive(self.control), wire.Request | wire.Dismissal)
        except wire.ProtocolError as error:
            raise InputError(f"cannot work with this orchestrator: {error}") from error

    def _answer(self, request: wire.Request) -> None:
        self.working = True
        results, node = [], "host"
        try:
            for call in request.calls:
                method, hints = roles.method(self.nodes[node := call.node], call.method)
                results.append(method(*map(wire.convert, call.arguments, hints[:-1])))
            wire.send(self.control, wire.Reply(request.serial, results))
        except InterruptError:
            pass
        except Exception as error:
            traceback.print_exc()
            failure = roles.failure(self.role if node == "host" else node, error)
            wire.send(self.control, wire.Reply(request.serial, [], str(failure), isinstance(failure, InputError)))
            self.control.poll(2000)  # Lets the reply leave before the exit is noticed.
            raise failure from None
        finally:
            self.working = False

    @remote
    def admit(self, peers: Peers) -> None:
        """Tell the emulator whom to expect."""
        self.port.routes = peers.routes
        self.allowed.update(peers.keys)

    @remote
    def open(self, names: list[str], briefing: Briefing, emulator: str, emulator_key: bytes) -> None:
        if self.role != "emulator" and emulator:
            if emulator.startswith("tcp://*:"):  # It runs beside the orchestrator.
                emulator = emulator.replace("*", urlsplit(self.address).hostname or "")
            security.check_address(emulator, bool(self.identity))
            socket = self._dealer(self.token, emulator_key)
            connected = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)
            socket.connect(emulator)
            if not connected.poll(REACH * 1000):
                raise InputError(
                    f"cannot reach the emulator at {emulator}; open that port, or choose one with its --listen"
                )
            socket.disable_monitor()
            connected.close()
            self.port = SocketPort(socket, self.control)
            self.port.routes = dict.fromkeys(names, b"")
        for node in (nodes := roles.create(names, briefing, self.port, self.recordings)).values():
            self.cleanup.callback(node.close)
        self.nodes |= nodes
        print(f"joined as {', '.join(names)}", flush=True)

    def _socket(self, kind: int) -> zmq.Socket:
        socket = self.context.socket(kind)
        socket.linger, socket.sndhwm, socket.rcvhwm = 0, 0, 0  # Credits bound the queues.
        return socket

    def _dealer(self, identity: bytes, key: bytes) -> zmq.Socket:
        socket = self._socket(zmq.DEALER)
        socket.routing_id, socket.connect_timeout = identity, 700
        if self.identity:
            self.identity.call(socket, key)
        return socket

    def _bind(self) -> str:
        socket = self._socket(zmq.ROUTER)
        socket.router_mandatory, socket.router_handover, socket.maxmsgsize = True, True, LARGEST_FRAME
        if self.identity:
            self.cleanup.enter_context(self.allowed.guarding(self.context))
            self.identity.serve(socket)
        if self.data_address:
            security.check_address(self.data_address, bool(self.identity))
        beside = (
            "tcp://127.0.0.1:*" if security.is_loopback(urlsplit(self.address).hostname or "") else "tcp://0.0.0.0:*"
        )
        try:
            socket.bind(self.data_address or (f"{self.address}-data" if self.address.startswith("ipc") else beside))
        except zmq.ZMQError as error:
            raise InputError(f"--listen: cannot use {self.data_address}: {error}") from error
        self.port = SocketPort(socket, self.control)
        return socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def _beat(self) -> None:
        """Show that the process lives, and end it if the orchestrator does not. ZeroMQ's own pings tell the latter."""
        socket = self._dealer(b"beat" + self.token, self.orchestrator_key)
        socket.heartbeat_ivl, socket.heartbeat_timeout, socket.immediate = int(BEAT * 1000), int(SILENCE * 1000), True
        events = socket.get_monitor_socket()
        socket.connect(self.address)
        lost_at, accepted, refusals = None, False, 0
        while lost_at is None or time.monotonic() - lost_at < ORPHANED:
            if socket.poll(0, zmq.POLLOUT):
                wire.send(socket, wire.Beat(len(self.nodes) > 1, self.working))
            if socket.poll(0):
                _leave("the orchestrator does not know this node; start it again to rejoin", 1)
            event = recv_monitor_message(events)["event"] if events.poll(int(BEAT * 1000)) else 0
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                lost_at, accepted = None, True
            elif event == zmq.EVENT_DISCONNECTED and accepted:
                lost_at = lost_at or time.monotonic()
            elif not accepted and event & _HANDSHAKE_FAILED:
                refusals += 1
                if event != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL or refusals > 3:
                    _leave("the orchestrator refused this node's keys; give both the same --keys", 2)
        _leave("lost the orchestrator", 1)


_HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


def _leave(reason: str, status: int) -> None:
    """End the process from the heartbeat's thread, whatever the main one is doing."""
    print(f"Error: {reason}", file=sys.stderr, flush=True)
    os._exit(status)
