"""Snapshot -> Situation: only what decisions depend on, so that a pass can be recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.analysis import canaries, node_checks
from healer.analysis.waits.visitors import visiting
from healer.analysis.withheld import all_withheld, withheld
from healer.model.ad import Ad, host_in
from healer.model.fences import PUBLISHED
from healer.model.findings import Finding, Kind, Party
from healer.model.history import History, Hold
from healer.model.situation import Host, Situation, same_startd
from healer.model.snapshot import Snapshot
from healer.model.words import is_typed_as

_OF_A_SCHEDD = ("HealerFenceDelay", "Name", "MyAddress", "MyCurrentTime", "LastHeardFrom")


def is_quarantined(slot: Ad) -> bool:
    return withheld(slot) == "quarantined"


def slots_of(party: Party, snapshot: Snapshot) -> list[Ad]:
    """The present slots of the startd that a party is or belongs to, the dynamic ones last."""
    return [slot for slot in snapshot.machines.get(party.machine, ()) if same_startd(party, slot)]


def is_silent(slots: Sequence[Ad], snapshot: Snapshot) -> bool:
    """A startd has missed two updates, so its ads may be all that is left of it."""
    due = snapshot.time - 2 * snapshot.interval("UPDATE_INTERVAL") - 5
    return all(0 < slot.count("LastHeardFrom") < due for slot in slots)


def situation_of(
    base: Situation, snapshot: Snapshot, findings: Sequence[Finding], history: History
) -> Situation:
    """`base` has the mode and the limits."""
    findings = (*findings, *_held(findings, snapshot, history))
    negotiators = tuple(Party("negotiator", ad.name, ad) for ad in snapshot.negotiators)
    parties = [party for finding in findings for party in (finding.subject, *finding.targets)]
    tests_leads = base.limits.canary_schedd and any(map(canaries.could_settle, findings))
    controls = canaries.other_nodes(snapshot, {p.node for p in parties}) if tests_leads else []
    parties += [*controls, *negotiators, *(hold.target for hold in history.standing)]
    parties += [incident.finding.subject for incident in history.incidents.values()]
    fenced = [node for hold in history.fences for node in hold.nodes]
    fenced += [node for finding in findings if finding.scope for node in finding.scope.nodes]
    held = {slot.node for hold in history.closures for slot in slots_of(hold.target, snapshot)[:1]}
    closed = {snapshot.slot[name].node for name in snapshot.view(all_withheld)}
    flagged = {node for node in closed if is_quarantined(snapshot.nodes[node][0])}
    # The mark of a node that has gone must not keep another from being closed.
    gone = {node for node in flagged | held if is_silent(snapshot.nodes[node], snapshot)}
    down = {f.subject.machine for f in findings if f.kind is Kind.DAEMON_DOWN}
    out = held | flagged | {slot.node for m in down for slot in snapshot.machines.get(m, ())}
    out |= {node for node in closed if not any(map(serves, snapshot.nodes[node]))}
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
        quarantined=frozenset((held | flagged) - gone),
        collector=next(iter(snapshot.answering), ""),
        jobs_wait=any(queue.idle for queue in snapshot.queues.values()),
        negotiators=negotiators,
        schedds=tuple(_own_schedds(snapshot)),
        canary_schedd=canary_schedd(snapshot, base.limits.canary_schedd),
        control_nodes=tuple(controls),
        hosts=_hosts({*(party.machine for party in parties), *map(host_in, fenced)}, snapshot),
    )


def _own_schedds(snapshot: Snapshot) -> Iterator[Party]:
    visitors = snapshot.once(visiting)
    for ad in (ad for ad in snapshot.schedds if ad.label not in visitors):
        slim = Ad({name: ad[name] for name in _OF_A_SCHEDD if name in ad})
        yield Party("schedd", ad.label, Ad(slim | ({PUBLISHED: ""} if PUBLISHED in ad else {})))


def canary_schedd(snapshot: Snapshot, typed: str) -> Party | None:
    named = (ad for ad in snapshot.schedds if typed and is_typed_as(ad.name, typed))
    return next((Party.daemon("schedd", ad) for ad in named if ad.label in snapshot.queues), None)


def serves(slot: Ad) -> bool:
    """It takes jobs, now or when its owner has left."""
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
    present = {finding.key for finding in findings}
    on_record = {incident.id: incident.finding for incident in history.incidents.values()}
    for hold in history.closures:
        finding = on_record.get(hold.incident) or _from_hold(hold)
        if finding and finding.key not in present:
            present.add(finding.key)
            subject = finding.subject
            slots = slots_of(subject, snapshot) or [subject.ad]
            yield replace(finding, subject=replace(subject, ad=slots[0]), symptoms=())


def _from_hold(hold: Hold) -> Finding | None:
    """After the state was lost. The test job and the notices need a finding to follow."""
    kind, _, cause = (hold.fault or "black-hole/jobs-fail" * bool(hold.probation)).partition("/")
    if kind not in list(Kind) or hold.ordered_by:
        return None
    summary = "healer has closed this node. Its record of the evidence was lost."
    advice = (
        "`healer audit` may still have the evidence. healer will let one job run there, to see "
        "whether the problem is over."
    )
    return Finding(Kind(kind), cause, hold.target, hold.time, summary, advice, ())


def _hosts(machines: set[str], snapshot: Snapshot) -> dict[str, Host]:
    daemons = defaultdict(list)
    for kind in ("master", "schedd", "negotiator", "collector"):
        for ad in snapshot.daemons(kind):
            if ad.machine in machines:
                daemons[ad.machine].append(Party.daemon(kind, ad))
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
        first_slots = {slot.node: slot for slot in reversed(slots)}
        startds = [Party.daemon("startd", slot) for slot in first_slots.values()]
        idle = tuple(node for node in first_slots if not any(map(is_claimed, snapshot.nodes[node])))
        local = machine.lower() == snapshot.host.lower()
        takes_jobs = any(serves(slot) and not _is_closed_by_a_check(slot) for slot in slots)
        hosts[machine] = Host((*daemons[machine], *startds), busy, local, idle, takes_jobs)
    return hosts


def _is_closed_by_a_check(slot: Ad) -> bool:
    """To every job. A busy slot's START is left as it is, so there the check alone tells."""
    for_all = [check for check in node_checks.failed(slot) if not check.needs]
    if is_claimed(slot) and not slot.flag("PartitionableSlot"):
        return any(check.kind == "scratch" for check in for_all)
    return bool(for_all) and slot.get("Start") is False


def is_claimed(slot: Ad) -> bool:
    """It, or a slot carved from it, has a claim and so may have a starter."""
    return (
        slot.get("State") in ("Claimed", "Preempting", "Backfill")
        or slot.get("Activity") not in ("Idle", "Benchmarking")
        or bool(slot.count("NumDynamicSlots") or slot.count("NumCODClaims"))
    )
