"""Calling nodes in other processes, over connections that may break."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from airfed.core.threads import cores
from airfed.nodes.device import Device
from airfed.nodes.emulator import Emulator
from airfed.nodes.host import Host
from airfed.nodes.remote import signature
from airfed.nodes.server import Server
from airfed.nodes.transport import wire
from airfed.nodes.transport.wire import Activity, Call
from airfed.orchestrator.cluster.base import late
from airfed.orchestrator.cluster.clock import LONGEST_TICK
from airfed.orchestrator.cluster.members import Member, MemberState
from airfed.orchestrator.cluster.membership import PING, QUIET, Membership

STALL = 120.0
"""Seconds for which all of a window's nodes may wait for each other. One chunk on a slow network can take long."""
SHORT_STALL = 5.0
"""The same, once a connection is known to have broken or a stream to have failed."""
REACH = 25.0
"""Seconds in which a station must reach an emulator that is up."""
_KINDS = {"host": Host, "server": Server, "emulator": Emulator}


@dataclass
class Wait:
    """An unbroken series of reports that a process waits, with no frame between them."""

    frames: int
    since: float
    reported_at: float


@dataclass(eq=False)
class Exchange:
    """A request, and what has become of it."""

    member: Member
    request: wire.Request
    asked_at: float
    sent_after: int
    """The number of the last probe before it was sent."""
    wait: Wait | None = None
    results: dict[str, Any] | None = None
    """Each node's last result, once the reply has come."""
    late: list[str] = field(default_factory=list)

    @property
    def owed(self) -> bool:
        return self.results is None and self.member.state is MemberState.ACTIVE


class Caller:
    def __init__(self, membership: Membership, pump: Callable[[], None]) -> None:
        """``pump`` waits a moment for messages, and hands those about calls to `answered` and `reported`."""
        self.membership = membership
        self.members = membership.members
        self.endpoint = membership.endpoint
        self.clock = membership.clock
        self.pump = pump
        self.serials = itertools.count()
        self.pending: dict[Member, Exchange] = {}
        """The request that each process has yet to answer."""
        self.disturbed: set[Member] = set()
        """The processes that last reported a broken connection."""

    def request(self, member: Member, calls: list[Call], deadline: float | None = None) -> Exchange:
        request = wire.Request.of(next(self.serials), calls, deadline)
        exchange = Exchange(member, request, self.clock.now, self.membership.pings)
        self.pending[member] = exchange
        self.endpoint.send(request, member.token)
        return exchange

    def call(self, calls: list[Call], deadline: float | None, together: bool, heavy: bool) -> dict[str, Any]:
        """See `Cluster.call`."""
        batches: dict[Member, list[Call]] = {}
        for call in calls:
            member = self.members.by_name.get(call.node)
            if member and member.state is MemberState.ACTIVE:
                batches.setdefault(member, []).append(call)
            elif together:
                return {}
        if heavy:
            exchanges = self._request_in_turn(batches, deadline)
        else:
            exchanges = [self.request(member, batch, deadline) for member, batch in batches.items()]
        if together:
            self._await_together(exchanges)
        else:
            self.await_each(exchanges)
        return self._collect(exchanges, deadline)

    def _request_in_turn(self, batches: dict[Member, list[Call]], deadline: float | None) -> list[Exchange]:
        """Give local processes a core each at a time. Taking turns on one, they would evict each other's cache."""
        exchanges = [self.request(member, batch, deadline) for member, batch in batches.items() if not member.local]
        computing: list[Exchange] = []
        for member in (member for member in batches if member.local):
            while sum(exchange.owed for exchange in computing) >= cores():
                self.pump()
            computing = [exchange for exchange in computing if exchange.owed]
            if member.state is MemberState.ACTIVE:
                exchange = self.request(member, batches[member], deadline)
                computing.append(exchange)
                exchanges.append(exchange)
        return exchanges

    def await_each(self, exchanges: list[Exchange]) -> None:
        for exchange in exchanges:
            while exchange.owed and not self._overdue(exchange):
                self.pump()

    def _overdue(self, exchange: Exchange) -> bool:
        """Whether to stop waiting. Nodes time their own calls, so starting anew after a pause makes none punctual."""
        request = exchange.request
        if request.deadline is None:
            return False
        waited = self.clock.now - max(exchange.asked_at, self.clock.paused_at)
        return waited > request.deadline * len(request.calls) + LONGEST_TICK

    def _collect(self, exchanges: list[Exchange], deadline: float | None) -> dict[str, Any]:
        results: dict[str, Any] = {}
        for exchange in exchanges:
            if exchange.member.state is not MemberState.ACTIVE:
                continue
            results |= exchange.results or {}
            if deadline is None:
                continue
            tardy = [call.node for call in exchange.request.calls] if exchange.results is None else exchange.late
            for name in tardy:
                results.pop(name, None)
                self.membership.record(late(name, deadline))
        return results

    def _await_together(self, exchanges: list[Exchange]) -> None:
        """Wait until all have answered, one is lost, or they are stuck on samples that a broken connection lost."""
        owing = list(exchanges)
        losses = self.membership.losses
        pings = self.membership.pings
        limit = STALL
        while owing:
            if not owing[-1].owed:
                owing.pop()
                continue
            self.pump()
            if losses != self.membership.losses:
                losses = self.membership.losses
                if any(exchange.member.state is not MemberState.ACTIVE for exchange in exchanges):
                    break
            if pings != self.membership.pings:
                pings = self.membership.pings
                stalled = self._stalled_for(owing)
                if stalled > SHORT_STALL and any(exchange.member in self.disturbed for exchange in exchanges):
                    self._reconnect(exchange.member for exchange in exchanges)
                    break
                if stalled > limit:
                    self._fail_streams(owing, limit)
                    limit = SHORT_STALL
        for exchange in exchanges:
            if self.pending.get(exchange.member) is exchange:
                del self.pending[exchange.member]  # An answer to a window that was given up is not wanted.

    def _stalled_for(self, exchanges: list[Exchange]) -> float:
        """For how long all that owe an answer have been waiting. One that computes or is cut off reports nothing."""
        durations = []
        for exchange in exchanges:
            if not exchange.owed:
                continue
            wait = exchange.wait
            if wait is None or self.clock.now - wait.reported_at > QUIET:
                return 0.0
            durations.append(wait.reported_at - wait.since)
        return min(durations, default=0.0)

    def _reconnect(self, members: Iterable[Member]) -> None:
        self.await_each([self.request(member, [Call("host", "reconnect")]) for member in members])
        self.disturbed.clear()

    def _fail_streams(self, exchanges: list[Exchange], waited: float) -> None:
        """End a stall that has no known cause. The emulator goes first, since it waits for the station at fault."""
        stuck = [exchange for exchange in exchanges if exchange.owed]
        emulator = [exchange for exchange in stuck if exchange.member.hello.role == "emulator"]
        for exchange in emulator or stuck:
            self._give_up(exchange, f"the stream stood still for {waited:g} s")

    def _give_up(self, exchange: Exchange, reason: str) -> None:
        self.endpoint.send(wire.GiveUp(exchange.request.serial, reason), exchange.member.token)
        exchange.wait = None

    def probe(self) -> None:
        """When an answer is slow, ask everyone how they stand. One that has answered may have lost samples too."""
        self.pending = {member: exchange for member, exchange in self.pending.items() if not member.lost}
        if any(self.clock.now - exchange.asked_at > PING for exchange in self.pending.values()):
            for member in self.members.by_token.values():
                if not member.lost:
                    self.endpoint.send(wire.Probe(self.membership.pings), member.token)

    def awaits(self, member: Member, reply: wire.Reply) -> bool:
        return member in self.pending and self.pending[member].request.serial == reply.serial

    def answered(self, member: Member, reply: wire.Reply) -> None:
        exchange = self.pending.pop(member)
        exchange.late = reply.late
        exchange.results = {}
        for call, result in zip(exchange.request.calls, reply.results, strict=True):
            expected = signature(_KINDS.get(call.node, Device), call.method).result
            exchange.results[call.node] = wire.convert(result, expected)

    def reported(self, member: Member, standing: wire.Standing) -> None:
        if standing.disturbed:
            self.disturbed.add(member)
        else:
            self.disturbed.discard(member)
        exchange = self.pending.get(member)
        if exchange is None or standing.probe <= exchange.sent_after:
            return
        if standing.activity is Activity.IDLE or standing.serial != exchange.request.serial:
            # Messages keep their order, so the request or its reply was lost. The process makes no call twice.
            exchange.sent_after = self.membership.pings
            self.endpoint.send(exchange.request, member.token)
            return
        now = self.clock.now
        wait = exchange.wait
        if wait is None or wait.frames != standing.frames or now - wait.reported_at > QUIET:
            wait = Wait(standing.frames, since=now, reported_at=now)
            exchange.wait = wait
        wait.reported_at = now
        if standing.activity is Activity.CONNECTING:
            self._judge_connecting(exchange, wait)

    def _judge_connecting(self, exchange: Exchange, wait: Wait) -> None:
        emulator = self.members.by_name["emulator"]
        if emulator.state is MemberState.OPENING or self.membership.is_quiet(emulator):
            exchange.wait = None
        elif wait.reported_at - wait.since > REACH:
            self._give_up(exchange, f"the emulator could not be reached for {REACH:g} s")
