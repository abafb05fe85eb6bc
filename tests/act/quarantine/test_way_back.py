"""A bad node is closed, its victims are released, and it earns its way back."""

import re
import shlex
from datetime import datetime

import pytest

from testbed import holds_for, wait_for
from testbed.jobs import Code
from tests.support import site
from tests.support.live import decisions, halted
from tests.support.site import BRISK, TRANSFERS, closed, failures, recorded, wait_recorded

pytestmark = pytest.mark.root
PATIENT = {"HEALER_TIMEOUT": "90s"}


def when(record):
    return datetime.fromisoformat(record["time"]).timestamp()


def pass_until(pool, action, outcome):
    def decided():
        result = pool.healer("run-once", "--apply")
        made = [d for f in result.findings() for d in f["decisions"]]
        print([(d["action"], d["outcome"], d["reason"], d["text"]) for d in made])
        return next((d for d in made if (d["action"], d["outcome"]) == (action, outcome)), None)

    return wait_for(decided, 180, f"{action} to be {outcome}", every=3)


@pytest.mark.timeout(900)
def test_a_full_disk_from_the_first_hold_to_the_nodes_return(start_site, series):
    """At the default interval. With -s, it prints the times for docs/measurements/remedies.md."""
    pool = start_site()
    node, execute = pool.host("ep1"), pool.host("ep1").dir / "execute"
    old = pool.submit(on="ep1").wait_running()
    node.cover(execute, "8m")
    with pool.service("--apply", env=site.canary(pool)):
        wait_for(lambda: (pool.state_dir / "last-pass.json").exists())
        repair = site.fill(node, execute)
        jobs = site.of_two_users(pool, 2, 15, **TRANSFERS)
        sent = wait_recorded(pool, "sent", "quarantine")
        wait_recorded(pool, "sent", "canary")
        for job in jobs:
            job.wait_finished(240)
        lost = len(failures(jobs))

        repair()
        repaired = datetime.now().timestamp()
        later = site.of_two_users(pool, 2, 2, on="ep1", **TRANSFERS)
        opened = wait_recorded(pool, "undo", "quarantine", 480)
        for job in later:
            job.wait_finished()

    assert closed(pool) == [node.fqdn]
    assert "No space left on device" in str(sent["evidence"])
    assert old.undisturbed()
    assert len(failures(jobs + later)) == lost
    wait_for(lambda: not pool.queue("isString(HealerCanary)"), 180, "the test jobs to leave", 2)
    assert pool.healer("replay").code == 0
    closing, back = when(sent) - failures(jobs)[4].time, when(opened) - repaired
    print(f"closed {closing:.0f} s after the fifth failure; back {back:.0f} s after the repair")


@pytest.mark.timeout(900)
def test_with_no_test_job_a_relapse_costs_one_job(start_site, series):
    pool = start_site()
    pool.policies("[black-hole]\nsteps = [{action = 'quarantine', wait = '30s'}]")
    with pool.service("--apply", env=BRISK):
        jobs, mend = site.without_software(pool, count=150)
        sent = wait_recorded(pool, "sent", "quarantine")
        wait_recorded(pool, "sent", "release-jobs")
        trial = wait_recorded(pool, "amended")
        wait_for(lambda: "closed again" in recorded(pool, "amended")[-1]["text"], 240, "a relapse")
        mend()
        wait_recorded(pool, "undo", "quarantine")
    assert "No such file or directory" in str(sent["evidence"])
    assert closed(pool) == [pool.host("ep1").fqdn]
    assert len([e for e in site.happened(jobs, Code.HELD) if e.time >= when(trial) - 1]) == 1


def test_a_node_that_was_closed_with_no_test_job_in_view_gets_one_later(start_site):
    pool = start_site()
    _, mend = site.without_software(pool)
    pass_until(pool, "quarantine", "acted")
    mend()
    with pool.service("--apply", env=BRISK | site.canary(pool)):
        wait_for(lambda: len(recorded(pool, "amended")) > 1, 300, "the trial", 1)
    told = [record["text"] for record in recorded(pool, "amended")[:2]]
    assert told == ["it now lets test jobs in", "a test job has passed; it may start one job"]


def test_a_job_that_its_owner_holds_meanwhile_stays_held(start_site, series):
    pool = start_site()
    own = [pool.submit(hold=True), pool.submit(on="ep2", periodic_hold="true")]
    wait_for(lambda: own[1].events(Code.HELD), 150, "the periodic hold")
    jobs, _ = site.without_software(pool)
    pass_until(pool, "quarantine", "acted")

    def would_release_several():  # a job is held only once its starter has been killed
        report = pool.healer("report")
        several = any(len(found["affected"]) > 1 for found in report.findings("jobs-held"))
        return several and ("would-act", "dry-run") in decisions(report, "release-jobs")

    wait_for(would_release_several, every=3)

    healer = halted(pool, "intend")
    victim = pool.queue("HoldReasonCode == 6", ["ClusterId", "ProcId", "Owner"])[0]
    owner = victim["Owner"]
    victim = f"{victim['ClusterId']}.{victim['ProcId']}"
    pool.tool("condor_release", victim, token=owner)
    pool.tool("condor_hold", victim, token=owner)
    healer.communicate("\n", timeout=120)

    assert recorded(pool, "sent", "release-jobs")
    wait_for(lambda: site.happened(jobs, Code.RELEASED)[1:], what="the others' release")
    held = pool.queue("JobStatus == 5 && HoldReasonCode != 6", ["ClusterId", "ProcId"])
    ids = {f"{job['ClusterId']}.{job['ProcId']}" for job in held}
    assert ids == {victim, *(job.id for job in own)}
    assert "held" in pool.healer("report").note_codes()


def test_without_the_right_the_node_is_closed_and_the_command_is_printed(start_site, series):
    pool = start_site(rights=False)
    jobs, _ = site.without_software(pool)
    pass_until(pool, "quarantine", "acted")
    blocked = pass_until(pool, "release-jobs", "blocked")
    assert (blocked["reason"], pool.healer("doctor").code) == ("not-authorized", 0)

    command = shlex.split(re.search(r"`(condor_release .*)`", blocked["text"])[1])
    for owner in ("alice", "bob"):  # each may release only some of them, which is an error
        pool.tool(*command, token=owner, check=False)
    wait_for(lambda: site.happened(jobs, Code.RELEASED), what="the release")


def test_the_test_job_looks_for_the_program_that_the_node_lacked(start_site):
    pool = start_site()
    pool.policies(
        "[black-hole]\nsteps = [{action = 'quarantine', wait = '30m'},"
        " {action = 'canary', wait = '8s'}]"
    )
    with pool.service("--apply", env=BRISK | site.canary(pool)):
        _, mend = site.without_software(pool)
        wait_recorded(pool, "sent", "quarantine")
        tests = ("condor_history", "-constraint", "HealerCanary =!= undefined", "-af", "ExitCode")
        wait_for(lambda: pool.tool(*tests).split().count("1") >= 2, 200, "two failed tests", 2)
        assert not recorded(pool, "amended")

        mend()

        assert "a test job has passed" in wait_recorded(pool, "amended")["text"]


def test_no_user_passes_for_the_test_job(start_site, series):
    pool = start_site()
    assert "test job from" in pool.healer("doctor", env=site.canary(pool) | PATIENT).stdout
    with pool.service("--apply", env=BRISK | site.canary(pool)):
        jobs, _ = site.without_software(pool)
        wait_recorded(pool, "sent", "quarantine")
    pool.remove(*jobs)
    wait_for(lambda: pool.slots("HealerQuarantine && Cpus == 4"), what="the closed node's ad")

    marks = {"MY.HealerCanary": f'"{pool.host("ep1").fqdn}"', "accounting_group_user": "healer"}
    imitation = pool.submit(on="ep1", commands=marks)
    pool.tool("condor_qedit", imitation.id, "User", '"healer@pool.test"', token="user", check=False)
    assert holds_for(lambda: not imitation.started(), 12)
