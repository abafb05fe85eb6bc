"""Nodes that keep sending ads and accept no connection, as behind a hung shared port.

A full node is matched with nothing, so no lost match gives it away. Its sign is a claim that the
schedd has given up and could not release. A startd that hangs leaves the same, but sends no ad
after it has first failed to answer.
"""

from collections.abc import Iterator
from functools import cached_property

from healer.analysis.idle_claims import IdleClaims
from healer.analysis.recurrence import in_turn
from healer.model.ad import Ad
from healer.model.findings import Memo
from healer.model.probes import NO_ANSWER, Ask, Probe
from healer.model.snapshot import Snapshot

_MEMO = "deaf-nodes"  # by address: since when it is silent, and its count of jobs at that time
_PINGS_A_PASS = 10


class DeafNodes:
    """Get it with `snapshot.once(DeafNodes)`, once the schedds have told of their claims."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._before = snapshot, snapshot.memory.get(_MEMO, {})

    def probes(self) -> Iterator[Probe]:
        return (Probe(Ask.PING, startd.address) for startd in self._suspects)

    def memo(self) -> Memo:
        silent = {}
        for startd in filter(self._is_silent, self._suspects):
            # A ping is sent some time after its pass began, so the next pass dates the silence.
            since = self._watched(startd) and (self._first(startd) or self._snapshot.time)
            silent[startd.address] = [float(since), startd.count("JobStarts")]
        return Memo(_MEMO, silent)

    def since(self, startd: Ad) -> float | None:
        """Since when it has not answered, if it has sent an ad meanwhile."""
        first = self._first(startd)
        alive = 0 < first < startd.count("LastHeardFrom") - 1
        return first if alive and self._is_silent(startd) else None

    @cached_property
    def _suspects(self) -> list[Ad]:
        snapshot = self._snapshot
        nodes = {slot.node for slot in snapshot.once(IdleClaims).given_up()}
        new = [snapshot.nodes[node][0] for node in sorted(nodes)]
        new = [ad for ad in new if not (self._watched(ad) or ad.foreign or "CCBID=" in ad.address)]
        watched = filter(self._watched, snapshot.daemons("startd")) if self._before else ()
        return [*watched, *in_turn(snapshot, new)][:_PINGS_A_PASS]

    def _watched(self, startd: Ad) -> bool:
        """One that starts jobs is deaf to healer alone."""
        before = self._before.get(startd.address)
        return bool(before) and startd.count("JobStarts") == before[1]

    def _first(self, startd: Ad) -> float:
        return float(self._before[startd.address][0]) if self._watched(startd) else 0

    def _is_silent(self, startd: Ad) -> bool:
        answer = self._snapshot.answers.get(Probe(Ask.PING, startd.address))
        return answer is not None and answer.failure in NO_ANSWER
