"""Nodes in processes of their own, here or on other hosts, behind one ZeroMQ socket."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import zmq

from airfed.core.errors import InputError, RunError
from airfed.core.progress import Progress
from airfed.nodes import roles
from airfed.nodes.host import Peers
from airfed.nodes.spawner import Exit, Start
from airfed.nodes.transport import addresses, wire
from airfed.nodes.transport.wire import Call
from airfed.orchestrator.cluster.base import Cluster
from airfed.orchestrator.cluster.calls import Caller
from airfed.orchestrator.cluster.endpoint import Endpoint, Letter
from airfed.orchestrator.cluster.launcher import Launcher, room_for
from airfed.orchestrator.cluster.listen import Listen
from airfed.orchestrator.cluster.members import Member, Members, MemberState
from airfed.orchestrator.cluster.membership import PARTITION, Membership
from airfed.orchestrator.experiment import Experiment

LONELY = 60.0
"""Seconds to wait when no device is left, and none is merely cut off."""
POLL_MS = 20
_Incoming = wire.Hello | wire.Ping | wire.Standing | wire.Reply


class ProcessCluster(Cluster):
    """Brings the processes up, and hands what they send to `Membership` and `Caller`."""

    def __init__(self, experiment: Experiment, folder: Path, listen: Listen | None, progress: Progress) -> None:
        super().__init__()
        self.experiment = experiment
        self.folder = folder
        self.remote = listen.remote if listen else ()
        self.keys = listen.keys if listen else None
        self.members = Members(experiment.nodes)
        self.launcher: Launcher | None = None
        self.logged: set[Member] = set()
        """The remote processes whose logs have been begun."""
        self.cleanup = ExitStack()
        try:
            sockets = tempfile.mkdtemp(prefix="airfed-", dir="/tmp")  # Private, and short enough for an ipc path.
            self.cleanup.callback(shutil.rmtree, sockets, ignore_errors=True)
            self.endpoint = Endpoint(listen.address if listen else f"ipc://{sockets}/control", self.keys, self.cleanup)
            self.poller = zmq.Poller()
            self.poller.register(self.endpoint.socket, zmq.POLLIN)
            silence = experiment.scenario.participation.silence
            self.membership = Membership(self.members, self.endpoint, silence, self.events.append)
            self.caller = Caller(self.membership, self._pump)
            self._launch(sockets)
            self.cleanup.callback(self.endpoint.close)
            self.cleanup.callback(self.membership.dismiss_all)
            self._gather(progress)
        except BaseException:
            self.close()
            raise

    def _launch(self, sockets: str) -> None:
        singles = [role for role in ("emulator", "server") if role in self.members.wanted and role not in self.remote]
        groups = [] if "device" in self.remote else self.experiment.groups()
        if not (singles or groups):
            return
        self.cleanup.enter_context(room_for(len(singles) + len(groups)))
        scenario = self.experiment.scenario
        environment = self.cleanup.enter_context(scenario.radio.environment())
        self.launcher = Launcher(scenario.keys_of("device"), self.folder, sockets, environment)
        self.cleanup.callback(self.launcher.close)
        self.poller.register(self.launcher.child.incoming, zmq.POLLIN)
        for role in singles:
            self.launcher.start(self._local_process(role, [role], []))
        for group in groups:
            self.launcher.start(self._local_process("device", [f"device-{device}" for device in group], list(group)))

    def _local_process(self, role: str, names: list[str], devices: list[int]) -> Start:
        address = self.endpoint.address
        data_address = None
        if self.keys and address.startswith("tcp"):  # Remote stations must be able to reach a local emulator.
            data_address = addresses.tcp(addresses.host_of(address), 0)
        return Start(
            names=names,
            logs=str(self.folder / "logs"),
            role=role,
            devices=devices,
            address=addresses.from_this_machine(address),
            keys=str(self.keys) if self.keys else None,
            data_address=data_address,
            recordings=str(self.folder / "recordings"),
        )

    def _gather(self, progress: Progress) -> None:
        """Wait for all nodes, and have them built."""
        wanted = len(self.members.wanted)
        while (seated := self.members.seated) < wanted:
            progress("Waiting for nodes", seated, wanted)
            self._pump()
        self.membership.complete = True
        self._open_seated()
        while self.members.in_state(MemberState.OPENING):
            self._pump()
        progress("Waiting for nodes", wanted, wanted)

    def _open_seated(self) -> None:
        """Have the processes that are new or back connect to the emulator and build their nodes."""
        seated = self.members.in_state(MemberState.SEATED)
        if not seated:
            return
        address = ""
        key = b""
        if emulator := self.members.by_name.get("emulator"):
            self._introduce_to(emulator)
            address = _data_address(emulator)
            key = emulator.key
        for member in seated:
            if member.state is not MemberState.SEATED:
                continue
            member.state = MemberState.OPENING
            config = self.experiment.config_of(member.hello.role)
            self.caller.request(member, [Call("host", "open", (member.names, config, address, key))])
            if not member.local and member not in self.logged:
                self.logged.add(member)
                roles.start_logs(self.folder / "logs", member.names, f"pid {member.hello.pid} on {member.hello.host}")

    def _introduce_to(self, emulator: Member) -> None:
        routes = {name: member.token for name, member in self.members.by_name.items()}
        keys = [member.key for member in self.members.by_token.values()]
        exchange = self.caller.request(emulator, [Call("host", "admit", (Peers(routes, keys),))])
        while exchange.results is None:
            self._pump()

    def newcomers(self) -> list[str]:
        self._pump(0)
        self._open_seated()
        self._await_a_device()
        opened = self.members.in_state(MemberState.OPENED)
        for member in opened:
            member.state = MemberState.ACTIVE
        return [name for member in opened for name in member.names]

    def _await_a_device(self) -> None:
        clock = self.membership.clock
        company_at = clock.now
        while True:
            devices = [member for member in self.members.by_token.values() if member.is_device and not member.lost]
            if any(map(self._is_ready, devices)):
                return
            if devices:
                company_at = clock.now
            patience = PARTITION if self.membership.may_be_cut_off() else LONELY
            if clock.now - company_at > patience:
                raise RunError(f"no device has been left for {patience:g} s")
            self._pump()
            self._open_seated()

    def present(self, node: str) -> bool:
        member = self.members.by_name.get(node)
        return member is not None and member.state is MemberState.ACTIVE and member not in self.caller.pending

    def _is_ready(self, member: Member) -> bool:
        return member.state in (MemberState.OPENED, MemberState.ACTIVE) and member not in self.caller.pending

    def call(
        self, calls: list[Call], *, deadline: float | None = None, together: bool = False, heavy: bool = False
    ) -> dict[str, Any]:
        return self.caller.call(calls, deadline, together, heavy)

    def _pump(self, timeout_ms: int = POLL_MS) -> None:
        """Handle what has come in, and now and then look for what has not."""
        ready = dict(self.poller.poll(timeout_ms))
        if self.endpoint.socket in ready:
            for letter in self.endpoint.letters():
                self._handle(letter)
        if self.launcher:
            self.launcher.child.flush()
            if self.launcher.child.incoming in ready:
                for ended in self.launcher.ended():
                    self._died(ended, self.launcher)
        if self.membership.watch():
            self.caller.probe()

    def _handle(self, letter: Letter) -> None:
        try:
            message = wire.decode(letter.frames, _Incoming)
        except wire.ProtocolError as error:
            if not letter.sender.startswith(wire.ECHO):
                self.membership.refuse(letter.sender, str(error))
            return
        if isinstance(message, wire.Hello):
            key = self.endpoint.key_of(letter)
            host = self.endpoint.host_of(letter)
            self.membership.admit(Member(letter.sender, message, key, host, local=message.role not in self.remote))
            return
        member = self.members.by_token.get(letter.sender.removeprefix(wire.ECHO))
        if member is None:
            return
        if isinstance(message, wire.Ping):
            self.membership.echoed(member, message)
        elif isinstance(message, wire.Standing):
            self.caller.reported(member, message)
        elif self.caller.awaits(member, message):
            self._answered(member, message)

    def _answered(self, member: Member, reply: wire.Reply) -> None:
        if not reply.error:
            self.caller.answered(member, reply)
            if member.state is MemberState.OPENING:
                member.state = MemberState.OPENED
            return
        under_way = self.members.by_name["server"].state is MemberState.ACTIVE
        if under_way and member.state is MemberState.OPENING and not member.local:
            self.membership.expel(member, reply.error)  # A newcomer's trouble is not the run's.
        elif reply.bad_input:
            raise InputError(reply.error)
        else:
            raise RunError(reply.error)

    def _died(self, ended: Exit, launcher: Launcher) -> None:
        if member := self.members.by_name.get(ended.name):
            self.membership.expel(member, ended.reason)
        is_device = ended.name.startswith("device-")
        if is_device and launcher.restart(ended.name):
            return
        if not (is_device and self.membership.complete):
            raise RunError(f"{ended.name} failed: {ended.reason}; see {self.folder / 'logs' / ended.name}.log")

    def close(self) -> None:
        self.cleanup.close()


def _data_address(emulator: Member) -> str:
    """Where stations find the emulator. The host ``*`` stands for the orchestrator's, as each station knows it."""
    address = emulator.hello.data
    if not addresses.is_wildcard(address):
        return address
    return addresses.with_host(address, "*" if addresses.is_loopback(emulator.address) else emulator.address)
