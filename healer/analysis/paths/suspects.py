"""The paths that are worth a question, and those to compare them with.

Any node that is matched in three cycles may be one, since its ad does not say who has claimed it.
So the questions are bounded: in the nodes that they cover, and in the history that they take.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from healer.analysis.lost_matches import Matches
from healer.analysis.paths.claims import Questions, questions
from healer.analysis.paths.demand import Backlog
from healer.analysis.recurrence import after, grouped, lately, occasions, pace
from healer.model.ad import Ad
from healer.model.events import LogEvent
from healer.model.findings import Memo, Party
from healer.model.memory import Remembered
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot
from healer.model.words import HOUR
from healer.parties.pace import cycle_period
from healer.parties.thresholds import CLAIM_SECONDS, LOST_MATCH_CYCLES
from healer.parties.timeline import Timeline

BROKEN = Remembered("match-cycling.paths", dict[str, float])  # since when, by the path's name
# Matches before these times raise no question: by schedd, since they were asked about at some cost;
# and by node, since its quarantine has answered them.
_ASKED = Remembered("match-cycling.resting", dict[str, float])
_TRIED = Remembered("match-cycling.tried", dict[str, float])
_CLOSED = Remembered("match-cycling.closed", dict[str, float])

_MOST_SUSPECTS, _MOST_OTHERS = 20, 10  # nodes in one pass
_MOST_HISTORY = 5000  # records that a schedd should have to read for one answer
_RECENT = 1200  # seconds that an ad's Recent counters cover


@dataclass(frozen=True)
class Path:
    schedd: Party
    node: str
    startd: Ad
    matches: list[LogEvent]  # the recent ones, oldest first

    @property
    def name(self) -> str:
        return path_name(self.schedd, self.node)

    @property
    def slots(self) -> set[str]:
        return {match.fields["slot"] for match in self.matches}

    @property
    def sample(self) -> list[LogEvent]:
        """The matches whose jobs are looked up."""
        return self.matches[:5] + self.matches[5:][-15:]


def path_name(schedd: Party, node: str) -> str:
    return Party.path(schedd.name, node).name


class Suspects:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.backlog = snapshot, Backlog(snapshot)
        self.matches = snapshot.once(Matches)
        self.broken_before = BROKEN.recall(snapshot)
        self._period = cycle_period(snapshot)
        self._every = list(self._recent_paths())
        suspects = sorted(filter(self._is_suspect, self._every), key=self._urgency, reverse=True)
        nodes = list(dict.fromkeys(path.node for path in suspects))
        chosen = set(nodes[:_MOST_SUSPECTS])
        self._sampled = len(chosen) < len(nodes)
        self._suspects = [path for path in suspects if path.node in chosen]
        self.asked = grouped(_with_others(chosen, self._every), lambda path: path.schedd)

    @cached_property
    def questions(self) -> dict[Party, Questions]:
        return {
            schedd: questions(
                schedd.ad,
                {name for path in paths for name in (path.startd.name, *path.slots)},
                {match.fields["job"] for path in paths for match in path.sample},
                self._horizon(schedd),
            )
            for schedd, paths in self.asked.items()
        }

    def probes(self) -> Iterator[Probe]:
        for asked in self.questions.values():
            yield from (asked.queue, asked.history, asked.requests)

    def doubtful_nodes(self) -> set[str]:
        """Those that are worth a question too, because their ads do not speak for them."""
        return {p.node for p in self._suspects if p.name in self.broken_before or self._unused(p)}

    @cached_property
    def unclaimed_since(self) -> dict[str, float]:
        """By node, the first match that was made again, or whose job should long have started."""
        overdue = ((p.node, self.backlog.overdue(p.schedd, p.matches)) for p in self._suspects)
        waiting = {node: matches[0].time for node, matches in overdue if matches}
        return waiting | self.matches.repeated_since

    def goes_on(self, path: Path, matches: list[LogEvent]) -> bool:
        """Jobs come in bursts, so a few cycles without a match end nothing."""
        rhythm = max(2 * self._period, 12, pace(matches))
        closed = self._is_closed(path)
        return lately(self.snapshot, matches[-1].time, self._period if closed else rhythm)

    def _is_closed(self, path: Path) -> bool:
        """A node refuses the claims that were on their way when it was closed or got a fence."""
        return path.startd.flag("HealerQuarantine") or bool(path.startd.text("HealerFences"))

    def last_use(self, path: Path) -> float:
        """By the node's ads, no schedd has claimed these slots later than this."""
        now, times = self.snapshot.time, []
        for ad in (self.snapshot.slot.get(name, Ad()) for name in path.slots):
            if not ad.flag("PartitionableSlot"):
                times.append(ad.moment("EnteredCurrentState") or now)
            else:  # before 25.x it has no such time
                unknown = now if ad.count("RecentJobStarts") else 0
                times.append(ad.moment("NumDynamicSlotsTime") or unknown)
        return max(times)

    def memos(self) -> Iterator[Memo]:
        """After a costly history query, skip that schedd for three cycles."""
        costly = (s for s in self.asked if self._sampled or self._affordable(s) < self._look_back)
        yield self._stamped(_ASKED, [schedd.name for schedd in costly])
        closed = (p for p in self._every if self._is_closed(p) and p.matches)
        settled = [p.node for p in closed if not self.goes_on(p, p.matches)]
        yield self._stamped(_CLOSED, [*settled, *self._on_trial()])
        yield self._stamped(_TRIED, [*self._on_trial()])

    @cached_property
    def tried(self) -> dict[str, float]:
        """By node, when a fence was last on trial there. Earlier matches say nothing of it."""
        return _TRIED.recall(self.snapshot) | dict.fromkeys(self._on_trial(), self.snapshot.time)

    def _on_trial(self) -> set[str]:
        """A fence that lets one job onto a node has the schedd drop the matches of all others."""
        return {f.trial.node for f in self.snapshot.fences if f.trial and f.trial.node}

    def _stamped(self, memory: Remembered[dict[str, float]], names: list[str]) -> Memo:
        now, before = self.snapshot.time, memory.recall(self.snapshot)
        kept = {name: time for name, time in before.items() if time > now - 2 * HOUR}
        return memory.keep(kept | dict.fromkeys(names, now))

    def _recent_paths(self) -> Iterator[Path]:
        snapshot = self.snapshot
        closed = _CLOSED.recall(snapshot) | dict.fromkeys(self._on_trial(), snapshot.time)
        for (schedd, node), matches in self.matches.by_path.items():
            if node not in snapshot.nodes or schedd.name not in snapshot.queues:
                continue
            startd = snapshot.nodes[node][0]
            born = snapshot.once(Timeline).started(Party("startd", node))
            recent = after(matches, max(self._horizon(schedd), born - 1, closed.get(node, 0)))
            settled = [match for match in recent if match.time <= snapshot.time - CLAIM_SECONDS]
            yield Path(schedd, node, startd, settled)

    @property
    def _look_back(self) -> float:
        return min(max(30 * self._period, 600), HOUR)

    def _affordable(self, schedd: Party) -> float:
        """The seconds in which a schedd writes as much history as it should have to read."""
        return _RECENT * _MOST_HISTORY / max(schedd.ad.count("RecentJobsExited"), 1)

    def _horizon(self, schedd: Party) -> float:
        affordable = max(self._affordable(schedd), 5 * self._period)
        return self.snapshot.time - min(self._look_back, affordable)

    def _is_suspect(self, path: Path) -> bool:
        if not path.matches or not self.goes_on(path, path.matches):
            return False
        if path.name in self.broken_before:
            return True
        rested = _ASKED.recall(self.snapshot).get(path.schedd.name, 0)
        matches = after(path.matches, rested)
        return occasions(matches) >= LOST_MATCH_CYCLES or bool(
            self.backlog.overdue(path.schedd, matches)
        )

    def _urgency(self, path: Path) -> tuple[bool, bool, int]:
        return path.name in self.broken_before, self._unused(path), occasions(path.matches)

    def _unused(self, path: Path) -> bool:
        rounds = occasions(path.matches)
        since_use = occasions(after(path.matches, self.last_use(path)))
        few_starts = path.startd.count("RecentJobStarts") + LOST_MATCH_CYCLES <= rounds
        return since_use >= min(LOST_MATCH_CYCLES, rounds) or few_starts


def _with_others(suspects: set[str], every: list[Path]) -> list[Path]:
    """The paths to these nodes, and for contrast some of the same schedds' paths to others."""
    chosen = [path for path in every if path.node in suspects]
    schedds = {path.schedd for path in chosen}
    others = [p for p in every if p.matches and p.schedd in schedds and p.node not in suspects]
    others.sort(key=lambda path: path.matches[-1].time, reverse=True)
    for paths in grouped(others, lambda path: path.schedd).values():
        chosen += paths[:_MOST_OTHERS]
    return chosen
