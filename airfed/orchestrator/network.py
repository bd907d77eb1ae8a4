"""Nodes in processes of their own, here or on other hosts, behind one ZeroMQ socket."""

import itertools
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import zmq

from airfed.nodes import roles
from airfed.nodes.device import Device
from airfed.nodes.emulator import Emulator
from airfed.nodes.server import Server
from airfed.nodes.transport import security, wire
from airfed.nodes.transport.host import Host, Peers
from airfed.nodes.transport.ports import STALL
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.cluster import Cluster, Event
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.launcher import Launcher
from airfed.orchestrator.members import Member, Members, RefusalError
from airfed.phy.errors import InputError, RunError
from airfed.phy.parallel import cores
from airfed.phy.schemes.base import Progress

RESTARTS = 5
"""How often a local device process is started again after it has died."""
LONELY = 60.0
"""Seconds to wait when no device is left."""
_KINDS = {"host": Host, "server": Server, "emulator": Emulator}


@dataclass(frozen=True)
class Listen:
    """Where to wait for nodes that are started with ``airfed node``."""

    address: str
    keys: Path | None = None
    remote: tuple[str, ...] = security.ROLES
    """The roles to wait for. The others are started here."""

    def __post_init__(self) -> None:
        security.check_address(self.address, bool(self.keys))
        if self.address.endswith(":0"):
            raise InputError(f"--listen: nodes could not find {self.address}; choose a port")
        if unknown := set(self.remote) - set(security.ROLES):
            raise InputError(f"--remote: {unknown.pop()} is not a role; choose from {', '.join(security.ROLES)}")
        if self.keys:
            security.load_keys(self.keys, "orchestrator")


class Network(Cluster):
    def __init__(self, experiment: Experiment, folder: Path, listen: Listen | None, progress: Progress) -> None:
        scenario = experiment.scenario
        self.experiment, self.folder, self.listen, self.events = experiment, folder, listen, []
        self.members = Members(([] if scenario.live else ["emulator"]) + scenario.stations)
        self.waiting: list[Member] = []
        self.serials, self.restarts, self.running, self.checked = itertools.count(), Counter[str](), False, 0.0
        self.launcher: Launcher | None = None
        self.cleanup = ExitStack()
        try:
            self._bind()
            self._launch()
            self._gather(progress)
        except BaseException:
            self.close()
            raise

    def _bind(self) -> None:
        self.sockets = tempfile.mkdtemp(prefix="airfed-", dir="/tmp")  # Private, and short enough for an ipc path.
        self.cleanup.callback(shutil.rmtree, self.sockets, ignore_errors=True)
        context = zmq.Context()
        self.cleanup.callback(context.destroy)
        self.socket = context.socket(zmq.ROUTER)
        self.socket.router_handover, self.socket.backlog, self.socket.linger = True, 1024, 0
        self.roles: dict[bytes, str] = {}
        if self.listen and self.listen.keys:
            identity, self.roles = security.load_keys(self.listen.keys, "orchestrator")
            self.cleanup.enter_context(security.AllowList(self.roles).guarding(context))
            identity.serve(self.socket)
        self.address = self.listen.address if self.listen else f"ipc://{self.sockets}/control"
        try:
            self.socket.bind(self.address.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            raise InputError(f"--listen: cannot use {self.address}: {error}") from error
        self.poller = zmq.Poller()
        self.poller.register(self.socket, zmq.POLLIN)

    def _launch(self) -> None:
        groups = [[name] for name in self.members.wanted if name in _KINDS]
        groups += [[f"device-{device}" for device in group] for group in self.experiment.groups()]
        self.local = [names for names in groups if not self.listen or _role(names[0]) not in self.listen.remote]
        if self.local:
            self.launcher = Launcher(self.experiment.scenario.part("device"), self.folder / "logs", self.sockets)
            self.cleanup.callback(self.launcher.close)
            self.poller.register(self.launcher.descriptor, zmq.POLLIN)
            for names in self.local:
                self._start(names)
        self.cleanup.callback(self._dismiss)

    def _start(self, names: list[str]) -> None:
        assert self.launcher
        role, keys = _role(names[0]), self.listen and self.listen.keys and str(self.listen.keys)
        self.launcher.start(
            names,
            role=role,
            address=self.address.replace("//0.0.0.0:", "//127.0.0.1:"),
            devices=[int(name.removeprefix("device-")) for name in names if role == "device"],
            keys=keys,
            recordings=str(self.folder / "recordings"),
            data=f"tcp://{urlsplit(self.address).hostname}:0" if keys and self.address.startswith("tcp") else None,
        )

    def _gather(self, progress: Progress) -> None:
        """Wait for all nodes, and have them built."""
        wanted = len(self.members.wanted)
        while self.members.missing:
            progress("Waiting for nodes", wanted - len(self.members.missing), wanted)
            self._pump()
        self.running = True
        self._open(list(self.members.by_token.values()))
        self._until(lambda: all(member.silent or not member.pending for member in self.members.by_token.values()))
        progress("Waiting for nodes", wanted, wanted)

    def _open(self, members: list[Member]) -> None:
        address, key = "", b""
        if emulator := self.members.by_name.get("emulator"):
            routes = {name: member.token for name, member in self.members.by_name.items()}
            self._request(
                emulator, [Call("host", "admit", (Peers(routes, [m.key for m in self.members.by_token.values()]),))]
            )
            self._until(lambda: not emulator.pending)
            host = "*" if security.is_loopback(emulator.address) else emulator.address
            address, key = emulator.hello.data.replace("//0.0.0.0:", f"//{host}:"), emulator.key
        for member in members:
            briefing = self.experiment.briefing(member.hello.role)
            self._request(member, [Call("host", "open", (member.names, briefing, address, key))])
            if member.names not in self.local:
                roles.start_logs(self.folder / "logs", member.names, f"pid {member.hello.pid} on {member.hello.host}")

    def muster(self) -> list[str]:
        self._pump(0)
        lonely = time.monotonic() + LONELY
        while True:
            if unopened := [
                member for member in self.members.by_token.values() if not member.opened and not member.pending
            ]:
                self._open(unopened)
            if any(self.present(name) for name in self.members.by_name if name not in _KINDS):
                break
            if time.monotonic() > lonely and not any(
                m.pending and not m.silent for m in self.members.by_token.values()
            ):
                raise RunError(f"no device has been left for {LONELY:g} s")
            self._pump()
        fresh = [member for member in self.members.by_token.values() if member.fresh and self.present(member.names[0])]
        for member in fresh:
            member.fresh = False
        return [name for member in fresh for name in member.names]

    def present(self, node: str) -> bool:
        member = self.members.by_name.get(node)
        return bool(member and member.opened and not member.silent and not member.pending)

    def call(
        self, calls: list[Call], *, deadline: float | None = None, together: bool = False, heavy: bool = False
    ) -> dict[str, Any]:
        batches: dict[Member, list[Call]] = {}
        for call in calls:
            member = self.members.by_name.get(call.node)
            if member and not member.silent and not member.fresh:
                batches.setdefault(member, []).append(call)
            elif together:
                return {}
        if heavy:
            self._request_in_turn(batches)
        else:
            for member, batch in batches.items():
                self._request(member, batch)
        ends, self.lost = time.monotonic() + (deadline or float("inf")), False
        owing = list(batches)
        while owing and not (together and self.lost and any(member.fresh for member in batches)):
            if not _owes(owing[-1]):
                owing.pop()
            elif time.monotonic() > ends:
                self.events += [Event(name, "late", f"no update within {deadline:g} s") for name in owing.pop().names]
            else:
                self._pump()
        results = {name: value for m in batches if not (m.pending or m.fresh) for name, value in m.results.items()}
        for member in batches:
            member.results = {}
            if together and not member.fresh:
                member.pending = None  # An answer to a window that was given up is not wanted.
        return results

    def _request_in_turn(self, batches: dict[Member, list[Call]]) -> None:
        """Give local processes a core each at a time. Taking turns on one, they would evict each other's cache."""
        local = [member for member in batches if member.names in self.local]
        for member in (member for member in batches if member not in local):
            self._request(member, batches[member])
        for number, member in enumerate(local):
            while sum(map(_owes, local[:number])) >= cores():
                self._pump()
            if not member.fresh:
                self._request(member, batches[member])

    def _request(self, member: Member, calls: list[Call]) -> None:
        member.pending, member.active, member.results = (next(self.serials), calls), time.monotonic(), {}
        wire.send(self.socket, wire.Request(*member.pending), member.token)

    def _until(self, done: Callable[[], bool]) -> None:
        while not done():
            self._pump()

    def _pump(self, timeout: int = 50) -> None:
        """Handle what has come in, and now and then look for what has not."""
        ready = dict(self.poller.poll(timeout))
        if self.socket in ready:
            while int(self.socket.getsockopt(zmq.EVENTS)) & zmq.POLLIN:
                self._handle(wire.receive(self.socket))
        if self.launcher and self.launcher.descriptor in ready:
            for names, status in self.launcher.ended():
                self._died(names, status)
        if (now := time.monotonic()) > self.checked + 0.1:
            self.checked = now
            self._watch(now)

    def _handle(self, frames: list[zmq.Frame]) -> None:
        identity, *frames = frames
        token = identity.bytes
        member = self.members.by_token.get(token.removeprefix(b"beat"))
        try:
            message = wire.decode(frames, wire.Hello | wire.Beat | wire.Reply)
        except wire.ProtocolError as error:
            if not token.startswith(b"beat"):
                self._refuse(token, str(error))
            return
        if isinstance(message, wire.Hello) and not member:
            key = str(frames[0].get("User-Id")).encode() if self.roles else b""
            address = str(frames[0].get("Peer-Address")) if self.address.startswith("tcp") else "localhost"
            if self.roles and self.roles[key] != message.role:
                return self._refuse(token, f"its key is a {self.roles[key]}'s, and not a {message.role}'s")
            self.waiting.append(Member(token, message, key, address))
            self._seat()
        elif member is None:
            if isinstance(message, wire.Beat) and message.joined:
                wire.send(self.socket, wire.Dismissal("unknown"), token)
        elif isinstance(message, wire.Beat):
            member.seen = time.monotonic()
            member.active = member.seen if message.working else member.active
            if member.silent:  # The network has healed. An empty request shows when the process can be reached.
                member.silent = False
                self._request(member, [])
        elif isinstance(message, wire.Reply) and member.pending and member.pending[0] == message.serial:
            self._answered(member, member.pending[1], message)

    def _answered(self, member: Member, calls: list[Call], reply: wire.Reply) -> None:
        member.pending = None
        if reply.error:
            if not member.opened and self.members.by_name["server"].fresh is False and member.names not in self.local:
                return self._lose(member, reply.error, gone=True)  # A newcomer's trouble is not the run's.
            raise (InputError if reply.bad_input else RunError)(reply.error)
        for call, result in zip(calls, reply.results, strict=True):
            member.results[call.node] = wire.convert(
                result, roles.signature(_KINDS.get(call.node, Device), call.method)[-1]
            )
            member.opened |= call.method == "open"

    def _seat(self) -> None:
        for member in list(self.waiting):
            try:
                if not self.members.seat(member):
                    continue
            except RefusalError as refusal:
                self._refuse(member.token, str(refusal))
            self.waiting.remove(member)

    def _refuse(self, token: bytes, reason: str) -> None:
        wire.send(self.socket, wire.Dismissal(reason), token)
        self.events.append(Event("orchestrator", "refused a node", reason))

    def _watch(self, now: float) -> None:
        silence = self.experiment.scenario.participation.silence
        for member in [member for member in self.members.by_token.values() if not member.silent]:
            # Building a node can hold the interpreter for long, and the run cannot go on without server or emulator.
            patience = (
                silence * (2 if member.names[0] in _KINDS else 1) * (6 if self.running and not member.opened else 1)
            )
            if now - member.seen > patience:
                self._lose(member, f"no heartbeat for {patience:g} s", gone=not member.opened)
            elif member.pending and now - member.active > STALL:
                self._lose(member, "a request or its answer was lost")
        self._seat()

    def _died(self, names: list[str], status: int) -> None:
        reason = (
            f"its process was ended by signal {-status}" if status < 0 else f"its process exited with status {status}"
        )
        if member := self.members.by_name.get(names[0]):
            self._lose(member, reason, gone=True)
        self.restarts[names[0]] += 1
        if names[0] not in _KINDS and self.restarts[names[0]] <= RESTARTS:
            self._start(names)
        elif not self.running or names[0] in _KINDS:
            raise RunError(f"{names[0]} failed: {reason}; see {self.folder / 'logs' / names[0]}.log")

    def _lose(self, member: Member, reason: str, gone: bool = False) -> None:
        if member.names[0] in _KINDS and self.running:
            raise RunError(f"{member.names[0]} was lost: {reason}")
        if not member.silent:
            self.events += [Event(name, "lost", reason) for name in member.names]
        member.silent = member.fresh = self.lost = True
        if gone:
            self.members.remove(member)

    def _dismiss(self) -> None:
        for token in self.members.by_token:
            wire.send(self.socket, wire.Dismissal(), token)
        for member in self.waiting:
            self._refuse(member.token, "the run is over")
        self.socket.close(1000)

    def close(self) -> None:
        self.cleanup.close()


def _owes(member: Member) -> bool:
    return member.pending is not None and not member.fresh


def _role(name: str) -> str:
    return name.partition("-")[0]
