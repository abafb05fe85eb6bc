"""Metrics over HTTP, from a worker: the main process forks, so it can have no threads."""

import contextlib
import socket
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from healer.condor.workers import Worker

_LARGEST = 1 << 17


class Endpoint:
    """Raises OSError if the address cannot be bound."""

    def __init__(self, address: tuple[str, int], page: bytes) -> None:
        self.address = address
        self._pages, inlet = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with inlet, _Server(address, page) as server:
            self._worker = Worker(partial(server.serve, inlet), None)

    @property
    def running(self) -> bool:
        return not self._worker.done()

    def show(self, page: bytes) -> None:
        with contextlib.suppress(OSError):  # the page's own time stamp then says that it is old
            self._pages.send(page, socket.MSG_DONTWAIT)

    def close(self) -> None:
        self._worker.kill()
        self._pages.close()


class _Server(ThreadingHTTPServer):
    def __init__(self, address: tuple[str, int], page: bytes) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.page = page
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        """Without the base class's reverse look-up, which can hang."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)

    def serve(self, inlet: socket.socket) -> None:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        while page := inlet.recv(_LARGEST):
            self.page = page

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        if self.path.partition("?")[0] not in ("/", "/metrics"):
            self.send_error(404)
            return
        page = self.server.page
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each scrape would bury healer's own."""
