"""The test job runs on real sites, and costs no running job anything."""

import json
import subprocess
import sys

import pytest

from testbed import containers, holds_for, roles, wait_for
from testbed.config import static_slots
from testbed.staging import edit, script
from tests.support import site

TEST_JOBS = "isString(HealerCanary)"
THREE_HOSTS = ("cm", "ep1", "ep2")


def checkup(pool, seconds=120, **settings):
    """What `doctor` says of the test job."""
    env = site.canary(pool) | {"HEALER_TIMEOUT": f"{seconds}s"} | settings
    checks = pool.healer("doctor", env=env, timeout=seconds + 200).json["checks"]
    (check,) = [each for each in checks if each["name"] == "canary"]
    return check


def queue_rights_of(pool):
    """What healer expects of the schedd, and so writes into a closed node's START."""
    (schedd,) = pool.ads("schedd", attributes=["MyAddress"])
    ask = "import json, sys; from healer.condor import queue_rights as q"
    command = [sys.executable, "-c", f"{ask}; print(json.dumps(q.read(sys.argv[1])))"]
    return json.loads(subprocess.check_output([*command, schedd["MyAddress"]], env=pool.env))


def make_a_lead(pool):
    """One user's jobs fail on ep1, and nothing shows whose fault that is."""
    edit(pool, "ep1", "startd", "rot", {"USER_JOB_WRAPPER": script(pool, "wrapper", "exit 127")})
    return pool.submit(1, 8, on="ep1", user="alice").wait_finished(200)


def test_the_control_job_waits_for_a_slot_under_priority_preemption(start_pool, series):
    config = {"UID_DOMAIN": "pool.test", "SEC_READ_AUTHENTICATION": "REQUIRED"} | static_slots(2)
    pool = start_pool(hosts=THREE_HOSTS, profile="preemption", config=config)
    running = pool.submit(count=2, on="ep2").wait_running()
    pool.tool("condor_userprio", "-setfactor", pool.user(), "1000000", host="cm")
    make_a_lead(pool)

    with pool.service("--apply", env=site.BRISK | site.canary(pool)):
        site.wait_recorded(pool, "sent", "canary")
        assert holds_for(running.undisturbed, 20)
    (control,) = pool.queue('HealerCanary == "any node"', ["JobStatus"])
    assert control["JobStatus"] == 1

    pool.remove(running)
    passed = ("condor_history", "-constraint", 'HealerCanary == "any node"', "-af", "ExitCode")
    wait_for(lambda: pool.tool(*passed).split() == ["0"], 150, "the control job to pass")


def test_it_evicts_nobody_from_a_node_that_ranks_it_highest(start_pool, series):
    config = {"RANK": "TARGET.HealerCanary =!= undefined", "ALLOW_PSLOT_PREEMPTION": True}
    pool = start_pool(config=config, profile="strict")
    running = pool.submit(count=4).wait_running()
    wait_for(lambda: pool.slots("NumDynamicSlots == 4"), what="the full node's ad")

    assert "had not run" in checkup(pool, 25)["text"]
    assert running.undisturbed()

    pool.tool("condor_rm", running.id, token="user")
    assert checkup(pool)["status"] == "ok"


def test_it_is_not_sent_where_a_start_would_suspend_another_slots_job(start_pool):
    policy = {"STARTD_SLOT_ATTRS": "State", "WANT_SUSPEND": True, "POLLING_INTERVAL": 1}
    policy |= {"SUSPEND": 'SlotID == 1 && slot2_State =?= "Claimed"'} | static_slots(2)
    pool = start_pool(config=policy, profile="strict")
    pool.submit(requirements="TARGET.SlotID == 1").wait_running()
    wait_for(lambda: pool.slots('State == "Claimed"'), what="the busy slot's ad")
    assert "risk to its running jobs" in checkup(pool)["text"]
    assert not pool.tool("condor_history", "-af", "ClusterId").strip()


@pytest.mark.root
@pytest.mark.parametrize("superuser", [True, False])
def test_it_runs_as_healer_where_each_host_has_its_own_uid_domain(start_site, series, superuser):
    pool = start_site(("cm", "ap", "ep1"), rights=superuser)
    if not superuser:
        assert "healer setup --role access-point" in checkup(pool)["fix"]
        pool.host("ap").add_account("healer", 64123)
        if series == "23":  # whose shadows cannot serve a user of another domain
            roles.apply(pool, "ap", "access-point")
    assert checkup(pool)["status"] == "ok"
    users = wait_for(lambda: pool.tool("condor_history", "-af", "User").split())
    assert set(users) == {queue_rights_of(pool)["User"]}


def test_healer_knows_its_test_job_though_reading_is_anonymous(start_pool):
    pool = start_pool(hosts=THREE_HOSTS, config={"UID_DOMAIN": "pool.test"})
    make_a_lead(pool)
    with pool.service("--apply", env=site.BRISK | site.canary(pool)):
        site.wait_recorded(pool, "sent", "quarantine", 200)
    assert site.closed(pool) == [pool.host("ep1").fqdn]


def test_one_that_passed_earlier_does_not_excuse_the_failures_after_it(start_pool):
    pool = start_pool(hosts=("cm", "ep1"), profile="strict")
    only_ours = 'case "$*" in *healer-canary*) exec "$@" ;; esac; exit 127'
    edit(pool, "ep1", "startd", "rot", {"USER_JOB_WRAPPER": script(pool, "wrapper", only_ours)})
    pool.submit(1, user="alice").wait_finished(200)
    assert checkup(pool)["status"] == "ok"
    pool.submit(1, 8, user="alice").wait_finished(200)
    with pool.service("--apply", env=site.BRISK | site.canary(pool)):
        sent = site.wait_recorded(pool, "sent", "canary", 90)
    assert sent["target"]["name"] == pool.host("ep1").fqdn


def test_it_runs_on_a_node_of_another_architecture(start_pool):
    pool = start_pool(
        hosts=("cm", "ep1"), host_config={"ep1": {"ARCH": "ppc64le"}}, profile="strict"
    )
    assert pool.slots()[0]["Arch"] == "ppc64le"
    assert checkup(pool)["status"] == "ok"


DIES_BEFORE_THE_UPLOAD = """
import sys, time, htcondor2
job = {"executable": "/bin/true", "MY.HealerCanary": f'"{sys.argv[1]}"'}
job |= {"periodic_remove": "true", "MY.QDate": str(int(time.time()) - 100)}
htcondor2.Schedd().submit(htcondor2.Submit(job), spool=True)
"""


def test_one_that_a_crash_left_unspooled_blocks_no_other_and_is_removed(start_pool, series):
    pool = start_pool(hosts=THREE_HOSTS, profile="strict")
    command = [sys.executable, "-c", DIES_BEFORE_THE_UPLOAD, pool.host("ep1").fqdn]
    subprocess.run(command, env=pool.env, check=True, cwd=pool.dir)
    assert pool.queue(f"{TEST_JOBS} && HoldReasonCode == 16")
    make_a_lead(pool)
    with pool.service("--apply", env=site.BRISK | site.canary(pool)):
        site.wait_recorded(pool, "sent", "canary", 150)
    wait_for(lambda: not pool.queue("ClusterId == 1"), what="the old test job's removal")


def test_a_schedd_that_refuses_it_is_quoted_and_one_line_mends_that(start_pool, series):
    config = {"UID_DOMAIN": "pool.test"}
    pool = start_pool(hosts=THREE_HOSTS, profile="tags", config=config)
    refused = checkup(pool)
    assert "Set accounting_group to physics, biology or operations" in refused["text"]
    assert "accounting_group = GROUP" in refused["fix"]

    file = pool.account.write(pool.dir / "canary.sub", "accounting_group = operations\n")
    assert checkup(pool, HEALER_CANARY_SUBMIT=str(file))["status"] == "ok"

    make_a_lead(pool)

    def reasons():
        result = pool.healer("run-once", "--apply", env=site.canary(pool))
        made = [d for f in result.findings() for d in f["decisions"]]
        return {d["reason"] for d in made if d["action"] == "canary"}

    assert wait_for(reasons, every=2) == {"send-failed"}
    assert reasons() == {"send-failed"}


@pytest.mark.root
def test_a_node_that_failed_only_container_jobs_is_tested_with_their_image(start_site):
    pool = start_site()
    containers.install(pool)
    pool.start("ep1")
    wait_for(lambda: pool.slots('HasContainer && Machine == "ep1.pool.test"'), 150)
    job = pool.submit(0, should_transfer_files="YES", **containers.job(pool)).wait_finished(150)
    (schedd,) = pool.ads("schedd", attributes=["MyAddress"])

    def exit_code_of_a_test():
        command = [sys.executable, "-c", LIKE_A_CLUSTER, schedd["MyAddress"], str(job.cluster)]
        cluster = subprocess.check_output(command, env=pool.env, text=True).strip()
        ended = ("condor_history", cluster, "-af", "WantContainer", "ExitCode")
        return wait_for(lambda: pool.tool(*ended).split(), 150, "the test job's end")

    assert exit_code_of_a_test() == ["true", "0"]
    containers.break_on(pool.host("ep1"))
    assert exit_code_of_a_test() == ["true", "undefined"]


LIKE_A_CLUSTER = """
import sys
from healer.condor import canary
schedd, cluster = sys.argv[1], int(sys.argv[2])
needs = canary.Needs(image=canary.image_of(schedd, cluster))
print(canary.submit(canary.Sender(schedd, "healer@pool.test", ""), "ep1", "true", needs))
"""
