"""Real daemons: who waits for a busy node, who for a closed one, and who in vain."""

from testbed import wait_for
from testbed.product import DROP_IN
from testbed.staging import edit, wait_slots
from tests.explain.asking import checks, explained, noted

NODES = ("cm", "ep1", "ep2")


def test_waiters_are_told_apart_while_nodes_drain_and_shut_down(series, start_pool):
    config = {"MAXJOBRETIREMENTTIME": 86400, "LOCAL_CONFIG_FILE": DROP_IN, "NONE_LIMIT": 0}
    pool = start_pool(hosts=(*NODES, "ep3"), config=config)
    ep1, ep2 = pool.host("ep1").fqdn, pool.host("ep2").fqdn
    running = [pool.submit(on="ep1"), pool.submit(on="ep2"), pool.submit(on="ep3", request_cpus=4)]
    for job in running:
        job.wait_running()
    pool.tool("condor_off", "-peaceful", "-startd", host="ep1")
    pool.tool("condor_drain", "-graceful", ep2)
    wait_slots(pool, "ep1", "PartitionableSlot && Requirements =?= false")
    wait_slots(pool, "ep2", "PartitionableSlot && Draining")
    wait_slots(pool, "ep3", "PartitionableSlot && Cpus == 0")

    # They ask for the same, so that only what they could get tells them apart.
    ordinary, closing, drained = pool.submit(), pool.submit(on="ep1"), pool.submit(on="ep2")
    hopeless = pool.submit(requirements='OpSys == "WINDOWS"')
    limited = pool.submit(request_memory=9000, concurrency_limits="none")
    tonight = pool.submit(requirements="time() > QDate + 86400", request_memory=256)

    answer = explained(pool, closing.id, "slot-unavailable", "shutting down", "condor_on")
    assert "START" not in answer["advice"]
    explained(pool, ep1, "shutting-down")
    explained(pool, drained.id, "draining", "condor_drain -cancel -request-id")
    answer = explained(pool, ordinary.id, "fits-when-free", pool.host("ep3").fqdn)
    assert ep1 not in answer["advice"]
    explained(pool, limited.id, "never-fits", "RequestMemory = 9000")
    notes = pool.healer("report").json["notes"]
    said = {note["code"]: (note["subject"]["name"], note["text"]) for note in notes}
    assert said["no-free-slot"][0] in (ordinary.id, tonight.id)
    assert said["never-fits"][0] in (hopeless.id, limited.id)
    assert all("One more job waits" in said[code][1] for code in ("no-free-slot", "never-fits"))
    assert (said["slot-unavailable"][0], said["draining"][0]) == (closing.id, drained.id)

    cores = pool.healer("report").json["cores"]
    assert (cores["free"], cores["working"]) == (0, 6)
    assert cores["out_of_service_by_reason"] == {"drained": 3, "shutting-down": 3}
    assert [check["status"] for check in checks(pool.healer("doctor"), "quarantine")] == ["ok"]

    pool.remove(running[2], ordinary, closing, drained, limited, tonight)
    edit(pool, "ep3", "startd", "ill", {"START": "Well", "Well": False, "STARTD_ATTRS": "Well"})
    wait_slots(pool, "ep3", "PartitionableSlot && Cpus == 4 && Well =?= false")
    refused = pool.submit(on="ep3")
    explained(pool, refused.id, "refused-by-slots", "No change to the job would help")
    assert running[0].undisturbed()
    assert wait_for(lambda: noted(pool))[hopeless.id] == "never-fits"
