"""The paths that a schedd is asked about. A *path* is one schedd and one node.

Where jobs soon start elsewhere, none is matched twice. So any node that is matched in three cycles
may be losing its matches, and the questions are bounded in the nodes and the history they cover.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from healer.analysis.matches import claims
from healer.analysis.matches.log import Matches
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
_ASKED = Remembered("match-cycling.resting", dict[str, float])  # by schedd, the last costly query

_MOST_SUSPECTS, _MOST_OTHERS = 20, 10  # nodes in one pass
_MOST_HISTORY = 5000  # records that a schedd should have to read for one answer
_RECENT = 1200  # seconds that an ad's Recent counters cover


@dataclass(eq=False)
class Path:
    schedd: Party
    node: str
    matches: list[LogEvent]  # the recent ones, oldest first
    # `Verdicts` fills in the rest.
    claims: list[float] = field(default_factory=list)  # when each was made
    lost: list[LogEvent] = field(default_factory=list)  # the matches since its last claim
    shared_until: float = 0  # earlier matches were lost to a wider fault, which is over
    is_unanswered: bool = False  # the schedd has long been waiting for the startd
    broken_since: float | None = None

    @property
    def name(self) -> str:
        return Party.path(self.schedd.name, self.node).name

    @property
    def slots(self) -> set[str]:
        return {match.fields["slot"] for match in self.matches}

    def claimed_since(self, time: float) -> int:
        return sum(claimed >= int(time) for claimed in self.claims)


class Suspects:
    """Get it with `snapshot.once(Suspects)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._period = snapshot, cycle_period(snapshot)
        self._look_back = min(max(30 * self._period, 600), HOUR)
        self._broken = BROKEN.recall(snapshot)
        every = list(self._recent_paths())
        suspects = sorted(filter(self._is_suspect, every), key=self._urgency, reverse=True)
        nodes = list(dict.fromkeys(path.node for path in suspects))
        chosen, self._is_sample = set(nodes[:_MOST_SUSPECTS]), len(nodes) > _MOST_SUSPECTS
        self._suspects = [path for path in suspects if path.node in chosen]
        # By schedd: its paths to those nodes, and for contrast its latest paths to others.
        self.asked = grouped((p for p in every if p.node in chosen), lambda path: path.schedd)
        others = [path for path in every if path.matches and path.node not in chosen]
        others.sort(key=lambda path: -path.matches[-1].time)
        for schedd, paths in self.asked.items():
            paths += [path for path in others if path.schedd == schedd][:_MOST_OTHERS]

    def questions(self, schedd: Party) -> list[Probe]:
        paths = self.asked[schedd]
        slots = {name for p in paths for name in (self._snapshot.nodes[p.node][0].name, *p.slots)}
        jobs = {m.fields["job"] for p in paths for m in (*p.matches[:5], *p.matches[-15:])}
        return claims.questions(schedd.ad, slots, jobs, self._horizon(schedd))

    def doubtful_nodes(self) -> set[str]:
        """Those that are worth a question too, because their ads do not speak for them."""
        return {path.node for path in self._suspects if any(self._urgency(path)[:2])}

    @cached_property
    def unclaimed_since(self) -> dict[str, float]:
        """By node, the first sign of a lost match, or the first match whose job is overdue."""
        late = {p: claims.overdue(self._snapshot, p.schedd, p.matches) for p in self._suspects}
        waiting = {path.node: matches[0].time for path, matches in late.items() if matches}
        logged = self._snapshot.once(Matches)
        silent = {node: matches[0].time for node, matches in logged.in_silence.items()}
        return silent | waiting | logged.failing_since

    def goes_on(self, matches: list[LogEvent]) -> bool:
        """Jobs come in bursts, so a few cycles without a match end nothing."""
        return lately(self._snapshot, matches[-1].time, max(2 * self._period, 12, pace(matches)))

    def last_use(self, path: Path) -> float:
        """By the node's ads, no schedd has claimed these slots later than this."""
        now, times = self._snapshot.time, []
        for ad in (self._snapshot.slot.get(name, Ad()) for name in path.slots):
            if not ad.flag("PartitionableSlot"):
                times.append(ad.moment("EnteredCurrentState") or now)
            else:  # before 25.x it has no such time
                unknown = now if ad.count("RecentJobStarts") else 0
                times.append(ad.moment("NumDynamicSlotsTime") or unknown)
        return max(times)

    def memo(self) -> Memo:
        """After a costly history query, only later matches make that schedd's paths suspect."""
        now, before = self._snapshot.time, _ASKED.recall(self._snapshot)
        costly = (s for s in self.asked if self._is_sample or self._affordable(s) < self._look_back)
        kept = {name: time for name, time in before.items() if time > now - HOUR}
        return _ASKED.keep(kept | {schedd.name: now for schedd in costly})

    def _recent_paths(self) -> Iterator[Path]:
        snapshot, timeline = self._snapshot, self._snapshot.once(Timeline)
        for (schedd, node), matches in snapshot.once(Matches).by_path.items():
            if node in snapshot.nodes and schedd.name in snapshot.queues:
                started = timeline.started(Party("startd", node)) - 1
                since = max(self._horizon(schedd), started, timeline.unsettled_until(node))
                until = snapshot.time - CLAIM_SECONDS
                yield Path(schedd, node, [m for m in matches if since < m.time <= until])

    def _affordable(self, schedd: Party) -> float:
        """The seconds in which a schedd writes as much history as it should have to read."""
        return _RECENT * _MOST_HISTORY / max(schedd.ad.count("RecentJobsExited"), 1)

    def _horizon(self, schedd: Party) -> float:
        affordable = max(self._affordable(schedd), 5 * self._period)
        return self._snapshot.time - min(self._look_back, affordable)

    def _is_suspect(self, path: Path) -> bool:
        if not path.matches or not self.goes_on(path.matches):
            return False
        new = after(path.matches, _ASKED.recall(self._snapshot).get(path.schedd.name, 0))
        if occasions(new) >= LOST_MATCH_CYCLES or path.name in self._broken:
            return True
        return bool(claims.overdue(self._snapshot, path.schedd, new))

    def _urgency(self, path: Path) -> tuple[bool, bool, int]:
        """Whether it was broken, whether its node's ads show too little use, and its cycles."""
        cycles = occasions(path.matches)
        since_use = occasions(after(path.matches, self.last_use(path)))
        starts = self._snapshot.nodes[path.node][0].count("RecentJobStarts")
        unused = since_use >= min(LOST_MATCH_CYCLES, cycles) or starts + LOST_MATCH_CYCLES <= cycles
        return path.name in self._broken, unused, cycles
