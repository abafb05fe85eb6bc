"""One cause, one finding: the findings that another explains are listed under it.

Only the cause is treated, so a finding is folded only where its own cure could not work while
the cause stands, or where the cause's ladder goes to the same daemon. Which kind explains which is
declared in each kind's own file; see `kinds.Traits`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from healer.detect.kinds import Traits, declared
from healer.model.ad import host_in
from healer.model.findings import Finding, Kind, Party
from healer.model.snapshot import Snapshot


@dataclass
class _Node:
    """A finding's place in the tree of what explains what."""

    finding: Finding
    cause: "_Node | None" = None
    symptoms: list[Finding] = field(default_factory=list)

    @property
    def root(self) -> "_Node":
        return self.cause.root if self.cause else self


def correlate(findings: Sequence[Finding], snapshot: Snapshot) -> list[Finding]:
    """The findings that nothing else explains, each with its symptoms."""
    causes = Causes(findings, snapshot)
    nodes = [_Node(finding) for finding in findings]
    alike: dict[Hashable, list[_Node]] = defaultdict(list)
    for node in nodes:
        alike[node.finding.identity].append(node)

    # The shallowest go first: of two findings that explain each other, the deeper stays on top.
    for symptom in sorted(nodes, key=lambda node: _depth(node.finding), reverse=True):
        for suspect in _traits(symptom.finding).suspects(symptom.finding, causes):
            cause = next(node for node in alike[suspect.identity] if node.finding is suspect)
            if cause.root is not symptom and _may_fold(suspect, symptom.finding):
                symptom.cause = cause
                break

    for node in nodes:
        if node.cause:
            node.root.symptoms.append(node.finding)
    return [
        replace(node.finding, symptoms=(*node.finding.symptoms, *node.symptoms))
        for node in nodes
        if not node.cause
    ]


def _traits(finding: Finding) -> Traits:
    return declared()[finding.kind]


def _depth(finding: Finding) -> int:
    return _traits(finding).depth


def _may_fold(cause: Finding, symptom: Finding) -> bool:
    """A guess explains nothing that is proven, and noise nothing that a person should hear of."""
    if (cause.lead and not symptom.lead) or (cause.quiet and not symptom.quiet):
        return False
    return _traits(symptom).yields_to(symptom, cause) and _traits(cause).accounts_for(
        cause, symptom
    )


class Causes:
    """The findings that could explain a given one, the deepest first."""

    def __init__(self, findings: Sequence[Finding], snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._of_kind: dict[Kind, list[Finding]] = defaultdict(list)
        self._about: dict[Party, list[Finding]] = defaultdict(list)
        self._spoiling: dict[str, list[Finding]] = defaultdict(list)  # by the node made useless
        self._hosts: dict[str, Finding] = {}  # whole hosts that are gone, or shut out
        for found in sorted(findings, key=lambda found: (found.quiet, _depth(found))):
            traits = _traits(found)
            self._of_kind[found.kind].append(found)
            self._about[found.subject].append(found)
            if found.subject.type in ("host", "master") and traits.fells_host(found):
                self._hosts.setdefault(found.subject.machine, found)
                self._spoiling[found.subject.machine].append(found)
                continue
            for node in traits.spoils(found):
                self._spoiling[node].append(found)
            for party in found.affected if traits.explains_for_affected else ():
                self._about[party].append(found)

    def of_kind(self, kind: Kind) -> list[Finding]:
        return self._of_kind.get(kind, [])

    def near(self, symptom: Finding) -> Iterator[Finding]:
        """What has felled its host, and then what is wrong with its subject."""
        if host := self._hosts.get(symptom.subject.machine):
            yield host
        for cause in self._about.get(symptom.subject, ()):
            traits, own = _traits(cause), cause.subject == symptom.subject
            if symptom.kind in (traits.explains if own else traits.explains_for_affected):
                yield cause

    def spoiling(self, node: str) -> list[Finding]:
        """What makes this node useless."""
        host = self._hosts.get(host_in(node))
        return self._spoiling.get(node) or ([host] if host else [])

    def on_every_node(self, symptom: Finding, *, or_any: bool = False) -> list[Finding]:
        """The causes that spoil the symptom's slots, if none of its slots is sound.

        `or_any`: if it names no slots, take them to be those of the nodes that are spoilt.
        """
        nodes = sorted({party.node for party in symptom.affected if party.type == "slot"})
        causes = [
            [cause for cause in self.spoiling(node) if cause.kind is not symptom.kind]
            for node in nodes or (sorted(self._spoiling) if or_any else ())
        ]
        return causes[0] if causes and all(causes) else []
