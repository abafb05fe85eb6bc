"""On each kind of site, an armed healer leaves untidy but healthy work alone."""

import pytest

from testbed import CLUSTER, roles, wait_for
from testbed.jobs import Code
from testbed.profiles import PROFILES
from tests.act.test_canary import checkup
from tests.conftest import HEALERS_UID
from tests.support import site

pytestmark = pytest.mark.root
# The starter of a job that was held lingers for this long, and keeps its slot.
IMPATIENT = {"KILLING_TIMEOUT": 3, "MachineMaxVacateTime": 3}


def untidy_work(pool):
    """Jobs that fail, are held or can never run by their owners' doing, among good ones."""
    files = {"should_transfer_files": "YES"}
    good = [pool.submit(2, 8, user="alice"), pool.submit(1, 4, user="carol", **files)]
    failing = pool.submit(count=6, user="bob", executable="/bin/false")
    held = [
        pool.submit(user="bob", transfer_input_files="/no/such/input", **files),
        pool.submit(0, user="carol", transfer_output_files="never-written", **files),
        pool.submit(user="alice", executable="/no/such/program"),
    ]
    pool.submit(user="alice", hold=True)
    pool.submit(user="carol", request_memory=10**6)
    removed = pool.submit(user="bob").wait_running(240)
    pool.remove(removed)
    for job in (*good, failing):
        job.wait_finished(240)
    wait_for(lambda: all(job.events(Code.HELD) for job in held), 240, "the faulty jobs' holds")


def an_urgent_job_preempts(pool):
    running = pool.submit(count=4, on="ep1", user="alice").wait_running(240)
    urgent = {"MY.Urgent": True}
    pool.submit(2, 4, on="ep1", user="alice", commands=urgent).wait_finished(240)
    assert running.events(Code.EVICTED)
    pool.remove(running)


def an_owner_comes_back(pool):
    running = pool.submit(count=4, on="ep1", user="alice").wait_running(240)
    pool.configure("ep1", {"OwnerIsBack": True})
    pool.reconfig("ep1", "startd")
    wait_for(lambda: len(running.events(Code.EVICTED)) >= 4, 240, "the evictions")


def grid_jobs_arrive(pool):
    pool.submit(2, 4, ap="ce", user="carol").wait_finished(240)
    assert "htcondor-ce" in pool.tool("condor_history", "-af", "RoutedBy") + str(pool.queue())


def a_whole_node_job_suspends_others(pool):
    pool.submit(count=2, on="ep1", user="alice").wait_running(240)
    whole = pool.submit(8, on="ep1", user="carol", commands={"MY.WholeNode": True})
    wait_for(lambda: pool.slots('Activity == "Suspended"'), 240, "a suspension")
    whole.wait_finished(240)


EVENTS = {
    "preemption": an_urgent_job_preempts,
    "desktops": an_owner_comes_back,
    "ce": grid_jobs_arrive,
    "oversubscribed": a_whole_node_job_suspends_others,
}


@pytest.mark.parametrize("profile", PROFILES)
def test_it_changes_nothing_confirms_nothing_and_its_test_job_runs(start_pool, series, profile):
    """With every role, and policies that do not wait for a state to last."""
    pool = start_pool(hosts=CLUSTER, profile=profile, as_root=True, config=IMPATIENT)
    pool.policies('[stuck-preempting]\nfor = "30m"')  # it is nothing but a time limit
    roles.everywhere(pool, second_try=True)
    pool.host("ap").add_account("healer", HEALERS_UID)
    settings = {}
    if profile == "tags":
        assert "accounting_group = GROUP" in checkup(pool)["fix"]
        file = pool.account.write(pool.dir / "canary.sub", "accounting_group = operations\n")
        settings["HEALER_CANARY_SUBMIT"] = str(file)
    assert (check := checkup(pool, **settings))["status"] == "ok", check

    env = site.BRISK | site.canary(pool) | settings
    with pool.service("--apply", "--format", "json", token="forget", env=env):
        bystander = pool.submit(on="ep2", user="carol").wait_running(240)
        untidy_work(pool)
        EVENTS.get(profile, lambda pool: None)(pool)
        so_far = len(pool.passes())
        wait_for(lambda: len(pool.passes()) >= so_far + 2, 120, "two more passes")

    findings = [found for report in pool.passes() for found in report["findings"]]
    print("leads:", {(found["kind"], found["summary"]) for found in findings})
    assert {(f["kind"], f["summary"]) for f in findings if f["certainty"] != "lead"} == set()
    # If one node gets all of a user's bad jobs, only a test job tells that from a bad node.
    sent = [(r["action"], r["target"]["name"]) for r in site.recorded(pool, "intent")]
    assert [action for action, _ in sent if action != "canary"] == []
    assert len(sent) == len(set(sent))
    assert bystander.undisturbed()
