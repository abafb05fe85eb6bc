"""Routing around a bad node, on real pools of two nodes."""

import signal

from healer.analysis import job_starts
from testbed import CLUSTER, faults, holds_for, lookalikes, wait_for
from testbed.jobs import Code
from testbed.product import DROP_IN
from testbed.staging import edit, release_idle_claims, wait_slots
from tests.support.site import canary

TEST_JOBS = {"QUEUE_SUPER_USERS": "healer@pool.test"}  # a 23.x schedd needs it for a test job


def install_drop_in(pool, *nodes):
    for node in nodes:
        pool.account.write(pool.host(node).dir / "config.d" / DROP_IN.name, DROP_IN.read_text())
        pool.reconfig(node, "startd")


def fill(pool, node):
    """Leave the jobs that fail no other place to go."""
    return pool.submit(on=node, request_cpus=4).wait_running()


def probation(pool, seconds):
    later = '{action = "canary", wait = "1h"}, {action = "notify"}'
    pool.policies(f'[black-hole]\nsteps = [{{action = "quarantine", wait = {seconds}}}, {later}]')


def apply_until(pool, outcome, reason=None):
    """Run passes until one decides this about a quarantine, and return its report."""

    def decided():
        report = pool.healer("run-once", "--apply", env=canary(pool))
        print(quarantines(report), [each["summary"] for each in report.findings()])
        return report if (outcome, reason or "sent") in quarantines(report).values() else None

    return wait_for(decided, 150, f"a quarantine that is {outcome}", every=3)


def quarantines(report):
    return {
        finding["subject"]["name"]: (decision["outcome"], decision["reason"])
        for finding in report.findings()
        for decision in finding["decisions"]
        if decision["action"] == "quarantine"
    }


def closed(pool, node):
    """By the startd's own word."""
    shut = "HealerQuarantine =?= true || Draining =?= true"
    ask = ("condor_status", "-direct", pool.host(node).fqdn, "-constraint", shut, "-af", "Name")
    return bool(pool.tool(*ask).strip())


def test_a_black_hole_is_routed_around_and_returns(start_pool, series):
    pool = start_pool(faults.exiting_wrapper, hosts=CLUSTER, config=TEST_JOBS)
    install_drop_in(pool, "ep1", "ep2")
    probation(pool, 3600)
    established = pool.submit(on="ep1").wait_running()
    filler = fill(pool, "ep2")
    fault = faults.exiting_wrapper(pool, count=2, seconds=1, failures=8)

    assert quarantines(apply_until(pool, "acted")) == {fault.subject: ("acted", "sent")}
    wait_slots(pool, "ep1", "HealerQuarantine")
    pool.remove(filler)
    for jobs in fault.jobs:
        wait_for(lambda jobs=jobs: not pool.queue(f"ClusterId == {jobs.cluster}", ["ProcId"]), 150)
        well = [end for end in jobs.events(Code.TERMINATED) if "return value 0" in end.text]
        assert len(well) == jobs.count
    report = pool.healer("report")
    assert [(f["kind"], f["subject"]["name"]) for f in report.findings()] == [
        ("black-hole", fault.subject)
    ]
    (note,) = (note for note in report.json["notes"] if note["code"] == "quarantined")
    assert "black-hole" in note["text"]
    assert report.json["cores"]["out_of_service_by_reason"] == {"quarantined": 3}
    assert "healer</span> quarantine" in pool.healer("report", format="html").stdout

    assert pool.healer("undo", "ep1").code == 0
    assert not closed(pool, "ep1")
    fault.mend()

    # It breaks again. Then it is mended, and nobody tells healer.
    probation(pool, 8)
    fill(pool, "ep2")
    fault = faults.broken_starter(pool, count=2, seconds=3600, failures=8)
    apply_until(pool, "acted")
    fault.mend()
    assert closed(pool, "ep1")
    wait_for(lambda: "quarantine-ended" in pool.healer("run-once", "--apply").note_codes(), every=3)
    assert not closed(pool, "ep1")
    wait_slots(pool, "ep1", 'Activity == "Busy" && time() - JobStart > 5', count=4)
    assert not pool.healer("run-once", "--apply").findings()
    assert not closed(pool, "ep1")
    assert established.undisturbed()


def test_without_the_drop_in_only_an_idle_node_is_drained(start_pool, series):
    pool = start_pool(faults.broken_starter, hosts=CLUSTER, config=TEST_JOBS)
    probation(pool, 3600)
    established = pool.submit(on="ep1").wait_running()
    fill(pool, "ep2")
    fault = faults.broken_starter(pool, count=2, seconds=3600, failures=8)

    report = apply_until(pool, "blocked", "no-drop-in")
    assert DROP_IN.name in report.stdout
    assert not closed(pool, "ep1")
    # The end of a long job that began before the fault does not clear the node.
    assert holds_for(established.undisturbed, job_starts.AT_ONCE)

    pool.remove(*fault.jobs)
    pool.remove(established)
    # A 23.x schedd can leave a claim behind, if its job is removed while the claim is granted.
    wait_slots(pool, "ep1", 'PartitionableSlot && !member("Busy", ChildActivity)')
    release_idle_claims(pool, "ep1")
    assert "condor_drain" in apply_until(pool, "acted").stdout
    assert wait_slots(pool, "ep1", 'State == "Drained" && regexp("^healer", DrainReason)')
    report = pool.healer("run-once", "--apply")
    assert [finding["kind"] for finding in report.findings()] == ["black-hole"]
    assert "quarantined" in report.note_codes()

    assert pool.healer("undo", "ep1").code == 0
    assert not closed(pool, "ep1")


def test_the_pool_is_never_shut_down_and_a_dropped_flag_is_set_again(start_pool):
    pool = start_pool(faults.exiting_wrapper, hosts=CLUSTER, config=TEST_JOBS)
    install_drop_in(pool, "ep1", "ep2")
    probation(pool, 3600)

    lookalikes.failing_user(pool)
    assert holds_for(lambda: not pool.healer("run-once", "--apply").findings(), 6, every=3)
    assert not closed(pool, "ep1")
    assert not closed(pool, "ep2")

    for node in ("ep1", "ep2"):
        here = f'TARGET.Machine == "{pool.host(node).fqdn}"'
        faults.missing_wrapper(pool, on=node, count=2, requirements=here, failures=8)
    report = apply_until(pool, "blocked", "pool-share")
    (spared,) = (n for n, (_, reason) in quarantines(report).items() if reason == "pool-share")
    (shut,) = (node for node in ("ep1", "ep2") if closed(pool, node))
    assert pool.host(shut).fqdn != spared
    assert any(
        record["event"] == "escalated" and record["target"]["name"] == spared
        for record in pool.audit()
    )

    pool.signal(shut, "startd", signal.SIGTERM)

    def flagged_again():
        pool.healer("run-once", "--apply")
        return any("had lost it" in (record.get("text") or "") for record in pool.audit())

    wait_for(flagged_again, every=3)
    assert closed(pool, shut)
    assert not [record for record in pool.audit() if record["event"] == "lapsed"]


def test_a_flag_that_would_be_ignored_is_not_set(start_pool):
    pool = start_pool(faults.missing_wrapper, hosts=CLUSTER, config=TEST_JOBS)
    install_drop_in(pool, "ep1")
    established = pool.submit(on="ep1").wait_running()
    fill(pool, "ep2")
    faults.missing_wrapper(pool, count=2, seconds=3600, failures=8)

    edit(pool, "ep1", "startd", "own-start", {"SLOT_TYPE_1_START": True})
    assert DROP_IN.name in apply_until(pool, "blocked", "no-drop-in").stdout
    assert not closed(pool, "ep1")
    assert established.undisturbed()
