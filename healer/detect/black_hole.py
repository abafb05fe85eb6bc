"""A node that fails the jobs that it is given, and so is always free for the next.

This closes a node to everybody, so it is confirmed only by the jobs of two users or by a test job.
Failures in a row without proof are a lead, or no more than a note on failing jobs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.analysis import job_starts
from healer.analysis.attempts import Attempts
from healer.analysis.contrast import Contrast, did_well, margin
from healer.analysis.directory import Directory, fetch_command
from healer.analysis.recurrence import cite, lately, story
from healer.analysis.tallies import commonest_reason
from healer.detect.kinds import Traits
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.outcomes import Fault, Outcome, failed, nodes_in, users_in
from healer.model.probes import Ask, Probe
from healer.model.scope import Scope
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some
from healer.parties import accounts, attribution
from healer.parties.attribution import attribute
from healer.parties.job_thresholds import FAILED_JOBS, FEW_JOBS
from healer.parties.proofs import Blame, Proof
from healer.parties.shared_faults import NODE_TRAITS
from healer.parties.suspects import Suspects

_LATELY = 480  # seconds, in saved logs
_WRAPPED = (
    "They ran through the node's USER_JOB_WRAPPER, which may be broken. But all are jobs of one "
    "user, so the jobs may be the cause."
)
_ASK_THE_USER = "Ask the jobs' owners to read their error files."
_TO_SETTLE = " healer can check the node with a test job: `healer doctor` shows how to allow that."


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    return attribution.probes(snapshot)


def follow_ups(snapshot: Snapshot) -> Iterator[Probe]:
    yield from attribution.probes(snapshot)  # the startds' histories may have brought more suspects
    doubtful = (b for b in snapshot.once(attribute).now if b.scope.nodes and not b.is_proven)
    yield from (_wrapper(blame.subject.ad) for blame in doubtful if blame.subject.ad)


def detect(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    directory, contrast = Directory(snapshot), snapshot.once(Attempts).known
    lines, found = {}, snapshot.once(attribute).now
    if not snapshot.live:
        lines = job_starts.from_logs(snapshot, directory)
        contrast = Contrast(lines)
        found = [
            replace(blame, subject=directory.startd(blame.subject.name))
            for blame in _in_logs(snapshot, contrast, lines)
        ]
    unblamed = []
    for blame in found:
        if blame.lies_beyond_nodes or (blame.is_proven and not blame.scope.is_every_job):
            continue
        quoted = [line for failure in blame.failures for line in lines.get(failure, ())]
        wrapped = any(line.event is Event.JOB_WRAPPED for line in quoted)
        wrapped |= bool(snapshot.record(_wrapper(blame.subject.ad)).text("USER_JOB_WRAPPER"))
        if not blame.is_proven and _is_excused(blame, contrast):
            unblamed.append(blame)
        elif why := accounts.proof(blame) or _suspicion(blame, contrast, wrapped=wrapped):
            yield _finding(snapshot, blame, why, quoted)
        elif snapshot.test_job:
            why = "All are jobs of one user, so the jobs themselves are probably the cause."
            found_here = _finding(snapshot, blame, why, quoted)
            advice = f"{_ASK_THE_USER} If other users' jobs fail there too: {found_here.advice}"
            yield replace(found_here, quiet=True, advice=advice)
        else:
            unblamed.append(blame)
    proven = {node for each in snapshot.once(attribute).holding for node in each.scope.nodes}
    proven.update(node for fence in snapshot.fences for node in fence.scope.nodes)
    if unblamed := [each for each in unblamed if each.subject.name not in proven]:
        yield _failing_jobs(unblamed)
    closed = snapshot.once(attribution.closed_nodes)
    for startd in snapshot.view(_executing_nothing):
        if startd.node not in contrast.on_node and startd.node not in closed:
            yield _by_statistics(directory.startd(startd.node), snapshot.time)
    yield from attribution.memos(snapshot)
    yield from snapshot.past


def _wrapper(startd: Ad) -> Probe:
    return Probe(Ask.KNOBS, startd.address, names=("USER_JOB_WRAPPER",))


def _in_logs(
    snapshot: Snapshot, contrast: Contrast, lines: dict[Outcome, Sequence[LogEvent]]
) -> Iterator[Blame]:
    """The daemons write these logs, so what they prove holds for every user."""
    nodes = list(contrast.on_node)
    suspects = Suspects(dict.fromkeys(nodes, 0), nodes, ())
    judged = {blame.subject.name: blame for blame in suspects.blames(contrast)}
    for node, attempts in contrast.on_node.items():
        if not (failures := failed(attempts)) or not lately(snapshot, failures[-1].ended, _LATELY):
            continue
        if node in judged:
            yield from () if judged[node].over else [replace(judged[node], scope=Scope())]
            continue
        # Logs in which no job fares well are short, not ambiguous. But one lost connection is no
        # sign of whose fault it was.
        own = any(line.daemon != "shadow" for each in failures for line in lines[each])
        unstarted = sum(failure.fault is Fault.NODE for failure in failures)
        if len(failures) == len(attempts) and unstarted > (0 if own else 1):
            proof = Proof.REASON if own and unstarted >= FEW_JOBS else Proof.NONE
            yield Blame(Party("startd", node), Scope(), proof, failures)


def _like(blame: Blame, contrast: Contrast) -> Iterator[Outcome]:
    return (each for work in {f.work for f in blame.failures} for each in contrast.like[work])


def _is_excused(blame: Blame, contrast: Contrast) -> bool:
    """A test job has passed there, or the same jobs fail elsewhere too."""
    return bool(blame.test) or len(nodes_in(failed(_like(blame, contrast)))) > 1


def _suspicion(blame: Blame, contrast: Contrast, *, wrapped: bool) -> str:
    """Why an unproven run of failures may be the node's fault; empty if nothing says so."""
    wait = margin(blame.failures)
    well = {each.node for each in _like(blame, contrast) if did_well(each, wait)}
    if blame.fault is Fault.NODE:
        return "They failed before their own program started."
    if well and blame.subject.name not in well:
        return (
            "Similar jobs succeeded on other nodes earlier, but too few ran there at the same "
            "time to compare."
        )
    if len(users_in(blame.failures)) > 1:
        return "It is not known yet whether they would succeed on other nodes."
    return _WRAPPED if wrapped else ""


def _where_to_look(blame: Blame, reason: str, *, unstarted: bool) -> str:
    if blame.fault in (Fault.NETWORK, Fault.SERVICE):
        return "check the node's firewall, routes and DNS"
    if unstarted:
        look = (
            "check that the EXECUTE folder is writable and has free space "
            "(`df -h $(condor_config_val EXECUTE)`), then the mounts, USER_JOB_WRAPPER and STARTER"
        )
    else:
        look = "check USER_JOB_WRAPPER, and the mounts and software that the jobs need"
    if "/" in reason:
        return f"start with the file or folder that the error names. If that is fine, {look}"
    return look


def _finding(snapshot: Snapshot, blame: Blame, why: str, lines: Sequence[LogEvent]) -> Finding:
    failures = blame.failures
    unstarted = 2 * sum(not failure.ran for failure in failures) > len(failures)
    reason = commonest_reason(failures)
    look = _where_to_look(blame, reason, unstarted=unstarted)
    found = accounts.finding(
        *(snapshot, blame, Kind.BLACK_HOLE, "starter-fails" if unstarted else "jobs-fail"),
        f"{accounts.figures(blame)}: {reason}. {why}",
        f"{accounts.on_the_node(blame)}, {look}. To read the starters' errors there: "
        "`tail $(condor_config_val LOG)/StarterLog.slot*`."
        + _TO_SETTLE
        * (snapshot.live and not (blame.is_proven or snapshot.test_job)),
    )
    if snapshot.live:
        return found
    return replace(found, evidence=cite(lines) or found.evidence, timeline=story(lines), scope=None)


def _failing_jobs(found: Sequence[Blame]) -> Note:
    failures = [failure for each in found for failure in each.failures]
    who = some(users_in(failures)) or "one user"
    why = (
        "healer's test job passes there"
        if all(each.test for each in found)
        else "Nothing shows that they would succeed on other nodes"
    )
    text = (
        f"Jobs of {who} keep failing ({commonest_reason(failures)}) on "
        f"{some(nodes_in(failures))}. {why}, so healer does not blame a node. {_ASK_THE_USER}"
    )
    return Note("failing-jobs", Party("user", who), text)


def _executing_nothing(slots: tuple[Ad, ...]) -> list[Ad]:
    """These figures are published only if STATISTICS_TO_PUBLISH_LIST names them."""
    counted = (slot for slot in slots if slot.get("RecentJobDurationCount") == 0)
    found = {
        slot.node: slot
        for slot in counted
        if slot.count("RecentJobBusyTimeCount") >= 2 * FAILED_JOBS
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
        f"The node has accepted {amount(count, 'job')} recently, but none of them began to run.",
        f"Run {fetch_command(node, 'STARTD')}, and read the node's StarterLog.slot* files. They "
        "show whether the node is broken, or the jobs' input files are missing.",
        (Evidence("collector", seen),),
        lead=True,
    )


KIND = Traits(
    Kind.BLACK_HOLE,
    causes=("starter-fails", "jobs-fail", accounts.MANY_NODES, accounts.SITE),
    reads=NODE_TRAITS,
    depth=60,
    stops=lambda finding: finding.targets or [finding.subject],
)
