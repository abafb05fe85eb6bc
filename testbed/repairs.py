"""Repairs on a test pool's nodes, where a reboot is that host's restart.

    with repairs.enabled(pool, {"ep1": "clean-scratch, reboot"}) as power:
        ...
        assert power.reboots == ["ep1"]

No test can reach this machine's own systemctl. Every pool sets the reboot's command to /bin/false.
Here it becomes a stand-in, which also covers systemctl, reboot and their like in the host's own
mounts. If that cannot be done, the host's master does not start.
"""

import contextlib
import os
import shlex
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from testbed import roles
from testbed.config import Knobs
from testbed.host import Host
from testbed.pool import Pool
from testbed.waiting import BedError, wait_for

_DANGEROUS = ("systemctl", "reboot", "shutdown", "halt", "poweroff", "telinit", "kexec")
_DAEMONS = ("master", "slot")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Power(threading.Thread):
    """Restarts each host that has called its stand-in for systemctl."""

    def __init__(self, hosts: list[Host]) -> None:
        super().__init__()
        self.reboots: list[str] = []
        self.stays_off: set[str] = set()
        self._hosts, self._over = hosts, threading.Event()

    def run(self) -> None:
        while not self._over.wait(1):
            for host in self._hosts:
                if _button(host).exists():
                    host.stop()
                    _button(host).unlink()
                    self.reboots.append(host.name)
                    if host.name not in self.stays_off:
                        host.start()

    def end(self) -> None:
        self._over.set()
        self.join()


@contextlib.contextmanager
def enabled(
    pool: Pool, repairs: Mapping[str, str], config: Knobs | None = None, at_boot: str = ""
) -> Iterator[Power]:
    """Restart these nodes with healer's node files and these repairs.

    `at_boot`: shell commands that each runs in its own folder and mounts, before its master.
    """
    hosts = [pool.host(name) for name in repairs]
    for host, names in zip(hosts, repairs.values(), strict=True):
        host.stop()
        shield(host, at_boot)
        knobs = {"HEALER_REPAIRS": names, "HEALER_REPAIR_REBOOT": f"{host.dir}/systemctl reboot"}
        host.configure({**knobs, **(config or {})}, "40-repairs")
        roles.apply(pool, host.name, "node")
    began = int(time.time())
    pool.start(*repairs)
    wait_for(lambda: _are_up(pool, hosts, began), 150, "the nodes' new ads")
    power = Power(hosts)
    power.start()
    try:
        yield power
    finally:
        power.end()


def _are_up(pool: Pool, hosts: list[Host], since: int) -> bool:
    fresh = (pool.ads(kind, f"DaemonStartTime >= {since}", ["Machine"]) for kind in _DAEMONS)
    return all({host.fqdn for host in hosts} <= {ad["Machine"] for ad in ads} for ads in fresh)


def _button(host: Host) -> Path:
    return host.dir / "reboot-asked"


def shield(host: Host, at_boot: str) -> None:
    if not host.as_root:
        raise BedError("only the hosts of a Pool(as_root=True) can have repairs")
    stand_in = host.dir / "systemctl"
    stand_in.write_text(f'#!/bin/sh\n[ "$1" = reboot ] && touch {_button(host)}\n')
    stand_in.chmod(0o755)
    found = (shutil.which(name, path=_SYSTEM_PATH) for name in _DANGEROUS)
    real = sorted({os.path.realpath(path) for path in found if path})
    lines = [f'test "$(readlink /proc/self/ns/{kind})" != {_ours(kind)}' for kind in ("mnt", "pid")]
    lines += [f"mount --bind {stand_in} {shlex.quote(path)}" for path in real]
    script = "\n".join(["set -e", *lines, at_boot, 'exec "$@"'])
    host.wrapper = ("sh", "-c", script, "boot")


def _ours(kind: str) -> str:
    return shlex.quote(str(Path("/proc/self/ns", kind).readlink()))
