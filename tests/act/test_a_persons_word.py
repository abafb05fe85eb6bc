"""An approval lifts what it showed, and what a person has switched off stays off."""

from testbed import faults, holds_for, wait_for
from testbed.staging import submit_alone, wait_advertised, wait_slots
from tests.support.live import events, found, patient
from tests.support.steps import NODES, apply_until, decided

A_STORM_OF_ONE = {"HEALER_STORM_FLOOR": "0", "HEALER_STORM_SHARE": "0"}


def test_an_approval_of_a_storm_costs_no_job_its_work(pool):
    job = pool.submit().wait_running()
    wait_slots(pool, "ep1", 'Activity == "Busy" && MyCurrentTime - JobStart > 3')
    pool.policies(
        "[busy]\nkind = 'custom'\nwhere = 'Activity == \"Busy\"'\nfor = 0\nmax_lost_work = '1s'\n"
        "steps = [{action = 'vacate'}]"
    )
    apply_until(pool, "vacate", "storm", env=A_STORM_OF_ONE)
    (incident,) = (each["incident"] for each in pool.healer("status").json["incidents"])

    approved = pool.healer("approve", incident, format=None).stdout
    apply_until(pool, "vacate", "harm", "sent", env=A_STORM_OF_ONE)
    assert job.undisturbed()
    assert f"job {job.id} would lose" in approved
    assert f"job {job.id} would lose" in pool.healer("explain", incident, format=None).stdout

    lifted = pool.healer("approve", incident, "--lift", "harm").json["lifts"]
    assert [each["reason"] for each in lifted] == ["harm"]
    apply_until(pool, "vacate", "sent", env=A_STORM_OF_ONE)
    wait_for(lambda: not job.undisturbed(), what="the eviction that was approved")


def test_the_approver_of_a_schedds_restart_sees_each_job_that_it_kills(start_pool, series):
    pool = start_pool()
    first = pool.submit(universe="local", executable="/bin/sleep").wait_running()
    incident = found(pool, faults.schedd_backlog(pool))["incident"]
    apply_until(pool, "restart", "needs-approval")
    assert f"kill 1 running job (local or scheduler universe): {first.id}" in (
        pool.healer("status", format=None).stdout
    )
    assert first.id in pool.healer("approve", incident, format=None).stdout

    second = pool.submit(universe="scheduler", executable="/bin/sleep").wait_running()
    assert second.id in apply_until(pool, "restart", "harm", "sent")["text"]
    assert first.undisturbed()
    assert second.undisturbed()

    pool.healer("approve", incident)
    apply_until(pool, "restart", "sent")


def test_a_negotiator_that_was_switched_off_stays_off_and_a_dead_one_is_started(start_pool, series):
    pool = start_pool(faults.absent_negotiator)
    patient(pool)
    pool.tool("condor_off", "-negotiator", host="cm")
    wait_for(lambda: not pool.host("cm").find("negotiator"))
    job = submit_alone(pool, "ep1", "ap")
    wait_advertised(pool, job)

    assert apply_until(pool, "restart", "switched-off", "sent")["reason"] == "switched-off"
    assert "escalated" in events(pool)
    assert holds_for(lambda: not pool.host("cm").find("negotiator"), 2)

    pool.tool("condor_on", "-negotiator", host="cm")
    job.wait_running()
    fault = faults.absent_negotiator(pool)
    apply_until(pool, "restart", "sent")
    fault.waiting.wait_running()


def test_a_file_corrected_after_a_remote_reconfig_is_still_read(start_pool):
    pool = start_pool(faults.cycling_partitionable, hosts=NODES[:2])
    pool.policies(
        "[match-cycling]\nsteps = [{action = 'reconfig', wait = '3s'}, {action = 'notify'}]"
    )
    fault = faults.cycling_partitionable(pool)
    apply_until(pool, "reconfig", "sent")
    apply_until(pool, "notify", "sent", "notified")
    assert not fault.waiting.started()

    fault.correct_file()

    def runs():
        print(decided(pool.healer("run-once", "--apply"), "reconfig"))
        return fault.waiting.started()

    wait_for(runs, 150, "the corrected file to be read", every=3)
    assert events(pool, "notify").count("escalated") == 1
