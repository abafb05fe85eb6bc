"""A full node that accepts no connection, and its look-alike, a startd that hangs."""

import signal

from testbed import wait_for
from tests.support.site import hurry

IDLE_CLAIM = 'State == "Claimed" && Activity == "Idle"'


def test_a_hung_shared_port_is_named_and_a_hung_startd_is_not_taken_for_one(start_pool, series):
    pool = start_pool(hosts=("cm", "ap", "ep1", "ep2"))
    hurry(pool, "bad-address", "daemon-down")
    for job in [pool.submit(20, on=node) for node in ("ep1", "ep2")]:
        job.wait_running()
    for node in ("ep1", "ep2"):
        pool.signal(node, "shared_port", signal.SIGSTOP)
    wait_for(lambda: len(pool.slots(IDLE_CLAIM)) == 2, 240, "claims that are left over")
    pool.signal("ep2", "startd", signal.SIGSTOP)
    named = set()

    def bad_addresses():
        result = pool.healer("run-once", env={"HEALER_TIMEOUT": "6s"})
        found = result.findings("bad-address")
        named.update(each["subject"]["name"] for each in found)
        return found

    [finding] = wait_for(bad_addresses, 240, "the deaf node")
    assert "condor_shared_port" in finding["advice"]
    bad_addresses()
    pool.signal("ep1", "shared_port", signal.SIGCONT)
    wait_for(lambda: not bad_addresses(), 120, "the finding to end")
    assert named == {"ep1.pool.test"}
    for daemon in ("startd", "shared_port"):
        pool.signal("ep2", daemon, signal.SIGCONT)
