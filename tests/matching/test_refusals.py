"""Real daemons: a negotiator or a schedd that says no for a reason of its own is not at fault."""

from testbed import holds_for, transfers, wait_for
from testbed.staging import wait_advertised, wait_cycles


def actions(pool):
    return {record["action"] for record in pool.audit() if record.get("action")}


def test_a_start_that_reads_the_daemons_own_map_is_the_negotiators_to_judge(series, start_pool):
    own_map = {"CLASSAD_USER_MAP_NAMES": "groups", "CLASSAD_USER_MAPDATA_groups": "* /.*/ physics"}
    pool = start_pool(
        config={f"{daemon}_CLASSAD_USER_MAP_NAMES": "groups" for daemon in ("NEGOTIATOR", "STARTD")}
        | own_map
        | {"START": 'userMap("groups", TARGET.Owner) =!= "physics"'}
    )
    negotiator = pool.host("cm").process("negotiator")
    job = pool.submit()
    wait_for(lambda: pool.queue("LastRejMatchReason isnt undefined", ["ProcId"]), what="a refusal")

    def quiet():
        wait_cycles(pool, 2)
        report = pool.healer("run-once", "--apply")
        return report.code == 0 and not report.findings()

    assert holds_for(quiet, 40)  # longer than a job may wait before it is overdue
    answer = pool.healer("explain", job.id).json
    assert answer["verdict"] == "match-unknown"
    assert "userMap" in answer["summary"]
    assert "no match found" in answer["summary"]
    assert not actions(pool)
    assert pool.host("cm").process("negotiator") == negotiator


def test_uploads_curb_a_user_only_at_the_schedds_limit(series, start_pool):
    limits = {"MAX_CONCURRENT_UPLOADS_PER_USER": 4, "NONE_LIMIT": 0, "NUM_CPUS": 6}
    pool = start_pool(config=transfers.ONE_UPLOAD | limits)
    transfers.freeze_upload(pool, "ep1", "ap")
    transfers.queue_uploads(pool, "ep1", "ap", 1)
    unmatched = pool.submit(concurrency_limits="none")
    wait_advertised(pool, unmatched)
    wait_cycles(pool, 2)
    assert pool.healer("explain", unmatched.id).json["verdict"] == "concurrency-limit"
    pool.submit().wait_running()
    if series == "23":
        return  # it has no limit for a user

    pool.configure("ap", {"MAX_CONCURRENT_UPLOADS_PER_USER": 2}, "60-limit")
    pool.reconfig("ap", "schedd")
    job = pool.submit()
    wait_advertised(pool, job)
    wait_cycles(pool, 3)
    notes = {note["code"]: note["text"] for note in pool.healer("report").json["notes"]}
    assert "MAX_CONCURRENT_UPLOADS_PER_USER = 2" in notes["curbed"]
    assert not job.started()
