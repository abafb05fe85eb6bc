"""Each node in a line: its state, its jobs' recent ends, and why it needs attention.

`healer nodes` and the live page both show these.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from shlex import quote
from typing import Any

from healer.model.ad import host_in
from healer.model.findings import Finding, Kind
from healer.model.history import Hold, Incident
from healer.model.outcomes import NodeOutcomes
from healer.model.report import Report
from healer.model.words import amount, figure, span
from healer.present import in_force, json
from healer.present.glossary import problem
from healer.present.text import UNTESTED, brief, last_seen, row, rows, urgency

# The gravest first. A node is in the first of these that any of its cores is in.
TROUBLES = (
    *("down", "quarantined", "on-trial", "fenced", "failing", "stuck", "slow", "suspect"),
    *("unhealthy", "broken", "refusing", "drained", "unjudged"),
)
_STATES = (*TROUBLES, "shutting-down", "hibernating", "working")
_MANY_FAILURES = 5
_NOT_THE_NODE = (
    "Many jobs have failed here, but healer sees no fault of the node now. Either the fault is "
    "over, or the jobs themselves are wrong. You need not act, unless more jobs fail here."
)
_STATE_OF = {
    Kind.DAEMON_DOWN: "down",
    Kind.BLACK_HOLE: "failing",
    Kind.BAD_MATCH: "failing",
    Kind.SLOW_NODE: "slow",
}
_IN_WORDS = {
    "quarantined": "closed to new jobs",
    "on-trial": "on trial, with one job at a time",
    "fenced": "some or all jobs are kept off it",
    "failing": "jobs fail on it",
    "suspect": "a problem is suspected",
    "unhealthy": "a health check fails",
    "refusing": "it refuses every job",
    "unjudged": "not checked",
}
_WHY = {
    "unhealthy": "A health check fails, so its START is false.",
    "broken": "The startd has marked some of its cores as broken.",
    "refusing": "Its START is false for every job.",
    "fenced": "A fence keeps the waiting jobs off it. To see why: `healer status`",
    "drained": "Somebody has drained it.",
    "unjudged": "A claim on it, or a job that may fit it, could not be checked.",
    "quarantined": "It is closed to new jobs: its ad has HealerQuarantine = true.",
}


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    state: str  # one of _STATES, or "idle"
    cores: Mapping[str, float]  # by where they are
    outcomes: NodeOutcomes | None  # of the last hour, if a job has failed there
    findings: Sequence[Finding]
    hold: Hold | None

    @property
    def fails_jobs(self) -> bool:
        """Most of them, whoever's fault that is."""
        record = self.outcomes
        return bool(record and record.failed >= max(_MANY_FAILURES, record.ended / 2))

    @property
    def needs_attention(self) -> bool:
        return self.state in TROUBLES or self.fails_jobs

    @property
    def record(self) -> str:
        if not self.outcomes:
            return "No job has failed in the last hour."
        failed, ended = self.outcomes.failed, amount(self.outcomes.ended, "attempt")
        return f"{failed:,} of {ended} failed in the last hour; the latest: {self.outcomes.reason}"

    @property
    def spread(self) -> str:
        parts = ", ".join(f"{figure(count)} {where}" for where, count in self.cores.items())
        return (
            f"{amount(sum(self.cores.values()), 'core')}: {parts}"
            if parts
            else "The collector has no ad of it."
        )


def nodes_of(report: Report) -> list[Node]:
    """By name. One whose ads are gone is among them while a finding names it."""
    listed = report.cores.by_node if report.cores else {}
    holds = {hold.target.name: hold for hold in report.history.closures}
    fenced = {name for hold in report.history.fences for name in in_force.nodes_of(hold)}
    # A fence for an access point, a user or a server is in force everywhere, and accuses no node.
    fences = [hold.fence for hold in report.history.fences if hold.fence]
    is_placed = not fences or any(fence.slots or fence.scope.site for fence in fences)
    about = defaultdict(list)
    for found in report.findings:
        for name in _nodes_named(found, listed):
            about[name].append(found)
    nodes = []
    for name in sorted({*listed, *holds, *about}):
        cores = {where: count for where, count in listed.get(name, {}).items() if count}
        findings, hold = about.get(name, ()), holds.get(name)
        signs = {where for where in cores if where != "fenced" or is_placed}
        state = _state(name, {*signs, *["fenced"] * (name in fenced)}, findings, hold)
        nodes.append(Node(name, state, cores, report.outcomes.get(name), findings, hold))
    return nodes


def needing_attention(nodes: Sequence[Node]) -> list[Node]:
    """The gravest first."""
    rank = {state: place for place, state in enumerate(TROUBLES)}
    troubled = (node for node in nodes if node.needs_attention)
    return sorted(troubled, key=lambda node: rank.get(node.state, len(rank)))


def _nodes_named(found: Finding, listed: Mapping[str, object]) -> set[str]:
    names = {party.node for party in found.parties if party.type in ("startd", "slot")}
    for each in found.with_symptoms:
        subject = each.subject
        gone = subject.type == "host" and each.kind is Kind.DAEMON_DOWN
        if subject.type == "startd" or gone or (subject.type == "host" and subject.name in listed):
            names.add(subject.name)
    return names.union(found.subject.ends[1:])


def _state(name: str, signs: set[str], findings: Sequence[Finding], hold: Hold | None) -> str:
    if hold:
        signs = signs - {"quarantined"} | {"on-trial" if hold.admitted else "quarantined"}
    for found in findings:
        subject = found.subject
        if name not in (subject.name, *subject.ends[1:]) and subject.type != "nodes":
            continue
        if found.lead:
            signs.add("suspect")
        elif found.kind is not Kind.OUT_OF_SERVICE:
            signs.add(_STATE_OF.get(found.kind, "stuck"))
    return next((state for state in _STATES if state in signs), "idle")


def reasons(node: Node, report: Report) -> Iterator[str]:
    yield from _in_force(node, report)
    yield from (_summary(node, found) for found in node.findings)
    yield from filter(None, [_why(node, report)])


def _in_force(node: Node, report: Report) -> Iterator[str]:
    if hold := node.hold:
        how = "On trial, with one job at a time," if hold.admitted else "Closed to new jobs"
        who = f" by {hold.ordered_by}: {hold.reason}" if hold.ordered_by else ""
        left = span(max(0, hold.until - report.time))
        yield f"{how} for another {left}{who}.{in_force.what_follows(hold)}"
    yield from in_force.on_node(report.history, node.name, report.time)


def _summary(node: Node, found: Finding) -> str:
    own = (each for each in found.symptoms if each.subject.name == node.name)
    return next(own, found).summary if found.subject.name != node.name else found.summary


def _why(node: Node, report: Report) -> str:
    """For a state that nothing else explains."""
    return "" if node.findings or any(_in_force(node, report)) else _WHY.get(node.state, "")


def as_json(node: Node, report: Report) -> dict[str, Any]:
    record = node.outcomes
    return {
        "name": node.name,
        "state": node.state,
        "needs_attention": node.needs_attention,
        "cores": dict(node.cores),
        "outcomes": record
        and {"ended": record.ended, "failed": record.failed, "reason": record.reason},
        "reasons": list(reasons(node, report)),
        "incidents": list(filter(None, map(report.incident, node.findings))),
        "hold": node.hold and json.hold(node.hold),
    }


def _state_in_words(node: Node) -> str:
    if node.state == "stuck":  # any other proven problem, even if the node's jobs run
        return "it has a problem"
    return f"{_IN_WORDS[node.state]} [{node.state}]" if node.state in _IN_WORDS else node.state


def as_lines(node: Node, report: Report) -> Iterator[str]:
    yield ""
    yield f"{node.name}: {_state_in_words(node)} ({node.spread.removesuffix('.')})"
    yield from rows(("Now", brief(said)) for said in _in_force(node, report))
    if node.outcomes:
        yield from row("Jobs", node.record)
    for found in sorted(node.findings, key=urgency):
        yield from row("Problem", problem(found.kind, found.cause, "", lead=found.lead))
        yield from row("Details", brief(_summary(node, found)))
        yield from row("Advice", found.advice)
    for incident in (earlier := _contained_on(node, report)):
        found = incident.finding
        yield from row("Problem", problem(found.kind, found.cause, "", lead=found.lead, over=True))
        yield from row("Details", last_seen(incident, report.time))
        yield from row("Advice", found.advice)
    yield from row("Details", _why(node, report))
    if node.hold:
        yield from row("Next", in_force.to_open(node.name))
    elif earlier and not node.findings:
        yield from row("Next", UNTESTED)
    elif node.needs_attention and not node.findings:
        if node.state not in TROUBLES:
            yield from row("Problem", _why_jobs_failed(node, report))
        yield from row("Next", f"To learn more: `healer explain {quote(node.name)}`")


def _why_jobs_failed(node: Node, report: Report) -> str:
    fenced = (name for hold in report.history.fences for name in in_force.nodes_of(hold))
    if other := next((name for name in fenced if host_in(name) == host_in(node.name)), None):
        return (
            f"healer keeps jobs off another startd on this host, {other}, so this one may have "
            "the same problem. For what to fix: `healer status`"
        )
    return _NOT_THE_NODE


def _contained_on(node: Node, report: Report) -> list[Incident]:
    """Those of the fences and the quarantine there."""
    fences = (hold for hold in report.history.fences if node.name in in_force.nodes_of(hold))
    ids = {hold.incident for hold in (*fences, node.hold) if hold}
    told = {found.kind for found in node.findings}
    return [each for each in report.contained if each.id in ids and each.finding.kind not in told]
