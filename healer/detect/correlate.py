"""One cause, one finding: the findings that another explains are listed under it.

Only the cause is treated, so a finding is folded only where its own cure could not work while
the cause stands, or where the cause's ladder goes to the same daemon.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.model.ad import host_in
from healer.model.findings import Finding, Kind, Party
from healer.model.snapshot import Snapshot

_SCHEDD_SUFFERS = (
    Kind.IDLE_WITH_MATCHES,
    Kind.MATCH_CYCLING,
    Kind.SCHEDD_UNRESPONSIVE,
    Kind.CLAIMED_IDLE,
    Kind.TRANSFER_STALLED,
)

# What a finding explains about its own subject. The deepest causes come first, and win.
_EXPLAINS: dict[Kind, tuple[Kind, ...]] = {
    Kind.SPLIT_POOL: (*_SCHEDD_SUFFERS, Kind.DAEMON_DOWN, Kind.NEGOTIATOR_STALLED),
    Kind.BAD_ADDRESS: (*_SCHEDD_SUFFERS, Kind.DAEMON_DOWN, Kind.AUTH_DENIED),
    Kind.NEGOTIATOR_STALLED: (Kind.DAEMON_DOWN, Kind.DAEMON_RESTARTING, Kind.AUTH_DENIED),
    Kind.DAEMON_RESTARTING: (*_SCHEDD_SUFFERS, Kind.DAEMON_DOWN),
    Kind.DAEMON_DOWN: (*_SCHEDD_SUFFERS, Kind.OUT_OF_SERVICE, Kind.BAD_ADDRESS, Kind.BLACK_HOLE),
    Kind.BLACK_HOLE: (Kind.MATCH_CYCLING, Kind.OUT_OF_SERVICE),
    Kind.CLAIM_REFUSED: (Kind.MATCH_CYCLING, Kind.OUT_OF_SERVICE),
    Kind.TRANSFER_STALLED: (Kind.IDLE_WITH_MATCHES, Kind.SCHEDD_UNRESPONSIVE),
    Kind.MATCH_CYCLING: (Kind.IDLE_WITH_MATCHES, Kind.SCHEDD_UNRESPONSIVE, Kind.AUTH_DENIED),
    Kind.AUTH_DENIED: (Kind.IDLE_WITH_MATCHES, Kind.SCHEDD_UNRESPONSIVE),
    Kind.CLAIMED_IDLE: (Kind.SCHEDD_UNRESPONSIVE,),
    Kind.SCHEDD_UNRESPONSIVE: (Kind.IDLE_WITH_MATCHES, Kind.MATCH_CYCLING, Kind.DAEMON_RESTARTING),
}
_RANK = {kind: rank for rank, kind in enumerate(_EXPLAINS)}


def correlate(findings: Sequence[Finding], snapshot: Snapshot) -> list[Finding]:
    causes = _Causes(findings, snapshot)
    parent: dict[int, Finding] = {}

    def root(finding: Finding) -> Finding:
        while id(finding) in parent:
            finding = parent[id(finding)]
        return finding

    # The shallowest go first: of two findings that explain each other, the deeper stays on top.
    for symptom in sorted(findings, key=_depth, reverse=True):
        for cause in causes.of(symptom):
            if root(cause) is not symptom and _may_fold(cause, symptom):
                parent[id(symptom)] = cause
                break

    symptoms = defaultdict(list)
    for finding in findings:
        if id(finding) in parent:
            symptoms[id(root(finding))].append(finding)
    return [
        replace(finding, symptoms=(*finding.symptoms, *symptoms[id(finding)]))
        for finding in findings
        if id(finding) not in parent
    ]


def _depth(finding: Finding) -> int:
    return _RANK.get(finding.kind, len(_RANK))


def _may_fold(cause: Finding, symptom: Finding) -> bool:
    if symptom.orphaned or (cause.lead and not symptom.lead):
        return False
    if cause.lead and symptom.kind is Kind.IDLE_WITH_MATCHES:
        return False  # one guess does not explain another
    if symptom.cause == "no-negotiation":  # a nudge cures it, unless no cycle could help
        return cause.kind not in (Kind.MATCH_CYCLING, Kind.CLAIM_REFUSED, Kind.BLACK_HOLE)
    match cause.kind, symptom.kind:
        case Kind.MATCH_CYCLING, Kind.AUTH_DENIED:
            return cause.cause == "denied"
        case Kind.NEGOTIATOR_STALLED, Kind.AUTH_DENIED:
            return any(event.fields.get("level") == "NEGOTIATOR" for event in symptom.timeline)
        case Kind.MATCH_CYCLING | Kind.CLAIMED_IDLE, Kind.SCHEDD_UNRESPONSIVE:
            return cause.cause in ("late-claim", "schedd-backlog")
        case Kind.SCHEDD_UNRESPONSIVE, Kind.MATCH_CYCLING:
            return symptom.cause != "late-claim"
        case Kind.TRANSFER_STALLED, Kind.SCHEDD_UNRESPONSIVE:
            return symptom.cause == "overloaded"
        case Kind.DAEMON_RESTARTING, Kind.SCHEDD_UNRESPONSIVE:
            return symptom.cause != "credmon"
        case Kind.SCHEDD_UNRESPONSIVE, Kind.DAEMON_RESTARTING:
            return cause.cause == "credmon"
        case Kind.SPLIT_POOL, _:
            return cause.cause != "rival-negotiators"
    return True


class _Causes:
    """The findings that could explain a given one, best first."""

    def __init__(self, findings: Sequence[Finding], snapshot: Snapshot) -> None:
        self._about: dict[Party, list[Finding]] = defaultdict(list)
        self._spoiling: dict[str, list[Finding]] = defaultdict(list)  # by the node made useless
        self._hosts: dict[str, Finding] = {}  # whole hosts that are gone, or shut out
        self._stalled = [found for found in findings if found.kind is Kind.NEGOTIATOR_STALLED]
        # Where negotiators divide the pool, one that works may be the one in charge of a job.
        if len(self._stalled) < len(snapshot.negotiators) > 1:
            self._stalled = [found for found in self._stalled if found.subject.type == "collector"]
        for found in sorted(findings, key=_depth):
            self._about[found.subject].append(found)
            if found.subject.type in ("host", "master") and (
                found.kind in (Kind.DAEMON_DOWN, Kind.DAEMON_RESTARTING, Kind.SPLIT_POOL)
                or found.cause == "authentication"
            ):
                self._hosts.setdefault(found.subject.machine, found)
                self._spoiling[found.subject.machine].append(found)
            elif found.kind is Kind.MATCH_CYCLING:
                for machine in {slot.node for slot in found.affected}:
                    self._spoiling[machine].append(found)
            elif found.subject.type == "startd" and Kind.MATCH_CYCLING in _EXPLAINS.get(
                found.kind, ()
            ):
                self._spoiling[found.subject.node].append(found)
            elif found.kind in (Kind.AUTH_DENIED, Kind.NEGOTIATOR_STALLED, Kind.TRANSFER_STALLED):
                for party in found.affected:
                    self._about[party].append(found)

    def of(self, symptom: Finding) -> Iterator[Finding]:
        kind, subject = symptom.kind, symptom.subject
        if kind is Kind.IDLE_WITH_MATCHES:
            yield from self._stalled
        if kind is not Kind.CUSTOM and (host := self._hosts.get(subject.machine)):
            yield host
        for cause in self._about.get(subject, ()):
            # A daemon whose updates are denied seems gone.
            shut_out = cause.kind is Kind.AUTH_DENIED and cause.subject != subject
            if kind in _EXPLAINS.get(cause.kind, ()) or (
                shut_out and kind in (Kind.DAEMON_DOWN, Kind.NEGOTIATOR_STALLED, Kind.SPLIT_POOL)
            ):
                yield cause
        if kind is Kind.AUTH_DENIED and subject.type == "startd":
            cycling = self._spoiling.get(subject.node, ())
            yield from (cause for cause in cycling if cause.kind is Kind.MATCH_CYCLING)
        elif kind in (Kind.IDLE_WITH_MATCHES, Kind.MATCH_CYCLING):
            yield from self._on_every_node(symptom)
        elif kind is Kind.CLAIMED_IDLE:  # by the last ads of a startd that is gone
            causes = self._on_every_node(symptom)
            yield from (cause for cause in causes if cause.kind is Kind.DAEMON_DOWN)

    def _on_every_node(self, symptom: Finding) -> list[Finding]:
        """The causes that spoil the symptom's slots, if none of its slots is sound."""
        nodes = sorted({party.node for party in symptom.affected if party.type == "slot"})
        if not nodes and symptom.lead and symptom.kind is Kind.IDLE_WITH_MATCHES:
            nodes = sorted(self._spoiling)
        causes = [
            [cause for cause in self._spoiling_node(node) if cause.kind is not symptom.kind]
            for node in nodes
        ]
        return causes[0] if causes and all(causes) else []

    def _spoiling_node(self, node: str) -> list[Finding]:
        host = self._hosts.get(host_in(node))
        return self._spoiling.get(node) or ([host] if host else [])
