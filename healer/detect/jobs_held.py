"""Jobs are held through the fault of a node, an access point or a service.

On a live pool the outcomes say which fault, and `release-jobs` can free its victims. In saved files
the catalogue's entry for the hold's reason does. All other holds are summed up in a few notes.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from healer.analysis import tallies, victims
from healer.analysis.directory import explain_command
from healer.analysis.recurrence import grouped
from healer.analysis.tallies import commonest_reason
from healer.detect.kinds import Traits, subject_or_slots
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind, Note, Party
from healer.model.outcomes import Fault, Outcome, jobs_in, nodes_in
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some
from healer.parties import accounts
from healer.parties.attribution import attribute, has_gone_quiet, is_contained
from healer.parties.proofs import Blame

_GROUPS_TOLD = 3
_SPOOLING = 16  # the hold of a job whose input is on its way
_LOOK_AT = {
    "schedd": (
        "On that access point, fix what the error names. Check that its disks are not full "
        "(`df -h`) or read-only (`dmesg`), and read the end of the ShadowLog."
    ),
    "service": "Check that this server is up, and that the nodes can reach it.",
    "path": "Check the firewall between the access point and the node.",
    "site": "Send this error to the admins of that site.",
}
_RELEASE = "That is safe, because they never ran."
_RELEASE_AGAIN = "A job that had started will run again from the start, so ask its owner first."
_SCHEDDS_NAMED = 3
# Where a transfer's hold reason names both ends, before it says what went wrong.
_ENDS_OF_TRANSFER = re.compile(
    r"(?<=files failure) at [^.]*(?:\.\S[^.]*)*\. Details(?:: \d+ total failures: first failure)?"
)
_OWNERS = " healer has not traced this to a problem in the pool, so the owner should look first."


class _Held(NamedTuple):
    """The jobs that one fault has put on hold, either before or after they began to run."""

    blame: Blame
    ran: bool
    jobs: Sequence[Outcome]


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    return victims.probes(snapshot)


def detect(snapshot: Snapshot) -> Iterator[Finding | Note]:
    attribution = snapshot.once(attribute)
    groups = [
        _Held(blame, ran, jobs)
        for blame in attribution.holding
        for ran, jobs in grouped(victims.held_now(snapshot, blame), lambda e: e.ran).items()
    ]
    subjects = grouped(groups, lambda each: each.blame.subject)
    yield from (_of_victims(snapshot, each, subjects[each.blame.subject]) for each in groups)
    for blame in attribution.now:
        if blame.lies_beyond_nodes and blame.subject not in subjects:
            yield _of_fault(snapshot, blame)
    told = [attempt for each in groups for attempt in each.jobs]
    told += (f for blame in attribution.now if blame.is_proven for f in blame.failures)
    yield from _other_holds(snapshot, told)


def _of_victims(snapshot: Snapshot, group: _Held, of_subject: Sequence[_Held]) -> Finding:
    blame, ran, held = group
    subject, in_all = blame.subject, jobs_in(e for each in of_subject for e in each.jobs)
    targets = tuple(
        Party(
            "schedd",
            name,
            Ad(
                snapshot.schedd[name],
                HealerVictims=[*map(victims.name_of, own)],
                HealerHoldCodes=[*sorted({attempt.hold for attempt in own})],
                HealerFaultIsHarmless=is_contained(snapshot, blame, snapshot.schedd[name]),
            ),
        )
        for name, own in grouped(held, lambda attempt: attempt.schedd).items()
    )
    is_harmless = all(target.ad.flag("HealerFaultIsHarmless") for target in targets)
    nodes = amount(len(nodes_in(blame.failures)), "node")
    extent = f" It happened on {nodes}." * (subject.type != "startd")
    extent += f" In all, {in_all:,} jobs are held for it." * (in_all > len(held))
    # No other finding fences these off, and until then their victims cannot be released.
    needs_a_fence = blame.lies_beyond_nodes or has_gone_quiet(snapshot, blame)
    cause = "had-run" if ran else "never-ran"
    found = accounts.finding(
        *(snapshot, blame, Kind.JOBS_HELD, cause),
        f"{amount(len(held), 'job')}{tallies.of_users(held)} "
        f"{'is' if len(held) == 1 else 'are'} held because of a problem on "
        f"{subject.in_words}: "
        f"{commonest_reason(held)}.{extent}",
        _advice(snapshot, of_subject),
    )
    return replace(
        found,
        cause=cause,
        since=min(attempt.ended for attempt in held),
        evidence=tuple(tallies.evidence(held)),
        affected=tuple(Party("job", f"{each.cluster}.{each.proc}") for each in held),
        targets=targets,
        sources=tuple(source for source in found.sources if not source.startswith("startd:")),
        scope=blame.scope if needs_a_fence and not is_harmless else None,
    )


def _advice(snapshot: Snapshot, groups: Sequence[_Held]) -> str:
    """One incident shows all of a subject's held jobs, so its advice must suit them all."""
    blame = groups[0].blame
    read = "`tail $(condor_config_val LOG)/StarterLog.slot*`"
    of_a_node = f"{accounts.on_the_node(blame)}, find why the jobs failed: {read}."
    look = _LOOK_AT.get(blame.subject.type, of_a_node)
    when = f"{look} When that is fixed, release the held jobs."
    is_fenced = any(set(fence.scope.nodes) & set(blame.scope.nodes) for fence in snapshot.fences)
    if all(each.blame.over for each in groups) and not is_fenced:
        when = "A job has succeeded there since, so you can release the held jobs."
    schedds = sorted({attempt.schedd for each in groups for attempt in each.jobs})
    names = " ".join(f"-name {shlex.quote(name)}" for name in schedds[:_SCHEDDS_NAMED])
    listing = f"`condor_q {'-global' if schedds[_SCHEDDS_NAMED:] else names} -allusers -held`"
    care = _RELEASE_AGAIN if any(each.ran for each in groups) else _RELEASE
    return f"{when} {care} To list the held jobs: {listing}"


def _of_fault(snapshot: Snapshot, blame: Blame) -> Finding:
    """One that is not proven, or whose jobs do not stay held, or are tried again without a hold."""
    failures, subject = blame.failures, blame.subject
    jobs = f"{amount(jobs_in(failures), 'job')}{tallies.of_users(failures)}"
    where = f"in a row on {some(nodes_in(failures))}: {commonest_reason(failures)}."
    if blame.fault is not Fault.NETWORK or tallies.are_holds(failures):
        summary = f"{jobs} {'were held' if tallies.are_holds(failures) else 'failed'} {where}"
        advice = _LOOK_AT.get(subject.type, "")
        return accounts.finding(snapshot, blame, Kind.JOBS_HELD, "unknown", summary, advice)
    if subject.type == "path":
        why = (
            "Jobs of another access point succeed on this node, and jobs of this access point "
            "succeed on other nodes."
        )
    elif blame.is_proven:
        why = f"No similar job has succeeded since then. All of them depend on {subject.name}."
    else:
        why = (
            "No job has tried another node since then, so the problem may be only between these "
            "two hosts."
        )
    return accounts.finding(
        *(snapshot, blame, Kind.JOBS_DISCONNECTING),
        "path" if subject.type == "path" else "access-point",
        f"{amount(len(failures), 'attempt')} of {jobs} failed {where} {why}",
        f"The nodes must connect back to {failures[-1].schedd} to get a job's files. On that "
        "host, check the firewall for inbound connections, and the address that it advertises "
        "(NETWORK_INTERFACE, TCP_FORWARDING_HOST).",
    )


def _other_holds(snapshot: Snapshot, told: Sequence[Outcome]) -> Iterator[Note]:
    faulted = {(attempt.schedd, attempt.hold) for attempt in told}
    groups = [
        group
        for group in snapshot.holds
        if (code := group.count("HoldReasonCode")) != _SPOOLING
        and (group.text("ScheddName"), code) not in faulted
    ]
    groups.sort(key=lambda group: -group.count("JobCount"))
    yield from map(_held_group, groups[:_GROUPS_TOLD])
    if rest := groups[_GROUPS_TOLD:]:
        count, users = sum(g.count("JobCount") for g in rest), {g.text("User") for g in rest}
        text = f"{count:,.0f} more are held, of {amount(len(users), 'user')}."
        yield Note("held", Party("pool", snapshot.pool), text)


def _held_group(group: Ad) -> Note:
    user, schedd = Party("user", group.text("User")), group.text("ScheddName")
    held = f"{amount(group.count('JobCount'), 'job')} on {schedd}, held with code "
    held += f"{group.count('HoldReasonCode'):.0f}"
    if "HoldReason" not in group:
        return Note("held", user, f"{held}.{_OWNERS}")
    text = f"{held}, such as {group.job_id}: {group.text('HoldReason').rstrip('.')}.{_OWNERS}"
    advice = f"For the cause, and what to do: {explain_command(group.job_id, schedd)}"
    return Note("held", user, text, _ENDS_OF_TRANSFER.sub("", text), (("Advice", advice),))


def _needs(finding: Finding, snapshot: Snapshot) -> Iterator[Sequence[Party]]:
    """Once their fault is out of reach, held jobs get their own turn, so that they are released."""
    if not any(target.ad.flag("HealerFaultIsHarmless") for target in finding.targets):
        yield from subject_or_slots(finding, snapshot)


KIND = Traits(
    Kind.JOBS_HELD, causes=("never-ran", "had-run"), depth=130, needs=_needs, depth_in_logs=55
)
