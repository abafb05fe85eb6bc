"""A node that fails every job at once, and so is always free for the next.

Healthy short jobs look the same in every ad, and so do the jobs of a user who has made a mistake.
Quarantine follows a finding, so it takes proof that the failures go with the node.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from healer.analysis import job_starts
from healer.analysis.directory import Directory, fetch_command
from healer.analysis.job_starts import End, Start
from healer.analysis.recurrence import cite, grouped, lately, story
from healer.analysis.withheld import is_flagged
from healer.detect.kinds import Traits, own_node
from healer.model.ad import Ad
from healer.model.events import Event
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.jobs import IS_RUNNING, JobStatus
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some

_MEMO = "black-hole"
_FAILURES = 5
_RECENT = 1200  # the window of a startd's Recent* counters
_NODES_A_PASS = 20
_SCHEDDS_A_PASS = 10
_DROP_IN = (
    ". A busy node can be quarantined only if its START honours HealerQuarantine (the drop-in "
    "99-healer-quarantine.conf)."
)
_OUTLIVES = 12  # seconds; a starter that could not start its job lingers for about 5


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    suspects = _suspects(snapshot)
    sound = snapshot.memory.get(_MEMO, {}).get("sound", {})
    for ad in suspects:
        yield from (_history(ad), job_starts.busy_probe(ad))
        if ad.node not in sound:
            yield _wrapper(ad)
    if len(snapshot.nodes) > 1 and any(ad.node not in sound for ad in suspects):
        for schedd in _schedds(snapshot):
            yield from _elsewhere(snapshot, schedd)


def detect(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    directory, memory = Directory(snapshot), snapshot.memory.get(_MEMO, {})
    starts = job_starts.from_logs(snapshot, directory)
    asked = _suspects(snapshot)
    for ad in asked:
        if history := snapshot.answer(_history(ad)):
            starts[ad.node] = list(job_starts.from_history(ad.node, history[::-1], ad.skew))
    # What failed before a quarantine says nothing of the node once that is lifted.
    forgiven = {m: t for m, t in memory.get("forgiven", {}).items() if snapshot.time - t < _RECENT}
    forgiven |= {m: snapshot.time for m, ads in snapshot.nodes.items() if _closed(ads[0])}
    runs = {
        machine: run
        for machine, listed in starts.items()
        if (run := _failing(snapshot, machine, listed, forgiven.get(machine, 0)))
    }
    others = _on_other_nodes(snapshot, starts, runs) if runs else []
    known, since = memory.get("since", {}), {}
    for machine, run in runs.items():
        for found in _judge(snapshot, directory.startd(machine), run, runs, others):
            if isinstance(found, Finding):
                since[machine] = min(found.since, known.get(machine, found.since))
                found = replace(found, since=since[machine])
            yield found
    for machine, ads in snapshot.nodes.items():
        if machine not in starts and machine not in forgiven and _starts_nothing(ads[0]):
            since[machine] = known.get(machine, snapshot.time)
            yield _by_statistics(directory.startd(machine), since[machine])
    sound = {m: t for m, t in memory.get("sound", {}).items() if snapshot.time - t < _RECENT}
    sound |= {ad.node: snapshot.time for ad in asked}
    yield Memo(
        _MEMO,
        {
            "sound": {machine: time for machine, time in sound.items() if machine not in runs},
            "clusters": sorted({start.cluster for run in runs.values() for start in run})[:200],
            "forgiven": forgiven,
            "since": since,
        },
    )


def _closed(ad: Ad) -> bool:
    return is_flagged(ad) or ad.flag("Draining")


def _suspects(snapshot: Snapshot) -> list[Ad]:
    """Nodes that start far more jobs than they hold, those longest unasked first."""
    if not snapshot.live:
        return []
    sound = snapshot.memory.get(_MEMO, {}).get("sound", {})
    suspects = []
    for ads in snapshot.nodes.values():
        started = ads[0].count("RecentJobStarts")
        if started < _FAILURES:
            continue
        held = sum(ad.count("NumDynamicSlots") + (ad.text("State") == "Claimed") for ad in ads)
        held -= sum(ad.flag("DynamicSlot") for ad in ads)
        if started - held >= _FAILURES and started >= 2 * held and not _closed(ads[0]):
            suspects.append((sound.get(ads[0].node, 0), -started / (max(held, 0) + 1), ads[0]))
    return [ad for *_, ad in sorted(suspects, key=lambda suspect: suspect[:2])[:_NODES_A_PASS]]


def _history(startd: Ad) -> Probe:
    return Probe(Ask.STARTD_HISTORY, startd.address, names=job_starts.HISTORY, limit=40)


def _wrapper(startd: Ad) -> Probe:
    return Probe(Ask.KNOBS, startd.address, names=("USER_JOB_WRAPPER",))


def _schedds(snapshot: Snapshot) -> list[Ad]:
    answering = [ad for ad in snapshot.schedds if ad.label in snapshot.queues]
    return sorted(answering, key=lambda ad: -ad.count("TotalRunningJobs"))[:_SCHEDDS_A_PASS]


def _elsewhere(snapshot: Snapshot, schedd: Ad) -> tuple[Probe, Probe]:
    """How jobs fare on other nodes: the failing clusters' once they are known, else the latest."""
    clusters = snapshot.memory.get(_MEMO, {}).get("clusters")
    which = f"member(ClusterId, {{{', '.join(filter(None, clusters))}}})" if clusters else "true"
    since = int(snapshot.time + schedd.skew - _RECENT)
    return (
        Probe(Ask.JOBS, schedd.address, f"{IS_RUNNING} && {which}", limit=200),
        Probe(Ask.HISTORY, schedd.address, which, job_starts.HISTORY, limit=200, since=since),
    )


def _failing(snapshot: Snapshot, machine: str, starts: list[Start], after: float) -> list[Start]:
    """The node's failures since a job last fared well on it."""
    slots = snapshot.nodes.get(machine, [Ad()])
    after = max([after, *(start.time for start in starts if start.end is End.WELL)])
    running = job_starts.running_since(snapshot, machine)
    after = max([after, *(began for began in running if snapshot.time - began > _OUTLIVES)])
    run = [start for start in starts if start.time > after]
    if not run or not lately(snapshot, run[-1].time, _RECENT / 2.5):
        return []
    # It may have been repaired. If not, the next jobs will show it.
    if snapshot.live and (slots[0].moment("DaemonLastReconfigTime") or 0) > run[-1].time + 1:
        return []
    unstarted = sum(start.end is End.UNSTARTED for start in run)
    # Saved logs in which no job fares well are short, not ambiguous.
    # One lost connection is no sign of whose fault it was.
    own = any(line.daemon != "shadow" for start in run for line in start.lines)
    short = not snapshot.live and not after and unstarted > (0 if own else 1)
    return run if len(run) >= _FAILURES or short else []


def _on_other_nodes(
    snapshot: Snapshot, starts: Mapping[str, list[Start]], runs: Mapping[str, list[Start]]
) -> list[Start]:
    """How jobs fare on the nodes that are not under suspicion."""
    seen = [start for listed in starts.values() for start in listed]
    jobs = list(snapshot.jobs)
    for schedd in _schedds(snapshot):
        for probe in _elsewhere(snapshot, schedd):
            jobs += snapshot.answer(probe) or ()
    for job in jobs:
        machine = snapshot.node_of(job.text("RemoteHost") or job.text("LastRemoteHost"))
        ran = job.count("ServerTime") - job.count("JobCurrentStartDate")
        if job.count("JobStatus") == JobStatus.RUNNING and ran > _OUTLIVES:
            user, cluster = job_starts.submitter(job), job_starts.cluster(job)
            seen.append(Start(machine, snapshot.time, End.WELL, user, cluster))
        elif job.count("CompletionDate"):
            seen += job_starts.from_history(machine, [job], 0)
    return [start for start in seen if start.machine and start.machine not in runs]


def _judge(
    snapshot: Snapshot,
    node: Party,
    run: list[Start],
    runs: Mapping[str, list[Start]],
    others: Sequence[Start],
) -> Iterator[Finding | Note]:
    unlucky = {(s.user, s.cluster) for s in others if s.end in (End.FAILED, End.UNSTARTED)}
    thriving = {(s.user, s.cluster) for s in others if s.end is End.WELL} - unlucky
    own = [start for start in run if (start.user, start.cluster) not in unlucky]
    clear = [start for start in own if start.end is not End.UNCLEAR]
    if len({int(start.time) // 2 for start in own}) < 3:  # as one condor_rm ends many at once
        own = clear
    users = sorted({start.user for start in clear} - {""})
    unstarted = [start for start in own if start.end is End.UNSTARTED]
    enough = len(own) >= _FAILURES or (not snapshot.live and len(unstarted) > 1)
    alone = len(runs) == 1
    wrapped = any(line.event is Event.JOB_WRAPPED for start in own for line in start.lines)
    wrapped |= bool(snapshot.record(_wrapper(node.ad)).text("USER_JOB_WRAPPER"))
    proof, lead = "", False
    if enough and len(users) > 1 and len(clear) >= min(_FAILURES, len(own)):
        proof = f"They belong to {amount(len(users), 'user')}."
    elif enough and any((start.user, start.cluster) in thriving for start in own if start.cluster):
        proof = "Jobs of the same cluster run on other nodes."
    elif 2 * len(unstarted) > len(clear) and (len(clear) >= _FAILURES or not snapshot.live):
        # One user's container or credentials can defeat a starter too, but then on every node.
        proof, lead = "The failure comes before the job's own code.", not (enough and alone)
    elif len(clear) >= _FAILURES and alone and wrapped:
        proof, lead = "Each went through USER_JOB_WRAPPER, but all are one user's.", True
    if proof:
        yield _finding(node, own, proof, lead)
    elif len(run) >= _FAILURES and node.name == min(runs):
        who = some(sorted({start.user for start in run} - {""})) or "one user"
        text = (
            f"Jobs of {who} fail at once ({run[-1].how}) on {some(sorted(runs))}. Nothing shows "
            "that they would fare better elsewhere, so no node is blamed."
        )
        yield Note("failing-jobs", Party("user", who), text)


def _finding(node: Party, run: list[Start], proof: str, lead: bool) -> Finding:
    how = Counter(start.how for start in run).most_common(1)[0][0]
    unstarted = 2 * sum(start.end is not End.FAILED for start in run) > len(run)
    lines = [line for start in run for line in start.lines]
    look = (
        "that EXECUTE is writable and has room, that USER_JOB_WRAPPER exists, and that STARTER runs"
        if unstarted
        else "USER_JOB_WRAPPER, and the mounts and software that jobs need"
    )
    tally = tuple(
        Evidence(
            f"startd:{node.name}", f"history: {amount(len(own), 'job')} of {user}, {own[-1].how}"
        )
        for user, own in list(grouped(run, lambda start: start.user).items())[:3]
        if not lines
    )
    return Finding(
        Kind.BLACK_HOLE,
        "starter-fails" if unstarted else "jobs-fail",
        node,
        run[0].time,
        f"{amount(len(run), 'job')} in a row failed at once on this node: {how}. {proof}",
        f"On the node, check {look}. The reason is at the end of its StarterLog.slot* files"
        + (". A job of another user, sent there, would settle it." if lead else _DROP_IN),
        (*tally, *cite(lines)),
        affected=(Party("slot", node.ad.name, node.ad),) if node.ad.name else (),
        lead=lead,
        sources=("collector", f"startd:{node.name}:{Ask.STARTD_HISTORY}"),
        timeline=story(lines),
    )


def _starts_nothing(ad: Ad) -> bool:
    """These are published only if STATISTICS_TO_PUBLISH_LIST names them."""
    brief = ad.count("RecentJobBusyTimeAvg") < job_starts.AT_ONCE
    many = ad.count("RecentJobBusyTimeCount") >= 2 * _FAILURES
    return many and brief and ad.number("RecentJobDurationCount") == 0


def _by_statistics(node: Party, since: float) -> Finding:
    count = node.ad.count("RecentJobBusyTimeCount")
    return Finding(
        Kind.BLACK_HOLE,
        "starter-fails",
        node,
        since,
        f"The node has begun {amount(count, 'job')} of late, and executed none.",
        f"Jobs whose input is missing look the same. {fetch_command(node, 'STARTD')} and the "
        "StarterLog.slot* files tell them apart.",
        (
            Evidence(
                "collector", f"RecentJobBusyTimeCount = {count:.0f}, RecentJobDurationCount = 0"
            ),
        ),
        lead=True,
    )


KIND = Traits(
    Kind.BLACK_HOLE,
    causes=("starter-fails", "jobs-fail"),
    depth=60,
    explains=(Kind.MATCH_CYCLING, Kind.OUT_OF_SERVICE),
    spoils=own_node,
)
