"""A quarantine holds through a reboot, a drain and the loss of healer's state, on real daemons."""

import shutil

import pytest

from testbed import containers, faults, wait_for
from testbed.staging import wait_slots
from tests.act.fence.site import starts, stay_idle, with_roles
from tests.support.site import BRISK, canary, closed, recorded, wait_recorded

pytestmark = pytest.mark.root


def close_by_hand(pool, node="ep1"):
    assert pool.healer("quarantine", node, "--reason", "a test").code == 0
    wait_slots(pool, node, "HealerQuarantine =?= true")


def test_a_drain_with_a_start_expression_does_not_open_it(start_site, series):
    pool = start_site(config={"MAXJOBRETIREMENTTIME": 3600})
    if series == "23":  # its startd cannot see to that, so the access point does
        with_roles(pool)
    running = pool.submit(on="ep1").wait_running()
    close_by_hand(pool)

    pool.tool("condor_drain", "-start", "true", pool.host("ep1").fqdn, host="cm")
    wait_slots(pool, "ep1", "Draining =?= true")
    late = pool.submit(1, 3, on="ep1")

    assert stay_idle(late, seconds=15)
    assert pool.healer("undo", "ep1").code == 0
    late.wait_running()
    assert running.undisturbed()


def test_it_outlasts_a_reboot_and_a_lost_state_until_the_node_is_tested(start_site, series):
    pool = start_site()
    # Whether one user's jobs prove the fault first, or both users' do, is left to chance.
    steps = "{action = 'quarantine', wait = '30m'}, {action = 'canary', wait = '20s'}"
    pool.policies(f"[bad-match]\nsteps = [{steps}]")
    fault = faults.exiting_wrapper(pool, count=60, seconds=5)
    jobs = fault.jobs
    with pool.service("--apply", env=BRISK):
        wait_recorded(pool, "sent", "quarantine")
    wait_for((pool.log_dir("ep1") / ".healer-closed").exists, 30, "the node to note it")
    wait_slots(pool, "ep1", "PartitionableSlot && NumDynamicSlots == 0")
    before = len(starts(jobs, "ep1"))

    pool.start("ep1")  # a reboot, while healer is not running
    assert stay_idle(pool.submit(1, on="ep1"))
    (pool.state_dir / "state.db").unlink()
    with pool.service("--apply", env=BRISK | canary(pool)):
        wait_recorded(pool, "sent", "canary")
        assert len(starts(jobs, "ep1")) == before
        assert recorded(pool, "state-rebuilt")
        fault.mend()
        wait_recorded(pool, "undo", "quarantine")
    assert closed(pool) == [pool.host("ep1").fqdn]
    assert not recorded(pool, "lapsed")


def test_the_access_point_keeps_it_for_a_node_that_comes_back_empty(start_site):
    pool = with_roles(start_site())
    close_by_hand(pool)
    jobs = pool.submit(1, 3, on="ep1")
    wait_for(lambda: any("quarantine" in str(ad) for ad in pool.ads("schedd")), 30, "its copy")

    pool.host("ep1").stop()
    (pool.log_dir("ep1") / ".healer-closed").unlink(missing_ok=True)  # as without a disk
    pool.start("ep1")
    assert stay_idle(jobs)

    pool.healer("run-once", "--apply")
    wait_slots(pool, "ep1", "HealerQuarantine =?= true")
    shutil.rmtree(pool.state_dir)
    assert pool.healer("undo", "ep1").code == 0
    jobs.wait_finished()


def test_its_trial_is_of_the_kind_of_job_that_failed(start_site):
    pool = start_site()
    containers.install(pool)
    pool.start("ep1", "ep2")
    pool.policies("[bad-match]\nsteps = [{action = 'quarantine', wait = '20s'}]")
    pool.submit(1, on="ep1", **containers.job(pool)).wait_finished()
    mend = containers.break_on(pool.host("ep1"))
    pool.submit(8, 200, **containers.job(pool))
    with pool.service("--apply", env=BRISK):
        wait_recorded(pool, "sent", "quarantine")
        plain = pool.submit(1, 20, on="ep1", user="carol")

        def failed_trials():
            return [r for r in recorded(pool, "amended") if r.get("passed") is False]

        wait_for(failed_trials, 120, "a failed trial", 1)
        assert not plain.started()
        mend()
        wait_recorded(pool, "undo", "quarantine")
    assert len(closed(pool)) == 1
