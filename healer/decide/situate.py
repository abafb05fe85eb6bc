"""Cutting a snapshot down to what decisions depend on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.detect.clues.withheld import all_withheld, withheld
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind, Party
from healer.model.history import History
from healer.model.situation import Host, Situation
from healer.model.snapshot import Snapshot


def is_quarantined(slot: Ad) -> bool:
    return withheld(slot) == "quarantined"


def situate(
    base: Situation, snapshot: Snapshot, findings: Sequence[Finding], history: History
) -> Situation:
    """`base` has the mode and the limits."""
    findings = (*findings, *_held(findings, snapshot, history))
    negotiators = tuple(Party("negotiator", ad.name, ad) for ad in snapshot.negotiators)
    parties = [party for finding in findings for party in (finding.subject, *finding.targets)]
    parties += [*negotiators, *(hold.target for hold in history.standing)]
    parties += [incident.finding.subject for incident in history.incidents.values()]
    held = {hold.target.name for hold in history.standing if hold.action == "quarantine"}
    closed = {snapshot.slot[name].node for name in snapshot.view(all_withheld)}
    flagged = {machine for machine in closed if is_quarantined(snapshot.nodes[machine][0])}
    out = held | flagged | {f.subject.machine for f in findings if f.kind is Kind.DAEMON_DOWN}
    out |= {machine for machine in closed if not any(map(_serves, snapshot.nodes[machine]))}
    return replace(
        base,
        time=snapshot.time,
        findings=findings,
        history=history,
        pool=snapshot.pool,
        unread=frozenset(unread.source for unread in snapshot.unread),
        awaited=frozenset(_awaited(snapshot, history)),
        doubts=snapshot.doubts,
        nodes=len(snapshot.nodes),
        serving=len(snapshot.nodes.keys() - out),
        quarantined=frozenset(held | flagged),
        negotiators=negotiators,
        hosts=_hosts({party.machine for party in parties}, snapshot),
    )


def _serves(slot: Ad) -> bool:
    return not slot.flag("DynamicSlot") and withheld(slot) in ("", "owner")


def _awaited(snapshot: Snapshot, history: History) -> set[str]:
    """The incidents with a host that has yet to report to a collector that has restarted. Masters
    come last, minutes after the pool looks whole."""
    age = snapshot.collector_age
    if age is None or age > 1.1 * snapshot.interval("MASTER_UPDATE_INTERVAL"):
        return set()
    return {
        incident.id
        for incident in history.incidents.values()
        if incident.opened < snapshot.time - age
        for party in (incident.finding.subject, *incident.finding.targets)
        if party.machine not in snapshot.master
    }


def _held(findings: Sequence[Finding], snapshot: Snapshot, history: History) -> Iterator[Finding]:
    """A quarantined node shows no fault, because it gets no jobs; it is no more mended for that."""
    held = {hold.incident for hold in history.standing if hold.action == "quarantine"}
    present = {finding.key for finding in findings}
    for key, incident in history.incidents.items():
        if incident.id in held and key not in present:
            subject = incident.finding.subject
            slots = snapshot.nodes.get(subject.name, [subject.ad])
            yield replace(incident.finding, subject=replace(subject, ad=slots[0]), symptoms=())


def _hosts(machines: set[str], snapshot: Snapshot) -> dict[str, Host]:
    daemons = defaultdict(list)
    for kind in ("master", "schedd", "negotiator", "collector"):
        for ad in snapshot.daemons(kind):
            if ad.machine in machines:
                daemons[ad.machine].append(Party(kind, ad.name, ad))
    hosts = {}
    for machine in machines:
        slots = snapshot.machines.get(machine, [])
        busy = any(map(is_claimed, slots)) or any(
            queue.running
            if (queue := snapshot.queues.get(d.name))
            else d.ad.count("ShadowsRunning")
            for d in daemons[machine]
            if d.type == "schedd"
        )
        startd = [Party("startd", machine, slot) for slot in slots[:1]]
        local = machine.lower() == snapshot.host.lower()
        hosts[machine] = Host((*daemons[machine], *startd), busy, local)
    return hosts


def is_claimed(slot: Ad) -> bool:
    """It, or a slot carved from it, has a claim and so may have a starter."""
    return (
        slot.get("State") in ("Claimed", "Preempting", "Backfill")
        or slot.get("Activity") not in ("Idle", "Benchmarking")
        or bool(slot.count("NumDynamicSlots") or slot.count("NumCODClaims"))
    )
