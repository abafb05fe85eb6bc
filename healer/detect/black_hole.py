"""A node that fails the jobs that it is given, and so is always free for the next.

Jobs fail all day for their own reasons, and a quarantine follows this finding. So it is confirmed
only on the proofs in `analysis/blame.py`, or by a test job. Without them it is a lead, or no more
than a note on failing jobs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.analysis import blame, job_starts, tallies
from healer.analysis.attempts import Attempts
from healer.analysis.blame import FAILURES, Blame, Proof, failed, jobs_in
from healer.analysis.contrast import Contrast, did_well, patience
from healer.analysis.directory import Directory, fetch_command
from healer.analysis.failing_nodes import FailingNodes
from healer.analysis.recurrence import cite, lately, story
from healer.analysis.tallies import commonest_reason, users_in
from healer.detect.kinds import Traits, own_node
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.outcomes import End, Fault, Outcome
from healer.model.probes import Ask, Probe
from healer.model.scope import Scope
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some

_LATELY = 480  # seconds, in saved logs
_IN_LOGS = 3  # failures before the job's own code, in the node's own logs, that are proof
_MOST_JOBS = 50  # named as affected
_TO_SETTLE = "A test job would settle it: see `canary_schedd` in the manual."
_DROP_IN = (
    "A busy node can be quarantined only if its START honours HealerQuarantine (the drop-in "
    "99-healer-quarantine.conf)."
)


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return snapshot.once(FailingNodes).probes()


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    nodes = snapshot.once(FailingNodes)
    yield from nodes.probes()  # the startds' histories may have brought more suspects
    yield from (_wrapper(snapshot.nodes[f.node][0]) for f in nodes.now if not f.is_proven)


def detect(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    nodes, directory = snapshot.once(FailingNodes), Directory(snapshot)
    contrast, lines, found = snapshot.once(Attempts).known, {}, nodes.now
    if not snapshot.live:
        lines = job_starts.from_logs(snapshot, directory)
        contrast = Contrast(lines)
        found = list(_in_logs(snapshot, contrast, lines))
    unblamed = []
    for each in (each for each in found if not _lies_elsewhere(nodes, each)):
        node = directory.startd(each.node)
        quoted = [line for failure in each.failures for line in lines.get(failure, ())]
        wrapped = any(line.event is Event.JOB_WRAPPED for line in quoted)
        wrapped |= bool(snapshot.record(_wrapper(node.ad)).text("USER_JOB_WRAPPER"))
        if why := _proof(each) or _suspicion(each, contrast, wrapped=wrapped):
            yield _finding(snapshot, node, each, why, quoted)
        elif snapshot.test_job and not _is_excused(each, contrast):
            why = "All are one user's, so it is probably the jobs' own fault."
            yield replace(_finding(snapshot, node, each, why, quoted), quiet=True)
        else:
            unblamed.append(each)
    if unblamed:
        yield _failing_jobs(unblamed)
    for startd in snapshot.view(_executing_nothing):
        if startd.node not in contrast.on_node and startd.node not in nodes.closed:
            yield _by_statistics(directory.startd(startd.node), snapshot.time)
    yield nodes.memo()


def _wrapper(startd: Ad) -> Probe:
    return Probe(Ask.KNOBS, startd.address, names=("USER_JOB_WRAPPER",))


def _in_logs(
    snapshot: Snapshot, contrast: Contrast, lines: dict[Outcome, Sequence[LogEvent]]
) -> Iterator[Blame]:
    judged = {found.node: found for found in blame.judge(contrast, list(contrast.on_node), {})}
    for node, attempts in contrast.on_node.items():
        if not (failures := failed(attempts)) or not lately(snapshot, failures[-1].ended, _LATELY):
            continue
        if node in judged:
            yield from () if judged[node].over else [judged[node]]
            continue
        # Logs in which no job fares well are short, not ambiguous. But one lost connection is no
        # sign of whose fault it was.
        own = any(line.daemon != "shadow" for each in failures for line in lines[each])
        unstarted = sum(failure.fault is Fault.NODE for failure in failures)
        if len(failures) == len(attempts) and unstarted > (0 if own else 1):
            proof = Proof.REASON if own and unstarted >= _IN_LOGS else Proof.NONE
            yield Blame(proof, failures, ())


def _lies_elsewhere(nodes: FailingNodes, found: Blame) -> bool:
    """With the network or a service, for all that is known: see `analysis/shared_faults.py`."""
    if found.is_proven:
        return nodes.is_of_one_path(found)
    return found.fault in (Fault.NETWORK, Fault.SERVICE)


def _proof(found: Blame) -> str:
    if found.proof is Proof.CANARY and found.test:
        return f"healer's test job failed there too: {found.test.reason.removesuffix('.')}."
    if found.proof is Proof.REASON:
        return "That reason lies in the node."
    return "Like jobs that started elsewhere meanwhile did well." if found.is_proven else ""


def _is_excused(found: Blame, contrast: Contrast) -> bool:
    """A test job has passed there, or the same jobs fail elsewhere too."""
    like = (each for work in {f.work for f in found.failures} for each in contrast.like[work])
    return bool(found.test) or any(e.end is End.FAILED and e.node != found.node for e in like)


def _suspicion(found: Blame, contrast: Contrast, *, wrapped: bool) -> str:
    """Why an unproven run of failures may be the node's fault; empty if nothing says so."""
    failures = found.failures
    like = [each for work in {f.work for f in failures} for each in contrast.like[work]]
    well = {each.node for each in like if did_well(each, patience(failures))}
    if _is_excused(found, contrast):
        return ""
    if found.fault is Fault.NODE:
        return "The failure comes before the job's own code."
    if well and found.node not in well:
        return "Like jobs have done well elsewhere, but none has started there meanwhile."
    if len(users_in(failures)) > 1:
        return "Nothing shows yet that they would fare better elsewhere."
    return "Each went through USER_JOB_WRAPPER, but all are one user's." if wrapped else ""


def _figures(found: Blame) -> str:
    """Such as "9 of 9 jobs of 3 users were held here, 0 of 212 elsewhere"."""
    failures = found.failures
    noun = f"{found.only} job" if found.only in ("GPU", "container") else "job"
    text = f"{jobs_in(failures):,} of {amount(jobs_in(found.attempts), noun)}"
    text += f"{tallies.of_users(failures)} {tallies.fate(failures)} here"
    if found.controls:
        text += f", {jobs_in(failed(found.controls)):,} of {jobs_in(found.controls):,} elsewhere"
    return text


def _finding(
    snapshot: Snapshot, node: Party, found: Blame, why: str, lines: Sequence[LogEvent]
) -> Finding:
    failures = found.failures
    unstarted = 2 * sum(not failure.ran for failure in failures) > len(failures)
    if found.fault in (Fault.NETWORK, Fault.SERVICE):
        look = "its firewall, routes and name service"
    elif unstarted:
        look = "that EXECUTE is writable and has room, its mounts, USER_JOB_WRAPPER and STARTER"
    else:
        look = "USER_JOB_WRAPPER, and the mounts and software that jobs need"
    jobs = dict.fromkeys(f"{each.cluster}.{each.proc}" for each in failures if each.schedd)
    schedds = _witnesses(snapshot, found)
    return Finding(
        Kind.BLACK_HOLE,
        "starter-fails" if unstarted else "jobs-fail",
        node,
        failures[0].started,
        f"{_figures(found)}: {commonest_reason(failures)}. {why}",
        f"On the node, check {look}. The reason is at the end of its StarterLog.slot* files. "
        + (_DROP_IN if found.is_proven else _TO_SETTLE * (snapshot.live and not snapshot.test_job)),
        cite(lines) or tuple(tallies.evidence(failures)),
        affected=(
            *([Party("slot", node.ad.name, node.ad)] if node.ad.name else []),
            *(Party("job", job) for job in list(jobs)[-_MOST_JOBS:]),
        ),
        lead=not found.is_proven,
        sources=(
            "collector",
            f"startd:{node.name}:{Ask.STARTD_HISTORY}",
            *(source for name in schedds for source in tallies.sources(name)),
        ),
        timeline=story(lines),
        scope=Scope(needs=found.only * (found.only != "certain"), nodes=(found.node,)),
        victims=tallies.victims(failures) if snapshot.live else (),
    )


def _witnesses(snapshot: Snapshot, found: Blame) -> list[str]:
    """The schedds that the finding rests on. One that hangs must not keep a bad node open, if the
    others' jobs prove the fault without it."""
    failures = [failure for failure in found.failures if failure.schedd]
    heard = [failure for failure in failures if failure.schedd in snapshot.queues]
    enough = found.proof is Proof.REASON and jobs_in(heard) >= FAILURES
    return sorted({failure.schedd for failure in (heard if enough else failures)})


def _failing_jobs(found: Sequence[Blame]) -> Note:
    failures = [failure for each in found for failure in each.failures]
    who = some(users_in(failures)) or "one user"
    why = (
        "healer's test job passes there"
        if all(each.test for each in found)
        else "Nothing shows that they would fare better elsewhere"
    )
    text = (
        f"Jobs of {who} fail in a row ({commonest_reason(failures)}) on "
        f"{some(sorted(each.node for each in found))}. {why}, so no node is blamed."
    )
    return Note("failing-jobs", Party("user", who), text)


def _executing_nothing(slots: tuple[Ad, ...]) -> list[Ad]:
    """These figures are published only if STATISTICS_TO_PUBLISH_LIST names them."""
    counted = (slot for slot in slots if slot.get("RecentJobDurationCount") == 0)
    found = {
        slot.node: slot
        for slot in counted
        if slot.count("RecentJobBusyTimeCount") >= 2 * FAILURES
        and slot.count("RecentJobBusyTimeAvg") < job_starts.AT_ONCE
    }
    return list(found.values())


def _by_statistics(node: Party, since: float) -> Finding:
    count = node.ad.count("RecentJobBusyTimeCount")
    seen = f"RecentJobBusyTimeCount = {count:.0f}, RecentJobDurationCount = 0"
    return Finding(
        Kind.BLACK_HOLE,
        "starter-fails",
        node,
        since,
        f"The node has begun {amount(count, 'job')} of late, and executed none.",
        f"Jobs whose input is missing look the same. {fetch_command(node, 'STARTD')} and the "
        "StarterLog.slot* files tell them apart.",
        (Evidence("collector", seen),),
        lead=True,
    )


KIND = Traits(
    Kind.BLACK_HOLE,
    causes=("starter-fails", "jobs-fail"),
    depth=60,
    # Once the node is closed this finding is gone, and its held jobs get their own turn.
    explains=(Kind.MATCH_CYCLING, Kind.OUT_OF_SERVICE, Kind.JOBS_HELD),
    spoils=own_node,
)
