"""What may still be said of other hosts while healer's own reaches none of them.

`observe/controls.py` finds that out. A connection that fails is then no evidence against the
daemon at its other end, whether healer made it or a daemon beside healer did.
"""

from collections.abc import Iterator, Sequence

from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.probes import Failure
from healer.model.snapshot import Snapshot
from healer.parties.pace import heard_ago, is_overdue, overdue_after, update_period
from healer.parties.thresholds import NOT_REPORTING_UPDATES, STEP_SECONDS

# The findings that rest on connections which fail.
_NO_ANSWER = {
    Kind.SCHEDD_UNRESPONSIVE: ("hung", "unreachable", "unknown"),
    Kind.BAD_ADDRESS: ("unreachable",),
    Kind.DAEMON_DOWN: ("silent",),
    Kind.NEGOTIATOR_STALLED: ("hung", "absent"),
    Kind.MATCH_CYCLING: ("unreachable", "dead-ad"),
}


def without_misplaced_blame(findings: Sequence[Finding], snapshot: Snapshot) -> Iterator[Finding]:
    """If this host's daemons fail as healer does, the pool is stuck, and one finding says so."""
    here = snapshot.host
    unread = next((each for each in snapshot.unread if each.source == f"host:{here}"), None)
    if unread is None or unread.reason is Failure.DENIED:
        yield from findings
        return
    others = (ad for ad in snapshot.masters if ad.machine != here)
    some_report = not all(is_overdue(snapshot, ad, "master") for ad in others)
    witnessed = []
    for finding in findings:
        # To fall silent while others report is evidence of another sort.
        silent = some_report and _has_long_been_silent(snapshot, finding.subject.ad)
        stands = finding.kind is not Kind.MATCH_CYCLING and (
            finding.subject.machine == here or silent
        )
        if stands or finding.cause not in _NO_ANSWER.get(finding.kind, ()):
            yield finding
        elif any(event.host == here for event in finding.timeline):
            witnessed.append(finding)
    if witnessed:
        yield _finding(snapshot, witnessed, Evidence(unread.source, unread.text))


def _has_long_been_silent(snapshot: Snapshot, ad: Ad) -> bool:
    period = max(update_period(snapshot, ad, kind) for kind in ("startd", "schedd", "master"))
    allowed = overdue_after(period, NOT_REPORTING_UPDATES)
    return not ad.address or heard_ago(snapshot, ad) > allowed + STEP_SECONDS


def _finding(snapshot: Snapshot, witnessed: Sequence[Finding], tried: Evidence) -> Finding:
    here, first = snapshot.host, min(witnessed, key=lambda finding: finding.since)
    last = first.timeline[-1]
    return Finding(
        Kind.SPLIT_POOL,
        "cut-off",
        Party("host", here, Ad(Machine=here)),
        first.since,
        f"Neither healer nor HTCondor on {here} can connect to any other host, so jobs do not "
        "start. The other hosts are not to blame.",
        f"On {here}, check the outbound firewall rules (`nft list ruleset`), the routes, the name "
        "service, and whether ports or descriptors have run out.",
        (tried, Evidence(last.source, last.text)),
        affected=tuple(dict.fromkeys(party for each in witnessed for party in each.affected)),
        timeline=first.timeline,
    )
