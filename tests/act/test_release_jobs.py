"""`release-jobs` on real daemons: what it leaves held, and what it releases with no approval."""

import pytest

from testbed import roles, wait_for
from testbed.jobs import Code
from tests.nodes import site
from tests.nodes.site import BRISK, wait_recorded

pytestmark = pytest.mark.root


def lose_software(pool):
    """Returns how to submit jobs that need a program, which ep1 now lacks."""
    program = site.software(pool) / "sleep"
    pool.host("ep1").cover(program.parent)

    def submit(count, on="ep1", **more):
        return pool.submit(1, count, on=on, executable=program, **more)

    return submit


def test_it_leaves_what_the_site_or_the_owner_wants_held(start_site, series):
    rules = {
        "SYSTEM_MAX_RELEASES": 1,
        "SYSTEM_PERIODIC_REMOVE": "Pilot =?= true && JobStatus == 1 && NumShadowStarts > 0",
    }
    pool = start_site(config=rules)
    submit = lose_software(pool)
    twice, owners = submit(1), submit(2, user="alice", request_cpus="1 + 99 * $(Process)")
    pilot = submit(1, commands={"MY.Pilot": True})
    routed = submit(1, commands={"MY.RoutedFromJobId": '"1.0"'})
    wait_for(lambda: twice.events(Code.HELD), 150, "the first hold")
    pool.tool("condor_release", twice.id, token="user")
    submit(1, on="ep2").wait_finished(150)
    plain = [submit(2, user="alice"), submit(2, user="bob")]
    jobs = [twice, owners, pilot, routed, *plain]
    wait_for(lambda: len(site.happened(jobs, Code.HELD)) == 9, 200, "the holds")
    # What is left when the node fails a job just as its owner holds the whole cluster.
    pool.tool("condor_hold", f"{owners.cluster}.1", token="alice")

    with pool.service("--apply", env=BRISK):
        wait_recorded(pool, "sent", "release-jobs")
        wait_for(lambda: len(site.happened(plain, Code.RELEASED)) == 4, what="the release")
    assert [len(job.events(Code.RELEASED)) for job in jobs[:4]] == [1, 0, 0, 0]
    assert "healer" in plain[0].events(Code.RELEASED)[0].text


def test_a_victim_that_had_run_needs_no_approval_if_it_has_the_second_try(start_site, series):
    pool = start_site(rights=series == "23")  # only there does healer need a user record first
    roles.apply(pool, "ap", "access-point", "--second-try")
    program = site.software(pool) / "touch"
    pool.account.write(program, "#!/bin/sh\nsleep 2\nexec /bin/touch result\n", 0o755)
    pool.host("ep1").cover(program.parent)
    pool.account.write(pool.host("ep1").seen_inside(program), "#!/bin/sh\nsleep 2\n", 0o755)
    needs_output = {
        "executable": program,
        "should_transfer_files": "YES",
        "transfer_output_files": "result",
    }
    jobs = [pool.submit(count=15, user=user, **needs_output) for user in ("alice", "bob")]
    opted_out = pool.submit(on="ep1", commands={"MY.HealerSecondTry": False}, **needs_output)
    wait_for(lambda: opted_out.events(Code.HELD), 150, "its hold")

    with pool.service("--apply", env=BRISK):
        for job in jobs:
            job.wait_finished(200)
        assert site.happened(jobs, Code.RELEASED)
        _, left = site.reported(pool, "jobs-held")
    assert [party["name"] for party in left["affected"]] == [opted_out.id]
    assert not opted_out.events(Code.RELEASED)
