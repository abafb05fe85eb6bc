"""Why a node's matches bring no claim, by its own answers and by the errors of the claims on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from healer.analysis.access import denies_all, deny_rule
from healer.analysis.directory import Directory
from healer.analysis.matches.log import Loss, Matches
from healer.analysis.matches.verdicts import Verdicts
from healer.analysis.recurrence import grouped, lately
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Memo, Party
from healer.model.memory import Remembered
from healer.model.snapshot import Snapshot
from healer.model.words import amount
from healer.parties.pace import cycle_period
from healer.parties.thresholds import LOST_MATCH_CYCLES
from healer.parties.timeline import Timeline

DECIDED = Remembered("match-cycling.decided", dict[str, str])  # by node, the cause that it showed
REFUSALS = (Event.CLAIM_REFUSED, Event.CLAIM_NOT_ACCEPTED)
_NO_CONNECTION = ("secman:2003", "secman:2004", "cedar:6001", "failed to connect", "timed out")


@dataclass(frozen=True)
class Cause:
    code: str
    is_own: bool = False  # it lies in the node, whichever schedd asks
    lines: Sequence[LogEvent] = ()
    evidence: tuple[Evidence, ...] = ()

    @property
    def names_the_party(self) -> bool:
        """No other path has to be compared to know whose fault it is."""
        return self.code in ("late-claim", "refused") or (self.code == "denied" and self.is_own)


def refused_claims(startd: Ad) -> float:
    """The recent ones, by its own counters."""
    unanswered = startd.count("RecentClaimRequests") - startd.count("RecentJobStarts")
    return max(startd.count("RecentNewDSlotNotMatch"), unanswered)


def cause_at(snapshot: Snapshot, node: Party, losses: Sequence[Loss]) -> Cause:
    cause = _shown_by(snapshot, node, losses) or _backlog(snapshot, node, losses)
    if cause is None:
        # Between the reconfig that cures it and the next match, the knobs no longer show why.
        before, reconfig = DECIDED.recall(snapshot), node.ad.moment("DaemonLastReconfigTime") or 0
        is_known = node.name in before and lately(snapshot, reconfig, cycle_period(snapshot))
        code = "unreachable" if _is_unanswered(snapshot, node, losses) else "unknown"
        cause = Cause(before[node.name], True) if is_known else Cause(code)
    # A foreign node cannot be asked, so only another access point's claim would clear it.
    return replace(cause, is_own=True) if node.ad.foreign else cause


def memo(causes: Mapping[str, Cause]) -> Memo:
    shown = {node: cause.code for node, cause in causes.items() if cause.is_own and not cause.lines}
    return DECIDED.keep({node: code for node, code in shown.items() if code != "refused"})


def _shown_by(snapshot: Snapshot, node: Party, losses: Sequence[Loss]) -> Cause | None:
    since, rule = min(loss.since for loss in losses), deny_rule(snapshot, node, "DAEMON")
    if denials := [e for e in snapshot.once(_denials).get(node, ()) if e.time >= since - 1]:
        by_rule = any("policy denies" in line.text or "DENY" in line.text for line in denials)
        return Cause("denied", by_rule, denials, rule)
    if snapshot.once(Timeline).answers(node) is False:
        text = f"healer gets no answer at {node.ad.address} either"
        return Cause("unreachable", True, evidence=(Evidence(f"startd:{node.name}", text),))
    reasons = " ".join(e.fields.get("reason", "").lower() for loss in losses for e in loss.lines)
    if any(sign in reasons for sign in _NO_CONNECTION):
        return Cause("unreachable")
    if "denied" in reasons or "authenticate:" in reasons:
        return Cause("denied")
    refuses = refused_claims(node.ad) >= LOST_MATCH_CYCLES or node.name in snapshot.once(_refusing)
    # Where healer reads the StartLog, that would show a denial by a rule which names only some.
    if denies_all(rule) or (rule and not refuses and node.name != snapshot.host):
        return Cause("denied", True, evidence=rule)
    return Cause("refused", True) if refuses else None


def _backlog(snapshot: Snapshot, node: Party, losses: Sequence[Loss]) -> Cause | None:
    """A schedd with claims yet to send is late, unless it claims all nodes but this one."""
    schedds = {schedd for loss in losses for schedd in loss.schedds}
    for schedd in sorted(schedds, key=lambda schedd: schedd.name):
        queued = schedd.ad.count("NumPendingClaimsInQueue")
        if queued and not snapshot.once(Verdicts).is_passed_by(node.name):
            text = f"{amount(queued, 'claim')} not yet sent (NumPendingClaimsInQueue)"
            return Cause("late-claim", evidence=(Evidence(f"schedd:{schedd.name}", text),))
    return None


def _is_unanswered(snapshot: Snapshot, node: Party, losses: Sequence[Loss]) -> bool:
    """A schedd has long been waiting for the node's answer to a claim request."""
    paths = snapshot.once(Verdicts).paths
    tried = (paths.get((schedd, node.name)) for loss in losses for schedd in loss.schedds)
    return any(path and path.is_unanswered for path in tried)


def _denials(snapshot: Snapshot) -> dict[Party, list[LogEvent]]:
    directory, lines = snapshot.once(Directory), snapshot.happened(Event.DENIED)
    of_claims = (line for line in lines if line.fields.get("command") == "REQUEST_CLAIM")
    return grouped(of_claims, lambda line: Party("startd", directory.writer(line, "startd").name))


def _refusing(snapshot: Snapshot) -> set[str]:
    period = cycle_period(snapshot)
    recent = (line for line in snapshot.happened(*REFUSALS) if lately(snapshot, line.time, period))
    return set(map(snapshot.once(Matches).node_of, recent))
