"""How a fence learns that its fault is over.

After its probation it lets one waiting job through, of a cluster that failed if there is one. Two
that do well lift it. One that fails closes it for twice as long. Meanwhile healer renews the
fence's end every few minutes, so that it soon ends by itself if healer is gone.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from healer.act.fence import overtaking
from healer.act.quarantine import carriers, marks
from healer.act.quarantine.trial import GOOD_JOBS, is_its_own_fault, is_settled
from healer.analysis import attempts
from healer.analysis.attempts import Attempts
from healer.analysis.contrast import did_well
from healer.analysis.fenced import shapes_of
from healer.analysis.recurrence import grouped
from healer.decide.situation import is_quarantined
from healer.expressions import quote
from healer.matching.fences import has_a_try_left, is_writable, its_jobs
from healer.model.ad import Ad
from healer.model.fences import PUBLISHED, Fence, Trial, carried_by
from healer.model.findings import Kind
from healer.model.history import Amendment, Hold
from healer.model.jobs import JobStatus
from healer.model.outcomes import WINDOW, End, Fault, Outcome
from healer.model.probes import Ask, Probe
from healer.model.scope import Scope
from healer.model.snapshot import FENCED, Shape, Snapshot
from healer.model.words import HOUR, span

LONGEST = HOUR  # between two trials
_TO_START = 300  # seconds that the chosen job has; then another is chosen
_SHARE_OF_AGE = 0.1  # a fence on every slot outlasts its fault by about this share of its length
_CANDIDATES = 50  # the last of these is chosen, since the first will soon have started elsewhere


def lease(probation: float) -> float:
    """The time that healer has to renew a fence, before it ends by itself."""
    return min(3 * probation, 900)


def ending(hold: Hold, until: float, now: float, trial: Trial | None = None) -> Hold:
    assert hold.fence
    fence = replace(hold.fence, ends=int(until) + 1, trial=trial)
    return replace(hold, until=until, ends=fence.ends, fence=fence, written=now)


def questions(hold: Hold, snapshot: Snapshot) -> Iterator[Probe]:
    assert hold.fence
    if trial := hold.fence.trial:
        yield from _asking_after(trial, snapshot)
        yield from attempts.running_on(snapshot, [trial.node] if trial.node else [])
    if _wants_a_job(hold, snapshot) and (shape := _waiting(hold, snapshot)):
        yield from _candidates(hold, shape, snapshot)


def amended(hold: Hold, snapshot: Snapshot) -> Amendment | None:
    assert hold.fence
    if snapshot.time >= hold.until:
        return None
    change = _next_step(hold, snapshot) if hold.probation else None
    if change:
        return change
    if (passing := overtaking.needed(hold.fence, snapshot)) != hold.fence.overtaking:
        return Amendment(replace(hold, fence=replace(hold.fence, overtaking=passing)), "")
    overdue = snapshot.time > hold.written + carriers.TO_SHOW
    if overdue and carriers.is_missing(hold.fence, hold.nodes, snapshot):
        return Amendment(replace(hold, written=snapshot.time), "")
    return None


def _next_step(hold: Hold, snapshot: Snapshot) -> Amendment | None:
    assert hold.fence
    now, scope = snapshot.time, hold.fence.scope
    slots = snapshot.nodes.get(scope.nodes[0], []) if len(scope.nodes) == 1 else []
    if slots and is_quarantined(slots[0]) and (scope.is_every_job or _fails_all_jobs(slots[0])):
        return _lifted(hold, now, "a quarantine has taken its place")
    if wider := _wider(hold.fence, snapshot):
        return _lifted(hold, now, f"the wider fence {wider.id} has taken its place")
    if now < _trial_due(hold):
        return None
    if hold.fence.trial and (result := _result(hold, hold.fence.trial, snapshot)):
        return result
    if _wants_a_job(hold, snapshot):
        if trial := _chosen(hold, snapshot):
            first = f"healer lets job {trial.job} run there, to test whether the problem is over"
            why = "" if hold.admitted else first
            on_trial = replace(hold, admitted=now)
            return Amendment(ending(on_trial, now + lease(hold.probation), now, trial), why)
        if hold.passed and not _waiting(hold, snapshot):
            return _lifted(
                hold, now, "a job succeeded there, and no other job is waiting", verified=True
            )
    is_needed = now < max(_trial_due(hold), hold.admitted) + WINDOW and _has_slots(hold, snapshot)
    if is_needed and hold.until < now + lease(hold.probation) / 2:
        return Amendment(ending(hold, now + lease(hold.probation), now, hold.fence.trial), "")
    return None


def _fails_all_jobs(quarantined: Ad) -> bool:
    """Then the first jobs to fail, which got a fence of their own, were no special case."""
    return marks.fault_on(quarantined).startswith(f"{Kind.BLACK_HOLE}/")


def _wider(fence: Fence, snapshot: Snapshot) -> Fence | None:
    """Each of the two would keep the other's trial job from starting."""
    of_schedds = snapshot.once(_of_schedds)  # a slot's ad cannot lift what a schedd carries
    others = of_schedds.values() if fence.id in of_schedds else snapshot.fences
    own = (f for f in others if f.ends > snapshot.time and not (f.ordered_by or f.quarantine))
    return next((f for f in own if _replaces(f.scope, fence.scope, snapshot)), None)


def _replaces(new: Scope, old: Scope, snapshot: Snapshot) -> bool:
    """It covers the same jobs, or it names the kind of job to which a user's failures belong."""
    slots = [snapshot.nodes[node][0] for node in old.nodes if node in snapshot.nodes]
    if new.site and slots and all(_is_inside(slot, new) for slot in slots):
        return new.includes(replace(old, site=new.site))
    if new.includes(old):
        return new != old
    if not (old.users and new.needs and new.includes(replace(old, needs=new.needs))):
        return False
    on_node = snapshot.once(Attempts).known.on_node
    here = (each for node in old.nodes for each in on_node.get(node, ()))
    failures = [each for each in here if each.end is End.FAILED and old.covers(each)]
    return bool(failures) and not new.users and all(map(new.covers, failures))


def _of_schedds(snapshot: Snapshot) -> Mapping[str, Fence]:
    return carried_by(snapshot.schedds)


def _trial_due(hold: Hold) -> float:
    return (hold.relapsed or hold.time) + hold.probation


def _has_slots(hold: Hold, snapshot: Snapshot) -> bool:
    """A node of the site's own may come back, but a glidein that has ended does not."""
    assert hold.fence
    nodes = hold.fence.scope.nodes
    return not (nodes and hold.target.ad.foreign) or any(node in snapshot.nodes for node in nodes)


def _lifted(hold: Hold, now: float, why: str, *, verified: bool = False) -> Amendment:
    return Amendment(replace(hold, until=now, probation=0), why, verified or None, verified)


# What became of the job


def _result(hold: Hold, trial: Trial, snapshot: Snapshot) -> Amendment | None:
    now, tried = snapshot.time, _tried(hold, trial, snapshot)
    for failure in (each for each in tried if each.end is End.FAILED):
        if _is_the_same_fault(failure, hold, snapshot):
            return _relapse(hold, failure, now)
    good = [each for each in tried if did_well(each, hold.patience or float("inf"))]
    if not good:
        if now < trial.until and any(each.end is End.RUNNING for each in tried):
            # The job has started. More matches for that node would be wasted.
            return Amendment(ending(hold, hold.until, now, replace(trial, until=int(now))), "")
        return None
    if hold.passed + len(good) >= GOOD_JOBS:
        return _lifted(hold, now, "the jobs that failed succeed again", verified=True)
    hold = replace(hold, passed=hold.passed + 1, admitted=now)
    going_on = ending(hold, now + lease(hold.probation), now, _chosen(hold, snapshot))
    said = f"job {good[0].cluster}.{good[0].proc} succeeded there; one more must succeed"
    return Amendment(going_on, said, passed=True)


def _tried(hold: Hold, trial: Trial, snapshot: Snapshot) -> list[Outcome]:
    """The attempts that the fence has let through in this trial."""
    assert hold.fence
    known, scope = snapshot.once(Attempts).known, hold.fence.scope
    running = (_running(job, trial, snapshot) for job in _answer_about(trial, snapshot) or ())
    named = [*filter(None, running), *_ended(trial, snapshot)]
    here = known.on_node.get(trial.node, [])
    others = [e for e in here if e.started >= int(hold.admitted) and scope.covers(e)]
    found = {e.key: e for e in (*others, *named) if e.node == trial.node or not trial.node}
    return list(found.values())


def _ended(trial: Trial, snapshot: Snapshot) -> list[Outcome]:
    """The chosen job's attempts since it was chosen, wherever they ran."""
    cluster, _, proc = trial.job.partition(".")
    own = snapshot.digest(_by_job).get((trial.schedd, int(cluster), int(proc)), [])
    return [each for each in own if each.number > trial.starts]


def _by_job(outcomes: Sequence[Outcome]) -> Mapping[tuple[str, int, int], list[Outcome]]:
    found = defaultdict(list)
    for outcome in outcomes:
        found[outcome.job].append(outcome)
    return found


def _running(job: Ad, trial: Trial, snapshot: Snapshot) -> Outcome | None:
    here = snapshot.once(Attempts).known.on_node.get(snapshot.node_of(job.text("RemoteHost")), [])
    key = (trial.schedd, job.count("ClusterId"), job.count("ProcId"), job.count("NumShadowStarts"))
    return next((each for each in here if each.key == key), None)


def _is_the_same_fault(failure: Outcome, hold: Hold, snapshot: Snapshot) -> bool:
    """A job that fails by itself must not keep a fence on other users' jobs."""
    assert hold.fence
    if hold.fence.is_every_slot:
        return failure.fault in (Fault.SERVICE, Fault.ACCESS_POINT, Fault.NETWORK)
    here = snapshot.once(Attempts).known.on_node.get(failure.node, [])
    earlier = [each for each in here if each.end is End.FAILED and each.started < hold.time]
    alone = len(hold.fence.scope.users) == 1
    return alone or not is_its_own_fault(failure, earlier, snapshot)


def _relapse(hold: Hold, failure: Outcome, now: float) -> Amendment:
    """Behind a fence on every slot, jobs can run nowhere. So its trials stay close together."""
    assert hold.fence
    longer = _SHARE_OF_AGE * (now - hold.time) if hold.fence.is_every_slot else 2 * hold.probation
    length = max(hold.probation, min(longer, LONGEST))
    closed = replace(
        hold, probation=length, admitted=0, passed=0, relapses=hold.relapses + 1, relapsed=now
    )
    job = f"job {failure.cluster}.{failure.proc} failed ({failure.reason})"
    why = f"{job}; the next trial is in {span(length)}"
    return Amendment(ending(closed, now + length + lease(length), now), why, passed=False)


def _asking_after(trial: Trial, snapshot: Snapshot) -> Iterator[Probe]:
    if trial.schedd in snapshot.queues:
        job = "ClusterId == {} && ProcId == {}".format(*map(int, trial.job.split(".")))
        yield Probe(Ask.ATTEMPTS, snapshot.schedd[trial.schedd].address, job, limit=1)


def _answer_about(trial: Trial, snapshot: Snapshot) -> Sequence[Ad] | None:
    return next(map(snapshot.answer, _asking_after(trial, snapshot)), None)


# Choosing the job


def _wants_a_job(hold: Hold, snapshot: Snapshot) -> bool:
    """A trial is due, and no job of it waits or runs."""
    assert hold.fence
    now, trial = snapshot.time, hold.fence.trial
    if not hold.probation or now < _trial_due(hold):
        return False
    if not trial:
        return True
    tried = _tried(hold, trial, snapshot)
    if now < hold.admitted + carriers.TO_SHOW or not all(is_settled(e, now) for e in tried):
        return False
    ran_elsewhere = bool(_ended(trial, snapshot))
    return bool(tried) or ran_elsewhere or now >= trial.until or _went_to_another(hold, snapshot)


def _went_to_another(hold: Hold, snapshot: Snapshot) -> bool:
    """A node that carries the fence opens it for its next start, whoever's job that is."""
    assert hold.fence and hold.fence.trial
    slots = snapshot.nodes.get(hold.fence.trial.node, [])[:1]
    shown = carried_by(slots).get(hold.id)
    return bool(shown and slots[0].count("JobStarts") > shown.node_starts)


def _waiting(hold: Hold, snapshot: Snapshot) -> Shape | None:
    """Fenced jobs for the trial, which fit one of this fence's free slots if any do.

    Users take turns, so that one cannot decide it alone. So do a user's kinds of job, since some
    may never start.
    """
    assert hold.fence
    shapes = shapes_of(hold.id, snapshot)
    shapes = [shape for shape in shapes if _free_nodes(hold.fence, shape, snapshot)] or shapes
    failed = [s for s in shapes if (s.schedd, s.job.count("ClusterId")) in hold.clusters]
    if not (by_user := grouped(failed or shapes, lambda shape: shape.job.text("User"))):
        return None
    last = hold.fence.trial.user if hold.fence.trial else ""
    own = sorted(by_user[_next(by_user, last, hold)], key=lambda shape: shape.job.job_id)
    return own[int(hold.admitted // _TO_START) % len(own)]


def _next(names: Iterable[str], last: str, hold: Hold) -> str:
    """The name whose turn comes after the last one's."""
    names = sorted(names)
    turn = names.index(last) + 1 if last in names else hold.relapses + hold.passed
    return names[turn % len(names)]


def _is_inside(slot: Ad, scope: Scope) -> bool:
    if scope.site:
        return slot.text("GLIDEIN_Site") == scope.site
    return scope.is_every_slot or slot.node in scope.nodes


def _free_nodes(fence: Fence, shape: Shape, snapshot: Snapshot) -> set[str]:
    """Those of this fence where the jobs would start now, if no fence kept them off."""
    return {slot.node for slot in snapshot.fitting(shape.fenced) if _is_inside(slot, fence.scope)}


def _candidates(hold: Hold, shape: Shape, snapshot: Snapshot) -> Iterator[Probe]:
    """The same user's jobs of clusters that failed, and then those of the shape's own cluster."""
    assert hold.fence
    fenced = f"JobStatus == {JobStatus.IDLE} && {its_jobs(hold.fence, 'MY')}"
    fenced += f" && User == {quote(shape.job.text('User'))}"
    failed = [cluster for schedd, cluster in hold.clusters if schedd == shape.schedd]
    own, address = int(shape.job.count("ClusterId")), snapshot.schedd[shape.schedd].address
    among = [f"member(ClusterId, {{{', '.join(map(str, failed))}}})"] * bool(failed)
    for clusters in (*among, f"ClusterId == {own}"):
        constraint = f"{clusters} && {fenced} && {has_a_try_left('MY')}"
        yield Probe(Ask.JOBS, address, constraint, limit=_CANDIDATES)
    if not shape.fits and shape.prospect == FENCED:  # they can run nowhere else anyway
        yield Probe(Ask.JOBS, address, f"ClusterId == {own} && {fenced}", limit=1)


def _chosen(hold: Hold, snapshot: Snapshot) -> Trial | None:
    assert hold.fence
    if not (shape := _waiting(hold, snapshot)):
        return None
    jobs = next(filter(None, map(snapshot.answer, _candidates(hold, shape, snapshot))), ())
    node = "" if hold.fence.is_every_slot else _node_for(hold, hold.fence, shape, snapshot)
    if not jobs or node is None or not is_writable(shape.job.text("User")):
        return None
    # Only a schedd can pick a job from the middle of an autocluster, and only for a given node.
    job = jobs[-1] if node and PUBLISHED in snapshot.schedd[shape.schedd] else jobs[0]
    # Where two fences overlap, a job starts only if both let it through.
    trials = (other.trial for other in snapshot.fences if other.id != hold.id and other.trial)
    admitted = {each.job for each in trials if (each.schedd, each.node) == (shape.schedd, node)}
    job = next((each for each in jobs if each.job_id in admitted), job)
    starts, until = int(job.count("NumShadowStarts")), int(snapshot.time + _TO_START)
    return Trial(shape.schedd, job.job_id, starts, node, until, job.text("User"))


def _node_for(hold: Hold, fence: Fence, shape: Shape, snapshot: Snapshot) -> str | None:
    """One of the fence's nodes, with a free slot if any has one. They take turns."""
    own = {node for node, slots in snapshot.nodes.items() if _is_inside(slots[0], fence.scope)}
    own = _free_nodes(fence, shape, snapshot) or own
    others = (f for f in snapshot.fences if f.id in shape.fences and f.id != fence.id)
    own = own.difference(*(other.scope.nodes for other in others)) or own
    return _next(own, fence.trial.node if fence.trial else "", hold) if own else None
