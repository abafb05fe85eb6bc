"""The soak's site: its hosts, their disks and clocks, and the policies that an admin would set.

HTCondor's timers and statistics are left at their defaults.
"""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from testbed import clocks, config, containers, layout, repairs
from testbed.account import Account
from testbed.config import Knobs
from testbed.host import Host
from testbed.pool import Pool

# Those that can be laid over this site's own slots and access points.
PROFILES = ("default", "tags", "short-holds", "preemption", "desktops", "transforms")

ACCESS_POINTS = ("ap1", "ap2")
NODES = tuple(f"ep{number}" for number in range(1, 13))
GLIDEINS = ("ep21", "ep22")
GLIDEIN_SITE = "Elsewhere"
STORAGE_PORT = 8080  # of the storage server, on the central manager's host
CORES = 3  # of a node
GPU_NODE = "ep11"
_STATIC = ("ep3", "ep4", "ep7", "ep8")
_OLDER = ("ap2", *NODES[1::2], GLIDEINS[1])

# Accounts that Debian and EL both have, with the accounting group of each.
USERS = {"daemon": "physics", "lp": "physics", "mail": "biology", "games": "biology"}

# `app SECONDS`: stops at once on a bad input, and else works and writes its result. $SYSTEM is a
# file of each node's own, which stands for its libraries and its processor.
SOUND_SYSTEM = "slowness=1\n"
APP = """#!/bin/sh
. "$SYSTEM"
grep -q good input* || exit 3
sleep $(($1 * slowness))
head -c 100000 /dev/zero > result || exit 4
"""

_EVERY_HOST: Knobs = {
    "ENABLE_URL_TRANSFERS": True,
    "FILETRANSFER_PLUGINS": "$(LIBEXEC)/curl_plugin",
    "DAGMAN_USE_STRICT": 0,  # or it refuses to keep its log under /tmp
}

_MANAGER: Knobs = {
    "DAEMON_LIST": "$(DAEMON_LIST) DEFRAG",
    "DEFRAG_DRAINING_MACHINES_PER_HOUR": 3,
    "DEFRAG_MAX_CONCURRENT_DRAINING": 1,
    "DEFRAG_MAX_WHOLE_MACHINES": 2,
    "GROUP_NAMES": "physics biology",
    "GROUP_QUOTA_DYNAMIC_physics": 0.6,
    "GROUP_QUOTA_DYNAMIC_biology": 0.4,
    "GROUP_ACCEPT_SURPLUS": True,
    "CONCURRENCY_LIMIT_DEFAULT_user": 24,
}
_PARTITIONABLE: Knobs = {
    "NUM_SLOTS_TYPE_1": 1,
    "SLOT_TYPE_1": "100%",
    "SLOT_TYPE_1_PARTITIONABLE": True,
}


def profile_of(seed: int) -> str:
    return PROFILES[seed % len(PROFILES)]


class Site:
    """A pool that has been laid out. `running` starts it."""

    def __init__(self, profile: str) -> None:
        self.pool = Pool(
            hosts=("cm", *ACCESS_POINTS, *NODES, *GLIDEINS),
            config=_EVERY_HOST,
            host_series=dict.fromkeys(_OLDER, "23"),
            timers={},
            keyless=GLIDEINS,
            networked=True,
            as_root=True,
            profile=profile,
        )
        # These two stand for network file systems, which each node mounts by itself.
        self.software, self.home = self._folder("software"), self._folder("home")
        self.pool.account.write(self.software / "app", APP, 0o755)
        self.pool.account.write(self.home / "mounted", "")
        self.pool.account.write(self._folder("storage") / "data", "x" * 10_000)
        self.pool.configure("cm", _MANAGER)
        containers.install(self.pool)
        for name in NODES:
            self._set_up_node(self.pool.host(name))
        for name in GLIDEINS:
            self._set_up_glidein(self.pool.host(name))
        for name in ACCESS_POINTS:
            self._set_up_access_point(self.pool.host(name))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Start every host but the glideins, which come and go by themselves."""
        with contextlib.closing(self.pool), contextlib.ExitStack() as stack:
            for name in GLIDEINS:
                stack.enter_context(
                    self.pool.host(name).firewall('iifname "eth0" tcp flags == syn drop')
                )
            stack.enter_context(self._storage_server())
            self.pool.start("cm")
            self.pool.start(*ACCESS_POINTS, *NODES)
            power = repairs.Power([self.pool.host(name) for name in NODES])
            power.start()
            stack.callback(power.end)
            yield

    @property
    def data_url(self) -> str:
        return f"http://{self.pool.host('cm').ip}:{STORAGE_PORT}/data"

    @contextlib.contextmanager
    def _storage_server(self) -> Iterator[None]:
        host = self.pool.host("cm")
        command = [*host.enter, "setpriv", "--pdeathsig", "KILL", sys.executable, "-m"]
        command += ["http.server", "--bind", host.ip, str(STORAGE_PORT)]
        folder, quiet = self.pool.dir / "storage", subprocess.DEVNULL
        with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as server:
            try:
                yield
            finally:
                server.kill()

    def token(self, *arguments: str) -> str:
        return layout.create_token(self.pool.host("cm"), *arguments)

    def tokens(self, user: str, access_point: str) -> Path:
        return self.pool.dir / "tokens" / f"{user}-on-{access_point}"

    def system(self, node: Host) -> Path:
        return node.dir / "system"

    def results(self, access_point: str) -> Path:
        """The disk to which that access point's jobs send their results."""
        return self.pool.host(access_point).dir / "results"

    def _folder(self, name: str) -> Path:
        return self.pool.account.mkdir(self.pool.dir / name)

    def _set_up_access_point(self, host: Host) -> None:
        self.pool.account.mkdir(self.results(host.name), 0o1777)
        host.wrapper = ("sh", "-c", f'{_disk(host, "spool", "128m")} && exec "$@"', "boot")
        for name in USERS:
            user, token = (
                Account.named(name),
                self.token("-identity", self.pool.user(name, host.name)),
            )
            user.write(user.mkdir(self.tokens(name, host.name), 0o700) / "token", token, 0o600)

    def _with_system(self, node: Host) -> Knobs:
        node.account.write(self.system(node), SOUND_SYSTEM)
        return {"STARTER_JOB_ENVIRONMENT": f'"SYSTEM={self.system(node)}"'}

    def _set_up_node(self, node: Host) -> None:
        check = (
            f"#!/bin/sh\ntest -e {self.home}/mounted && healthy=true || healthy=false\n"
            'echo "NODE_IS_HEALTHY = $healthy"\n'
        )
        knobs = {
            "NUM_CPUS": CORES,
            "MAXJOBRETIREMENTTIME": 24 * 3600,
            "STARTD_CRON_JOBLIST": "health",
            "STARTD_CRON_HEALTH_EXECUTABLE": node.account.write(node.dir / "health", check, 0o755),
            "STARTD_CRON_HEALTH_PERIOD": "2m",
            "STARTD_CRON_AUTOPUBLISH": "If_Changed",
            "START": "($(START)) && NODE_IS_HEALTHY =?= true",
            **self._with_system(node),
            **(config.static_slots(CORES) if node.name in _STATIC else _PARTITIONABLE),
            **({"MACHINE_RESOURCE_GPUs": "GPU0 GPU1"} if node.name == GPU_NODE else {}),
        }
        node.configure(knobs, "50-site")
        repairs.shield(node, _disk(node, "execute", "32m"))
        node.wrapper += tuple(clocks.own_clock(node))

    def _set_up_glidein(self, host: Host) -> None:
        knobs = {
            "NUM_CPUS": 2,
            "CCB_ADDRESS": "$(COLLECTOR_HOST)",
            "GLIDEIN_Site": f'"{GLIDEIN_SITE}"',
            "STARTD_ATTRS": "$(STARTD_ATTRS) GLIDEIN_Site",
            **self._with_system(host),
            **_PARTITIONABLE,
        }
        host.configure(knobs, "50-site")


def _disk(host: Host, folder: str, size: str) -> str:
    """The command that gives a folder a small disk of its own, as the host boots."""
    options = f"size={size},mode=755,uid={host.account.uid},gid={host.account.gid}"
    return f"mount -t tmpfs -o {options} none {host.dir / folder}"
