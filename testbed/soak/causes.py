"""Whether a finding would send an admin to the right place, and not only to the right host.

For each kind of fault, these are words of which a useful finding has one, in its kind, cause,
summary or evidence. They are written from the fault, and not from what healer says of it.
"""

import re

_FULL = r"no space|(disk|is) full|full disk|errno.{0,3}28|MiB free|% full"
_READ_ONLY = r"read-only|errno.{0,3}30|cannot (be )?writ"
_SILENT = r"(does|did) not answer|no answer|unresponsive|hung|hangs|frozen"
_GONE = r"down|dead|stranded|restart|crash|died|reboot|switched off"
_EXIT = r"exit code 127|status 127"

WORDS = {
    "full-disk": _FULL,
    "leftovers": _FULL,
    "full-spool": f"{_FULL}|spool",
    "read-only-scratch": f"{_READ_ONLY}|scratch|execute dir",
    "closed-scratch": r"permission denied|errno.{0,3}13|scratch|execute dir",
    "lost-software": r"/software|no such file",
    "hung-software": r"/software|hang|hung",
    "slow-node": r"slow|times as long",
    "broken-runtime": r"container|singularity|apptainer",
    "bad-push": f"many-nodes|{_EXIT}",
    "bad-glidein-site": rf"\(site\)|{_EXIT}",
    "failing-storage": r"http://|server|service",
    "lost-home": r"NODE_IS_HEALTHY|unhealthy|/home",
    "read-only-results": _READ_ONLY,
    "frozen-startd": _SILENT,
    "frozen-shared-port": r"shared.port",
    "frozen-procd": r"procd",
    "frozen-schedd": _SILENT,
    "frozen-negotiator": f"{_SILENT}|stalled",
    "killed-startd": _GONE,
    "killed-schedd": _GONE,
    "drops-from-ap1": r"cannot reach|unreachable|firewall|packets|network|cut.off",
    "drops-from-cm": r"cannot reach|unreachable|firewall|packets|network|cut.off",
    "slow-link": r"slow|network|link",
    "expired-token": r"token|authenticat",
    "clock-ahead": r"clock",
    "clock-behind": r"clock",
    "switched-off": f"{_GONE}|unreachable",
    "rebooted": _GONE,
}


def points_to(kind: str, said: str) -> bool:
    return bool(re.search(WORDS[kind], said, re.IGNORECASE))
