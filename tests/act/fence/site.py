"""A pool with healer's roles on every host, and ways to see where its jobs start."""

import time

from testbed import holds_for, roles, wait_for
from testbed.jobs import Code


def with_roles(pool, *, second_try=False):
    roles.everywhere(pool, second_try=second_try)
    return pool


def schedd_ads(pool, host):
    return pool.ads("schedd", f'Machine == "{pool.host(host).fqdn}"')


def restart_schedd(pool, host="ap"):
    began = int(time.time())
    pool.tool("condor_restart", "-fast", "-schedd", host=host)

    def is_back():
        ads = schedd_ads(pool, host)
        return any(ad["DaemonStartTime"] >= began and "HealerFences" in ad for ad in ads)

    wait_for(is_back, 120, "the schedd's restart")


def fence(pool, *arguments):
    done = pool.healer("fence", "--reason", "a test", *arguments)
    assert done.code == 0, done.stdout + done.stderr
    assert done.json["confirmed"]
    return done.json


def machine(pool, node):
    return f'Machine == "{pool.host(node).fqdn}"'


def starts(jobs, node, since=0):
    """The times at which these jobs began to execute on a node."""
    events = (event for job in jobs for event in job.events(Code.EXECUTE))
    return sorted(e.time for e in events if f"@{node}." in (e.slot or "") and e.time >= since)


def stay_idle(*jobs, seconds=10):
    """For longer than three negotiation cycles."""
    return holds_for(lambda: not any(job.started() for job in jobs), seconds)
