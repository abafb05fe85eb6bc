"""Nodes that have just come back, from a hang, an outage or a restart.

The matches that such a node lost while it was away are still the latest in the log, and a schedd
may still be waiting on one. They prove nothing against the node as it is now.
"""

from collections.abc import Iterable

from healer.analysis.lost_matches import ROUNDS, Streak
from healer.model.findings import Memo
from healer.model.snapshot import Snapshot
from healer.parties.pace import cycle_period

CONTACT_TIMEOUT = 45  # seconds until a schedd gives up a connection, and can try again
_SILENT = "match-cycling.silent"  # by node: when it last gave healer no answer


def remember_silent(snapshot: Snapshot, nodes: Iterable[str]) -> Memo:
    before = snapshot.memory.get(_SILENT, {})
    kept = {name: time for name, time in before.items() if _is_recent(snapshot, time)}
    return Memo(_SILENT, kept | dict.fromkeys(nodes, snapshot.time))


def is_just_back(snapshot: Snapshot, streak: Streak) -> bool:
    """The streak began before its node came back, and the node has not had its cycles since."""
    silent = snapshot.memory.get(_SILENT, {}).get(streak.machine, 0)
    back = max(silent, streak.slot.ad.moment("DaemonStartTime") or 0)
    return snapshot.live and streak.since < back - 1 and _is_recent(snapshot, back)


def _is_recent(snapshot: Snapshot, time: float) -> bool:
    return snapshot.time - time < CONTACT_TIMEOUT + ROUNDS * cycle_period(snapshot)
