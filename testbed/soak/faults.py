"""Faults from below HTCondor: disks, mounts, permissions, processes, packets, tokens and clocks.

Each is a context manager that breaks a host and repairs it on leaving. None changes HTCondor's
configuration or tells a daemon anything. One that something else can end, such as a reboot, yields
a test for that.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from testbed import clocks, containers
from testbed.account import Account
from testbed.config import DOMAIN
from testbed.host import Host
from testbed.soak.site import ACCESS_POINTS, GLIDEINS, NODES, SOUND_SYSTEM, STORAGE_PORT, Site
from testbed.waiting import BedError

IsOver = Callable[[], bool]
Struck = AbstractContextManager[IsOver | None]


def _has_rebooted(host: Host) -> IsOver:
    boots = host.boots
    return lambda: host.boots != boots


@contextmanager
def _filled(host: Host, folder: Path) -> Iterator[IsOver]:
    """A file in this folder takes all space on its disk, and all that is freed."""
    ballast, rebooted = host.seen_inside(folder / "ballast"), _has_rebooted(host)
    repaired, file = threading.Event(), ballast.open("ab", buffering=0)

    def is_over() -> bool:
        return rebooted() or not os.fstat(file.fileno()).st_nlink

    def fill() -> None:
        while not (repaired.wait(0.2) or is_over()):
            with contextlib.suppress(OSError):
                while file.write(bytes(1 << 16)):
                    pass
        file.truncate(0)

    with file:
        filler = threading.Thread(target=fill, daemon=True)
        filler.start()
        yield is_over
        repaired.set()
        filler.join()
    with contextlib.suppress(OSError):
        ballast.unlink()


def _full_disk(site: Site, node: Host) -> Struck:
    return _filled(node, node.dir / "execute")


def _full_spool(site: Site, host: Host) -> Struck:
    return _filled(host, host.dir / "spool")


@contextmanager
def _leftovers(site: Site, node: Host) -> Iterator[IsOver]:
    """The scratch folder of a job that ended long ago fills the disk."""
    folder = node.dir / "execute/dir_999999"
    inside = Account.named("nobody").mkdir(node.seen_inside(folder))
    with _filled(node, folder) as is_over:
        yield is_over
    shutil.rmtree(inside, ignore_errors=True)


@contextmanager
def _undone_by(undo: Callable[[], object]) -> Iterator[None]:
    yield
    undo()


@contextmanager
def _until_reboot(host: Host, undo: Callable[[], object]) -> Iterator[IsOver]:
    """For a change to a host's own mounts, which a reboot makes anew."""
    yield (rebooted := _has_rebooted(host))
    try:
        undo()
    except (OSError, BedError, subprocess.CalledProcessError):
        if not rebooted() and host.processes():
            raise


def _read_only_scratch(site: Site, node: Host) -> Struck:
    return _until_reboot(node, node.make_read_only(node.dir / "execute"))


def _read_only_results(site: Site, host: Host) -> Struck:
    return _until_reboot(host, host.make_read_only(site.results(host.name)))


def _lost_software(site: Site, node: Host) -> Struck:
    return _until_reboot(node, node.cover(site.software))


def _hung_software(site: Site, node: Host) -> Struck:
    return _until_reboot(node, node.hang(site.software))


def _lost_home(site: Site, node: Host) -> Struck:
    return _until_reboot(node, node.cover(site.home))


def _closed_scratch(site: Site, node: Host) -> Struck:
    scratch = node.seen_inside(node.dir / "execute")
    scratch.chmod(0o500)
    return _until_reboot(node, lambda: scratch.chmod(0o755))


def _broken_runtime(site: Site, node: Host) -> Struck:
    """It has run out of loop devices, which a reboot frees."""
    return _until_reboot(node, containers.break_on(node))


def _with_system(text: str, site: Site, node: Host) -> Struck:
    node.account.write(site.system(node), text)
    return _undone_by(lambda: node.account.write(site.system(node), SOUND_SYSTEM))


_broken_library = partial(_with_system, "echo 'error while loading libm.so.6' >&2; exit 127\n")


def _failing_storage(site: Site, host: Host) -> Struck:
    return host.firewall(f"tcp dport {STORAGE_PORT} reject with tcp reset")


@contextmanager
def _frozen(daemon: str, site: Site, host: Host) -> Iterator[IsOver]:
    process = host.process(daemon)
    process.send_signal(signal.SIGSTOP)
    yield lambda: not process.is_running()
    with contextlib.suppress(psutil.NoSuchProcess):  # its master may have killed it
        process.send_signal(signal.SIGCONT)


@contextmanager
def _killed(daemon: str, site: Site, host: Host) -> Iterator[None]:
    host.process(daemon).kill()
    yield


def _drops_from(peer: str, site: Site, node: Host) -> Struck:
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


def _shifted_clock(seconds: int, site: Site, node: Host) -> Struck:
    clocks.shift(node, seconds)
    return _undone_by(lambda: clocks.shift(node, 0))


def _switched_off(site: Site, host: Host) -> Struck:
    host.stop()
    return _undone_by(host.start)


@dataclass(frozen=True)
class Kind:
    """hosts: those that it can strike, `at_once` of them together.
    brief: it is over in a moment, not in minutes.
    lasting: nobody comes to repair it, so it lasts until the run's end unless healer ends it.
    sign: for a fault of a service, what the events of the jobs that it hits say.
    """

    strike: Callable[[Site, Host], Struck]
    hosts: tuple[str, ...] = NODES
    brief: bool = False
    lasting: bool = False
    at_once: int = 1
    sign: str = ""


KINDS = {
    "full-disk": Kind(_full_disk),
    "leftovers": Kind(_leftovers, lasting=True),
    "full-spool": Kind(_full_spool, ACCESS_POINTS),
    "read-only-scratch": Kind(_read_only_scratch, lasting=True),
    "closed-scratch": Kind(_closed_scratch),
    "lost-software": Kind(_lost_software, lasting=True),
    "hung-software": Kind(_hung_software),
    "slow-node": Kind(partial(_with_system, "slowness=10\n")),
    "broken-runtime": Kind(_broken_runtime, lasting=True),
    "bad-push": Kind(_broken_library, at_once=len(NODES) // 3),
    "bad-glidein-site": Kind(_broken_library, GLIDEINS, at_once=len(GLIDEINS)),
    "failing-storage": Kind(_failing_storage, ("cm",), sign=f":{STORAGE_PORT}/"),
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
