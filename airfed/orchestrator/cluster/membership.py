"""Letting processes join, and judging which of them are alive."""

import time
from collections.abc import Callable

from airfed.core.errors import RunError
from airfed.nodes.transport import wire
from airfed.orchestrator.cluster.clock import RunningClock
from airfed.orchestrator.cluster.endpoint import Endpoint
from airfed.orchestrator.cluster.members import Member, Members, MemberState, RefusalError
from airfed.results.records import Event

PING = 0.5
"""Seconds between pings."""
QUIET = 3 * PING
"""Seconds without an echo after which a process's connection is checked."""
CLOSED = 3.0
"""Seconds without a connection after which a remote process is dead, and not just taking a new one."""
PARTITION = 600.0
"""Seconds that the run waits for a remote process that it cannot do without, and that may only be cut off."""


class Membership:
    def __init__(self, members: Members, endpoint: Endpoint, silence: float, record: Callable[[Event], None]) -> None:
        self.members = members
        self.endpoint = endpoint
        self.silence = silence
        self.record = record
        self.clock = RunningClock()
        self.waiting: dict[bytes, Member] = {}
        self.complete = False
        """Whether all seats have been filled once. From then on the server and emulator cannot be replaced."""
        self.losses = 0
        self.pings = 0
        self.next_ping = 0.0
        self.unheard: set[Member] = set()
        """Those that have not shown life since the latest pause."""
        self.waking_ping = 0

    def admit(self, member: Member) -> None:
        """Take a hello. A process repeats it on each new connection."""
        if member.token in self.members.by_token or member.token in self.waiting:
            return
        owner = self.endpoint.roles.get(member.key, member.hello.role)
        if owner != member.hello.role:
            self.refuse(member.token, f"its key is a {owner}'s, and not a {member.hello.role}'s")
        elif member.hello.joined:
            self.dismiss(member, "it does not know this node; start it again to rejoin")
        else:
            member.arrived = self.pings
            self.waiting[member.token] = member
            self._seat(member)

    def _seat(self, member: Member) -> None:
        try:
            names = self.members.choose(member)
        except RefusalError as refusal:
            del self.waiting[member.token]
            self.refuse(member.token, str(refusal))
            return
        if names is None:
            return
        del self.waiting[member.token]
        member.heard_at = self.clock.now
        for displaced in self.members.seat(member, names):
            self.dismiss(displaced, "another process has taken its seat")

    def refuse(self, token: bytes, reason: str) -> None:
        self.endpoint.send(wire.Dismissal(reason), token)
        self.record(Event("orchestrator", "refused a node", reason))

    def dismiss(self, member: Member, reason: str = "") -> None:
        self.endpoint.send(wire.Dismissal(reason), member.token)

    def dismiss_all(self) -> None:
        for member in self.members.by_token.values():
            self.dismiss(member)
        for token in self.waiting:
            self.refuse(token, "the run is over")

    def echoed(self, member: Member, ping: wire.Ping) -> None:
        member.echoed = ping.number
        member.heard_at = self.clock.now
        member.closed_at = None
        if member.lost:
            member.state = MemberState.SEATED
        if ping.number >= self.waking_ping:
            self._stop_awaiting(member)

    def _stop_awaiting(self, member: Member) -> None:
        self.unheard.discard(member)
        if not self.unheard:
            self.clock.release()

    def is_quiet(self, member: Member) -> bool:
        return self.clock.now - member.heard_at > QUIET

    def watch(self) -> bool:
        """Keep time, and when it is due ping and judge everyone, which gives True. Take in all messages first."""
        paused = self.clock.tick()
        if not paused and time.monotonic() < self.next_ping:
            return False
        self.next_ping = time.monotonic() + PING
        self.pings += 1
        if paused:
            self.waking_ping = self.pings
            self.unheard = {member for member in self.members.by_token.values() if not member.lost}
        for member in self.members.by_token.values():
            self.endpoint.send(wire.Ping(self.pings), wire.ECHO + member.token)
            if self.is_quiet(member):
                self._check_connection(member)
            if not member.lost:
                self._judge(member)
        for member in list(self.waiting.values()):
            self._seat(member)
        return True

    def _check_connection(self, member: Member) -> None:
        if self.endpoint.send(wire.Probe(self.pings), member.token):
            member.closed_at = None
        elif member.closed_at is None:
            member.closed_at = self.clock.now

    def _judge(self, member: Member) -> None:
        now = self.clock.now
        if member.is_device or not self.complete:
            patience = self.silence
        elif member.local:
            patience = 2 * self.silence
        else:
            patience = PARTITION
            if self._is_closed(member):
                self.lose(member, "its connection was closed")
        if now - member.heard_at > patience:
            self.lose(member, f"no heartbeat for {patience:g} s")

    def lose(self, member: Member, reason: str) -> None:
        """Go on without a process, which may come back. Raises `RunError` if the run cannot."""
        if self.complete and not member.is_device:
            raise RunError(f"{member.names[0]} was lost: {reason}")
        if not member.lost:
            for name in member.names:
                self.record(Event(name, "lost", reason))
        member.state = MemberState.LOST
        self.losses += 1
        self._stop_awaiting(member)

    def expel(self, member: Member, reason: str) -> None:
        """Lose a process for good, and free its seat."""
        self.lose(member, reason)
        self.dismiss(member, reason)
        self.members.remove(member)

    def may_be_cut_off(self) -> bool:
        """Whether a remote process is lost while its connection is still open."""
        return any(
            not member.local and not self._is_closed(member) for member in self.members.in_state(MemberState.LOST)
        )

    def _is_closed(self, member: Member) -> bool:
        return member.closed_at is not None and self.clock.now - member.closed_at > CLOSED
