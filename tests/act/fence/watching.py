"""What each use of a fence must show, seen in ways that load and chance do not change."""

import contextlib
import re
import time

from testbed import overlays, wait_for
from testbed.jobs import Code
from tests.act.fence.site import starts
from tests.support.site import closed, happened, recorded

FIRST_TRIAL = 30
SILENCE = 8  # seconds: more than two negotiation cycles


def sooner(pool):
    for file in overlays.SHIPPED.glob("*.toml"):
        text = file.read_text().replace('"fence", wait = "2m"', f'"fence", wait = {FIRST_TRIAL}')
        pool.policies(text, file.name)
    return pool


@contextlib.contextmanager
def watched(pool, node="ep1", **options):
    """The service runs, beside a job on that node which nothing may disturb."""
    bystander = pool.submit(on=node, user="carol", **options).wait_running()
    try:
        with pool.service("--apply"):
            yield
    finally:
        for record in pool.audit():
            scope = ((record.get("hold") or {}).get("fence") or {}).get("scope", "")
            print(*map(record.get, ("time", "event", "incident", "kind", "action", "text")), scope)
    assert bystander.undisturbed()
    assert closed(pool) == []


def standing(pool):
    """The scopes of the fences that healer has sent and not lifted."""
    intents = {r["hold"]["id"]: r["hold"] for r in recorded(pool, "intent", "fence")}
    lifted = {r["hold"]["id"] for r in recorded(pool, "undo", "fence")}
    return [hold["fence"]["scope"] for name, hold in intents.items() if name not in lifted]


def fenced(pool, timeout=150, **scope):
    """Waits until this is the one fence. Narrower ones may come first, as the evidence grows."""
    wait_for(lambda: standing(pool) == [scope], timeout, f"one fence, on {scope}", 1)


def failed_trials(pool):
    return [r for r in recorded(pool, "amended", "fence") if r.get("passed") is False]


def stop_arriving(pool, jobs, nodes, others):
    """These jobs stay off these nodes, but for trials, until `others()` has seen others start."""
    clusters = f"member(ClusterId, {{{', '.join(str(job.cluster) for job in jobs)}}})"
    there = " || ".join(f'regexp("@{node}[.]", RemoteHost)' for node in nodes)

    def arrivals():
        held = [e.time for e in happened(jobs, Code.HELD) if not any(j.started() for j in jobs)]
        return [time for node in nodes for time in starts(jobs, node)] + held

    def is_silent():
        if pool.queue(f"{clusters} && ({there})", ["ProcId"]):
            last[0] = time.time()
        return max(last + arrivals()) < time.time() - SILENCE

    last = [time.time()]
    wait_for(is_silent, 120, "the jobs to stop arriving", 1)
    before = len(arrivals()) - len(failed_trials(pool))
    others()
    assert len(arrivals()) - len(failed_trials(pool)) <= before + 1  # a trial may be under way
    assert pool.queue(f"{clusters} && JobStatus == 1", ["ProcId"])


def stop_matching(pool, node, others):
    """The same where no job of the first access point can reach the node, so that none starts."""
    match = re.compile(rf"Matched \S+ \S+@{pool.uid_domain()} .* slot\S*@{node}[.]")
    seen = {}  # when each count of matches was first seen

    def is_silent():
        count = len(match.findall(pool.host("cm").log("negotiator")))
        return count and seen.setdefault(count, time.time()) < time.time() - SILENCE

    wait_for(is_silent, 120, "the matches to stop", 1)
    others()


def go_on(jobs, node):
    """Waits for another start of these jobs on that node."""
    now = time.time()
    wait_for(lambda: starts(jobs, node, now), 90, f"more jobs to start on {node}")


def lifts(pool, jobs, nodes, timeout=240):
    """By its trial, and then the jobs come back."""

    def has_passed():
        passed = {r["hold"]["id"] for r in recorded(pool, "amended", "fence") if r.get("verified")}
        return passed & {r["hold"]["id"] for r in recorded(pool, "undo", "fence")}

    wait_for(has_passed, timeout, "the fence to pass its trial", 1)
    now = time.time()
    wait_for(lambda: any(starts(jobs, node, now) for node in nodes), 90, "the jobs' return")
    assert standing(pool) == []
