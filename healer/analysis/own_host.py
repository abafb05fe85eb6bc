"""What may still be said of other hosts while healer's own reaches none of them.

`observe/controls.py` finds that out. A connection that fails is then no evidence against the
daemon at its other end, whether healer made it or a daemon beside healer did.
"""

from collections.abc import Iterator, Sequence

from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.probes import Failure
from healer.model.snapshot import Snapshot
from healer.parties.pace import heard_ago

_MISSED_UPDATES = 2
_LATE = 30  # seconds

# The findings that rest on connections which fail.
_NO_ANSWER = {
    Kind.SCHEDD_UNRESPONSIVE: ("hung", "unreachable", "unknown"),
    Kind.BAD_ADDRESS: ("unreachable",),
    Kind.DAEMON_DOWN: ("silent",),
    Kind.NEGOTIATOR_STALLED: ("hung", "absent"),
    Kind.MATCH_CYCLING: ("unreachable", "dead-ad"),
}


def reports(snapshot: Snapshot, ad: Ad) -> bool:
    """Whether this daemon has missed no update to the collector."""
    return heard_ago(snapshot, ad) <= _update_period(snapshot) * 1.5 + 2


def _update_period(snapshot: Snapshot) -> float:
    knobs = ("UPDATE_INTERVAL", "MASTER_UPDATE_INTERVAL", "SCHEDD_INTERVAL")
    return max(map(snapshot.interval, knobs))


def without_misplaced_blame(findings: Sequence[Finding], snapshot: Snapshot) -> Iterator[Finding]:
    """If this host's daemons fail as healer does, the pool is stuck, and one finding says so."""
    unread = next((u for u in snapshot.unread if u.source == f"host:{snapshot.host}"), None)
    if unread is None or unread.reason is Failure.DENIED:
        yield from findings
        return
    others = [ad for ad in snapshot.masters if ad.machine != snapshot.host]
    some_report = any(reports(snapshot, ad) for ad in others)
    witnessed = []
    for finding in findings:
        subject = finding.subject
        local = subject.machine == snapshot.host and finding.kind is not Kind.MATCH_CYCLING
        # To fall silent while others report is evidence of another sort.
        silent = (
            some_report and finding.kind is not Kind.MATCH_CYCLING and _quiet(snapshot, subject)
        )
        if local or silent or finding.cause not in _NO_ANSWER.get(finding.kind, ()):
            yield finding
        elif any(event.host == snapshot.host for event in finding.timeline):
            witnessed.append(finding)
    if witnessed:
        yield _finding(snapshot, witnessed, Evidence(unread.source, unread.text))


def _quiet(snapshot: Snapshot, daemon: Party) -> bool:
    """Its silence is all the evidence there is, and a busy daemon can be late with one update."""
    overdue = heard_ago(snapshot, daemon.ad) > _MISSED_UPDATES * _update_period(snapshot) + _LATE
    return not daemon.ad.address or overdue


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
