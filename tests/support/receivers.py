"""Real receivers, a real notify socket, and the real command with no pool behind it."""

import contextlib
import email
import email.policy
import json
import os
import socket
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller

from testbed import wait_for
from testbed.product import COMMAND, Result


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def free_port():
    return unused_port()


class Webhook(ThreadingHTTPServer):
    """`status` is its answer, or a function of the message that gives it; None makes it hang."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), WebhookHandler)
        self.status, self.taken, self.calls = 200, [], []
        self.retry_after = None
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/hook/s3cret"

    def events(self):
        return [(n["event"], n["incident"]) for taken in self.taken for n in taken["notices"]]


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, status = self.server, self.server.status
        document = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.calls.append(self.headers)
        status = status(document) if callable(status) else status
        if status is None:
            server.closing.wait()
            return
        if status == 200:
            server.taken.append(document)
        self.send_response(status)
        self.send_header("Location", "/moved")
        if server.retry_after:
            self.send_header("Retry-After", server.retry_after)
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def start_webhook():
    with contextlib.ExitStack() as stack:

        def start():
            server = stack.enter_context(Webhook())
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
            stack.callback(server.closing.set)
            return server

        yield start


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    box, port = Mailbox(), unused_port()
    box.url = f"mailto://127.0.0.1:{port}?from=healer@pool.test&to=admin@pool.test&format=text"
    server = Controller(box, "127.0.0.1", port, server_hostname="mail.test", ready_timeout=60)
    server.start()
    yield box
    server.stop()


class Manager:
    """Stands where systemd would."""

    def __init__(self, channel, address):
        self.channel, self.address, self.heard = channel, address, []
        channel.bind(address.replace("@", "\0"))
        channel.setblocking(False)

    def fields(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.heard += self.channel.recv(4096).decode().split("\n")
        return self.heard

    def expect(self, start):
        """Wait for a field, and forget it and all before it."""

        def arrived():
            return [i for i, field in enumerate(self.fields()) if field.startswith(start)]

        index = wait_for(arrived, what=start, every=0.05)[0]
        field, self.heard = self.heard[index], self.heard[index + 1 :]
        return field


@pytest.fixture
def manager(request):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel,
    ):
        yield Manager(channel, f"{getattr(request, 'param', '')}{folder}/notify")


class Poolless:
    """healer on a host whose HTCondor configuration names no collector."""

    def __init__(self, folder: Path, stack):
        self.stack = stack
        self.state, self.config = folder / "state", folder / "healer.toml"
        self.policies, self.log = folder / "policies.d", folder / "log"
        self.policies.mkdir()
        self.configure()
        foreign = ("_CONDOR_", "CONDOR_", "HEALER_")
        self.env = {k: v for k, v in os.environ.items() if not k.upper().startswith(foreign)}
        self.env |= {"CONDOR_CONFIG": "ONLY_ENV", "HEALER_CONFIG": str(self.config)}

    def configure(self, **settings):
        settings = {"state_dir": self.state, "policies": self.policies, **settings}
        lines = (f"{key} = {json.dumps(value, default=str)}\n" for key, value in settings.items())
        self.config.write_text("".join(lines))

    def run(self, *arguments):
        done = subprocess.run([COMMAND, *arguments], env=self.env, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr)

    def serve(self, *options, command=(COMMAND,), **env):
        with self.log.open("a") as log:
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command, "run", *options],
                env=self.env | env,
                stdout=log,
                stderr=log,
            )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process


@pytest.fixture
def healer(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Poolless(tmp_path, stack)
