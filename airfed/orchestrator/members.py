"""Which process is which node, and whether it is alive."""

import time
from dataclasses import dataclass, field
from typing import Any

from airfed.nodes.transport.wire import Call, Hello


@dataclass(eq=False)
class Member:
    """A process that has asked to join."""

    token: bytes
    hello: Hello
    key: bytes
    address: str
    names: list[str] = field(default_factory=list)
    seen: float = field(default_factory=time.monotonic)
    active: float = field(default_factory=time.monotonic)
    """When it last was asked something, or said that it was working."""
    silent: bool = False
    opened: bool = False
    fresh: bool = True
    """Whether it still needs its state."""
    pending: tuple[int, list[Call]] | None = None
    results: dict[str, Any] = field(default_factory=dict)


class RefusalError(Exception):
    """A process may not join."""


class Members:
    def __init__(self, wanted: list[str]) -> None:
        self.wanted = wanted
        self.by_name: dict[str, Member] = {}
        self.by_token: dict[bytes, Member] = {}

    @property
    def missing(self) -> list[str]:
        return [name for name in self.wanted if name not in self.by_name]

    def seat(self, member: Member) -> bool:
        """Give a process the names that it asks for.

        A node that was restarted may ask before its old self is known to be dead. So a name that is taken is refused
        only once its holder has shown life again, and until then the answer is False.
        """
        hello = member.hello
        exact = [hello.role] if hello.role != "device" else [f"device-{index}" for index in hello.devices if index >= 0]
        if unknown := [name for name in exact if name not in self.wanted] or (len(set(exact)) < len(exact) and exact):
            raise RefusalError(f"this run has no {unknown[0]} to offer")
        count = len(hello.devices) - len(exact) if hello.role == "device" else 0
        spare = [name for name in self.wanted if name.startswith("device-") and name not in exact]
        free = [name for name in spare if name not in self.by_name] + [
            n for n in spare if n in self.by_name and self.by_name[n].silent
        ]
        holders = {name: self.by_name[name] for name in exact if name in self.by_name and not self.by_name[name].silent}
        for name, holder in holders.items():
            if holder.seen > member.seen:
                raise RefusalError(f"{name} is already running, as process {holder.hello.pid} on {holder.hello.host}")
        if len(free) < count and all(self.by_name[name].seen > member.seen for name in spare if name not in free):
            raise RefusalError(f"it offers {count} devices, and this run has {len(free)} left to fill")
        if holders or len(free) < count:
            return False
        if not (exact or count):
            raise RefusalError("it offers no device")
        member.names = exact + free[:count]
        for name in member.names:
            if name in self.by_name:
                self.remove(self.by_name[name])
        self.by_name |= dict.fromkeys(member.names, member)
        self.by_token[member.token], member.seen = member, time.monotonic()
        return True

    def remove(self, member: Member) -> None:
        member.silent = True
        del self.by_token[member.token]
        for name in member.names:
            del self.by_name[name]
