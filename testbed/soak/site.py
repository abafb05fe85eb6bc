"""The soak's site: its hosts, their disks and clocks, and the policies that an admin would set.

HTCondor's timers and statistics are left at their defaults.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from testbed import clocks, config, layout
from testbed.account import Account
from testbed.config import DOMAIN, Knobs
from testbed.host import Host
from testbed.pool import Pool

ACCESS_POINTS = ("ap1", "ap2")
NODES = tuple(f"ep{number}" for number in range(1, 13))
GLIDEINS = ("ep21", "ep22")
CORES = 3  # of a node
GPU_NODE = "ep11"
_STATIC = ("ep3", "ep4", "ep7", "ep8")
_OLDER = ("ap2", *NODES[1::2], GLIDEINS[1])

# Accounts that Debian and EL both have, with the accounting group of each.
USERS = {"daemon": "physics", "lp": "physics", "mail": "biology", "games": "biology"}

# `app SECONDS`: stops at once on a bad input, and else works and writes its result.
APP = """#!/bin/sh
grep -q good input* || exit 3
sleep "$1"
head -c 100000 /dev/zero > result || exit 4
"""

_EVERY_HOST: Knobs = {
    "ALLOW_WRITE": f"*@{DOMAIN}",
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
}


class Site:
    """A pool that has been laid out. `running` starts it."""

    def __init__(self) -> None:
        self.pool = Pool(
            hosts=("cm", *ACCESS_POINTS, *NODES, *GLIDEINS),
            config=_EVERY_HOST,
            host_series=dict.fromkeys(_OLDER, "23"),
            timers={},
            keyless=GLIDEINS,
            networked=True,
            as_root=True,
            profile="strict",
        )
        # These two stand for network file systems, which each node mounts by itself.
        self.software, self.home = self._folder("software"), self._folder("home")
        self.pool.account.write(self.software / "app", APP, 0o755)
        self.pool.account.write(self.home / "mounted", "")
        self.pool.configure("cm", _MANAGER)
        for name in NODES:
            self._set_up_node(self.pool.host(name))
        for name in GLIDEINS:
            self._set_up_glidein(self.pool.host(name))
        for name in ACCESS_POINTS:
            self.pool.account.mkdir(self.results(name), 0o1777)
        for user in USERS:
            token = self.token("-identity", f"{user}@{DOMAIN}")
            folder = Account.named(user).mkdir(self.tokens(user), 0o700)
            Account.named(user).write(folder / "token", token, 0o600)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Start every host but the glideins, which come and go by themselves."""
        with contextlib.closing(self.pool), contextlib.ExitStack() as firewalls:
            for name in GLIDEINS:
                firewalls.enter_context(
                    self.pool.host(name).firewall('iifname "eth0" tcp flags == syn drop')
                )
            self.pool.start("cm")
            self.pool.start(*ACCESS_POINTS, *NODES)
            yield

    def token(self, *arguments: str) -> str:
        return layout.create_token(self.pool.host("cm"), *arguments)

    def tokens(self, user: str) -> Path:
        return self.pool.dir / "tokens" / f"user-{user}"

    def results(self, access_point: str) -> Path:
        """The disk to which that access point's jobs send their results."""
        return self.pool.host(access_point).dir / "results"

    def _folder(self, name: str) -> Path:
        return self.pool.account.mkdir(self.pool.dir / name)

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
            "START": "NODE_IS_HEALTHY =?= true",
            **(config.static_slots(CORES) if node.name in _STATIC else {}),
            **({"MACHINE_RESOURCE_GPUs": "GPU0 GPU1"} if node.name == GPU_NODE else {}),
        }
        node.configure(knobs, "50-site")
        owner = f"uid={node.account.uid},gid={node.account.gid}"
        scratch = f"mount -t tmpfs -o size=32m,mode=755,{owner} none {node.dir}/execute"
        node.wrapper = ("sh", "-c", f'{scratch} && exec "$@"', "boot", *clocks.own_clock(node))

    def _set_up_glidein(self, host: Host) -> None:
        knobs = {
            "NUM_CPUS": 2,
            "CCB_ADDRESS": "$(COLLECTOR_HOST)",
            "GLIDEIN_Site": '"Elsewhere"',
            "STARTD_ATTRS": "GLIDEIN_Site",
        }
        host.configure(knobs, "50-site")
