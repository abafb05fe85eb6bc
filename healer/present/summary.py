"""A pass cut down to its verdict, and that verdict as a monitoring plug-in says it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from healer.decide.guards import covers
from healer.model.decisions import APPROVABLE
from healer.model.findings import Finding, Severity
from healer.model.passes import Headline, LastPass
from healer.model.report import Report
from healer.model.secrets import redact
from healer.model.words import amount, printable, span
from healer.present.text import importance

_KEPT = 10  # findings and unread sources
_SILENCED = "silenced"
_TO_FIX = "To see what to fix, run: healer doctor"
_STANCES = {
    "Acting": "healer is allowed to act by itself.",
    "Dry run": "healer only watches (a dry run), and fixes nothing by itself.",
    "Standing by": "This healer stands by, because another central manager is the active one.",
}


def stance(report: Report) -> str:
    """Whether this healer acts, in a word or two."""
    if any(unread.source == "state" for unread in report.unread):
        return "Another healer is acting"
    if pause := report.history.pause:
        return f"Paused by {pause.actor}"
    if any(note.code == "standby" for note in report.notes):
        return "Standing by"
    return "Acting" if report.applied else "Dry run"


def is_silenced(finding: Finding, report: Report) -> bool:
    """All of it: a claim on a silenced node says nothing of the schedd's other claims."""
    silences = [quiet for quiet in report.history.silences if quiet.in_force(report.time)]
    if not silences:
        return False
    judged = {
        (d.policy, d.move.chosen_for if d.move else d.target) for d in report.decisions_on(finding)
    }
    return all(
        any(covers(quiet, policy, finding.subject, party) for quiet in silences)
        for policy, party in judged or {(None, finding.subject)}
    )


def summarise(report: Report, ended: float, good_for: float) -> LastPass:
    headlines = sorted(
        (_headline(finding, report) for finding in sorted(report.findings, key=importance)),
        key=lambda headline: (headline.silenced, -headline.severity.rank),
    )
    cores = report.cores.by_state if report.cores else {}
    return LastPass(
        *(ended, good_for, report.pool, stance(report)),
        blind=report.is_blind,
        unread=tuple(redact(f"{each.source}: {each.text}") for each in report.unread[:_KEPT]),
        unread_count=len(report.unread),
        headlines=tuple(headlines[:_KEPT]),
        counts=dict(Counter(_SILENCED if h.silenced else h.severity.value for h in headlines)),
        cores=cores,
        quarantined=len(report.history.closures),
        waiting=len({d.finding.key for d in report.decisions if d.reason in APPROVABLE}),
    )


def _headline(finding: Finding, report: Report) -> Headline:
    told = (finding.kind.value, redact(finding.subject.name), redact(finding.summary))
    return Headline(report.incident(finding), *told, finding.severity, is_silenced(finding, report))


class State(IntEnum):
    """A plug-in's exit codes."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


@dataclass(frozen=True)
class Check:
    state: State
    text: str
    details: tuple[str, ...] = ()
    measures: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, last: LastPass, now: float, max_age: float | None = None) -> "Check":
        age, limit = now - last.ended, last.good_for if max_age is None else max_age
        aged = (("age", round(max(0, age), 1)),)
        if age > limit:
            text = (
                f"healer last looked at the pool {span(age)} ago, which is more than "
                f"{span(limit)}. Check that it runs: systemctl status healer"
            )
            return cls(State.UNKNOWN, text, measures=aged)
        if age < -limit:
            text = f"healer's last result is dated {span(-age)} ahead; has the clock been set back?"
            return cls(State.UNKNOWN, text)
        if last.blind:
            return cls(
                State.UNKNOWN, f"healer cannot see the pool. {last.unread[0]}", (_TO_FIX,), aged
            )
        return cls(*_verdict(last), tuple(_details(last)), (*_measures(last), *aged))

    def lines(self) -> list[str]:
        first = f"HEALER {self.state.name} - {_plain(self.text)}"
        data = " ".join(self._measure(name, value) for name, value in self.measures)
        return [f"{first} | {data}" if data else first, *map(_plain, self.details)]

    def _measure(self, name: str, value: float) -> str:
        total = dict(self.measures).get("cores_total")
        most = f";{total:.10g}" if total and name.startswith("cores_") else ""
        return f"{name}={value:.10g}{'s' if name == 'age' else ''};;;0{most}"


def _verdict(last: LastPass) -> tuple[State, str]:
    for severity in (Severity.CRITICAL, Severity.WARNING):
        if last.counts.get(severity):
            first, others = last.headlines[0], sum(last.counts.values()) - 1
            text = f"{first.kind} on {first.subject}" + f", and {others:,} more" * bool(others)
            if stuck := last.cores.get("stuck"):
                text += f"; {amount(stuck, 'core')} stuck"
            return State[severity.name], text
    if last.unread_count:
        return State.UNKNOWN, f"{amount(last.unread_count, 'source')} could not be read"
    if minor := [f"{count:,} {word}" for word, count in sorted(last.counts.items())]:
        return State.OK, f"nothing needs attention (findings: {', '.join(minor)})"
    return State.OK, f"nothing is stuck in {amount(sum(last.cores.values()), 'core')}"


def _details(last: LastPass) -> Iterator[str]:
    for each in dict.fromkeys(last.headlines):
        word = _SILENCED if each.silenced else each.severity
        yield f"{word}: {each.kind} on {each.subject}: {each.summary} ({each.incident})"
    if more := sum(last.counts.values()) - len(last.headlines):
        yield f"and {more:,} more: see healer status"
    yield from (f"could not read {text}" for text in last.unread)
    if last.waiting:
        yield f"Waiting for approval: {amount(last.waiting, 'incident')}. See healer status."
    yield _STANCES.get(last.stance, f"{last.stance}.")
    if loud := [each for each in last.headlines if not each.silenced]:
        yield f"For what to do, run: healer explain {loud[0].incident}"
    elif last.unread_count:
        yield f"A problem may be hidden. {_TO_FIX}"


def _measures(last: LastPass) -> Iterator[tuple[str, float]]:
    for word in (*reversed(Severity), _SILENCED):
        yield f"findings_{word}", last.counts.get(word, 0)
    for state, count in last.cores.items():
        yield f"cores_{state.replace('-', '_')}", count
    if last.cores:
        yield "cores_total", sum(last.cores.values())
    yield "quarantined_nodes", last.quarantined
    yield "waiting_for_approval", last.waiting
    yield "unread_sources", last.unread_count


def _plain(text: str) -> str:
    """A bar would begin the performance data, and web front ends take what has tags for HTML."""
    return printable(redact(text))[:300].translate(str.maketrans("|<>", "/()"))
