"""Real daemons: each reason for an idle job gets its verdict, and only faults are findings."""

import signal

import pytest

from benchmarks.reasons import SCENES, Reason, explained
from testbed import faults, holds_for, wait_for
from testbed.staging import edit, release_idle_claims, slot_names, wait_cycles, wait_slots

UNFIT = {"never-fits", "refused-by-slots", "fits-when-free", "not-now"}


def check(pool, reason):
    answer = explained(pool, reason)
    assert answer["verdict"] == reason.verdict, (reason.what, answer)
    assert reason.says in answer["summary"]
    assert answer["evidence"]
    assert reason.verdict != "held" or "held on purpose" in answer["advice"]
    return answer


@pytest.mark.timeout(900)
def test_limits_and_mismatches(series, start_pool):
    scene = SCENES["limits"]
    pool = start_pool(config=scene.config)
    (reasons,) = scene.stage(pool)
    # On the older series, the report's notes stand for the verdicts that they share.
    for reason in reasons if series == "25" else reasons[2:6:3]:
        check(pool, reason)

    wait_cycles(pool, 6)
    report = pool.healer("report", token="read")
    assert (report.code, report.findings()) == (0, [])
    noted = {note["subject"]["name"]: note["code"] for note in report.json["notes"]}
    limits = {r.job_id: r.verdict for r in reasons if r.verdict not in (*UNFIT, "running", "held")}
    assert {job: noted.get(job) for job in limits} == limits
    if series == "25":
        check_slots_and_bad_input(pool, reasons, set(limits.values()))


def check_slots_and_bad_input(pool, reasons, codes):
    node = pool.host("ep1").fqdn
    big = next(reason for reason in reasons if reason.verdict == "fits-when-free")
    on_slot = pool.healer("explain", f"{node}#{big.job_id}", "--slot", f"slot1@{node}").json
    assert f"RequestCpus = 8, but slot1@{node} has 5" in on_slot["summary"]
    assert pool.healer("explain", f"slot1_1@{node}").json["verdict"] == "in-use"
    assert pool.healer("explain", "slot1_1@cm").json["subject"]["name"] == f"slot1_1@{node}"
    assert pool.healer("explain", node).json["verdict"] in codes
    text = pool.healer("explain", big.job_id, format="text").stdout
    assert text.startswith(f"Job {big.job_id} fits when a slot frees up")

    for arguments, says in (
        (["999.0"], "no job 999.0"),
        ([f"slot@{node}"], f"Did you mean slot1@{node}?"),
        ([big.job_id, "--schedd", "nobody"], "no schedd named nobody"),
        (["1.2.3"], "not a job's id"),
        (['x" || true || "'], "no slot or machine"),
    ):
        refused = pool.healer("explain", *arguments)
        assert (refused.code, refused.stdout) == (2, "")
        assert says in refused.stderr


def test_the_schedds_limits_and_a_drain(start_pool):
    scene = SCENES["schedd"]
    pool = start_pool(config=scene.config)
    assert pool.healer("explain", pool.host("ep1").fqdn).json["verdict"] == "no-demand"

    def noted():
        report = pool.healer("report")
        assert not report.findings("idle-with-matches")
        return reason.verdict in report.note_codes()

    for (reason,) in scene.stage(pool):
        check(pool, reason)
        wait_for(noted, 30, f"the note {reason.verdict}", every=2)  # ads lag behind a reconfig

    faults.hung_schedd(pool)
    silent = pool.healer("explain", reason.job_id, env={"HEALER_TIMEOUT": "4s"})
    assert (silent.code, silent.json["verdict"]) == (3, "unreadable")


def test_faults(start_pool):
    scene = SCENES["faults"]
    pool = start_pool(config=scene.config)
    for (reason,) in scene.stage(pool):
        assert check(pool, reason)["outlook"] in ("stuck", "later")
        if reason.verdict != "no-negotiation":
            continue
        (finding,) = pool.healer("report", token="read").findings()
        assert (finding["kind"], finding["cause"]) == ("idle-with-matches", "no-negotiation")
        assert finding["subject"] == {"type": "schedd", "name": pool.host("ap").fqdn}
        job, slot = finding["affected"]
        assert job == {"type": "job", "name": reason.job_id}
        unused = pool.healer("explain", slot["name"]).json
        assert (unused["verdict"], unused["outlook"]) == ("no-negotiation", "stuck")


def test_a_job_whose_shadow_sleeps_after_its_slot_is_gone(series, pool):
    job = pool.submit().wait_running()
    slot = job.slot()
    assert pool.healer("explain", job.id).json["verdict"] == "running"
    wait_slots(pool, "ep1", 'Activity == "Busy"')

    pool.signal("ap", "shadow", signal.SIGSTOP)
    pool.signal("ep1", "starter", signal.SIGKILL)
    wait_for(lambda: not slot_names(pool, "ep1", f'Name == "{slot}" && Activity == "Busy"'))
    release_idle_claims(pool, "ep1")

    answer = explained(pool, Reason("Stranded", job, "stranded"), patience=30)
    assert answer["verdict"] == "stranded"
    assert slot in answer["summary"]


def test_a_busy_pool_is_quiet_while_jobs_and_free_slots_meet(start_pool):
    pool = start_pool(config={"CLAIM_WORKLIFE": 0})  # so that every job needs a match

    def quiet():
        return not pool.healer("run-once").findings("idle-with-matches")

    jobs = pool.submit(seconds=1, count=300)
    jobs.wait_finished(count=2)
    assert holds_for(quiet, 25)
    edit(pool, "ap", "schedd", "cap", {"MAX_JOBS_RUNNING": 1})
    wait_slots(pool, "ep1", "PartitionableSlot && Cpus >= 3")
    assert holds_for(quiet, 25)
    assert jobs.finished() < jobs.count
