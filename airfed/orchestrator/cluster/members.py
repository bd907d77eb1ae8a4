"""Which process is which node."""

import enum
from dataclasses import dataclass, field

from airfed.nodes.transport.wire import ANY_DEVICE, Hello


class MemberState(enum.Enum):
    """A process goes through these in order. One that was lost and shows life again is `SEATED` anew."""

    WAITING = enum.auto()
    """It has asked for a seat."""
    SEATED = enum.auto()
    OPENING = enum.auto()
    """It connects to the emulator and builds its nodes."""
    OPENED = enum.auto()
    """Its nodes need their state."""
    ACTIVE = enum.auto()
    LOST = enum.auto()
    """It keeps its seat until another process asks for it."""


@dataclass(eq=False)
class Member:
    """A process that has asked to join."""

    token: bytes
    hello: Hello
    key: bytes
    address: str
    local: bool = False
    """Whether the orchestrator started it."""
    names: list[str] = field(default_factory=list)
    state: MemberState = MemberState.WAITING
    arrived: int = 0
    """The number of the last ping before its hello."""
    echoed: int = 0
    """The number of the last ping that it sent back."""
    heard_at: float = 0.0
    """When it last showed life, on the running clock."""
    closed_at: float | None = None
    """Since when it has had no connection. A partition leaves the connection open, and a death does not."""

    @property
    def is_device(self) -> bool:
        return self.hello.role == "device"

    @property
    def lost(self) -> bool:
        return self.state is MemberState.LOST


class RefusalError(Exception):
    """A process may not join."""


class Members:
    def __init__(self, wanted: list[str]) -> None:
        self.wanted = dict.fromkeys(wanted)
        self.by_name: dict[str, Member] = {}
        self.by_token: dict[bytes, Member] = {}

    @property
    def seated(self) -> int:
        """How many nodes have a process that is not lost."""
        return sum(len(member.names) for member in self.by_token.values() if not member.lost)

    def in_state(self, state: MemberState) -> list[Member]:
        return [member for member in self.by_token.values() if member.state is state]

    def choose(self, member: Member) -> list[str] | None:
        """The names that a process may take, which are free or held by lost ones.

        A node that was restarted may ask before its old self is known to be dead. So a name that is taken is refused
        only once its holder has shown life again, and until then the answer is None.
        """
        hello = member.hello
        if member.is_device:
            named = [f"device-{index}" for index in hello.devices if index != ANY_DEVICE]
            unnamed = len(hello.devices) - len(named)
        else:
            named = [hello.role]
            unnamed = 0
        if not (named or unnamed):
            raise RefusalError("it offers no device")
        available = self._are_available(named, member)
        others = self._any_devices(unnamed, set(named), member) if unnamed else []
        if not available or others is None:
            return None
        return named + others

    def _are_available(self, names: list[str], member: Member) -> bool:
        available = True
        seen = set()
        for name in names:
            if name not in self.wanted or name in seen:
                raise RefusalError(f"this run has no {name} to offer")
            seen.add(name)
            holder = self.by_name.get(name)
            if holder is None or holder.lost:
                continue
            if holder.echoed > member.arrived:
                raise RefusalError(f"{name} is already running, as process {holder.hello.pid} on {holder.hello.host}")
            available = False
        return available

    def _any_devices(self, count: int, excluded: set[str], member: Member) -> list[str] | None:
        devices = [name for name in self.wanted if name.startswith("device-") and name not in excluded]
        holders = {name: self.by_name[name] for name in devices if name in self.by_name}
        free = [name for name in devices if name not in holders]
        free += [name for name, holder in holders.items() if holder.lost]
        if len(free) >= count:
            return free[:count]
        if all(holder.lost or holder.echoed > member.arrived for holder in holders.values()):
            raise RefusalError(f"it offers {count} devices, and this run has {len(free)} left to fill")
        return None

    def seat(self, member: Member, names: list[str]) -> list[Member]:
        """Give a process its names, and give the lost ones that it displaces."""
        displaced = []
        for name in names:
            if holder := self.by_name.get(name):
                self.remove(holder)
                displaced.append(holder)
        member.names = names
        member.state = MemberState.SEATED
        self.by_name |= dict.fromkeys(names, member)
        self.by_token[member.token] = member
        return displaced

    def remove(self, member: Member) -> None:
        del self.by_token[member.token]
        for name in member.names:
            del self.by_name[name]
