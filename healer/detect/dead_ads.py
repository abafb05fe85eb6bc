"""A startd that is killed leaves its ads behind, and they are matched until they expire.

Whatever killed it is told elsewhere, or is nobody's fault. This quiet finding exists so that
`forget-ad` can end the waste, and is made only where healer has been given the right for that.
"""

from collections.abc import Iterator

from healer.analysis import ports
from healer.analysis.recurrence import after, cite, grouped, occasions
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, span
from healer.parties.pace import heard_ago
from healer.parties.thresholds import LOST_MATCH_CYCLES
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
        if is_gone and ports.state_of(snapshot, master) is not ports.Port.SLOW:
            silence = f"Last heard from {slot.name} {span(heard_ago(snapshot, slot))} ago"
            yield Finding(
                Kind.MATCH_CYCLING,
                CAUSE,
                startd,
                matches[0].time,
                f"The startd is gone or hangs, and its ad has been matched in vain in "
                f"{amount(occasions(matches), 'cycle')}.",
                "The ad expires by itself after CLASSAD_LIFETIME.",
                (Evidence("collector", silence), *cite(matches)),
                quiet=True,
            )


def _right(snapshot: Snapshot) -> Probe:
    return Probe(Ask.RIGHT, snapshot.answering[0], names=(RIGHT,))


def _matched_in_silence(snapshot: Snapshot) -> dict[str, list[LogEvent]]:
    """Nodes with no claim, and their matches since their last update."""
    matches = snapshot.happened(Event.MATCHED) if snapshot.answering else ()
    by_slot, suspects = grouped(matches, lambda match: match.fields.get("slot", "")), {}
    for name in sorted(by_slot.keys() & snapshot.slot.keys()):
        if len(by_slot[name]) < LOST_MATCH_CYCLES:
            continue
        slots = snapshot.nodes[node := snapshot.slot[name].node]
        in_vain = after(by_slot[name], max(slot.count("LastHeardFrom") for slot in slots) + 1)
        if occasions(in_vain) >= LOST_MATCH_CYCLES and all(
            s.text("State") == "Unclaimed" for s in slots
        ):
            suspects[node] = list(in_vain)
    return dict(list(suspects.items())[:_NODES_A_PASS])
