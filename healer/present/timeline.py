"""Lays a finding's log events and healer's actions out in lanes, for the HTML page.

Each sort of event has a lane of its own, in order of first appearance. A cycle then shows as a
staircase that repeats, and a late claim as a bar from the time-out to the claim.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from healer.model.events import Event, LogEvent
from healer.model.history import Attempt, Progress
from healer.model.words import span

# The words for an event, and its tone. Any other is a plain step, named after its member.
_LOOKS = {
    Event.MATCHED: ("matches a job", "step"),
    Event.MATCH_RECEIVED: ("hears of the match", "step"),
    Event.MATCH_TIMED_OUT: ("gives up waiting", "warn"),
    Event.CLAIM_UNKNOWN: ("gets a claim too late", "bad"),
    Event.SESSION_UNKNOWN: ("does not know the session", "bad"),
    Event.CLAIM_FAILED: ("cannot claim", "bad"),
    Event.CLAIM_NOT_ACCEPTED: ("is turned down", "bad"),
    Event.CLAIM_REFUSED: ("refuses the claim", "bad"),
    Event.CLAIM_ACCEPTED: ("accepts the claim", "good"),
    Event.DENIED: ("denies a command", "bad"),
    Event.AUTHENTICATION_FAILED: ("cannot authenticate", "bad"),
    Event.CONNECT_FAILED: ("cannot connect", "bad"),
    Event.ALIVE_FAILED: ("cannot reach the schedd", "bad"),
    Event.FETCH_FAILED: ("cannot fetch ads", "bad"),
    Event.CYCLE_ABORTED: ("aborts the cycle", "bad"),
    Event.CYCLE_FINISHED: ("finishes a cycle", "good"),
    Event.STARTER_LOST: ("loses the starter", "bad"),
    Event.JOB_SETUP_FAILED: ("cannot set the job up", "bad"),
    Event.FATAL: ("stops on an error", "bad"),
    Event.DAEMON_DIED: ("sees a daemon die", "bad"),
    Event.DAEMON_UNSTARTABLE: ("cannot start a daemon", "bad"),
    Event.DAEMON_STARTED: ("starts a daemon", "good"),
    Event.RESTART_PLANNED: ("plans a restart", "warn"),
}
_LATE = (Event.CLAIM_UNKNOWN, Event.SESSION_UNKNOWN)
_MOST_ACTIONS = 40


@dataclass(frozen=True, slots=True)
class Mark:
    time: float
    who: str
    what: str
    tone: str
    text: str
    source: str
    late_by: float = 0


@dataclass(frozen=True, slots=True)
class Lane:
    who: str
    what: str
    tone: str
    marks: Sequence[Mark]

    @property
    def remark(self) -> str:
        if delays := [mark.late_by for mark in self.marks if mark.late_by]:
            return " to ".join(dict.fromkeys((span(min(delays)), span(max(delays))))) + " late"
        gaps = sorted(b.time - a.time for a, b in pairwise(self.marks) if b.time - a.time >= 1)
        regular = len(gaps) > 1 and gaps[len(gaps) * 3 // 4] <= 2 * gaps[len(gaps) // 4]
        return f"every {span(gaps[len(gaps) // 2])}" if regular else ""


class Timeline:
    def __init__(self, events: Sequence[LogEvent], attempts: Sequence[Attempt]) -> None:
        marks = (*_logged(events), *_done(attempts[-_MOST_ACTIONS:]))
        self.marks = sorted(marks, key=lambda mark: mark.time)
        lanes = defaultdict(list)
        for mark in self.marks:
            lanes[mark.who, mark.what, mark.tone].append(mark)
        self.lanes = [Lane(*key, marks) for key, marks in lanes.items()]

        # A story is its beginning and its end, maybe hours apart: long pauses are cut short.
        times = sorted({t for mark in self.marks for t in (mark.time - mark.late_by, mark.time)})
        gaps = [later - earlier for earlier, later in pairwise(times)]
        usual = sorted(gaps)[len(gaps) * 4 // 5 - 1] if len(gaps) > 4 else float("inf")
        widths = [gap if gap <= 10 * max(usual, 2) else 3 * max(usual, 2) for gap in gaps]
        whole = sum(widths)
        places = (100 * x / whole if whole else 50 for x in accumulate(widths, initial=0))
        self.place = dict(zip(times, places, strict=False))  # in percent of the width
        self.pauses = [
            ((self.place[earlier] + self.place[later]) / 2, later - earlier)
            for (earlier, later), width in zip(pairwise(times), widths, strict=True)
            if width < later - earlier
        ]


def _logged(events: Sequence[LogEvent]) -> Iterator[Mark]:
    claims: dict[str, str] = {}  # by slot
    timeouts: dict[str, float] = {}  # by claim
    for event in events:
        slot, claim = f"{event.host} {event.fields.get('slot')}", event.fields.get("claim", "")
        what, tone = _LOOKS.get(event.event, (event.event.replace("_", " "), "step"))
        late_by = 0.0
        if event.event is Event.MATCH_RECEIVED:
            claims[slot] = claim
        elif event.event is Event.MATCH_TIMED_OUT and slot in claims:
            timeouts[claims[slot]] = event.time
        elif event.event in _LATE and claim in timeouts:
            what, tone = _LOOKS[Event.CLAIM_UNKNOWN]
            late_by = event.time - timeouts[claim]
        elif event.event is Event.CLAIM_UNKNOWN:
            what = "does not know the claim"
        elif event.event in (Event.STATE_CHANGED, Event.ACTIVITY_CHANGED):
            what = f"enters {event.fields.get('new', 'another state')}"
        yield Mark(event.time, event.daemon or "log", what, tone, event.text, event.source, late_by)


def _done(attempts: Sequence[Attempt]) -> Iterator[Mark]:
    for attempt in attempts:
        progress = "sent" if attempt.test and attempt.worked else attempt.progress
        text = f"{attempt.action} on {attempt.target.name}: {progress}"
        tone = "bad" if attempt.progress is Progress.FAILED else "healer"
        yield Mark(attempt.time, "healer", attempt.action, tone, text, attempt.policy)
        if attempt.test:
            if attempt.passed is not None:
                what, tone = ("test passes", "good") if attempt.passed else ("test fails", "bad")
                when = attempt.worked or attempt.time
                yield Mark(when, "healer", what, tone, f"{text}; the {what}", attempt.policy)
        elif attempt.worked:
            yield Mark(
                attempt.worked,
                "healer",
                f"sees {attempt.action} take effect",
                "good",
                text,
                attempt.policy,
            )
