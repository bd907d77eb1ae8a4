"""ZeroMQ addresses, with IPv4, IPv6 or a name as their host."""

import ipaddress
from urllib.parse import urlsplit

import zmq

_LOOPBACK_OF_WILDCARD = {"*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def host_of(address: str) -> str:
    """The host without brackets and in its shortest form. An ipc address has none."""
    if not address.startswith("tcp://"):
        return ""
    return plain(urlsplit(address).hostname or "")


def plain(host: str) -> str:
    """A host's shortest form. An IPv6 socket shows an IPv4 peer as ``::ffff:10.0.0.1``, which gives ``10.0.0.1``."""
    try:
        number = ipaddress.IPv6Address(host)
    except ValueError:
        return host
    return str(number.ipv4_mapped or number)


def tcp(host: str, port: int | str) -> str:
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"


def with_host(address: str, host: str) -> str:
    return tcp(host, address.rpartition(":")[2])


def is_ipv6(address: str) -> bool:
    return address.startswith("tcp://[")


def is_wildcard(address: str) -> bool:
    return host_of(address) in _LOOPBACK_OF_WILDCARD


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(plain(host)).is_loopback
    except ValueError:
        return host == "localhost"


def from_this_machine(address: str) -> str:
    """Where a socket that is bound to ``address`` is found by a process beside it."""
    return with_host(address, _LOOPBACK_OF_WILDCARD[host_of(address)]) if is_wildcard(address) else address


def bind(socket: zmq.Socket, address: str) -> None:
    socket.ipv6 = is_ipv6(address)
    if host_of(address) == "localhost":  # ZeroMQ resolves no names when it binds.
        address = with_host(address, "127.0.0.1")
    socket.bind(address)


def connect(socket: zmq.Socket, address: str) -> None:
    # Set for all addresses, it would send a name to its IPv6 address, where an IPv4 listener is not found.
    socket.ipv6 = is_ipv6(address)
    socket.connect(address)
