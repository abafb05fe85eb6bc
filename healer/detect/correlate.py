"""One cause, one finding: the findings that another explains are listed under it.

There is one rule. A finding is a symptom of a deeper one that has stopped a party it needs. Each
kind says in its own file how deep it lies, whom it stops and whom it needs; see `kinds.Traits`.
Only the cause is treated.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.detect.kinds import Traits, any_party, declared
from healer.model.findings import Finding, Party
from healer.model.snapshot import Snapshot


def correlate(findings: Sequence[Finding], snapshot: Snapshot) -> list[Finding]:
    """The findings that nothing else explains, each with its symptoms."""
    stopped: dict[Party, list[Finding]] = defaultdict(list)  # each party's deepest cause first
    roots: dict[int, int] = {}  # by the `id` of a finding, that of the first cause in its chain
    for found in sorted(findings, key=_depth):
        cause = _cause_of(found, stopped, snapshot)
        roots[id(found)] = roots[id(cause)] if cause else id(found)
        for party in _traits(found).stops(found):
            stopped[party].append(found)
            stopped[any_party(party.type)].append(found)
    symptoms = defaultdict(list)
    for found in (each for each in findings if roots[id(each)] != id(each)):
        symptoms[roots[id(found)]].append(found)
    return [
        replace(found, symptoms=(*found.symptoms, *symptoms[id(found)]))
        for found in findings
        if roots[id(found)] == id(found)
    ]


def _cause_of(
    symptom: Finding, stopped: dict[Party, list[Finding]], snapshot: Snapshot
) -> Finding | None:
    def stopper(party: Party) -> Finding | None:
        causes = (cause for each in _with_supports(party) for cause in stopped.get(each, ()))
        return next((cause for cause in causes if _may_explain(cause, symptom)), None)

    for group in _traits(symptom).needs(symptom, snapshot):
        if group and all(causes := [stopper(party) for party in group]):
            return causes[0]
    return None


def _with_supports(party: Party) -> Iterator[Party]:
    """What a party cannot work without: its host, a slot's startd, and a path's two ends."""
    if party.type == "path":
        schedd, node = party.ends
        yield from _with_supports(Party("schedd", schedd))
        yield from _with_supports(Party("startd", node))
    elif party.name and party.type not in ("pool", "user", "job", "healer"):
        yield from (Party("host", party.machine), Party("master", party.machine))
    if party.type == "slot":
        yield Party("startd", party.node)
    yield party


def _may_explain(cause: Finding, symptom: Finding) -> bool:
    """A guess explains nothing that is proven, and noise nothing that a person should hear of."""
    weaker = (cause.lead and not symptom.lead) or (cause.quiet and not symptom.quiet)
    return not weaker and _depth(cause) < _depth(symptom)


def _traits(finding: Finding) -> Traits:
    return declared()[finding.kind]


def _depth(finding: Finding) -> int:
    traits = _traits(finding)
    return traits.depth_of(finding) or traits.depth
