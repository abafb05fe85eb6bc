"""`healer fence` on real daemons: on the schedd with 25.x, and on the nodes with 23.x."""

import shutil
import subprocess
import sys
from datetime import datetime

import pytest

from healer.condor.fences import RECORD
from testbed import wait_for
from testbed.jobs import Code
from tests.act.fence.site import fence, machine, restart_schedd, starts, stay_idle, with_roles
from tests.support.site import wait_recorded

pytestmark = pytest.mark.root


def test_a_fence_stops_only_its_jobs_on_its_slots(start_site, series):
    pool = with_roles(start_site(config={"START_VANILLA_UNIVERSE": "JOB.RequestMemory != 200"}))
    running = pool.submit(on="ep1", user="alice").wait_running()
    stream = pool.submit(1, 600, on="ep1", user="alice", request_cpus=2).wait_running(count=2)

    said = fence(pool, "--jobs", 'Owner == "alice"', "--slots", machine(pool, "ep1"))
    assert (said["slots"], said["unbound"] == []) == (1, series == "25")
    assert said["jobs"] > 500
    # Neither a claim that she has, nor anything that her job's ad says, gets her past it.
    lies = {
        "MY.HealerCanary": '"ep1"',
        "MY.SCHEDD": "[]",
        "MY.SLOT": "[]",
        "MY.HealerFenced": False,
    }
    liar = pool.submit(1, on="ep1", user="alice", commands=lies, accounting_group_user="bob")
    unwanted = pool.submit(1, user="bob", request_memory=200)
    pool.submit(1, 3, on="ep1", user="bob").wait_finished()
    # Her 600 fenced jobs fill all that the schedd offers for her, until healer lets others pass.
    with pool.service("--apply", env={"HEALER_INTERVAL": "5s"}):
        pool.submit(1, 3, on="ep2", user="alice").wait_finished()
        wait_recorded(pool, "escalated")
    assert [r["kind"] for r in pool.audit() if r["event"] == "escalated"] == ["jobs-fenced"]
    before = stream.started()
    assert stay_idle(liar, unwanted)
    assert stream.started() == before
    refused = pool.healer("explain", unwanted.id).json
    assert refused["summary"].endswith("START_VANILLA_UNIVERSE = JOB.RequestMemory != 200.")
    pool.remove(unwanted)

    report = pool.healer("report")
    assert [f["kind"] for f in report.findings()] == ["jobs-fenced"]
    assert report.json["complete"]
    assert report.json["cores"]["out_of_service"] == 3
    assert said["id"] in pool.healer("explain", liar.id, format="text").stdout
    assert pool.healer("explain", liar.id).json["verdict"] == "fenced"
    assert said["id"] in pool.healer("explain", pool.host("ep1").fqdn).json["summary"]

    assert pool.healer("undo", said["id"]).code == 0
    wait_for(lambda: stream.started() > before, 90, "her jobs to start again")
    assert running.undisturbed()


def test_a_fence_outlasts_restarts_and_ends_by_itself(start_site):
    pool = with_roles(start_site())
    running = pool.submit(on="ep2").wait_running()
    said = fence(pool, "--slots", machine(pool, "ep1"))
    jobs = pool.submit(1, 20, on="ep1")

    restart_schedd(pool)
    pool.reconfig("ap", "schedd")
    pool.host("ep1").stop()
    pool.start("ep1")
    shutil.rmtree(pool.state_dir)
    pool.healer("run-once", "--apply")
    assert [r["target"]["name"] for r in pool.audit() if r["event"] == "adopted"] == [said["id"]]
    assert stay_idle(jobs)
    assert pool.healer("undo", said["id"]).code == 0
    jobs.wait_finished()

    said = fence(pool, "--jobs", "RequestMemory == 300", "--for", "30s")
    late = pool.submit(1, request_memory=300)
    pool.submit(1).wait_finished()
    late.wait_finished()  # with no healer running
    (start,) = starts([late], "ep1") + starts([late], "ep2")
    assert start >= datetime.fromisoformat(said["fence"]["until"]).timestamp()
    assert running.undisturbed()


def test_no_user_sets_or_escapes_a_fence(start_site, series):
    dedicated = {
        "DedicatedScheduler": '"DedicatedScheduler@cm.pool.test"',
        "STARTD_ATTRS": "$(STARTD_ATTRS) DedicatedScheduler",
    }
    pool = with_roles(start_site(("cm", "ep1"), host_config={"ep1": dedicated}))
    running = pool.submit(user="bob").wait_running()
    said = fence(pool, "--jobs", 'Owner == "alice"', "--slots", machine(pool, "ep1"))

    # Under the packages' security, every user with a token has WRITE on every daemon.
    cleared = pool.account.write(pool.dir / "cleared", "HealerFenced = false\nArrived = true\n")
    update = ("condor_update_machine_ad", "-name", pool.slots()[0]["MyAddress"], str(cleared))
    pool.tool(*update, token="alice", check=False)
    assert "PERMISSION DENIED to alice" in pool.host("ep1").log("startd")
    if series == "25":
        edit = ("condor_qusers", "-edit", RECORD, "HealerFence_hers=true")
        pool.tool(*edit, token="alice", check=False)
        assert "PERMISSION DENIED to alice" in pool.host("ap").log("schedd")

    # A schedd does not ask its fences about parallel jobs.
    parallel = {"universe": "parallel", "machine_count": 1}
    hers = pool.submit(1, user="alice", **parallel)
    gang = pool.submit(1, user="alice", commands={"MY.WantParallelScheduling": True})
    pool.submit(1, user="bob").wait_finished()
    assert stay_idle(hers, gang)
    assert not pool.slots("Arrived")
    pool.remove(gang)
    assert pool.healer("undo", said["id"]).code == 0
    hers.wait_finished(150)

    # A shadow needs WRITE on the startd to find its job again.
    pool.tool("condor_restart", "-fast", "-schedd")
    wait_for(lambda: running.events(Code.RECONNECTED), 120, "the shadow to reconnect")
    assert running.undisturbed()


# `healer undo`, which here lifts all that is in force at once, as a pass may.
UNDO_ALL = """
from healer.cli import main, undo
undo._meant = lambda what, holds: holds
main()
"""


def test_fences_that_are_lifted_together_all_leave_their_node(start_site):
    """A 23.x schedd carries none, and the node holds them all in one attribute."""
    pool = with_roles(start_site(hosts=("cm", "ep1"), series="23"))

    def carried():
        return pool.slots("PartitionableSlot", ["HealerFences"])[0].get("HealerFences", "").split()

    for memory in range(301, 307):
        fence(pool, "--jobs", f"RequestMemory == {memory}", "--slots", machine(pool, "ep1"))
    wait_for(lambda: len(carried()) == 6, what="the node to show them")
    command = [sys.executable, "-c", UNDO_ALL, *pool.healer_command("undo", "all")[-6:]]
    subprocess.run(command, env=pool.healer_env(), check=True)
    wait_for(lambda: not carried(), 30, "the node to drop them")
