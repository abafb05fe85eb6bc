"""Two real pools, of which one flocks to the other. Each reports its own business."""

from testbed import wait_for
from testbed.staging import edit, wait_slots
from tests.explain.asking import checks, explained, noted


def test_a_pool_reports_only_the_visiting_jobs_that_it_holds_back(start_pool):
    there = start_pool(auth="FS", config={"LIC_LIMIT": 0})
    home = start_pool(auth="FS", hosts=("cm", "ap2"), config={"START": "TARGET.Homely =?= true"})
    visitor = home.host("ap2").fqdn
    knobs = {"FLOCK_TO": there.host("cm").address, "MIN_FLOCK_LEVEL": 1}
    edit(home, "ap2", "schedd", "flock", knobs | {"START_SCHEDULER_UNIVERSE": False})

    def submit(**commands):
        return home.submit(ap="ap2", commands=commands)

    submit().wait_running()
    wait_slots(there, "ep1", 'Activity == "Busy"')
    dagman, large = submit(universe="scheduler"), submit(request_memory=9000)
    submit(deferral_time=2_000_000_000, deferral_prep_time=60)
    held_back = submit(concurrency_limits="lic")

    # Each pool's negotiator overwrites the other's reason, so two reports may differ.
    wait_for(lambda: noted(there) == {held_back.id: "concurrency-limit"}, every=2)
    home.tool("condor_rm", held_back.id, host="ap2", token="user")
    report = there.healer("report")
    assert (report.code, report.json["notes"]) == (0, [])
    assert (report.json["cores"]["free"], report.json["cores"]["waiting"]) == (3, 0)
    explained(there, there.host("ep1").fqdn, "no-demand")
    explained(there, large.id, "flocking", "belongs to another", more=("--schedd", visitor))
    assert visitor not in str(checks(there.healer("doctor"), "rights"))

    explained(home, large.id, "flocking", there.host("cm").address)
    assert noted(home)[dagman.id] == "not-matched"
