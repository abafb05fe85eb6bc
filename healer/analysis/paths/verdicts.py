"""Which paths are broken: those that have lost three cycles' matches since their last claim, and
those on which the schedd's request has long had no answer."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from healer.analysis.directory import Directory
from healer.analysis.lost_matches import Streak
from healer.analysis.paths.claims import Claims, claims_of
from healer.analysis.paths.demand import SURE, Demand
from healer.analysis.paths.suspects import BROKEN, Path, Suspects, path_name
from healer.analysis.recurrence import after, grouped, how_often, last_run, occasions, total
from healer.model.events import LogEvent
from healer.model.findings import Evidence, Memo, Party
from healer.parties.pace import cycle_period
from healer.parties.thresholds import (
    CLAIM_SECONDS,
    CONTACT_TIMEOUT_SECONDS,
    DROP_RATE_MATCHES,
    LOST_BY_CHANCE_SHARE,
    LOST_MATCH_CYCLES,
    UNTRIED_PATH_CYCLES,
)


@dataclass(eq=False)
class Verdict:
    path: Path
    demand: Demand
    claims: list[float]  # when each was made, oldest first
    worked: float  # its last claim, or the last start of a job that then completed
    floor: float = 0  # earlier matches were lost to a wider fault, which is over
    lost: list[LogEvent] = field(default_factory=list)  # since its last claim
    unanswered: bool = False  # the schedd has long been waiting for the startd
    since: float | None = None  # when it broke, if it is broken

    def claimed_since(self, time: float) -> int:
        return sum(claimed >= int(time) for claimed in self.claims)

    def matched_since(self, time: float) -> int:
        return total(match for match in self.path.matches if match.time >= time)


class Verdicts:
    """One for each path whose schedd has answered."""

    def __init__(self, suspects: Suspects, directory: Directory) -> None:
        self._suspects, self._directory, self._snapshot = suspects, directory, suspects.snapshot
        self._answers = {
            schedd: claims
            for schedd, asked in suspects.questions.items()
            if (claims := claims_of(self._snapshot, directory, schedd.ad, asked))
        }
        self.all = [each for schedd in self._answers for each in self._of_schedd(schedd)]
        self.by_schedd = grouped(self.all, lambda verdict: verdict.path.schedd)
        self.by_node = grouped(self.all, lambda verdict: verdict.path.node)
        self._of_match = {(m.time, m.source): v for v in self.all for m in v.path.matches}
        for verdict in self.all:
            self._find_losses(verdict)
            verdict.since = self._broken_since(verdict)

    def of(self, schedd: Party, node: str) -> Verdict | None:
        return next((v for v in self.by_node.get(node, ()) if v.path.schedd == schedd), None)

    def siblings(self, verdict: Verdict) -> tuple[list[Verdict], list[Verdict]]:
        """The same schedd's paths to other nodes, and other schedds' paths to the same node."""
        return (
            [other for other in self.by_schedd[verdict.path.schedd] if other is not verdict],
            [other for other in self.by_node[verdict.path.node] if other is not verdict],
        )

    def is_passed_by(self, node: str) -> bool:
        """A schedd keeps claiming other nodes while it fails on this one, so it is not late."""
        return any(
            sum(other.claimed_since(verdict.since) for other in self.siblings(verdict)[0])
            >= LOST_MATCH_CYCLES
            for verdict in self.by_node.get(node, ())
            if verdict.since is not None
        )

    def figures(self, subject: Party, broken: Sequence[Verdict]) -> str:
        """Such as "matched 14 times, claimed 0; other nodes 31 of 33"."""
        if subject.type == "schedd":
            broken = [verdict for verdict in self.by_schedd[subject] if verdict.lost]
        since = min(verdict.lost[0].time for verdict in broken)
        lost = sum(verdict.matched_since(verdict.lost[0].time) for verdict in broken)
        said = [f"matched {how_often(lost)}, claimed 0"]
        for side, others in enumerate(("other nodes", "other access points")):
            siblings = {v for each in broken for v in self.siblings(each)[side]} - {*broken}
            claimed, matched = claimed_and_matched(siblings, since)
            said += [f"{others} {claimed:,} of {matched:,}"] if matched else []
        return "; ".join(said)

    def may_be_chance(self, subject: Party, broken: Sequence[Verdict]) -> bool:
        """An access point is blamed on one broken path, and on matches that it has only just lost
        elsewhere, though it claimed other nodes in between. Two bad nodes look the same."""
        others, _ = self.siblings(broken[0])
        outlived = any(other.claimed_since(broken[0].lost[0].time + 1) for other in others)
        return subject.type == "schedd" and len(broken) == 1 and outlived

    def excused(self, match: LogEvent) -> bool:
        """Whether this match is known to have been spare, or lost to a fault that is over."""
        verdict = self._of_match.get((match.time, match.source))
        if verdict is None:
            return False
        spare = verdict.demand.knows(match) and not verdict.demand.weight(match)
        return spare or match.time <= verdict.floor

    def streaks(self) -> Iterator[Streak]:
        for verdict in self.all:
            if verdict.since is None:
                continue
            path, schedds = verdict.path, frozenset([verdict.path.schedd])
            text = f"its request for a claim on {path.node} has had no answer"
            evidence = (Evidence(f"schedd:{path.schedd.name}", text),) if verdict.unanswered else ()
            unclaimed = (match for match in path.matches if match.time >= verdict.lost[0].time)
            for name, events in grouped(unclaimed, lambda match: match.fields["slot"]).items():
                slot, rounds = self._directory.slot(name), occasions(events)
                yield Streak(slot, path.node, rounds, verdict.since, schedds, events, evidence)

    def memo(self) -> Memo:
        """A schedd that has not answered keeps its broken paths."""
        silent = (Party.daemon("schedd", ad) for ad in self._snapshot.schedds)
        prefixes = tuple(
            path_name(schedd, "")
            for schedd in silent
            if schedd.name not in self._snapshot.queues
            or (schedd in self._suspects.asked and schedd not in self._answers)
        )
        before = self._suspects.broken_before
        kept = {name: since for name, since in before.items() if name.startswith(prefixes)}
        return BROKEN.keep(kept | {v.path.name: v.since for v in self.all if v.since is not None})

    def _of_schedd(self, schedd: Party) -> Iterator[Verdict]:
        claims = self._answers[schedd]
        by_path = self._suspects.matches.by_path
        matches = [match for (own, _), run in by_path.items() if own == schedd for match in run]
        demand = Demand(self._snapshot, schedd, claims, matches)
        completed = grouped((r for r in claims.runs.values() if r.completed), lambda run: run.node)
        for path in self._suspects.asked[schedd]:
            made = self._claims_on(path, claims)
            worked = max([0, *made, *(run.time for run in completed.get(path.node, ()))])
            yield Verdict(path, demand, made, worked)

    def _claims_on(self, path: Path, claims: Claims) -> list[float]:
        """A claim that has run no job shows only in its slot's ad."""
        held = {
            ad.text("PublicClaimId"): ad.moment("EnteredCurrentState") or 0
            for ad in self._snapshot.nodes[path.node]
            if ad.text("State") == "Claimed" and ad.text("RemoteScheddName") == path.schedd.ad.name
        }
        return sorted((claims.made.get(path.node, {}) | held).values())

    def _find_losses(self, verdict: Verdict) -> None:
        path = verdict.path
        unclaimed = after(path.matches, max(verdict.claims, default=0) + 1)
        if not (lost := [match for match in unclaimed if verdict.demand.weight(match)]):
            return
        first, (same_schedd, same_node) = lost[0].time, self.siblings(verdict)
        verdict.floor = max(
            _end_of_outage(first, same_schedd, failed_after=first - CONTACT_TIMEOUT_SECONDS),
            # A schedd may not be offered a node again for as long as the node's outage lasts.
            _end_of_outage(first, same_node, failed_after=0),
        )
        verdict.lost = after(lost, verdict.floor)
        overdue = self._suspects.backlog.overdue(path.schedd, verdict.lost)
        requested = self._answers[path.schedd].unanswered
        verdict.unanswered = any(match.fields["slot"] in requested for match in overdue)

    def _broken_since(self, verdict: Verdict) -> float | None:
        path, lost = verdict.path, verdict.lost
        if not lost or not (verdict.unanswered or self._suspects.goes_on(path, lost)):
            return None
        first, known = lost[0].time, self._suspects.broken_before.get(path.name)
        # A path that was not tried for a long time is not known to have been broken all the while.
        resumed = last_run(lost, UNTRIED_PATH_CYCLES * cycle_period(self._snapshot))[0].time
        if known is not None and known > max([verdict.floor, *verdict.claims]):
            return min(known, resumed)
        # Without either, a limit of the schedd's that has since been lifted would look the same.
        contrast = any(v.claimed_since(first) for each in self.siblings(verdict) for v in each)
        waiting = any(self._suspects.backlog.behind(path.schedd, match) for match in lost)
        repeated = (contrast or waiting) and self._rounds(verdict) >= self._needed(verdict)
        return resumed if repeated or verdict.unanswered else None

    def _needed(self, verdict: Verdict) -> float:
        working = [path for path in self.siblings(verdict)[0] if path.claims]
        return rounds_needed(*claimed_and_matched(working, verdict.lost[0].time))

    def _rounds(self, verdict: Verdict) -> float:
        """The cycles in which it lost a match. A job that was started twice may have been here."""

        def weighed(matches: list[LogEvent]) -> float:
            sure = occasions(match for match in matches if verdict.demand.weight(match) == SURE)
            return (sure + occasions(matches)) / 2

        runs = self._answers[verdict.path.schedd].runs.values()
        restarts = sum(run.again and run.time >= verdict.lost[0].time for run in runs)
        certain = after(verdict.lost, self._suspects.last_use(verdict.path) + 1)
        return max(weighed(verdict.lost) - restarts, weighed(certain))


def rounds_needed(claimed: int, matched: int) -> float:
    """More, where the schedd lets many matches go even on the paths that work.

    A 23.x schedd can drop half of its matches with partitionable slots of 25.x.
    """
    if matched < DROP_RATE_MATCHES or claimed == matched:
        return LOST_MATCH_CYCLES
    return max(
        LOST_MATCH_CYCLES,
        math.log(LOST_BY_CHANCE_SHARE, min(1 - claimed / matched, 0.5)),
    )


def claimed_and_matched(paths: Iterable[Verdict], since: float) -> tuple[int, int]:
    """One match with a partitionable slot may bring many claims; it counts as one."""
    counts = [(path.claimed_since(since), path.matched_since(since)) for path in paths]
    return sum(map(min, counts)), sum(matched for _, matched in counts)


def _end_of_outage(since: float, siblings: list[Verdict], failed_after: float) -> float:
    """Until when a path may have shared the fault of these, if they failed with it and are back.

    An access point that is mended sends its jobs to a few nodes, and leaves the others untried.
    """
    back = min((time for v in siblings for time in v.claims if time >= int(since)), default=0)
    failed_too = any(
        failed_after <= match.time < back - 2 * CLAIM_SECONDS
        and sibling.claimed_since(match.time - 1) == sibling.claimed_since(back) > 0
        and sibling.demand.weight(match) == SURE
        for sibling in siblings
        for match in sibling.path.matches
    )
    return back + CONTACT_TIMEOUT_SECONDS if failed_too else 0
