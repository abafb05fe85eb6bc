"""Foreign nodes come and go. One that is killed leaves its ads behind, and that is nobody's fault.

Until those ads expire the negotiator goes on matching jobs to them, which looks like a firewall or
a stuck queue. Nobody here could mend it, so such findings become a note.
"""

from collections.abc import Collection, Iterable, Iterator

from healer.analysis.lost_hosts import pack, unpack
from healer.analysis.withheld import is_glidein
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind, Memo, Note, Party
from healer.model.memory import Remembered
from healer.model.snapshot import Snapshot
from healer.model.words import some, span
from healer.parties.pace import heard_ago, is_overdue
from healer.parties.thresholds import NOT_REPORTING_UPDATES

MASTERS = "foreign-masters"
_MASTERS = Remembered(MASTERS, str)  # the packed addresses of those that only their slots give away
_WASTED_MATCHES = (Kind.MATCH_CYCLING, Kind.IDLE_WITH_MATCHES)


def detect_live(snapshot: Snapshot) -> Iterator[Memo]:
    if unmarked := [ad.address for ad in snapshot.masters if ad.foreign and not is_glidein(ad)]:
        yield _MASTERS.keep(pack(unmarked))


def known_masters(snapshot: Snapshot) -> Collection[str]:
    """The addresses of the masters that the last pass knew to be foreign."""
    return unpack(_MASTERS.recall(snapshot))


def without_departed(findings: Iterable[Finding], snapshot: Snapshot) -> Iterator[Finding | Note]:
    """These findings, with a note in place of each that concerns dead foreign slots alone."""
    for finding in findings:
        slots = [party.ad for party in finding.affected if party.type == "slot"]
        if slots and all(_has_departed(slot, finding, snapshot) for slot in slots):
            yield _note(slots, snapshot)
        else:
            yield finding


def _has_departed(slot: Ad, finding: Finding, snapshot: Snapshot) -> bool:
    if not slot.foreign or finding.cause == "no-negotiation" or finding.kind is Kind.CUSTOM:
        return False
    if is_overdue(snapshot, slot, "startd", NOT_REPORTING_UPDATES):
        return True
    # Its next update is not due yet, and will show whether it lives.
    return finding.kind in _WASTED_MATCHES and slot.count("LastHeardFrom") <= finding.since + 1


def _note(slots: list[Ad], snapshot: Snapshot) -> Note:
    nodes = sorted({slot.node for slot in slots})
    silent = span(min(heard_ago(snapshot, slot) for slot in slots))
    return Note(
        "foreign-gone",
        Party("startd", nodes[0]),
        f"{some(nodes)}: no update for {silent}. These are not the pool's own nodes, and this "
        "is normal for a glidein whose batch job was killed. Jobs may be matched there, and not "
        "start, until the ads expire (CLASSAD_LIFETIME).",
    )
