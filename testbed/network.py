"""A network of a pool's own, for faults that only a firewall can make. It needs root.

Each host has a network namespace, with a cable to a bridge in one more namespace. Nothing leads
out of there, and the machine's own interfaces and rules are never touched. The namespaces have
no names: each is held by a process that ends with the pool's owner, and vanishes with it.
"""

import contextlib
import itertools
import subprocess
from collections.abc import Iterator

from testbed import programs
from testbed.waiting import BedError

# Reserved for documentation, so it is no real host's address.
SUBNET = "203.0.113"


class Namespace:
    """A network namespace that lasts until `close`, or until this process dies."""

    def __init__(self) -> None:
        self._tables = (f"rules{number}" for number in itertools.count())
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo ready; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert self._holder.stdout
        if not self._holder.stdout.readline():
            raise BedError(f"no network namespace: {self._holder.communicate()[1].strip()}")

    @property
    def pid(self) -> int:
        """The process that holds the namespace."""
        if self._holder.poll() is not None:
            raise BedError("the pool's network is gone")
        return self._holder.pid

    @property
    def enter(self) -> list[str]:
        """What to put before a command to run it in here, with no process in between."""
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def ip(self, *commands: str) -> None:
        """Run commands of iproute2, such as "link set lo up"."""
        self._feed("ip", "-batch", "\n".join(commands))

    @contextlib.contextmanager
    def firewall(self, *rules: str, chain: str) -> Iterator[None]:
        """Keep nftables rules in force, in a table of their own so that uses may overlap."""
        table = f"table inet {next(self._tables)}"
        body = "\n".join([f"type filter hook {chain} priority filter", *rules])
        self._feed("nft", "--file", f"{table} {{\nchain filter {{\n{body}\n}}\n}}")
        try:
            yield
        finally:
            self._feed("nft", "--file", f"delete {table}")

    def close(self) -> None:
        if self._holder.returncode is None:
            self._holder.communicate(timeout=60)

    def _feed(self, program: str, option: str, script: str) -> None:
        command = [*self.enter, str(programs.find(program)), option, "-"]
        done = subprocess.run(
            command, input=f"{script}\n", capture_output=True, text=True, timeout=60
        )
        if done.returncode:
            raise BedError(f"{program} failed: {done.stderr.strip()}")


class Network:
    """A bridge, and the hosts that are plugged into it."""

    def __init__(self) -> None:
        self._switch = Namespace()
        self._hosts: list[Namespace] = []
        self._switch.ip("link add name bridge0 type bridge", "link set dev bridge0 up")

    def plug_in(self, ip: str) -> Namespace:
        """A new host's namespace, with this address."""
        host, port = Namespace(), f"port{len(self._hosts)}"
        self._hosts.append(host)
        self._switch.ip(
            f"link add name {port} type veth peer name eth0 netns {host.pid}",
            f"link set dev {port} master bridge0 up",
        )
        host.ip(f"address add {ip}/24 dev eth0", "link set dev eth0 up", "link set dev lo up")
        return host

    def close(self) -> None:
        for namespace in (*self._hosts, self._switch):
            namespace.close()
