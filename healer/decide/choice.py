"""Which policy governs a target, and whether its state has lasted long enough to be a finding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from healer import expressions
from healer.model.findings import Finding, Kind, Party, Severity
from healer.model.policies import Policy


@dataclass(frozen=True, slots=True)
class Case:
    """A finding that is old enough, and the policy of each of its targets."""

    finding: Finding
    targets: tuple[tuple[Party, Policy | None], ...]


def choose(policies: Sequence[Policy], finding: Finding, party: Party, now: float) -> Policy | None:
    """A `where` beats none, then a `cause` beats none, then the later wins.

    A disabled policy without `where` is still chosen, so that switching one off never hands its
    targets to a more general one.
    """

    def selects(policy: Policy) -> bool:
        if policy.kind is not finding.kind or policy.cause not in (None, finding.cause):
            return False
        if policy.kind is Kind.CUSTOM:  # the collector has judged its `where`, on the whole ad
            return policy.enabled and policy.name == finding.cause
        if policy.where is None:
            return True
        return policy.enabled and expressions.evaluate(policy.where, party.ad, now) is True

    return max(
        filter(selects, reversed(policies)),
        key=lambda policy: (policy.where is not None, policy.cause is not None),
        default=None,
    )


def _ripe(
    finding: Finding, policies: Sequence[Policy], now: float, *, waived: bool
) -> Iterator[tuple[Party, Policy | None]]:
    # A cause is old enough as soon as one of its symptoms would have been reported.
    waived = waived or finding.corroborated
    waived = waived or any(
        any(_ripe(symptom, policies, now, waived=False)) for symptom in finding.symptoms
    )
    relevant = [policy for policy in policies if policy.kind is finding.kind]
    for party in finding.targets or (finding.subject,):
        policy = choose(relevant, finding, party, now)
        since = finding.since if party.since is None else party.since
        if waived or max(0, now - since) >= (policy.lasting if policy else 0):
            yield party, policy


def _graded(
    finding: Finding, chosen: Iterable[Policy | None], policies: Sequence[Policy], now: float
) -> Finding:
    """With the gravest severity of its policies, and of the symptoms that it is told in place of.

    What is not proven wakes nobody: a lead is a warning at most, and possible noise is only info.
    """
    symptoms = tuple(
        _graded(symptom, (p for _, p in _ripe(symptom, policies, now, waived=True)), policies, now)
        for symptom in finding.symptoms
    )
    own = (policy.severity if policy else Severity.WARNING for policy in chosen)
    severity = Severity.gravest((*own, *(symptom.severity for symptom in symptoms)))
    if finding.quiet:
        severity = Severity.INFO
    elif finding.lead and severity is Severity.CRITICAL:
        severity = Severity.WARNING
    elif not finding.lead and severity is Severity.WARNING and finding.stops_a_schedd:
        severity = Severity.CRITICAL
    return replace(finding, severity=severity, symptoms=symptoms)


def cases(
    findings: Sequence[Finding],
    policies: Sequence[Policy],
    now: float,
    waived: frozenset[str] = frozenset(),
) -> list[Case]:
    """`waived`: the keys of findings that need not wait for `for`."""
    result = []
    for finding in findings:
        targets = tuple(_ripe(finding, policies, now, waived=finding.key in waived))
        if not targets:
            continue
        if young := set(finding.targets) - {party for party, _ in targets}:
            finding = replace(
                finding,
                targets=tuple(party for party, _ in targets),
                affected=tuple(party for party in finding.affected if party not in young),
            )
        finding = _graded(finding, (policy for _, policy in targets), policies, now)
        result.append(Case(finding, targets))
    # Where a budget cannot cover all, the oldest goes first.
    return sorted(result, key=lambda case: (case.finding.lead, case.finding.since))
