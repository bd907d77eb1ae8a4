"""Who may connect: ZeroMQ's CURVE with an allow-list on every endpoint that is not private to this machine."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import zmq
import zmq.auth
from zmq.auth.thread import ThreadAuthenticator

from airfed.core.errors import InputError
from airfed.nodes.transport.addresses import is_loopback

ROLES = ("emulator", "server", "device")


@dataclass(frozen=True)
class Identity:
    public: bytes
    secret: bytes

    def serve(self, socket: zmq.Socket) -> None:
        socket.curve_publickey = self.public
        socket.curve_secretkey = self.secret
        socket.curve_server = True

    def call(self, socket: zmq.Socket, peer: bytes) -> None:
        socket.curve_publickey = self.public
        socket.curve_secretkey = self.secret
        socket.curve_serverkey = peer


def create_keys(folder: Path) -> None:
    """Make one folder for each role, holding its own secret and the public keys that it must know."""
    if folder.exists() and (not folder.is_dir() or any(path.is_file() for path in folder.rglob("*"))):
        raise InputError(f"{folder} holds files, and keys are never overwritten; name another")
    previous = os.umask(0o077)
    try:
        for role in ("orchestrator", *ROLES):
            (folder / role).mkdir(parents=True, exist_ok=True)
            zmq.auth.create_certificates(folder / role, role)
        for role in ROLES:
            shutil.copy(folder / role / f"{role}.key", folder / "orchestrator")
            shutil.copy(folder / "orchestrator" / "orchestrator.key", folder / role)
    finally:
        os.umask(previous)


def load_keys(folder: Path, role: str) -> tuple[Identity, dict[bytes, str]]:
    """A role's own keys, and the role of each public key beside them: ``device-lab2.key`` is a device's."""
    folder = folder / role if (folder / role).is_dir() else folder
    try:
        public, secret = zmq.auth.load_certificate(folder / f"{role}.key_secret")
        peers = {zmq.auth.load_certificate(file)[0]: file.stem.split("-")[0] for file in folder.glob("*.key")}
    except (OSError, ValueError) as error:
        raise InputError(
            f"--keys: {folder} does not hold the {role}'s keys ({error}); make them with airfed keys"
        ) from error
    if not secret or "orchestrator" not in peers.values():
        raise InputError(f"--keys: {folder} lacks the {role}'s secret or orchestrator.key; make them with airfed keys")
    return Identity(public, secret), peers


def check_address(address: str, has_keys: bool) -> None:
    """Refuse an address that is malformed, or that others could reach without keys."""
    if address.startswith("ipc://"):
        return
    try:
        parts = urlsplit(address)
        host = parts.hostname
        port = parts.port
    except ValueError:
        host = port = None
    if not address.startswith("tcp://") or not host or port is None:
        raise InputError(f"{address} is not an address; write tcp://HOST:PORT, or for IPv6 tcp://[::1]:PORT")
    if not has_keys and not is_loopback(host):
        raise InputError(f"{address} is beyond loopback, so it needs --keys; make them with airfed keys")


class AllowList(set[bytes]):
    """The public keys that may connect."""

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self

    @contextmanager
    def guarding(self, context: zmq.Context) -> Iterator[None]:
        authenticator = ThreadAuthenticator(context)
        authenticator.start()
        authenticator.configure_curve_callback("*", self)
        try:
            yield
        finally:
            authenticator.stop()
