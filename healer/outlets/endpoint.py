"""HTTP from a worker: the main process forks, so it can have no threads.

Each endpoint is a process of its own, so no client of one can delay another, or a pass. The main
process hands it news without waiting, as a file in memory.
"""

import contextlib
import os
import socket
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Protocol

from healer.condor.workers import Worker


class Reply(NamedTuple):
    status: int
    body: bytes
    type: str = "text/plain; charset=utf-8"
    location: str = ""


class Content(Protocol):
    """What an endpoint serves. It lives in the worker, where each request has a thread."""

    def take(self, news: bytes) -> None: ...

    def reply(self, path: str, host: str) -> Reply: ...


class Endpoint:
    """Raises OSError if the address cannot be bound."""

    def __init__(self, address: tuple[str, int], content: Content) -> None:
        self.address = address
        self._news, inlet = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._news.setblocking(False)
        with inlet, _Server(address, content) as server:
            self._worker = Worker(partial(server.serve, inlet), None)

    @property
    def running(self) -> bool:
        return not self._worker.done()

    def show(self, news: bytes) -> None:
        # If it cannot be handed over, the page's own time stamp says that it is old.
        with contextlib.suppress(OSError), os.fdopen(os.memfd_create("news"), "wb") as file:
            file.write(news)
            file.seek(0)
            socket.send_fds(self._news, [b"."], [file.fileno()])

    def close(self) -> None:
        self._worker.kill()
        self._news.close()


def kept_open(
    endpoint: Endpoint | None, address: tuple[str, int] | None, content: Content
) -> Endpoint | None:
    """The same endpoint if it still runs at this address, or else a new one."""
    if endpoint and endpoint.address == address and endpoint.running:
        return endpoint
    if endpoint:
        endpoint.close()
    return Endpoint(address, content) if address else None


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address: tuple[str, int], content: Content) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.content = content
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        """Without the base class's reverse look-up, which can hang."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)

    def serve(self, inlet: socket.socket) -> None:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        while descriptors := socket.recv_fds(inlet, 1, 1)[1]:
            with os.fdopen(descriptors[0], "rb") as file:
                self.content.take(file.read())

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        self.wfile.write(self._begin().body)

    def do_HEAD(self) -> None:
        self._begin()

    def _begin(self) -> Reply:
        reply = self.server.content.reply(self.path, self.headers["Host"] or "")
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.type)
        self.send_header("Content-Length", str(len(reply.body)))
        if reply.location:
            self.send_header("Location", reply.location)
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        return reply

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each request would bury healer's own."""
