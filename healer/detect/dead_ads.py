"""A startd that is killed leaves its ads behind, and they are matched until they expire.

Whatever killed it is told elsewhere, or is nobody's fault. This quiet finding exists so that
`forget-ad` can end the waste, and is made only where healer has been given the right for that.
"""

from collections.abc import Iterator
from itertools import islice

from healer.analysis import ports
from healer.analysis.matches.log import Matches
from healer.analysis.recurrence import cite, occasions
from healer.model.ad import Ad
from healer.model.events import LogEvent
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, span
from healer.parties.pace import heard_ago
from healer.parties.timeline import Timeline

CAUSE, RIGHT = "dead-ad", "ADVERTISE_STARTD"
_NODES_A_PASS = 20


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    for node in _matched_in_silence(snapshot):
        yield _right(snapshot)
        if not (slot := snapshot.nodes[node][0]).foreign:
            yield Probe(Ask.PING, slot.address)


def detect_live(snapshot: Snapshot) -> Iterator[Finding]:
    if not snapshot.answering or not snapshot.record(_right(snapshot)).flag("Granted"):
        return
    timeline = snapshot.once(Timeline)
    for node, matches in _matched_in_silence(snapshot).items():
        slot = snapshot.nodes[node][0]
        # A foreign node cannot be asked, and a schedd may drop its matches with a live one.
        startd, master = Party("startd", node, slot), snapshot.master.get(slot.machine, Ad())
        is_gone = timeline.is_late(startd) if slot.foreign else timeline.answers(startd) is False
        if is_gone and not ports.is_slow(snapshot, master):
            silence = f"Last heard from {slot.name} {span(heard_ago(snapshot, slot))} ago"
            yield Finding(
                Kind.MATCH_CYCLING,
                CAUSE,
                startd,
                matches[0].time,
                "The startd is gone or hangs, but its old ad is still in the collector. Jobs "
                "were matched to it, and did not start, in "
                f"{amount(occasions(matches), 'cycle')}.",
                f"On {slot.machine}, run `condor_who -quick` to see whether HTCondor runs. The "
                "old ad expires by itself after CLASSAD_LIFETIME.",
                (Evidence("collector", silence), *cite(matches)),
                quiet=True,
            )


def _right(snapshot: Snapshot) -> Probe:
    return Probe(Ask.RIGHT, snapshot.answering[0], names=(RIGHT,))


def _matched_in_silence(snapshot: Snapshot) -> dict[str, list[LogEvent]]:
    """Nodes with no claim, and their matches since their last update."""
    silent = snapshot.once(Matches).in_silence if snapshot.answering else {}
    free = (n for n in silent if all(ad.text("State") == "Unclaimed" for ad in snapshot.nodes[n]))
    return {node: silent[node] for node in islice(free, _NODES_A_PASS)}
