"""Which of the pool's findings is the reason that one job, or one slot, waits."""

from collections.abc import Sequence

from healer.analysis.waits.waiting import Standing, Verdict
from healer.explain.fit import Fitting
from healer.model.ad import Ad, host_in
from healer.model.findings import Finding, Kind, Party
from healer.model.snapshot import Shape

_ON_A_NODE = (
    *(Kind.DAEMON_DOWN, Kind.BAD_ADDRESS, Kind.CLAIM_REFUSED, Kind.MATCH_CYCLING),
    *(Kind.BLACK_HOLE, Kind.DAEMON_RESTARTING),
)
_ON_A_SCHEDD = (Kind.SPLIT_POOL, Kind.BAD_ADDRESS, Kind.SCHEDD_UNRESPONSIVE, Kind.AUTH_DENIED)
# These do not say why a slot is unused.
_NO_REASON = (Kind.IDLE_WITH_MATCHES, Kind.OUT_OF_SERVICE, Kind.CUSTOM, Kind.JOBS_DISCONNECTING)
_HOLDING_SLOTS = (Kind.CLAIMED_IDLE, Kind.TRANSFER_STALLED, Kind.MATCH_CYCLING)


def fault_behind(
    findings: Sequence[Finding], shape: Shape, slots: Sequence[Ad], verdict: Verdict
) -> Finding | None:
    """`slots` are those that fit the job now, or else those that would once they are empty."""
    schedd, machines = Party("schedd", shape.schedd), {slot.node for slot in slots}

    def explains(finding: Finding) -> bool:
        if verdict.standing is Standing.NO_FIT:
            return finding.kind in _HOLDING_SLOTS and bool(machines & _machines(finding))
        if verdict.code == "curbed":
            return finding.kind is Kind.TRANSFER_STALLED and schedd in finding.affected
        if finding.kind in _ON_A_NODE and finding.subject.type in ("startd", "slot", "host"):
            # While a sound node fits too, a job that is not yet overdue may well start there.
            hit = machines & _machines(finding)
            return bool(hit) and (hit == machines or verdict.standing is Standing.STUCK)
        if finding.subject == schedd:
            return finding.kind in (*_ON_A_SCHEDD, *_ON_A_NODE)
        return finding.kind is Kind.NEGOTIATOR_STALLED

    for finding in findings:
        told = finding.with_symptoms
        folded = any(f.kind is Kind.IDLE_WITH_MATCHES and f.subject == schedd for f in told[1:])
        if any(map(explains, told)) or (folded and verdict.standing is Standing.STUCK):
            return finding
    return None


def failed_check(findings: Sequence[Finding], fit: Fitting) -> Finding | None:
    """One of healer's own checks keeps the job off the slot that comes nearest to fitting it."""
    if fit.emptied or not fit.mismatch or "HealerKeepsOff" not in fit.mismatch.text:
        return None
    told = (each for finding in findings for each in finding.with_symptoms)
    checks = (each for each in told if each.cause.startswith("check-"))
    return next((c for c in checks if c.subject.machine == host_in(fit.mismatch.slot)), None)


def fault_on(findings: Sequence[Finding], slot: Ad) -> Finding | None:
    """The finding that names this slot or its node."""
    for finding in findings:
        for told in finding.with_symptoms:
            named = Party("slot", slot.name) in told.parties
            node = told.subject.type in ("startd", "host") and told.subject.name in (
                slot.node,
                slot.machine,
            )
            if told.kind not in _NO_REASON and (named or node):
                return finding
    return None


def _machines(finding: Finding) -> set[str]:
    return {p.node for p in finding.parties if p.type in ("startd", "slot", "host")}
