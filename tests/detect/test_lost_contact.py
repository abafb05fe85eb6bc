"""Jobs that the queue shows as running while their shadows have lost them; and lost results."""

import time

import pytest

from testbed import wait_for
from testbed.jobs import Code
from tests.support.site import hurry, reported

HOSTS = ("cm", "ap", "ep1", "ep2")


def disconnected_for_a_minute(pool, jobs):
    old = "JobCurrentReconnectAttempt > 0 && (JobDisconnectedDate ?: ShadowBday) < time() - 65"
    wait_for(
        lambda: len(pool.queue(old, ["ClusterId", "ProcId"])) == jobs,
        200,
        "a long disconnection",
        3,
    )


def test_a_reboot_strands_a_nodes_jobs_and_a_glideins_are_only_noted(start_pool, series):
    glidein = {"GLIDEIN_Site": '"Elsewhere"', "STARTD_ATTRS": "GLIDEIN_Site"}
    pool = start_pool(hosts=(*HOSTS, "ep3"), host_config={"ep3": glidein})
    lost, sound, _ = (pool.submit(on=node).wait_running() for node in ("ep1", "ep2", "ep3"))
    pool.host("ep3").stop()
    pool.start("ep1")
    disconnected_for_a_minute(pool, 2)

    report, finding = reported(pool, "jobs-disconnecting")

    assert report.findings() == [finding]
    assert (finding["cause"], finding["subject"]["name"]) == ("stranded", "ep1.pool.test")
    assert [job["name"] for job in finding["affected"]] == [lost.id]
    assert "disconnected" in report.note_codes()
    assert sound.undisturbed()

    hurry(pool, "stranded-jobs")
    pool.healer("run-once", "--dry-run")
    told = pool.healer("explain", "--user", pool.account.name, format="text").stdout
    assert f"{lost.id} on ap.pool.test" in " ".join(told.split())


def test_a_job_that_runs_again_after_it_was_lost_is_not_disconnected(start_pool, series):
    pool = start_pool(hosts=HOSTS[:3])
    job = pool.submit(job_lease_duration=20).wait_running()
    pool.start("ep1")
    wait_for(lambda: len(job.events(Code.EXECUTE)) == 2, 200, "its second start")
    wait_for(lambda: pool.queue("ShadowBday < time() - 65"), 120, "a minute's work", 3)

    assert pool.healer("report").findings("jobs-disconnecting") == []


@pytest.mark.root
def test_a_broken_path_is_blamed_and_neither_of_its_ends(start_pool):
    pool = start_pool(hosts=HOSTS, networked=True)
    cut, sound = (pool.submit(on=node).wait_running() for node in ("ep1", "ep2"))
    time.sleep(3)  # so that the next shadow is plainly younger than its job
    with pool.host("ep1").firewall(f"ip saddr {pool.host('ap').ip} drop"):
        pool.start("ap")  # or its shadows would notice only after some minutes
        wait_for(lambda: sound.events(Code.RECONNECTED), 150, "the sound job's reconnection")
        disconnected_for_a_minute(pool, 1)

        report, finding = reported(pool, "jobs-disconnecting")

    assert finding["subject"] == {"type": "path", "name": "ap.pool.test to ep1.pool.test"}
    assert (finding["cause"], finding["affected"]) == ("cut-off", [{"type": "job", "name": cut.id}])
    assert not report.findings("job-stuck")


@pytest.mark.root
@pytest.mark.timeout(700)
def test_an_access_point_that_cannot_store_results_while_long_jobs_still_run(start_site):
    pool = start_site(hosts=HOSTS, config={"NUM_CPUS": 5}, rights=False)
    results = pool.account.mkdir(pool.dir / "results")
    pool.host("ap").make_read_only(results)
    work = pool.account.write(pool.dir / "work", "#!/bin/sh\nsleep $1\ndate > result\n", 0o755)
    remaps = f'"result = {results}/$(Process)"'
    jobs = pool.submit(
        80, 30, executable=work, should_transfer_files="YES", transfer_output_remaps=remaps
    )
    wait_for(lambda: len(jobs.events(Code.HELD)) >= 20, 500, "two waves of holds", 2)
    time.sleep(62)  # by when the third wave seems to be doing well

    _, finding = reported(pool, "jobs-held")

    assert (finding["cause"], finding["subject"]["name"]) == ("had-run", "ap.pool.test")


def test_shadows_that_hang_for_one_node_alone_put_no_blame_on_their_schedd(start_pool):
    pool = start_pool(hosts=(*HOSTS, "ep3"))
    hurry(pool, "removed-job")
    doomed = [pool.submit(on="ep1").wait_running() for _ in range(2)]
    for shadow in pool.host("ap").process("schedd").children():
        if shadow.name() == "condor_shadow":
            shadow.suspend()
    for node in ("ep2", "ep3"):
        pool.submit(count=3, on=node)
    wait_for(lambda: len(pool.queue("JobStatus == 2")) == 8, 150, "the other jobs to start")
    for job in doomed:
        pool.remove(job)

    _, finding = reported(pool, "job-stuck")

    assert finding["subject"] == {"type": "path", "name": "ap.pool.test to ep1.pool.test"}
