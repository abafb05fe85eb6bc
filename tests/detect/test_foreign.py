"""Glideins, and other nodes that are not healer's to ask."""

import re

from testbed import CLUSTER, wait_for

GLIDEIN = {"GLIDEIN_Site": '"Elsewhere"', "STARTD_ATTRS": "$(STARTD_ATTRS) GLIDEIN_Site"}
LENT = {"Lender": '"chemistry"', "STARTD_ATTRS": "$(STARTD_ATTRS) Lender"}


def refusals(pool, host):
    """A node without the signing key logs one for each connection of healer's."""
    logs = (pool.host(host).log(daemon) for daemon in ("master", "startd"))
    return re.findall(r"DC_AUTHENTICATE: required authentication.*", "".join(logs))


def churn(pool, host):
    """Many short jobs make a node worth a question, and a long one keeps it busy."""
    pool.submit(0, count=8, on=host)
    here = f'Machine == "{pool.host(host).fqdn}" && RecentJobStarts >= 8'
    wait_for(lambda: pool.slots(here), 180)
    return pool.submit(on=host).wait_running()


def test_foreign_nodes_are_never_asked_and_leave_the_pass_complete(start_pool, tmp_path):
    marks = {"ep1": GLIDEIN, "ep2": LENT}
    pool = start_pool(hosts=CLUSTER, keyless=["ep1", "ep2"], host_config=marks)
    job = churn(pool, "ep1")
    commands = [
        ("report", "--fetch-logs"),
        ("run-once", "--apply", "--fetch-logs"),
        ("doctor", "--all"),
        ("explain", f"{job.cluster}.0"),
        ("bundle", "--fetch-logs", "-o", str(tmp_path / "b.tar.gz")),
    ]
    env = {"HEALER_FOREIGN_NODES": 'Lender == "chemistry"'}
    for command in commands:
        result = pool.healer(*command, env=env)
        assert (result.code, result.json.get("unread", [])) == (0, []), result
    assert refusals(pool, "ep1") == refusals(pool, "ep2") == []

    outside = pool.healer("doctor", "--all", env={"HEALER_SLOT_CONSTRAINT": "Lender =?= undefined"})
    assert outside.code == 0, outside
    assert refusals(pool, "ep2") == []

    pool.healer("doctor", "--all")  # ep2 is one of the pool's own now
    assert refusals(pool, "ep2")
    assert refusals(pool, "ep1") == []


def test_a_killed_glidein_that_is_still_matched_is_only_a_note(start_pool):
    config = {"CLASSAD_LIFETIME": 45}
    pool = start_pool(hosts=("cm", "ap", "ep1"), config=config, host_config={"ep1": GLIDEIN})
    pool.healer("run-once", "--apply")
    pool.host("ep1").stop()
    pool.submit(count=2)
    wait_for(lambda: pool.host("cm").log("negotiator").count("Matched ") >= 3)
    notes = set()

    def expired():
        gone = not pool.slots()
        result = pool.healer("run-once", "--apply")
        assert (result.findings(), result.json["unread"]) == ([], [])
        notes.update(result.note_codes())
        return gone

    wait_for(expired, 240, every=3)
    assert "foreign-gone" in notes
    assert [record for record in pool.audit() if record.get("incident")] == []
