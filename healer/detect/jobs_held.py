"""Jobs are held through the fault of a node, an access point or a service.

On a live pool the outcomes say which fault, and `release-jobs` can free its victims. In saved files
the catalogue's entry for the hold's reason does. All other holds are summed up in a few notes.
"""

from collections.abc import Iterator, Sequence

from healer.analysis import tallies, victims
from healer.analysis.blame import jobs_in
from healer.analysis.recurrence import grouped
from healer.analysis.shared_faults import SharedFault, SharedFaults
from healer.analysis.tallies import commonest_reason
from healer.analysis.victims import Damage
from healer.detect.kinds import Traits
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind, Note, Party
from healer.model.outcomes import Outcome
from healer.model.probes import Probe
from healer.model.scope import Scope
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some

_GROUPS_TOLD = 3
_SPOOLING = 16  # the hold of a job whose input is on its way
_LOOK_AT = {
    "startd": "",
    "schedd": "Check the disks and the network of that access point; its ShadowLog has more. ",
    "service": "Check that this server is up, and that the nodes can reach it. ",
    "path": "Check the firewall between these two. ",
}


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return victims.probes(snapshot)


def detect(snapshot: Snapshot) -> Iterator[Finding | Note]:
    damages = list(victims.damages(snapshot))
    for damage in damages:
        for ran, held in grouped(damage.held, lambda attempt: attempt.ran).items():
            yield _of_victims(snapshot, damage, held, ran=ran)
    told = {damage.subject for damage in damages}
    for fault in snapshot.once(SharedFaults).found:
        if fault.holds_jobs and fault.goes_on(snapshot.time) and fault.subject not in told:
            yield _of_fault(fault)
    yield from _other_holds(snapshot, [each for damage in damages for each in damage.held])


def _of_victims(
    snapshot: Snapshot, damage: Damage, held: Sequence[Outcome], *, ran: bool
) -> Finding:
    by_schedd = grouped(held, lambda attempt: attempt.schedd)
    targets = tuple(
        Party(
            "schedd",
            name,
            Ad(
                snapshot.schedd[name],
                HealerVictims=[*map(victims.name_of, own)],
                HealerHoldCodes=[*sorted({attempt.hold for attempt in own})],
                HealerFaultIsHarmless=damage.harmless_now,
            ),
        )
        for name, own in by_schedd.items()
    )
    subject, nodes = damage.subject, {attempt.node for attempt in damage.failures}
    where = "" if subject.type == "startd" else f" It has shown on {amount(len(nodes), 'node')}."
    began = "Their own code had begun, so running them again may repeat its effects."
    return Finding(
        Kind.JOBS_HELD,
        "had-run" if ran else "never-ran",
        subject,
        min(attempt.ended for attempt in held),
        f"{amount(len(held), 'job')}{tallies.of_users(held)} {'is' if len(held) == 1 else 'are'} "
        f"held through a fault of {subject.name}: {commonest_reason(held)}.{where}",
        _LOOK_AT[subject.type] * (not damage.harmless_now)
        + (began if ran else "They never ran, and can be released once the fault is out of reach."),
        tuple(tallies.evidence(held)),
        affected=tuple(Party("job", f"{each.cluster}.{each.proc}") for each in held),
        targets=targets,
        sources=("collector", *(source for name in by_schedd for source in tallies.sources(name))),
        scope=None if damage.harmless_now else _scope(subject),
        victims=tallies.victims(damage.failures),
    )


def _of_fault(fault: SharedFault) -> Finding:
    """One that is not proven, or whose jobs do not stay held."""
    failures = fault.failures
    return Finding(
        Kind.JOBS_HELD,
        "unknown",
        fault.subject,
        failures[0].started,
        f"{amount(jobs_in(failures), 'job')}{tallies.of_users(failures)} were held in a row on "
        f"{some(fault.nodes)}: {commonest_reason(failures)}.",
        _LOOK_AT[fault.subject.type].strip(),
        tuple(tallies.evidence(failures)),
        lead=not fault.proven,
        sources=("collector", *tallies.sources(failures[-1].schedd)),
        scope=_scope(fault.subject),
        victims=tallies.victims(failures),
    )


def _scope(subject: Party) -> Scope:
    if subject.type == "service":
        return Scope(server=subject.name)
    if subject.type == "startd":
        return Scope(nodes=(subject.name,))
    schedd, _, node = subject.name.partition(" to ")
    return Scope(schedds=(schedd,), nodes=(node,) if node else ())


def _other_holds(snapshot: Snapshot, told: Sequence[Outcome]) -> Iterator[Note]:
    faulted = {(attempt.schedd, attempt.hold) for attempt in told}
    groups = [
        group
        for group in snapshot.holds
        if (code := group.count("HoldReasonCode")) != _SPOOLING
        and (group.text("ScheddName"), code) not in faulted
    ]
    groups.sort(key=lambda group: -group.count("JobCount"))
    for group in groups[:_GROUPS_TOLD]:
        count, user = group.count("JobCount"), group.text("User")
        why = f", such as {group.job_id}: {group.text('HoldReason')}" * ("HoldReason" in group)
        text = f"{amount(count, 'job')} on {group.text('ScheddName')}, held with code "
        yield Note("held", Party("user", user), f"{text}{group.count('HoldReasonCode'):.0f}{why}")
    if rest := groups[_GROUPS_TOLD:]:
        count, users = sum(g.count("JobCount") for g in rest), {g.text("User") for g in rest}
        text = f"{count:,.0f} more are held, of {amount(len(users), 'user')}."
        yield Note("held", Party("pool", snapshot.pool), text)


KIND = Traits(Kind.JOBS_HELD, causes=("never-ran", "had-run"), depth=130, depth_in_logs=55)
