"""How a node shows that it lives, and finds out that its orchestrator does not."""

import os
import socket as sockets
import sys
import threading
import time
from typing import Any, NoReturn
from urllib.parse import urlsplit

import zmq
from zmq.utils.monitor import recv_monitor_message

from airfed.core.errors import InputError
from airfed.nodes.transport import addresses
from airfed.nodes.transport.deadline import ignore_signals

CLOSED = 4.0
"""Seconds for which a node tries again once its connection has been closed or refused."""
UNANSWERED = 3600.0
"""Seconds for which it tries again while the orchestrator's host does not answer at all."""
RETRY = 0.25
DIAL_TIMEOUT = 2.0
KEEPALIVES = 2
"""Unanswered TCP keepalives, a second apart, after which a connection counts as cut."""
UNEXPLAINED_REFUSALS = 3

_REFUSED = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL


def start_echo(socket: zmq.Socket, address: str) -> None:
    """Wait for the orchestrator to take the connection, and from then on send back its pings.

    The echo runs in ZeroMQ without the GIL, so it stops only when the whole process does.
    """
    # After an outage TCP can stay quiet for as long again, where a new connection works at once.
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = 1
    socket.tcp_keepalive_intvl = 1
    socket.tcp_keepalive_cnt = KEEPALIVES
    socket.tcp_maxrt = 1000 * (1 + KEEPALIVES)
    monitor = socket.get_monitor_socket()
    addresses.connect(socket, address)
    try:
        _await_handshake(monitor)
    finally:
        socket.disable_monitor()
        monitor.close()
    threading.Thread(target=_echo, args=(socket,), daemon=True).start()


def _await_handshake(monitor: zmq.Socket) -> None:
    unexplained = 0
    while (event := recv_monitor_message(monitor)["event"]) != zmq.EVENT_HANDSHAKE_SUCCEEDED:
        if event == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
            unexplained += 1
        if event & _REFUSED or unexplained > UNEXPLAINED_REFUSALS:
            raise InputError("the orchestrator refused this node's keys; give both the same --keys")


def _echo(socket: zmq.Socket) -> None:
    ignore_signals()
    zmq.proxy(socket, socket)


class Lifeline:
    """An idle connection to the orchestrator's port, whose fate tells three cases apart that ZeroMQ does not.

    The kernel of a paused orchestrator keeps it open, that of a dead one closes it, and in a partition it times out.
    """

    def __init__(self, address: str) -> None:
        self.restored = threading.Event()
        """Set when the orchestrator is back after a break."""
        self.released = threading.Event()
        """Set once the node is dismissed, so that it may take its time to close its radio."""
        self.target: Any
        """A path, or a host and a port."""
        if address.startswith("ipc://"):
            self.family = sockets.AF_UNIX
            path = address.removeprefix("ipc://")
            self.target = "\0" + path[1:] if path.startswith("@") else path
        else:
            self.family = sockets.AF_INET6 if addresses.is_ipv6(address) else sockets.AF_INET
            parts = urlsplit(address)
            self.target = parts.hostname or "", parts.port or 0
        self.cut_at: float | None = None
        self.closed_at: float | None = None

    def start(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            closed = self._hold()
            if self.released.is_set():
                return
            now = time.monotonic()
            if self.cut_at is None:
                self.cut_at = now
            if closed and self.closed_at is None:
                self.closed_at = now
            if self.closed_at is not None and now - self.closed_at > CLOSED:
                _leave("lost the orchestrator")
            if now - self.cut_at > UNANSWERED:
                _leave(f"lost the orchestrator: its host has not answered for {UNANSWERED:g} s")
            time.sleep(RETRY)

    def _hold(self) -> bool:
        """Connect and wait for the connection's end. True if the other side closed or refused it."""
        try:
            with sockets.socket(self.family) as line:
                self._dial(line)
                while line.recv(64):  # ZeroMQ's greeting, which shows that more than a tunnel has answered.
                    if self.cut_at is not None:
                        self.restored.set()
                    self.cut_at = None
                    self.closed_at = None
        except (ConnectionError, FileNotFoundError):
            return True
        except OSError:
            return False
        return True

    def _dial(self, line: sockets.socket) -> None:
        line.settimeout(DIAL_TIMEOUT)
        if self.family == sockets.AF_UNIX:
            line.connect(self.target)
        else:
            line.setsockopt(sockets.SOL_SOCKET, sockets.SO_KEEPALIVE, 1)
            line.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_KEEPIDLE, 1)
            line.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_KEEPINTVL, 1)
            line.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_KEEPCNT, KEEPALIVES)
            host, port = self.target
            line.connect(sockets.getaddrinfo(host, port, self.family)[0][4])
            if self.family == sockets.AF_INET:
                self.target = line.getpeername()  # The name server may be cut off too.
        line.settimeout(None)


def _leave(reason: str) -> NoReturn:
    """End the process from the lifeline's thread, whatever the main one is doing."""
    try:
        print(f"Error: {reason}", file=sys.stderr, flush=True)
    finally:
        os._exit(1)
