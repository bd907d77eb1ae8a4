"""A process that hosts nodes: it joins the orchestrator and makes the calls that it is sent."""

import os
import secrets
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from socket import gethostname
from typing import Any

import msgspec
import zmq

from airfed.core.access import Access
from airfed.core.errors import InputError, RunError
from airfed.nodes import roles
from airfed.nodes.config import NodeConfig
from airfed.nodes.remote import failure, remote, signature
from airfed.nodes.transport import addresses, lifeline, security, wire
from airfed.nodes.transport.control import Control
from airfed.nodes.transport.deadline import DeadlineTimer
from airfed.nodes.transport.ports import LARGEST_FRAME, BrokenStreamError, InterruptError, SocketPort
from airfed.phy.resource_grid import MapperCache

CONNECT_TIMEOUT_MS = 700
"""Trying anew finds a healed network sooner than TCP's own retries, which come ever more rarely."""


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
        access: Access,
        keys: Path | None = None,
        data: str | None = None,
        recordings: str = "recordings",
    ) -> None:
        security.check_address(address, bool(keys))
        self.role = role
        self.address = address
        self.devices = devices
        self.access = access
        self.data_address = data
        self.recordings = Path(recordings)
        self.identity: security.Identity | None = None
        self.orchestrator_key = b""
        if keys:
            self.identity, peers = security.load_keys(keys, role)
            self.orchestrator_key = next(key for key, owner in peers.items() if owner == "orchestrator")
        self.token = secrets.token_hex(16).encode()
        self.context = zmq.Context()
        self.allowed = security.AllowList()
        self.lifeline = lifeline.Lifeline(address)
        self.timer = DeadlineTimer()
        self.nodes: dict[str, Any] = {}
        self.port: Any = None
        """Real radios need none."""
        self.emulator = ""
        """Where a station's port is connected to."""

    def serve(self) -> None:
        """Work until dismissed. Raises `InputError` if refused, and `RunError` if a node fails."""
        with ExitStack() as self.cleanup:
            self._join()
            while isinstance(order := self.control.next_order(), wire.Request):
                self._answer(order)
            self.lifeline.released.set()
            if order.reason and self.control.joined:
                raise RunError(f"the orchestrator dismissed this node: {order.reason}")
            if order.reason:
                raise InputError(f"the orchestrator refused this node: {order.reason}")

    def _join(self) -> None:
        listener = self._bind() if self.role == "emulator" else None
        data = listener.getsockopt_string(zmq.LAST_ENDPOINT) if listener else ""
        lifeline.start_echo(self._dealer(wire.ECHO + self.token, self.orchestrator_key), self.address)
        self.lifeline.start()
        hello = wire.Hello(self.role, self.devices, gethostname(), os.getpid(), data)
        socket = self._dealer(self.token, self.orchestrator_key)
        self.control = Control(socket, self.address, hello, self.lifeline.restored)
        self.cleanup.callback(self.control.socket.close, 1000)
        if listener:
            self.port = SocketPort(listener, self.control.socket, self.control.attend)

    def _answer(self, request: wire.Request) -> None:
        reply = wire.Reply(request.serial, [])
        arguments = wire.Arguments(request)
        name = "host"
        try:
            for call in request.calls:
                name = call.node
                node: Any = self if name == "host" else self.nodes[name]
                kind: type = type(node)
                given = arguments.of(call, signature(kind, call.method).arguments)
                method = getattr(node, call.method)
                if request.deadline is None:
                    reply.results.append(method(*given))
                    continue
                with self.timer.limit(request.deadline) as timing:
                    reply.results.append(method(*given))
                if timing.late:
                    reply.late.append(name)
            self.control.reply(reply)
        except InterruptError:
            pass
        except Exception as error:
            traceback.print_exc()
            named = failure(self.role if name == "host" else name, error)
            self.control.reply(wire.Reply(request.serial, [], str(named), isinstance(named, InputError)))
            self.control.next_order()  # An exit that is noticed before the reply would hide the error.
            raise named from None

    @remote
    def admit(self, peers: Peers) -> None:
        """Tell the emulator whom to expect."""
        self.port.routes = peers.routes
        self.allowed.update(peers.keys)

    @remote
    def open(self, names: list[str], config: NodeConfig, emulator: str, emulator_key: bytes) -> None:
        """Connect to the emulator and build the nodes. A process that has been away keeps those that it has."""
        if self.role != "emulator" and emulator:
            self._reach(names, emulator, emulator_key)
        if self.nodes:
            return
        self.nodes = roles.create(names, config, self.port, self.recordings, MapperCache(), self.access)
        for node in self.nodes.values():
            self.cleanup.callback(node.close)
        print(f"joined as {', '.join(names)}", flush=True)

    @remote
    def reconnect(self) -> None:
        """Take a new connection to the emulator. If there is none to be had, the next window shows it."""
        if self.emulator:
            with suppress(BrokenStreamError):
                self._dial(self.emulator)
        self.control.disturbed = False

    def _reach(self, names: list[str], emulator: str, key: bytes) -> None:
        if addresses.host_of(emulator) == "*":  # It runs beside the orchestrator.
            emulator = addresses.with_host(emulator, addresses.host_of(self.address) or "127.0.0.1")
        security.check_address(emulator, bool(self.identity))
        if self.port is None:
            socket = self._dealer(self.token, key)
            self.control.follow(socket)
            self.port = SocketPort(socket, self.control.socket, self.control.attend)
            self.port.routes = dict.fromkeys(names, b"")
        try:
            self._dial(emulator)
        except BrokenStreamError:
            raise InputError(
                f"cannot reach the emulator at {emulator}; open that port, or choose one with its --listen"
            ) from None

    def _dial(self, emulator: str) -> None:
        if self.emulator:
            self.port.socket.disconnect(self.emulator)
        self.emulator = emulator
        self.control.connect_data(self.port.socket, emulator)

    def _socket(self, kind: int) -> zmq.Socket:
        socket = self.context.socket(kind)
        socket.linger = 0
        socket.handshake_ivl = 0  # The peer may be paused.
        # Credits bound the queues.
        socket.sndhwm = 0
        socket.rcvhwm = 0
        return socket

    def _dealer(self, identity: bytes, key: bytes) -> zmq.Socket:
        socket = self._socket(zmq.DEALER)
        socket.routing_id = identity
        socket.connect_timeout = CONNECT_TIMEOUT_MS
        if self.identity:
            self.identity.call(socket, key)
        return socket

    def _bind(self) -> zmq.Socket:
        if self.data_address:
            security.check_address(self.data_address, bool(self.identity))
        socket = self._socket(zmq.ROUTER)
        socket.router_mandatory = True
        socket.router_handover = True
        socket.maxmsgsize = LARGEST_FRAME
        if self.identity:
            self.cleanup.enter_context(self.allowed.guarding(self.context))
            self.identity.serve(socket)
        address = self.data_address or self._default_data_address()
        try:
            addresses.bind(socket, address)
        except zmq.ZMQError as error:
            raise InputError(f"--listen: cannot use {address}: {error}") from error
        return socket

    def _default_data_address(self) -> str:
        """A free port that is as private as the orchestrator's, and of its kind."""
        if self.address.startswith("ipc"):
            return f"{self.address}-data"
        everywhere = "tcp://[::]:*" if addresses.is_ipv6(self.address) else "tcp://0.0.0.0:*"
        if addresses.is_loopback(addresses.host_of(self.address)):
            return addresses.from_this_machine(everywhere)
        return everywhere
