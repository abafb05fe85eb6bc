"""Which paths are broken, by their schedds' answers.

A path is broken when it has lost the matches of three cycles since its last claim, or when the
schedd's request for a claim has long had no answer.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from healer.analysis.matches.claims import SURE, Claims, has_waiting_job, overdue
from healer.analysis.matches.log import Loss, Matches
from healer.analysis.matches.suspects import BROKEN, Path, Suspects
from healer.analysis.recurrence import after, grouped, last_run, occasions, total
from healer.model.events import LogEvent
from healer.model.findings import Evidence, Memo, Party
from healer.model.snapshot import Snapshot
from healer.parties.links import Link
from healer.parties.pace import cycle_period
from healer.parties.thresholds import (
    CLAIM_SECONDS,
    CONTACT_TIMEOUT_SECONDS,
    DROP_RATE_MATCHES,
    LOST_BY_CHANCE_SHARE,
    LOST_MATCH_CYCLES,
    UNTRIED_PATH_CYCLES,
)


class Verdicts:
    """On each path whose schedd has answered. Get it with `snapshot.once(Verdicts)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._suspects = snapshot, snapshot.once(Suspects)
        asked = self._suspects.asked
        told = {s: Claims(snapshot, s, self._suspects.questions(s)) for s in asked}
        self._told = {schedd: claims for schedd, claims in told.items() if claims.is_whole}
        self.paths = {(schedd, path.node): path for schedd in self._told for path in asked[schedd]}
        self._to_node = grouped(self.paths.values(), lambda path: path.node)
        self._of_match = {(m.time, m.source): p for p in self.paths.values() for m in p.matches}
        for path in self.paths.values():
            path.claims = self._claims_on(path)
        for path in self.paths.values():
            self._judge(path)

    def other_nodes(self, path: Path) -> list[Path]:
        """The same schedd's other paths."""
        return [other for other in self._suspects.asked[path.schedd] if other is not path]

    def other_schedds(self, path: Path) -> list[Path]:
        """The other paths to the same node."""
        return [other for other in self._to_node[path.node] if other is not path]

    def is_passed_by(self, node: str) -> bool:
        """A schedd keeps claiming other nodes while it fails on this one, so it is not late."""
        return any(
            sum(other.claimed_since(path.broken_since) for other in self.other_nodes(path))
            >= LOST_MATCH_CYCLES
            for path in self._to_node.get(node, ())
            if path.broken_since
        )

    def contrast(self, failing: Sequence[Path]) -> Iterator[str]:
        """How the other paths have fared since these began to fail, in words."""
        since = min(path.lost[0].time for path in failing)
        sides = {"with other nodes": self.other_nodes, "of other access points": self.other_schedds}
        for which, others_of in sides.items():
            others = {other for path in failing for other in others_of(path)} - {*failing}
            claimed, matched = _claimed_and_matched(others, since)
            if matched:
                yield f"In that time, {claimed:,} of {matched:,} matches {which} were claimed."

    def is_excused(self, match: LogEvent) -> bool:
        """This match is known to have been spare, or lost to a fault that is over."""
        if (path := self._of_match.get((match.time, match.source))) is None:
            return False
        told = self._told[path.schedd]
        is_spare = match.fields["job"] in told.jobs and not told.weight(match)
        return is_spare or match.time <= path.shared_until

    def losses(self) -> Iterator[Loss]:
        for (schedd, node), path in self.paths.items():
            if not (since := path.broken_since):
                continue
            said = Evidence(f"schedd:{schedd.name}", f"{node} has not answered its claim request")
            evidence, schedds = (said,) if path.is_unanswered else (), frozenset([schedd])
            unclaimed = (match for match in path.matches if match.time >= path.lost[0].time)
            for slot, lines in grouped(unclaimed, lambda match: match.fields["slot"]).items():
                yield Loss(slot, node, occasions(lines), since, schedds, lines, evidence)

    def links(self) -> Iterator[Link]:
        """For comparison. Where a schedd has not answered, a recent match counts as a claim."""
        for (schedd, name), matches in self._snapshot.once(Matches).by_path.items():
            node = Party("startd", name)
            if path := self.paths.get((schedd, name)):
                worked = max([self._told[schedd].completed[name], *path.claims])
                since = path.lost[0].time if path.lost else None
                yield Link(schedd, node, since, worked, is_proven=False)
            elif schedd not in self._told:
                yield Link(schedd, node, worked=matches[-1].time)

    def memo(self) -> Memo:
        """A schedd that has not answered keeps its broken paths."""
        silent = self._snapshot.schedd.keys() - self._snapshot.queues.keys()
        silent |= {schedd.name for schedd in self._suspects.asked if schedd not in self._told}
        before = BROKEN.recall(self._snapshot).items()
        kept = {name: since for name, since in before if Party("path", name).ends[0] in silent}
        broken = {path.name: path.broken_since for path in self.paths.values() if path.broken_since}
        return BROKEN.keep(kept | broken)

    def _claims_on(self, path: Path) -> list[float]:
        """A claim that has run no job shows only in its slot's ad."""
        held = {
            ad.text("PublicClaimId"): ad.moment("EnteredCurrentState") or 0
            for ad in self._snapshot.nodes[path.node]
            if ad.text("State") == "Claimed" and ad.text("RemoteScheddName") == path.schedd.ad.name
        }
        return list((self._told[path.schedd].made[path.node] | held).values())

    def _judge(self, path: Path) -> None:
        snapshot, told = self._snapshot, self._told[path.schedd]
        unclaimed = after(path.matches, max(path.claims, default=0) + 1)
        if not (lost := [match for match in unclaimed if told.weight(match)]):
            return
        first = lost[0].time
        path.shared_until = max(
            self._end_of_shared_fault(self.other_nodes(path), first, CONTACT_TIMEOUT_SECONDS),
            # A schedd may not be offered a node again for as long as the node's outage lasts.
            self._end_of_shared_fault(self.other_schedds(path), first, math.inf),
        )
        path.lost = lost = after(lost, path.shared_until)
        waited_for = {match.fields["slot"] for match in overdue(snapshot, path.schedd, lost)}
        path.is_unanswered = bool(waited_for & told.requested)
        if not lost or not (path.is_unanswered or self._suspects.goes_on(lost)):
            return
        # A path that was not tried for a long time is not known to have been broken all the while.
        resumed = last_run(lost, UNTRIED_PATH_CYCLES * cycle_period(snapshot))[0].time
        known = BROKEN.recall(snapshot).get(path.name, 0)
        if known > max([path.shared_until, *path.claims]):
            path.broken_since = min(known, resumed)
        elif path.is_unanswered or self._has_lost_enough(path):
            path.broken_since = resumed

    def _has_lost_enough(self, path: Path) -> bool:
        told, first = self._told[path.schedd], path.lost[0].time
        others = (*self.other_nodes(path), *self.other_schedds(path))
        is_wanted = any(has_waiting_job(self._snapshot, path.schedd, m) for m in path.lost)
        if not is_wanted and not any(other.claimed_since(first) for other in others):
            return False  # a limit of the schedd's that has since been lifted would look the same

        def cycles(matches: list[LogEvent]) -> float:
            sure = occasions(match for match in matches if told.weight(match) == SURE)
            return (sure + occasions(matches)) / 2

        restarts = sum(time >= first for time in told.restarts)  # each may have had a claim here
        certain = after(path.lost, self._suspects.last_use(path) + 1)
        working = [other for other in self.other_nodes(path) if other.claims]
        needed = rounds_needed(*_claimed_and_matched(working, first))
        return max(cycles(path.lost) - restarts, cycles(certain)) >= needed

    def _end_of_shared_fault(self, others: list[Path], since: float, earlier: float) -> float:
        """If these paths failed too, at most so much `earlier`, and work again: since when.

        An access point that is mended sends its jobs to a few nodes, and leaves the others untried.
        """
        back = min((time for p in others for time in p.claims if time >= int(since)), default=0)
        failed_too = any(
            since - earlier <= match.time < back - 2 * CLAIM_SECONDS
            and other.claimed_since(match.time - 1) == other.claimed_since(back) > 0
            and self._told[other.schedd].weight(match) == SURE
            for other in others
            for match in other.matches
        )
        return back + CONTACT_TIMEOUT_SECONDS if failed_too else 0


def rounds_needed(claimed: int, matched: int) -> float:
    """More, where the schedd lets many matches go even on the paths that work.

    A 23.x schedd can drop half of its matches with partitionable slots of 25.x.
    """
    if matched < DROP_RATE_MATCHES or claimed == matched:
        return LOST_MATCH_CYCLES
    return max(LOST_MATCH_CYCLES, math.log(LOST_BY_CHANCE_SHARE, min(1 - claimed / matched, 0.5)))


def _claimed_and_matched(paths: Iterable[Path], since: float) -> tuple[int, int]:
    """One match with a partitionable slot may bring many claims; it counts as one."""
    counts = [
        (path.claimed_since(since), total(match for match in path.matches if match.time >= since))
        for path in paths
    ]
    return sum(map(min, counts)), sum(matched for _, matched in counts)
