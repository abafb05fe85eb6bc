"""The four kinds of lost capacity, and their look-alikes, on real daemons."""

import signal
import subprocess

from testbed import CLUSTER, faults, holds_for, lookalikes, wait_for
from testbed.jobs import Code
from testbed.staging import edit, wait_slots


def found(pool, kind, command="run-once"):
    return wait_for(lambda: pool.healer(command).findings(kind), what=f"a {kind} finding", every=3)


def subjects(findings):
    return {(finding["subject"]["type"], finding["subject"]["name"]) for finding in findings}


def approve(pool, finding):
    """Apply passes until the step that needs a person waits for one, and give the word."""

    def waiting():
        decisions = (
            d for f in pool.healer("run-once", "--apply").findings() for d in f["decisions"]
        )
        return [decision for decision in decisions if decision["reason"] == "needs-approval"]

    (decision,) = wait_for(waiting, what="a step that needs approval", every=3)
    assert pool.healer("approve", finding["incident"], format=None).code == 0
    return decision


def test_a_dead_startd_is_started_once_approved_and_one_switched_off_is_left(start_pool):
    pool = start_pool(faults.dead_startd, hosts=CLUSTER)
    pool.tool("condor_off", "-daemon", "startd", host="ep2")
    wait_for(lambda: pool.ads("master", "STARTD_StartTime == 0", ["Name"]), every=3)
    fault = faults.dead_startd(pool)

    (finding,) = found(pool, "daemon-down")
    assert subjects([finding]) == {("startd", fault.subject)}
    report = pool.healer("report")
    assert [each["kind"] for each in report.findings()] == ["daemon-down"]
    assert "daemon-off" in report.note_codes()
    assert report.json["cores"]["out_of_service_by_reason"] == {"down": 4}

    approve(pool, finding)
    assert not pool.host("ep1").find("startd")
    pool.healer("run-once", "--apply")
    fault.waiting.wait_running()
    wait_for(lambda: not pool.healer("run-once", "--apply").findings(), every=3)
    assert not pool.host("ep2").find("startd")


def test_a_host_that_lost_power_is_missed_but_no_glidein_or_clean_shutdown(start_pool):
    pool = start_pool(faults.vanished_host, hosts=(*CLUSTER, "ep3"))

    def crash_beside_it():
        assert not pool.healer("run-once").findings()
        pool.signal("ep3", "master", signal.SIGTERM)
        pool.host("ep1").stop()

    lookalikes.departed_glidein(pool, "ep2", before=crash_beside_it)
    fault = faults.vanished_host(pool)
    assert subjects(found(pool, "daemon-down")) == {("host", fault.subject)}
    assert subjects(pool.healer("run-once").findings()) == {("host", fault.subject)}
    fault.mend()
    assert not pool.healer("run-once").findings("daemon-down")

    # A collector that restarts forgets every host for a while.
    pool.signal("cm", "collector", signal.SIGKILL)
    assert holds_for(lambda: not pool.healer("run-once").findings("daemon-down"), 10, every=2)


def test_a_frozen_transfer_alone_is_vacated_and_a_slow_one_is_left(start_pool):
    pool = start_pool(faults.stalled_transfer)
    bystander = pool.submit().wait_running()
    fault = faults.stalled_transfer(pool)

    (finding,) = found(pool, "transfer-stalled")
    assert subjects([finding]) == {("slot", fault.slots[0])}
    assert fault.jobs[0].id in finding["summary"]
    cores = pool.healer("report").json["cores"]
    assert (cores["working"], cores["stuck"]) == (1, 3)

    decision = approve(pool, finding)
    assert [target["name"] for target in decision["targets"]] == fault.slots
    assert not fault.waiting.started()
    pool.healer("run-once", "--apply")
    assert fault.waiting.wait_running(150).undisturbed()
    assert bystander.undisturbed()

    pool.remove(*fault.jobs)
    slow = lookalikes.slow_transfer(pool)
    assert holds_for(lambda: not pool.healer("run-once").findings(), 15, every=3)
    assert "transfer-queue" in pool.healer("report").note_codes()
    assert not slow.jobs[0].events(Code.EXECUTE)


def test_the_command_printed_for_a_frozen_transfer_ends_that_claim_alone(start_pool, series):
    pool = start_pool(faults.stalled_transfer)
    bystander = pool.submit().wait_running()
    fault = faults.stalled_transfer(pool)
    (finding,) = found(pool, "transfer-stalled")
    command = approve(pool, finding)["command"]

    subprocess.run(command, shell=True, env=pool.env, check=True)
    fault.waiting.wait_running(150)
    subprocess.run(command, shell=True, env=pool.env, check=True)  # now that the claim is gone
    assert not pool.healer("report").findings("transfer-stalled")
    assert fault.waiting.undisturbed()
    assert bystander.undisturbed()


def test_cores_out_of_service_are_told_by_reason_and_left_as_they_are(start_pool):
    pool = start_pool(hosts=("cm", "ap", "ep1", "ep2", "ep3"))
    drain, typo = faults.forgotten_drain(pool, "ep1"), faults.start_typo(pool, "ep2")
    desktop = lookalikes.desktop_in_use(pool, "ep3")

    def causes(*command):
        return {(f["subject"]["name"], f["cause"]) for f in pool.healer(*command).findings()}

    both = {(drain.subject, "drained"), (typo.subject, "refusing")}
    assert causes("report") == causes("run-once", "--apply") == both
    report = pool.healer("report")
    assert report.json["cores"]["out_of_service_by_reason"] == {"drained": 4, "refusing": 4}
    assert report.json["cores"]["waiting"] == 4
    assert "kernel upgrade" in report.stdout
    assert "LINXU" in report.stdout
    assert len(pool.slots('State == "Drained"', ["Name"])) == 1

    # A node that is kept for certain jobs is in service; one that waits for a misspelling is not.
    drain.mend()
    typo.correct_file()
    kept = {"Kept": "TARGET.WantGPU =?= true", "STARTD_ATTRS": "Kept", "START": "MY.Kept"}
    edit(pool, "ep2", "startd", "kept", kept)
    desktop.mend()
    edit(pool, "ep3", "startd", "slip", {"START": "Memroy > 100"})
    pool.remove(*desktop.jobs)
    wait_slots(pool, "ep2", "Kept =!= undefined")
    wait_for(lambda: causes("report") == {(desktop.subject, "refusing")}, every=3)
    assert "is it Memory?" in pool.healer("report").stdout

    pool.remove(*drain.jobs)
    lookalikes.draining(pool, "ep1")
    edit(pool, "ep2", "startd", "ill", {"STARTD_HEALTH_EXPRS": "Memory < 0"})
    expected = {(desktop.subject, "refusing"), (typo.subject, "broken")}
    wait_for(lambda: causes("report") == expected, every=3)


def test_custom_policies_find_their_slots_and_keep_to_the_guards(start_pool):
    pool = start_pool()
    pool.policies("""
        [tagged]
        kind = "custom"
        where = 'DynamicSlot =?= true && Memory == 256'
        for = "0s"
        steps = [{ action = "vacate" }]
    """)
    tagged = pool.submit(request_memory=256).wait_running()
    fault = faults.stuck_preempting(pool)
    wait_slots(pool, "ep1", 'Memory == 256 && Activity == "Busy"')

    findings = {
        each["cause"]: each for each in pool.healer("run-once", "--apply").findings("custom")
    }
    assert {cause: each["subject"]["name"] for cause, each in findings.items()} == {
        "stuck-preempting": fault.slots[0],
        "tagged": tagged.slot(),
    }
    assert [decision["outcome"] for decision in findings["tagged"]["decisions"]] == ["blocked"]
    assert tagged.undisturbed()
