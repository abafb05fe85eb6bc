"""Notices as one message: what needs a person first, and a storm as a count, not a flood."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from healer.model.findings import Kind, Severity
from healer.model.report import Notice
from healer.model.words import amount, some, stamp
from healer.present import json
from healer.present.glossary import problem
from healer.present.steps import needs_a_person
from healer.present.text import brief, cited, moment, safe

_FOR_INFORMATION = "noted"  # an escalation whose advice is to wait
_HEADINGS = {
    "escalated": "Needs an admin",
    _FOR_INFORMATION: "For your information",
    "worsened": "Worse",
    "opened": "New",
    "healed": "Fixed",
    "cleared": "Ended",
    "superseded": "Part of another incident",
}
_ENDINGS = {
    "healed": "The fix has lasted. No action is needed.",
    "cleared": "healer no longer sees this problem. No action is needed, unless it comes back.",
    "superseded": "Another incident explains this one. To find it: `healer status`",
}
_GOING_ON = ("opened", "worsened", "escalated")
_TOLD_IN_FULL = 3  # of each event and kind; the others are named
_EVIDENCE_LINES = 3


@dataclass(frozen=True)
class Message:
    notices: Sequence[Notice]  # oldest first
    pool: str
    host: str
    pasteable: Callable[[str], str] = str  # completes the commands in it

    @property
    def needs_a_person(self) -> bool:
        return any(_sort(notice) == "escalated" for notice in self._current())

    @property
    def all_over(self) -> bool:
        return all(notice.event not in _GOING_ON for notice in self._current())

    @property
    def critical(self) -> bool:
        """Something critical is still going on."""
        going_on = (notice for notice in self._current() if notice.event in _GOING_ON)
        return any(notice.severity is Severity.CRITICAL for notice in going_on)

    @property
    def title(self) -> str:
        current = self._current()
        if not current:
            what = "a test"
        elif len(current) == 1:
            what = _headline(current[0])
        else:
            counts = Counter(map(_sort, current))
            parts = (f"{words.lower()}: {counts[e]}" for e, words in _HEADINGS.items() if counts[e])
            what = f"{len(current):,} problems ({', '.join(parts)})"
        return safe([f"[healer {self.host}] {'CRITICAL: ' * self.critical}{what}"])[:200]

    @property
    def body(self) -> str:
        return self.pasteable(safe(line[:1000] for line in self._lines()))

    def document(self) -> dict[str, Any]:
        """What a webhook receives. Unlike the body, it has every event."""
        return {
            "schema": json.SCHEMA,
            "pool": self.pool,
            "host": self.host,
            "title": self.title,
            "body": self.body,
            "notices": [
                {
                    "event": notice.event,
                    "time": stamp(notice.time),
                    "incident": notice.incident,
                    "severity": notice.severity,
                    "text": notice.text,
                    "finding": json.finding(notice.finding, notice.incident),
                }
                for notice in self.notices
            ],
        }

    def _current(self) -> list[Notice]:
        """Each incident's last word: nobody is called out for what is over by now."""
        return list({notice.incident: notice for notice in self.notices}.values())

    def _lines(self) -> Iterator[str]:
        for event, heading in _HEADINGS.items():
            kinds = defaultdict(list)
            for notice in sorted(self._current(), key=lambda notice: -notice.severity.rank):
                if _sort(notice) == event:
                    kinds[notice.finding.kind].append(notice)
            for kind, notices in kinds.items():
                for notice in notices[:_TOLD_IN_FULL]:
                    yield _headline(notice)
                    yield from _details(notice)
                    yield ""
                if rest := [notice.finding.subject.name for notice in notices[_TOLD_IN_FULL:]]:
                    yield f"{heading}: {amount(len(rest), 'more incident')} like that [{kind}]"
                    yield f"  {some(rest, 20)}"
                    yield ""
        yield f"From healer on {self.host}, for the pool {self.pool}."


def _sort(notice: Notice) -> str:
    """The heading under which it belongs."""
    can_wait = notice.event == "escalated" and not needs_a_person(notice.finding)
    return _FOR_INFORMATION if can_wait else notice.event


def _headline(notice: Notice) -> str:
    found, over = notice.finding, notice.event not in _GOING_ON
    said = problem(found.kind, found.cause, found.subject.in_words, lead=found.lead, over=over)
    return f"{_HEADINGS[_sort(notice)]}: {brief(said)}"


def _details(notice: Notice) -> Iterator[str]:
    finding = notice.finding
    if notice.event in _GOING_ON:
        rows = [("Details", finding.summary)]
        rows += [("Since", f"{moment(finding.since)} UTC (severity: {notice.severity})")]
        rows += [("Evidence", cited(each)) for each in finding.evidence[:_EVIDENCE_LINES]]
        rows += [("Change" if notice.event == "worsened" else "Action", notice.text)]
        rows += [("Advice", finding.advice)]
    else:
        rows = [("Details", f'At that time, healer reported: "{finding.summary}"')]
        rows += [("When", f"{moment(finding.since)} to {moment(notice.time)} UTC")]
        rows += [("Ending", f"{notice.text} {_ENDINGS[notice.event]}".strip())]
    rows += [("More", f"`healer explain {notice.incident}`")]
    routes = finding.kind is Kind.BAD_ADDRESS
    return (f"  {label:<9}{brief(text, routes=routes)}" for label, text in rows if text)
