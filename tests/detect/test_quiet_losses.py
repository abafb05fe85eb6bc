"""Cores and jobs that are lost while every daemon says that all is well."""

import re
import signal
import time
import tomllib
from pathlib import Path

import pytest

from testbed import faults, wait_for
from testbed.staging import edit, freeze, script, wait_slots
from tests.support import site
from tests.support.live import found
from tests.support.site import hurry, recorded, reported
from tests.support.steps import apply_until

pytestmark = pytest.mark.root
ONE_NODE = ("cm", "ep1")


@pytest.mark.parametrize("hung", ["shadow", "starter"])
def test_a_removed_job_behind_a_hung_process_gives_its_slot_up(start_site, series, hung):
    pool = start_site(ONE_NODE, {"MachineMaxVacateTime": 5, "KILLING_TIMEOUT": 5})
    hurry(pool, "removed-job")
    doomed = pool.submit().wait_running()
    freeze(pool, "ap" if hung == "shadow" else "ep1", hung)
    bystander = pool.submit().wait_running()
    wait_slots(pool, "ep1", 'Activity == "Busy"', count=2)
    pool.remove(doomed)

    def freed():
        print(pool.healer("run-once", "--apply").findings())
        return len(pool.slots('DynamicSlot =?= true && Activity != "Idle"')) == 1

    wait_for(freed, 180, "the slot to be freed", every=5)
    assert bystander.undisturbed()
    if hung == "shadow":  # a startd kills a hung starter by itself, in the end
        assert recorded(pool, "detected")[0]["target"]["type"] == "schedd"
        assert recorded(pool, "sent", "vacate")


@pytest.mark.parametrize(("hung", "party"), [("shadow", "schedd"), ("starter", "startd")])
def test_a_job_that_has_ended_behind_a_hung_process_needs_approval(start_site, series, hung, party):
    timers = {"STARTER_UPDATE_INTERVAL": 5, "SHADOW_QUEUE_UPDATE_INTERVAL": 5}
    pool = start_site(ONE_NODE, timers)
    hurry(pool, "job-stuck")
    pool.submit(12).wait_running()
    freeze(pool, "ap" if hung == "shadow" else "ep1", hung)
    apply_until(pool, "vacate", "needs-approval")
    (finding,) = pool.healer("run-once", "--apply").findings()
    assert finding["kind"] == "job-stuck"
    assert finding["subject"]["type"] in (party, "slot")
    assert recorded(pool, "sent", "vacate") == []


def with_health_check(pool, node, says):
    check = script(pool, f"check-{node}", says)
    pool.configure(
        node,
        {
            "STARTD_CRON_JOBLIST": "HEALTH",
            "STARTD_CRON_HEALTH_EXECUTABLE": check,
            "STARTD_CRON_HEALTH_PERIOD": "3s",
            "START": "NODE_IS_HEALTHY =?= true",
        },
    )
    pool.reconfig(node, "startd")


def test_health_checks_are_named_alone_and_together(start_site, series):
    pool = start_site()
    hurry(pool, "failed-health-check", "many-nodes-out")
    failing = "echo 'NODE_IS_HEALTHY = false'; echo 'NODE_STATUS = \"cvmfs is not mounted\"'"
    with_health_check(pool, "ep1", failing)
    with_health_check(pool, "ep2", "echo 'NODE_IS_HEALTHY = true'")
    wait_slots(pool, "ep2", "NODE_IS_HEALTHY")
    wait_slots(pool, "ep1", "NODE_STATUS =!= undefined")
    (finding,) = pool.healer("report").findings()
    assert finding["subject"]["name"] == pool.host("ep1").fqdn
    assert "cvmfs is not mounted" in finding["summary"]
    assert "NODE_IS_HEALTHY" in finding["evidence"][0]["text"]

    script(pool, "check-ep2", failing)
    wait_slots(pool, "ep2", "NODE_STATUS =!= undefined")
    assert [f["cause"] for f in pool.healer("report").findings()] == ["many-nodes"]


def test_a_health_check_that_publishes_nothing_is_named(start_site, series):
    pool = start_site(ONE_NODE)
    hurry(pool, "failed-health-check")
    with_health_check(pool, "ep1", "true")
    report, finding = reported(pool, "out-of-service", 60)
    assert "health check that gives no result" in finding["summary"]
    assert report.json["cores"]["out_of_service"] == 4


def test_broken_cores_are_out_of_service(start_site):
    """23.x has no broken slots."""
    pool = start_site(ONE_NODE, {"TEST_JOB_CAN_BREAK_SLOT": True})
    hurry(pool, "broken-cores")
    pool.submit(1, 3, commands={"MY.StarterShouldExitBroken": 1})
    wait_slots(pool, "ep1", "BrokenSlotCpus == 3")
    report, finding = reported(pool, "out-of-service")
    assert (finding["cause"], finding["subject"]["name"]) == ("broken", pool.host("ep1").fqdn)
    assert report.json["cores"]["out_of_service"] == 3


def test_a_full_spool_on_another_host_is_named(start_site, series):
    pool = start_site(("cm", "ap"), {"MASTER_SCHEDD_BACKOFF_FACTOR": 1})
    hurry(pool, "daemon-restarting", "daemon-down", "schedd-unresponsive")
    ap = pool.host("ap")
    pool.healer("run-once")
    freeze(pool, "ap", "schedd")  # or it may write a file there, which later frees room
    ap.cover(ap.dir / "spool")
    site.fill(ap, ap.dir / "spool")
    pool.signal("ap", "schedd", signal.SIGKILL)
    wait_for(lambda: ap.log("master").count("restarting") >= 4, what="the schedd's deaths")

    def explained():  # a pass may come in the moment when the schedd is up
        findings = pool.healer("report", "--fetch-logs").findings()
        return findings if "no space left" in str(findings) else None

    (finding,) = wait_for(explained, 150, "the reason", every=3)
    assert (finding["kind"], finding["subject"]["name"]) == ("daemon-restarting", ap.fqdn)
    assert f"under {ap.dir / 'spool'}" in finding["advice"]


def test_a_job_behind_more_misfits_than_the_schedd_offers(start_site, series):
    pool = start_site(("cm",))
    hurry(pool, "offer-limit")
    pool.submit(count=25, request_memory=1 << 20)
    starved = pool.submit()
    if series == "23":  # which has no such limit
        starved.wait_running()
        assert pool.healer("report").code == 0
        return
    _, finding = reported(pool, "idle-with-matches")
    assert finding["cause"] == "offer-limit"
    assert "MAX_CONCURRENT_UPLOADS_PER_USER = 20" in finding["summary"]
    edit(pool, "ap", "schedd", "offers", {"MAX_CONCURRENT_UPLOADS_PER_USER": 100})
    starved.wait_running()


def test_the_manuals_policy_for_a_full_scratch_disk_fires(start_site, series):
    manual = (Path(__file__).parents[2] / "docs/policies.md").read_text()
    policy = re.search(r"\[full-scratch\].*?(?=```)", manual, re.DOTALL)[0]
    knobs = dict(re.findall(r"^(STARTD_CRON\w+) = (.*)", manual, re.MULTILINE))
    pool = start_site(ONE_NODE, knobs | {"STARTD_CRON_SCRATCH_PERIOD": "3s"})
    where = tomllib.loads(policy)["full-scratch"]["where"]
    pool.policies(f"[full-scratch]\nkind = 'custom'\nfor = 0\nwhere = '{where}'")
    pool.host("ep1").cover(pool.host("ep1").dir / "execute", "6g")
    wait_slots(pool, "ep1", "ScratchFreeMB == 6 * 1024")
    assert pool.healer("report").findings() == []
    pool.host("ep1").cover(pool.host("ep1").dir / "execute", "60m")
    assert reported(pool, "custom")[1]["cause"] == "full-scratch"


def test_a_node_whose_token_has_expired_is_named(start_site, series):
    pool = start_site(config={"CLASSAD_LIFETIME": 20}, keyless=["ep1"])
    hurry(pool, "auth-denied", "daemon-down")
    node = pool.host("ep1")
    pool.healer("run-once")
    arguments = ("-identity", "condor@pool.test", "-lifetime", "1")
    token = pool.tool("condor_token_create", *arguments, host="cm")
    node.starts_as.write(node.dir / "tokens.d/token", token, 0o600)
    time.sleep(3)
    node.start()  # an open session outlives its token

    def gone():
        pool.healer("run-once")
        return not pool.ads("any", f'Machine == "{node.fqdn}"', ["Name"])

    wait_for(gone, 90, "its ads to expire", every=5)
    findings = pool.healer("run-once").findings()
    assert [(f["kind"], f["subject"]["name"], f["certainty"]) for f in findings] == [
        ("auth-denied", node.fqdn, "confirmed")
    ], findings
    assert "expired" in findings[0]["advice"]


@pytest.mark.parametrize("foreign", [True, False])
def test_a_dead_ad_that_is_still_matched_is_forgotten(start_site, series, foreign):
    glidein = {"GLIDEIN_Site": '"far"', "STARTD_ATTRS": "GLIDEIN_Site"} if foreign else {}
    config = {"ALLOW_ADVERTISE_STARTD": "condor@pool.test healer@pool.test"}
    pool = start_site(config=config, host_config={"ep1": glidein})
    pool.host("ep1").stop()
    pool.submit(on="ep1")

    def forgotten():
        print(pool.healer("run-once", "--apply", token="forget").findings())
        return recorded(pool, "sent", "forget-ad")

    wait_for(forgotten, 120, "forget-ad", every=4)
    wait_for(lambda: {ad["Machine"] for ad in pool.slots()} == {pool.host("ep2").fqdn}, 60)


def test_a_forgotten_drain_is_cancelled_only_with_approval(start_site, series):
    pool = start_site(ONE_NODE)
    hurry(pool, "out-of-service")
    fault = faults.forgotten_drain(pool)
    found(pool, fault)
    apply_until(pool, "cancel-drain", "needs-approval")
    incident = recorded(pool, "detected")[0]["incident"]
    assert pool.healer("approve", incident, format=None).code == 0
    pool.healer("run-once", "--apply")
    fault.waiting.wait_running()
