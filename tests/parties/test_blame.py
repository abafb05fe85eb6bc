"""Whose fault it is that jobs fail: the jobs' own, a node's, an access point's or a path's."""

import pytest

from testbed import CLUSTER, wait_for
from testbed.jobs import Code
from testbed.staging import edit, script
from tests.support import site
from tests.support.site import BRISK, TRANSFERS, closed, hurry, of_two_users, recorded, reported

pytestmark = pytest.mark.root


def test_bad_jobs_on_the_only_node_that_fits_them_close_nothing(start_site, series):
    pool = start_site()
    with pool.service("--apply", env=BRISK):
        pool.submit(on="ep2").wait_running()
        jobs = of_two_users(pool, 0, 4, on="ep1", executable="/bin/false", max_retries=1)
        for job in jobs:
            job.wait_finished()
    assert not [
        f for f in pool.healer("run-once", "--apply").findings() if f["certainty"] != "lead"
    ]
    assert closed(pool) == []


def test_a_test_job_clears_a_node_that_bad_jobs_have_made_suspect(start_site, series):
    pool = start_site()
    with pool.service("--apply", env=BRISK | site.canary(pool)):
        of_two_users(pool, 0, 4, on="ep1", executable="/bin/false")
        site.wait_recorded(pool, "sent", "canary")
        site.wait_recorded(pool, "cleared")
    report = pool.healer("report")
    assert (report.code, closed(pool)) == (0, [])
    assert "test job passes there" in report.stdout


def test_bad_jobs_that_stream_through_the_one_free_core_close_nothing(start_site, series):
    pool = start_site()
    program = script(pool, "analyse", '[ "$1" -lt 7 ] && exec sleep 3600; exit 1')
    with pool.service("--apply", env=BRISK):
        jobs = pool.submit(count=37, executable=program, arguments="$(Process)")
        jobs.wait_finished(240, count=30)
    assert not [
        f for f in pool.healer("run-once", "--apply").findings() if f["certainty"] != "lead"
    ]
    assert closed(pool) == []


def test_a_wrapper_that_fails_one_users_jobs_late(start_site, series):
    pool = start_site()
    wrapper = script(pool, "wrapper", "sleep 35; exit 1")
    edit(pool, "ep1", "startd", "late", {"USER_JOB_WRAPPER": wrapper})
    with pool.service("--apply", env=BRISK):
        pool.submit(20, 60)
        _, found = reported(pool, "bad-match", 300)
    assert (found["subject"]["name"], closed(pool)) == (pool.host("ep1").fqdn, [])
    assert "exit code 1" in found["summary"]


def test_a_test_job_convicts_a_node_whose_jobs_run_nowhere_else(start_site, series):
    pool = start_site()
    edit(pool, "ep1", "startd", "rot", {"USER_JOB_WRAPPER": script(pool, "wrapper", "exit 127")})
    with pool.service("--apply", env=BRISK | site.canary(pool)):
        pool.submit(1, 8, on="ep1")
        site.wait_recorded(pool, "sent", "quarantine")
    assert closed(pool) == [pool.host("ep1").fqdn]
    assert recorded(pool, "sent")[0]["action"] == "canary"


def test_an_access_point_that_drops_connections_is_blamed_and_no_node(start_site, series):
    pool = start_site(CLUSTER, networked=True)
    hurry(pool, "jobs-disconnecting", "jobs-held")
    nodes = ", ".join(pool.host(name).ip for name in ("ep1", "ep2"))
    dropping = pool.host("ap").firewall(f"ip saddr {{ {nodes} }} tcp flags == syn drop")
    with dropping, pool.service("--apply", env=BRISK):
        of_two_users(pool, 5, 6, **TRANSFERS)
        _, found = reported(pool, "jobs-disconnecting", 240)
    assert found["subject"]["name"] == pool.host("ap").fqdn
    assert closed(pool) == []


def test_a_node_that_is_cut_off_from_the_access_point_is_blamed_and_no_schedd(start_site, series):
    brisk = {"STARTD_CONTACT_TIMEOUT": 8, "CLAIM_WORKLIFE": 0}
    pool = start_site(CLUSTER, brisk, networked=True)
    hurry(pool, "match-cycling")
    with pool.host("ep1").firewall(f"ip saddr {pool.host('ap').ip} drop"):
        jobs = of_two_users(pool, 4, 40)
        report, found = reported(pool, "match-cycling", 180)
    assert pool.host("ep1").fqdn in found["subject"]["name"]
    assert [f["kind"] for f in report.findings()] == ["match-cycling"]
    wait_for(lambda: site.happened(jobs, Code.TERMINATED), what="jobs to end elsewhere")
