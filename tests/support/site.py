"""Faults below HTCondor, and ways to see what healer makes of them."""

import contextlib
import shutil
import time

from testbed import wait_for
from testbed.jobs import Code
from testbed.waiting import BedError

BRISK = {"HEALER_INTERVAL": "5s"}
TRANSFERS = {"should_transfer_files": "YES", "transfer_input_files": "/bin/bash"}


def canary(pool):
    return {"HEALER_CANARY_SCHEDD": pool.host("ap").fqdn}


def software(pool):
    """A folder that every node has, with the program `sleep`."""
    folder = pool.account.mkdir(pool.dir / "software")
    shutil.copy("/bin/sleep", folder)
    return folder


def fill(host, folder):
    """Until nothing more fits. Returns what empties it again."""
    ballast = host.seen_inside(folder) / "ballast"
    with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as file:
        while file.write(bytes(4096)):
            pass
    return ballast.unlink


def of_two_users(pool, seconds, count, **more):
    """bob submits after the negotiator has seen alice's jobs, so that hers reach every node.

    If it saw both at once, it might give each user other nodes, and nothing could be compared.
    """
    first = pool.submit(seconds, count, user="alice", **more)
    if "on" not in more:
        seen = f"ClusterId == {first.cluster} && (LastMatchTime ?: LastRejMatchTime) > 0"

        def is_seen():
            # Some tests have already cut the schedd off from its nodes, and it may miss a query.
            with contextlib.suppress(BedError):
                return first.finished() or pool.queue(seen)

        wait_for(is_seen, what="alice's jobs to be seen")
    return [first, pool.submit(seconds, count, user="bob", **more)]


def without_software(pool, count=30):
    """ep1 lacks a program. Returns jobs that need it, and what mounts it again.

    One starts on ep2 between two failures. Left to chance, ep1 may eat them all before any does,
    and then nothing tells it from a program that is missing everywhere.
    """
    program = software(pool) / "sleep"
    mend = pool.host("ep1").cover(program.parent)
    first = of_two_users(pool, 1, 2, on="ep1", executable=program)
    wait_for(lambda: len(happened(first, Code.HELD)) == 4, 150, "the first holds")
    time.sleep(2)
    control = pool.submit(3, on="ep2", executable=program).wait_finished(150)
    return [*first, control, *of_two_users(pool, 5, count, executable=program)], mend


def happened(jobs, *codes):
    events = (event for job in jobs for event in job.events(*codes))
    return sorted(events, key=lambda event: event.time)


def failures(jobs):
    return happened(jobs, Code.HELD, Code.SHADOW_EXCEPTION)


def recorded(pool, event, action=None):
    return [r for r in pool.audit() if r["event"] == event and action in (None, r["action"])]


def wait_recorded(pool, event, action=None, timeout=300):
    return wait_for(lambda: recorded(pool, event, action), timeout, f"{event} {action}", 1)[0]


def closed(pool):
    return [record["target"]["name"] for record in recorded(pool, "sent", "quarantine")]


def reported(pool, kind, timeout=180, *arguments, proven=True):
    """The first report that has this kind, and its finding."""

    def seen():
        report = pool.healer("report", *arguments)
        print([(f["kind"], f["summary"]) for f in report.findings()], report.json["unread"])
        found = [f for f in report.findings(kind) if not (proven and f["certainty"] == "lead")]
        return (report, found[0]) if found else None

    return wait_for(seen, timeout, f"a report of {kind}", every=4)


def hurry(pool, *policies):
    pool.policies("".join(f"[{name}]\nfor = 0\n" for name in policies))
