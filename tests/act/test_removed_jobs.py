"""A removed job has all the time that HTCondor grants it, whatever hangs."""

import pytest

from healer.act.vacate import Ending, harmless_ending
from healer.analysis.vacating import KILL_DUE, time_granted
from healer.model.ad import Ad
from testbed import wait_for
from testbed.staging import freeze, script, wait_slots
from tests.support.site import hurry, recorded

RETIRING = {"MachineMaxVacateTime": 5, "MAXJOBRETIREMENTTIME": 3600, "KILLING_TIMEOUT": 5}
RUNNING = {"JobStart": 100, "TotalJobRunTime": 900, "MyCurrentTime": 1000, "NumPids": 1}


def saves_its_state(pool, seconds, **more):
    """A job that takes so long over its soft signal, and the file that it then writes."""
    saved = pool.account.mkdir(pool.dir / "saved") / "state"
    saved.parent.chmod(0o777)  # the job runs as nobody
    body = f"trap 'sleep {seconds}; touch {saved}; exit' TERM\nwhile :; do sleep 1; done"
    program = script(pool, f"saver-{seconds}", body)
    job = pool.submit(executable=program, want_graceful_removal=True, **more).wait_running()
    wait_slots(pool, "ep1", f'JobId == "{job.id}" && Activity == "Busy"')
    return job, saved


def acting_until(pool, done, what):
    findings = []

    def step():
        findings.extend(pool.healer("run-once", "--apply").findings())
        return done()

    wait_for(step, 240, what, every=4)
    return findings


@pytest.mark.root
def test_a_job_that_asked_for_more_time_saves_its_state(start_site, series):
    pool = start_site(("cm", "ep1"), RETIRING)
    hurry(pool, "removed-job")
    job, saved = saves_its_state(pool, 100, job_max_vacate_time=900)
    pool.remove(job)

    findings = acting_until(pool, lambda: not pool.queue(), "the job to leave")

    assert saved.exists()
    assert findings == recorded(pool, "sent") == []


@pytest.mark.root
def test_a_job_behind_a_hung_shadow_gets_its_soft_signal(start_site, series):
    pool = start_site(("cm", "ep1"), {"MachineMaxVacateTime": 40, "KILLING_TIMEOUT": 5})
    hurry(pool, "removed-job")
    job, saved = saves_its_state(pool, 3)
    wait_for(lambda: pool.slots("ResidentSetSize > 0"), what="the starter's first report")
    freeze(pool, "ap", "shadow")
    pool.remove(job)

    acting_until(pool, lambda: not pool.slots("DynamicSlot =?= true"), "the slot to be freed")

    assert saved.exists()
    assert len(recorded(pool, "sent", "vacate")) == 1


@pytest.mark.root
def test_a_removed_job_does_not_keep_its_slot_for_its_retirement_time(start_site):
    pool = start_site(("cm", "ep1"), RETIRING)
    hurry(pool, "removed-job")
    job = pool.submit().wait_running()
    freeze(pool, "ap", "shadow")
    wait_slots(pool, "ep1", 'Activity == "Busy"')
    pool.remove(job)

    acting_until(pool, lambda: not pool.slots("DynamicSlot =?= true"), "the slot to be freed")

    commands = [record["command"] for record in recorded(pool, "sent", "vacate")]
    assert ["-fast" in command for command in commands] == [False, True]


@pytest.mark.parametrize(
    ("slot", "job", "seconds"),
    [
        ({"MachineMaxVacateTime": 600, "RetirementTimeRemaining": 0}, {}, 600),
        ({"MachineMaxVacateTime": 5, "RetirementTimeRemaining": 3000}, {"KillSigTimeout": 90}, 90),
        ({"MachineMaxVacateTime": 5, "RetirementTimeRemaining": 70}, {"JobMaxVacateTime": 90}, 70),
        ({}, {}, 86400),
    ],
)
def test_the_time_granted_is_htcondors(slot, job, seconds):
    assert time_granted(Ad(slot), Ad(job)) == seconds


@pytest.mark.parametrize(
    ("slot", "ending"),
    [
        ({}, Ending.GRACEFUL),
        ({"TotalJobRunTime": 500, "TotalJobSuspendTime": 400}, Ending.GRACEFUL),
        ({"NumPids": 0}, Ending.GRACEFUL),  # its starter has never reported
        ({"NumPids": 0, "JobPid": 7}, Ending.FAST),
        ({"TotalJobRunTime": 500}, Ending.NOT_YET),
        ({"TotalJobRunTime": 500, "NumPids": 0, "JobPid": 7}, Ending.NOT_YET),  # it sends its state
        ({"Activity": "Retiring", KILL_DUE: 1001}, Ending.NOT_YET),
        ({"Activity": "Retiring", KILL_DUE: 999}, Ending.FAST),
    ],
)
def test_how_a_claim_may_be_ended(slot, ending):
    assert harmless_ending(Ad(RUNNING | slot), 1000) is ending
