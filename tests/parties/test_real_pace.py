"""Jobs that hang, crawl or loop on real daemons, and healthy ones that look like them."""

import time

import pytest

from testbed import holds_for, wait_for
from testbed.jobs import Code
from testbed.staging import edit, script
from tests.support import site
from tests.support.site import of_two_users, reported

NODES = ("cm", "ep1", "ep2")


@pytest.mark.root
def test_a_hung_mount_beside_jobs_that_sleep_by_design(start_site, series):
    pool = start_site((*NODES, "ep3"))
    software = site.software(pool)
    program = script(pool, "analyse", f'exec {software}/sleep "$1"')
    on_two = 'TARGET.Machine != "ep3.pool.test"'
    uneven = script(pool, "uneven", "[ $(($1 % 4)) = 0 ] && exec sleep 3600; exec sleep 1")
    release = pool.host("ep1").hang(software)
    try:
        pool.submit(count=12, executable=uneven, arguments="$(Process)", on="ep3", user="carol")
        pool.submit(2, 16, executable=program, requirements=on_two, user="alice")
        report, found = reported(pool, "jobs-hanging", 200)
        assert found["subject"]["name"] == pool.host("ep1").fqdn

        def counts_all_four():
            hanging = pool.healer("report").findings("jobs-hanging")
            return hanging and hanging[0]["summary"].startswith("4 of 4 jobs of alice")

        # Three jobs are enough to name the node, and the fourth may have started later.
        wait_for(counts_all_four, 60, every=2)
        assert holds_for(lambda: len(pool.healer("report").findings()) == 1, 12), report
    finally:
        release()
    wait_for(lambda: not pool.healer("report").findings("jobs-hanging"), every=2)


def test_a_slow_node_beside_an_older_one(start_pool):
    pool = start_pool(hosts=(*NODES, "ep3", "ep4"), config={"NUM_CPUS": 2})
    for node, times in (("ep1", 10), ("ep2", 2)):
        edit(pool, node, "startd", "pace", {"STARTER_JOB_ENVIRONMENT": f'"TIMES={times}"'})
    program = script(pool, "compute", "exec sleep $(($1 * ${TIMES:-1}))")
    of_two_users(pool, 3, 100, executable=program)
    report, found = reported(pool, "slow-node", 200)
    assert (found["subject"]["name"], len(report.findings())) == (pool.host("ep1").fqdn, 1)


def test_jobs_that_are_retried_for_ever_beside_some_with_a_limit(start_pool, series):
    pool = start_pool(hosts=NODES, config={"NUM_CPUS": 3})
    pool.submit(0, 3, executable="/bin/false", max_retries=15, user="bob")
    jobs = pool.submit(0, 3, executable="/bin/false", on_exit_remove="ExitCode =?= 0", user="alice")
    wait_for(lambda: len(jobs.events(Code.EXECUTE)) >= 45, 200, "many starts", 1)
    report, found = reported(pool, "jobs-looping")
    assert (found["subject"]["name"], len(report.findings())) == (pool.user("alice"), 1)
    pool.remove(jobs)
    time.sleep(2)
    assert not pool.healer("report").findings()
