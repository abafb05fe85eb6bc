"""Whose fault it is that jobs fail, and how far that reaches, on real daemons."""

import time
from datetime import datetime

import pytest

from testbed import containers, holds_for, wait_for
from testbed.config import DOMAIN
from testbed.jobs import Code
from testbed.staging import edit, script
from tests.support import site
from tests.support.site import BRISK, closed, of_two_users, recorded, reported

NODES = ("cm", "ep1", "ep2")
FOUR_NODES = (*NODES, "ep3", "ep4")


def confirmed(pool):
    found = pool.healer("report").findings()
    print([each["summary"] for each in found])
    return [
        (f["kind"], f["cause"], f["subject"]["name"]) for f in found if f["certainty"] != "lead"
    ]


def failed(*jobs):
    ends = site.happened(jobs, Code.TERMINATED)
    return [end for end in ends if "return value 0" not in end.text]


def marked(pool, node, value):
    """Jobs on this node see $MARK."""
    return edit(pool, node, "startd", "mark", {"STARTER_JOB_ENVIRONMENT": f'"MARK={value}"'})


@pytest.mark.root
def test_one_users_jobs_never_close_a_node(start_site, series):
    """Run with -s, it prints how soon the failures were named."""
    pool = start_site()
    marked(pool, "ep1", "lacking")
    program = script(pool, "analyse", '[ -n "$MARK" ] && exit 1; exec sleep 3600')
    lies = {
        "MY.LastRemoteHost": f'"slot1@{pool.host("ep2").fqdn}"',
        "MY.NumShadowStarts": 1,
        "MY.VacateReasonCode": 1024,
        "MY.VacateReason": '"the scratch disk is on fire"',
        "MY.JobCurrentStartDate": f"{time.time() + 900:.0f}",
    }
    with pool.service("--apply"):
        pool.submit(on="ep1", user="bob").wait_running()
        wait_for(lambda: (pool.state_dir / "last-pass.json").exists())
        jobs = pool.submit(count=40, executable=program, user="alice")
        named = wait_for(
            lambda: [r for r in recorded(pool, "detected") if r["kind"] == "bad-match"], 150
        )[0]
        for name in ("one", "two"):
            pool.submit(
                1,
                5,
                None,
                "ap",
                lies,
                requirements="false",
                user="carol",
                accounting_group_user=name,
            )
        assert holds_for(lambda: not closed(pool), 15)
    after = datetime.fromisoformat(named["time"]).timestamp() - failed(jobs)[4].time
    print(f"named {after:.0f} s after the fifth failure")
    assert named["target"]["name"] == pool.host("ep1").fqdn
    assert {(kind, cause) for kind, cause, _ in confirmed(pool)} == {("bad-match", "users")}


@pytest.mark.root
def test_failures_that_only_seem_to_go_with_one_node(start_site):
    pool = start_site()
    marked(pool, "ep1", "fast")
    program = script(pool, "grep", '[ -n "$MARK" ] && sleep 2 || sleep 30; exit 1')
    results = pool.account.mkdir(pool.dir / "results")
    results.chmod(0o777)
    with pool.service("--apply", env=BRISK):
        jobs = of_two_users(pool, 0, 30, executable=program)
        wait_for(lambda: len(failed(*jobs)) == 60, 200, "the slow node's jobs to fail too", 1)
        for node in ("ep1", "ep2"):
            pool.host(node).make_read_only(results)
        shared = {"output": results / "out", "should_transfer_files": "NO"}
        held = of_two_users(pool, 1, 3, on="ep1", **shared)
        wait_for(lambda: len(site.happened(held, Code.HELD)) == 6, 150, "the holds")
        assert holds_for(lambda: not confirmed(pool), 8)
    assert "Read-only" in site.happened(held, Code.HELD)[0].text
    assert not recorded(pool, "sent", "quarantine") + recorded(pool, "sent", "fence")


def test_a_push_that_breaks_half_the_pool_and_its_repair(start_pool):
    pool = start_pool(hosts=FOUR_NODES, config={"NUM_CPUS": 2})
    wrapper = script(pool, "wrapper", "sleep 1; exit 127")
    time.sleep(3)  # so that the push is not taken for the pool's start
    pushed = [
        edit(pool, n, "startd", "push", {"USER_JOB_WRAPPER": wrapper}) for n in ("ep1", "ep2")
    ]
    jobs = of_two_users(pool, 3, 300)

    wait_for(lambda: "many-nodes" in str(confirmed(pool)), 180, "one finding", every=4)
    found = next(each for each in pool.healer("report").findings() if each["cause"] == "many-nodes")
    assert found["severity"] == "critical"
    assert "on 2 nodes: ep1.pool.test, ep2.pool.test" in found["summary"]
    assert "all these nodes have: a reconfig at" in found["summary"]

    pool.remove(*jobs)
    for each in pushed:
        each.undo()
    pool.submit(0, 8, on="ep1").wait_finished()
    pool.submit(0, 30, executable="/bin/false", user="carol").wait_finished()
    assert confirmed(pool) == []


def test_a_push_whose_victims_are_held_for_their_missing_output(start_pool, series):
    """Each cluster is too small to prove anything, and two broken nodes share its failures."""
    pool = start_pool(series=series, hosts=FOUR_NODES, config={"MachineMaxVacateTime": 1})
    for node in ("ep1", "ep2"):
        marked(pool, node, "broken")
    program = script(pool, "work", '[ -n "$MARK" ] && exit 127; exec /bin/touch result')
    with_output = {"should_transfer_files": "YES", "transfer_output_files": "result"}
    own_fault = pool.submit(0, 2, on="ep3", executable="/bin/false", **with_output)
    wait_for(lambda: len(own_fault.events(Code.HELD)) == 2, 150, "the holds")
    pool.submit(0, on="ep3").wait_finished()
    for user in ("alice", "bob", "carol"):
        nodes = f'TARGET.Machine == strcat(split("ep1 ep1 ep2 ep4")[ProcId], ".{DOMAIN}")'
        job = pool.submit(0, 4, user=user, executable=program, requirements=nodes, **with_output)
        wait_for(lambda job=job: len(job.events(Code.HELD, Code.TERMINATED)) == 4, 150, "the jobs")
        time.sleep(2)

    def holes():
        return [f for f in pool.healer("report").findings("black-hole") if f["certainty"] != "lead"]

    said = " ".join(f"{f['subject']['name']} {f['summary']}" for f in wait_for(holes, every=4))
    assert "exit code 127, so an output file was missing" in said
    assert [node for node in FOUR_NODES[1:] if f"{node}.{DOMAIN}" in said] == ["ep1", "ep2"]


def test_the_glideins_of_one_site(start_pool):
    far = {"GLIDEIN_Site": '"Far"', "STARTD_ATTRS": "GLIDEIN_Site", "NUM_CPUS": 1}
    pool = start_pool(hosts=FOUR_NODES, host_config=dict.fromkeys(("ep1", "ep2", "ep3"), far))
    wrapper = script(pool, "wrapper", "sleep 3; exit 1")
    for node in ("ep1", "ep2", "ep3"):
        edit(pool, node, "startd", "rot", {"USER_JOB_WRAPPER": wrapper})
    of_two_users(pool, 3, 100)
    wait_for(lambda: {found[1:] for found in confirmed(pool)} == {("site", "Far")}, 150, every=4)


@pytest.mark.root
def test_a_node_that_fails_only_container_jobs(start_site):
    pool = start_site(config={"CLAIM_WORKLIFE": 0})
    containers.install(pool)
    for node in ("ep1", "ep2"):
        pool.host(node).stop()
    pool.start("ep1", "ep2")
    wait_for(lambda: len(pool.slots("HasSingularity")) == 2, what="the runtime")
    containers.break_on(pool.host("ep1"))
    pool.submit(3, 20, on="ep1", user="carol")
    of_two_users(pool, 3, 60, **containers.job(pool))
    expected = ("bad-match", "container", pool.host("ep1").fqdn)
    wait_for(lambda: expected in confirmed(pool), 180, every=4)
    assert not [f for f in confirmed(pool) if f[0] == "black-hole"]


def test_evictions_that_give_no_reason_blame_no_node(start_pool):
    """23.x gives them the code 1005. These jobs catch the signal, and exit with an error."""
    desktop = {"PREEMPT": "time() - JobStart > 1", "WANT_SUSPEND": False, "POLLING_INTERVAL": 1}
    pool = start_pool(hosts=NODES, series="23", host_config={"ep1": desktop})
    program = script(pool, "careful", "trap 'exit 143' TERM; sleep 8 & wait")
    jobs = of_two_users(pool, 0, 40, executable=program)
    wait_for(lambda: len(site.happened(jobs, Code.EVICTED)) >= 20, 180, "evictions", 1)
    assert holds_for(lambda: not pool.healer("report").findings(), 15)


def test_a_full_disk_at_the_access_point_under_streamed_output(start_pool, series):
    pool = start_pool(hosts=NODES)
    streamed = {"output": "/dev/full", "stream_output": True, "should_transfer_files": "YES"}
    of_two_users(pool, 1, 4, on="ep1", executable="/bin/echo", **streamed)
    report, found = reported(pool, "jobs-held")
    assert found["subject"] == {"type": "schedd", "name": pool.host("ap").fqdn}
    assert found["cause"] != "never-ran"
    assert not report.findings("black-hole") + report.findings("bad-match")


def test_a_transfer_plugin_that_does_not_run_is_the_nodes_fault(start_pool):
    pool = start_pool(hosts=NODES, config={"ENABLE_URL_TRANSFERS": True})
    abilities = 'PluginType = "FileTransfer"\nSupportedMethods = "site"\nMultipleFileSupport = true'
    plugin = pool.account.write(pool.dir / "plugin", f"#!/bin/sh\necho '{abilities}'\n", 0o755)
    pool.configure("ep1", {"FILETRANSFER_PLUGINS": plugin})
    pool.host("ep1").stop()
    pool.start("ep1")
    wait_for(lambda: pool.slots('regexp("site", HasFileTransferPluginMethods)'), what="the plug-in")
    plugin.unlink()
    fetched = {"should_transfer_files": "YES", "transfer_input_files": "site://data.pool.test/x"}
    of_two_users(pool, 1, 3, **fetched)
    report, found = reported(pool, "black-hole")
    assert found["subject"]["name"] == pool.host("ep1").fqdn
    assert not report.findings("jobs-held")
