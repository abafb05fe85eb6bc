"""The service sees trouble between its passes. These have an hour between them."""

import signal

from testbed import faults, holds_for, wait_for

RARELY = {"HEALER_INTERVAL": "1h", "HEALER_TIMEOUT": "6s"}
JSON = ("--format", "json")


def named(pool, kind):
    findings = (found for report in pool.passes() for found in report["findings"])
    everything = (each for found in findings for each in (found, *found["symptoms"]))
    return {each["subject"]["name"] for each in everything if each["kind"] == kind}


def test_failing_jobs_start_a_pass_and_healthy_jobs_do_not(start_pool):
    pool = start_pool(faults.missing_wrapper, hosts=("cm", "ep1", "ep2"))
    with pool.service(*JSON, env=RARELY):
        wait_for(pool.passes, 120, "the first pass")
        pool.submit(1, on="ep2").wait_finished()
        assert holds_for(lambda: len(pool.passes()) == 1, 8)
        faults.missing_wrapper(pool)
        found = wait_for(lambda: named(pool, "black-hole") | named(pool, "bad-match"), 150)
    assert found == {"ep1.pool.test"}


def test_a_missed_update_and_a_schedd_that_hangs_each_start_a_pass(start_pool):
    pool = start_pool(hosts=("cm", "ap", "ep1", "ep2"))
    with pool.service(*JSON, env=RARELY):
        wait_for(pool.passes, 120, "the first pass")
        pool.signal("ep1", "startd", signal.SIGSTOP)
        assert wait_for(lambda: named(pool, "daemon-down"), 150) == {"ep1.pool.test"}
        pool.signal("ep1", "startd", signal.SIGCONT)
        pool.signal("ap", "schedd", signal.SIGSTOP)
        assert wait_for(lambda: named(pool, "schedd-unresponsive"), 150) == {"ap.pool.test"}
        pool.signal("ap", "schedd", signal.SIGCONT)


def test_a_repeated_match_starts_a_pass(start_pool):
    pool = start_pool(faults.cycling_partitionable, hosts=("cm", "ap", "ep1"))
    with pool.service(*JSON, env=RARELY):
        wait_for(pool.passes, 120, "the first pass")
        fault = faults.cycling_partitionable(pool)
        assert wait_for(lambda: named(pool, fault.kind), 150) == {"ep1.pool.test"}
