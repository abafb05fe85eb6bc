"""Made-up outcomes, and what the detectors say of them."""

from itertools import count

from healer import detect
from healer.model.ad import Ad
from healer.model.outcomes import End, Outcome
from healer.model.snapshot import Queue, Snapshot

T0 = 1_800_000_000
_PROCS = count()


def job(user, node, started, lived=30, end=End.WELL, work=None, **more):
    """One user's jobs are like jobs, unless `work` says otherwise. Ids follow the calls."""
    work, began = work or sum(user.encode()), T0 + started
    more = {"schedd": "ap", "cluster": work, "proc": next(_PROCS), "number": 1} | more
    return Outcome(
        **more, node=node, user=user, work=work, started=began, ended=began + lived, end=end
    )


def failure(user, node, started, lived=0, reason="exit code 1", **more):
    return job(user, node, started, lived, End.FAILED, reason=reason, **more)


def by_turns(users, bad, good, first=0, rounds=6, **more):
    """Every 20 s, a job of each user fails on each bad node, and one does well on each good one."""
    healthy = {name: value for name, value in more.items() if name == "needs"}
    outcomes = []
    for time in range(first, first + 20 * rounds, 20):
        for user in users:
            outcomes += [failure(user, node, time, **more) for node in bad]
            outcomes += [job(user, node, time + 5, 10, **healthy) for node in good]
    return outcomes


def snapshot_of(outcomes, after=1, **ads):
    """`ads`: more attributes, by node."""
    now = max(each.ended for each in outcomes) + after
    slots = tuple(
        Ad(Name=f"slot1@{node}", Machine=node, LastHeardFrom=now, **ads.get(node, {}))
        for node in sorted({each.node for each in outcomes})
    )
    schedds = {each.schedd for each in outcomes}
    return Snapshot(
        now,
        slots=slots,
        schedds=tuple(Ad(Name=name, LastHeardFrom=now) for name in schedds),
        queues={name: Queue(0, 0, 0, now) for name in schedds},
        with_epochs=frozenset(schedds),
        outcomes=tuple(sorted(outcomes, key=lambda each: each.ended)),
    )


def confirmed(outcomes, after=1, **ads):
    detected = detect.run(snapshot_of(outcomes, after, **ads))
    assert detected.failures == ()
    about_jobs = (found for found in detected.findings if found.victims)
    return [found for found in about_jobs if not found.lead]


def scopes(outcomes, after=1, **ads):
    return [(f"{f.kind}/{f.cause}", f.scope) for f in confirmed(outcomes, after, **ads)]
