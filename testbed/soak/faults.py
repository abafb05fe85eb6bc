"""Faults from below HTCondor: disks, mounts, permissions, processes, packets, tokens and clocks.

Each is a context manager that breaks one host and repairs it on leaving. None changes HTCondor's
configuration or tells a daemon anything.
"""

import contextlib
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial

import psutil

from testbed import clocks
from testbed.config import DOMAIN
from testbed.host import Host
from testbed.soak.site import ACCESS_POINTS, NODES, Site


@contextmanager
def _full_disk(site: Site, node: Host) -> Iterator[None]:
    """Something outside the jobs takes all space on the scratch disk, and all that is freed."""
    ballast, repaired = node.seen_inside(node.dir / "execute/ballast"), threading.Event()

    def fill() -> None:
        while not repaired.wait(0.2):
            with contextlib.suppress(OSError), ballast.open("ab", buffering=0) as file:
                while file.write(bytes(1 << 16)):
                    pass

    filler = threading.Thread(target=fill, daemon=True)
    filler.start()
    yield
    repaired.set()
    filler.join()
    ballast.unlink(missing_ok=True)


@contextmanager
def _undone_by(undo: Callable[[], object]) -> Iterator[None]:
    yield
    undo()


def _read_only_scratch(site: Site, node: Host) -> AbstractContextManager[None]:
    return _undone_by(node.make_read_only(node.dir / "execute"))


def _read_only_results(site: Site, host: Host) -> AbstractContextManager[None]:
    return _undone_by(host.make_read_only(site.results(host.name)))


def _lost_software(site: Site, node: Host) -> AbstractContextManager[None]:
    return _undone_by(node.cover(site.software))


def _lost_home(site: Site, node: Host) -> AbstractContextManager[None]:
    return _undone_by(node.cover(site.home))


def _closed_scratch(site: Site, node: Host) -> AbstractContextManager[None]:
    scratch = node.seen_inside(node.dir / "execute")
    scratch.chmod(0o500)
    return _undone_by(lambda: scratch.chmod(0o755))


@contextmanager
def _frozen(daemon: str, site: Site, host: Host) -> Iterator[None]:
    process = host.process(daemon)
    process.send_signal(signal.SIGSTOP)
    yield
    with contextlib.suppress(psutil.NoSuchProcess):  # its master may have killed it
        process.send_signal(signal.SIGCONT)


@contextmanager
def _killed(daemon: str, site: Site, host: Host) -> Iterator[None]:
    host.process(daemon).kill()
    yield


def _drops_from(peer: str, site: Site, node: Host) -> AbstractContextManager[None]:
    return node.firewall(f"ip saddr {site.pool.host(peer).ip} drop")


@contextmanager
def _slow_link(site: Site, node: Host) -> Iterator[None]:
    """What the node sends queues for a very narrow link. Not every kernel has netem."""
    qdisc = [*node.enter, "tc", "qdisc"]
    narrow = ["tbf", "rate", "4kbit", "burst", "1600", "latency", "20s"]
    subprocess.run([*qdisc, "add", "dev", "eth0", "root", *narrow], check=True)
    yield
    subprocess.run([*qdisc, "del", "dev", "eth0", "root"], check=True)


@contextmanager
def _expired_token(site: Site, node: Host) -> Iterator[None]:
    """The node boots with a token that has run out, and no key to sign itself another."""
    token, key = node.dir / "tokens.d/token", node.dir / "passwords.d/POOL"
    files = {file: file.read_text() for file in (token, key)}
    node.stop()
    expired = site.token("-identity", f"condor@{DOMAIN}", "-lifetime", "1")
    node.starts_as.write(token, expired, 0o600)
    key.unlink()
    time.sleep(3)
    node.start()
    yield
    for file, text in files.items():
        node.starts_as.write(file, text, 0o600)


def _shifted_clock(seconds: int, site: Site, node: Host) -> AbstractContextManager[None]:
    clocks.shift(node, seconds)
    return _undone_by(lambda: clocks.shift(node, 0))


def _switched_off(site: Site, host: Host) -> AbstractContextManager[None]:
    host.stop()
    return _undone_by(host.start)


@dataclass(frozen=True)
class Kind:
    """hosts: those that it can strike. brief: it is over in a moment, not in minutes."""

    strike: Callable[[Site, Host], AbstractContextManager[None]]
    hosts: tuple[str, ...] = NODES
    brief: bool = False


KINDS = {
    "full-disk": Kind(_full_disk),
    "read-only-scratch": Kind(_read_only_scratch),
    "closed-scratch": Kind(_closed_scratch),
    "lost-software": Kind(_lost_software),
    "lost-home": Kind(_lost_home),
    "read-only-results": Kind(_read_only_results, ACCESS_POINTS),
    "frozen-startd": Kind(partial(_frozen, "startd")),
    "frozen-shared-port": Kind(partial(_frozen, "shared_port")),
    "frozen-procd": Kind(partial(_frozen, "procd")),
    "frozen-schedd": Kind(partial(_frozen, "schedd"), ACCESS_POINTS),
    "frozen-negotiator": Kind(partial(_frozen, "negotiator"), ("cm",)),
    "killed-startd": Kind(partial(_killed, "startd"), brief=True),
    "killed-schedd": Kind(partial(_killed, "schedd"), ACCESS_POINTS, brief=True),
    "drops-from-ap1": Kind(partial(_drops_from, "ap1")),
    "drops-from-cm": Kind(partial(_drops_from, "cm")),
    "slow-link": Kind(_slow_link),
    "expired-token": Kind(_expired_token),
    "clock-ahead": Kind(partial(_shifted_clock, 3600)),
    "clock-behind": Kind(partial(_shifted_clock, -1800)),
    "switched-off": Kind(_switched_off),
    "rebooted": Kind(_switched_off, brief=True),
}
