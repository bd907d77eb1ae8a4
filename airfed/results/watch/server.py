"""Serving the live page and its data, to this machine alone."""

import contextlib
import errno
import json
import threading
from dataclasses import asdict
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from airfed.core.errors import InputError
from airfed.results.watch.folder import FolderWatcher
from airfed.results.watch.view import Choice

LOOPBACK = "127.0.0.1"
HERE = Path(__file__).parent
ASSETS = {
    "/": (HERE / "page.html", "text/html"),
    "/page.css": (HERE / "page.css", "text/css"),
    "/shared.css": (HERE.parent / "pages.css", "text/css"),
    "/page.js": (HERE / "page.js", "text/javascript"),
    "/chart.js": (HERE / "chart.js", "text/javascript"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class PageServer(ThreadingHTTPServer):
    """It reads the folder only when a page asks. Port 0 stands for any free one."""

    def __init__(self, folder: Path, port: int = 0) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file; name the folder of a run or sweep")
        self.watcher = FolderWatcher(folder.resolve())
        self.reading = threading.Lock()
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except OSError as error:
            cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
            raise InputError(f"--port: {port} {cause}; choose another, or leave it out to get a free one") from error

    def server_bind(self) -> None:
        """Without the look-up of its own name that `HTTPServer` makes."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_port}/"

    def is_own(self, host: str) -> bool:
        """Another site can make a name of its own lead here, but a browser then still sends that name."""
        name, _, port = host.lower().partition(":")
        return name in (LOOPBACK, "localhost") and (port or "80") == str(self.server_port)

    def data(self, choice: Choice) -> bytes:
        with self.reading:
            return json.dumps(asdict(self.watcher.view(choice)), allow_nan=False).encode()


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 10

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The tab was closed.
            super().handle()

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        if not self.server.is_own(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open {self.server.url}, through a tunnel on the same port")
        elif address.path == "/data":
            self._send_data(address.query)
        elif address.path in ASSETS:
            file, content_type = ASSETS[address.path]
            self._send(file.read_bytes(), content_type)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send_data(self, query: str) -> None:
        try:
            choice = msgspec.convert(dict(parse_qsl(query)), Choice, strict=False)
        except msgspec.ValidationError as error:
            self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
            return
        self._send(self.server.data(choice), "application/json")

    def _send(self, content: bytes, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        for name, value in HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """A line each second would bury the page's address."""
