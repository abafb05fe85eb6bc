"""Each kind on real daemons: found live, found again from saved files, and gone once mended.

On a cluster healer reads only the central manager's logs.
"""

import pytest

from testbed import CLUSTER, Staged, faults, holds_for, lookalikes, wait_for
from testbed.faults.matching import DENIABLE
from testbed.staging import edit, log_watch, submit_alone
from tests.support.staged import cured, diagnose, found, found_again, gone, named, symptoms


def test_two_broken_nodes_are_two_findings_with_their_own_causes(start_pool, tmp_path):
    pool = start_pool(faults.cycling_partitionable, faults.claim_refused, hosts=CLUSTER)
    denying = faults.cycling_partitionable(pool, on="ep1")
    refusing = faults.claim_refused(pool, on="ep2")

    cycling, refused = found(pool, denying, refusing)
    assert (cycling["cause"], refused["cause"]) == ("denied", "dynamic-slot")
    assert "DENY_DAEMON" in cycling["advice"]
    assert "condor_fetchlog ep2.pool.test STARTD" in refused["advice"]
    assert "match-cycling" in symptoms(refused)
    cycling, _ = found_again(pool, tmp_path, denying, refusing)
    assert "auth-denied" in symptoms(cycling)

    denying.mend()
    refusing.mend()
    gone(pool)


def test_cycling_is_found_from_ads_alone(start_pool):
    pool = start_pool(faults.cycling_partitionable, series="23", hosts=("cm", "ap", "ep1"))
    pool.submit(on="ep1").wait_running()
    fault = faults.cycling_partitionable(pool)

    pool.configure("ap", {"SCHEDD_LOG": pool.dir / "nothing"})  # healer's view alone
    (finding,) = found(pool, fault, host="ap")
    assert finding["cause"] == "denied"
    assert all("Log" not in line["source"] for line in finding["evidence"])


def test_a_late_claim_is_the_schedds_fault(start_pool, tmp_path):
    pool = start_pool(faults.late_claim)
    fault = faults.late_claim(pool)

    (finding,) = found_again(pool, tmp_path, fault)
    assert (finding["cause"], finding["subject"]["type"]) == ("late-claim", "schedd")
    assert "MATCH_TIMEOUT" in finding["advice"]


def test_aborted_cycles_are_cured_at_the_collector(start_pool, tmp_path):
    pool = start_pool(faults.aborting_negotiator, config={"NEGOTIATOR_UPDATE_INTERVAL": 15})
    bystander = pool.submit().wait_running()
    updates_denied = log_watch(pool, "cm", "collector", r"DENIED.*UPDATE_NEGOTIATOR_AD")
    fault = faults.aborting_negotiator(pool)
    updates_denied(2)

    (finding,) = found(pool, fault, where=lambda f: "idle-with-matches" in symptoms(f))
    assert (finding["cause"], finding["subject"]["type"]) == ("aborting", "collector")
    found_again(pool, tmp_path, fault)

    assert cured(pool, fault) == [("reconfig", "collector")]
    # The denied updates end with the cycles, though the next is not due yet.
    assert pool.healer("report").findings("auth-denied") == []
    gone(pool)
    assert bystander.undisturbed()


def test_a_hung_negotiator_and_a_dead_one(start_pool, tmp_path):
    pool = start_pool(series="23")
    for recipe in (faults.hung_negotiator, faults.absent_negotiator):
        fault = recipe(pool)
        (live,) = found(pool, fault)
        (saved,) = found_again(pool, tmp_path / fault.cause, fault)
        assert live["cause"] == saved["cause"] == fault.cause
        fault.mend()
        fault.waiting.wait_running()
    gone(pool)


def test_a_bad_address_explains_the_cycling_and_is_cured(start_pool, tmp_path):
    pool = start_pool(faults.bad_startd_address)
    bystander = pool.submit().wait_running()
    fault = faults.bad_startd_address(pool)

    (finding,) = found(pool, fault, where=lambda f: "match-cycling" in symptoms(f))
    assert "TCP_FORWARDING_HOST" in finding["advice"]
    found_again(pool, tmp_path, fault)

    assert cured(pool, fault) == [("reconfig", "startd")]
    gone(pool)
    assert len({record["incident"] for record in pool.audit()}) == 1  # no symptom outlived it
    assert bystander.undisturbed()


@pytest.mark.parametrize(
    "recipe",
    [faults.bad_schedd_address, faults.schedd_on_another_collector, faults.hung_schedd],
    ids=lambda recipe: recipe.__name__,
)
def test_a_remote_schedd_that_is_out_of_reach(start_pool, tmp_path, recipe):
    pool = start_pool(recipe, hosts=("cm", "ap", "ep1"))
    fault = recipe(pool)

    (finding,) = found(pool, fault)
    assert finding["subject"]["type"] == "schedd"
    found_again(pool, tmp_path, fault)

    fault.mend()
    gone(pool)


def test_denials_are_blamed_on_the_daemon_that_denies(start_pool, tmp_path):
    pool = start_pool(faults.auth_denied, hosts=("cm", "ap", "ep1"), config=DENIABLE)
    collector = faults.auth_denied(pool)
    deny = edit(pool, "ap", "schedd", "deny", {"SCHEDD.DENY_NEGOTIATOR": "*"})
    pool.tool("condor_restart", "-daemon", "negotiator", host="cm")  # its socket is authorised
    job = submit_alone(pool, "ep1", "ap")
    schedd = Staged("auth-denied", pool.host("ap").fqdn, deny.undo, jobs=[job])

    by_collector, by_schedd = found(pool, collector, schedd)
    assert "ALLOW_ADVERTISE_MASTER" in by_collector["advice"]
    assert "ALLOW_NEGOTIATOR" in by_schedd["advice"]
    found_again(pool, tmp_path, collector, schedd)

    collector.mend()
    schedd.mend()
    gone(pool)


def test_rival_negotiators_beside_a_dying_schedd(start_pool, tmp_path):
    pool = start_pool(series="23")
    rivals = faults.rival_negotiators(pool)
    dying = faults.restarting_schedd(pool)

    rival, restarting = found(pool, rivals, dying)
    assert named(rival) == ("split-pool", "negotiator", "NEG2@cm.pool.test")
    assert restarting["cause"] == "killed"
    found_again(pool, tmp_path, rivals, dying)


def test_every_node_may_be_a_black_hole(start_pool, tmp_path):
    pool = start_pool(faults.exiting_wrapper, hosts=CLUSTER)
    holes = [
        recipe(pool, on=node, count=2, requirements=f'TARGET.Machine == "{node}.pool.test"')
        for recipe, node in ((faults.missing_wrapper, "ep1"), (faults.broken_starter, "ep2"))
    ]

    assert [finding["cause"] for finding in found(pool, *holes)] == ["starter-fails"] * 2
    found_again(pool, tmp_path, *holes)

    for hole in holes:
        hole.mend()
    gone(pool)


def test_lookalikes_are_quiet(start_pool, tmp_path):
    pool = start_pool(lookalikes.failing_user, lookalikes.short_jobs)
    lookalikes.failing_user(pool)
    report = pool.healer("report")
    assert report.findings() == []
    assert "failing-jobs" in report.note_codes()

    lookalikes.divided_pool(pool, on="ep2")
    lookalikes.short_jobs(pool, on="ep1")
    assert holds_for(lambda: not pool.healer("run-once").findings(), 12)
    assert diagnose(pool.save(tmp_path)) == []


def test_a_healthy_pools_logs_give_no_finding_at_full_debug(start_pool, tmp_path):
    pool = start_pool(config={"ALL_DEBUG": "D_FULLDEBUG D_COMMAND D_SECURITY"})
    lookalikes.old_negotiator_ad(pool, age=0)
    pool.submit(0, 6).wait_finished()
    pool.submit(0, 3, executable="/bin/false").wait_finished()
    pool.submit(count=6).wait_running(count=4)
    pool.submit(request_memory=10**6)
    cycles = pool.host("cm").log("negotiator").count("Finished Neg")
    wait_for(lambda: pool.host("cm").log("negotiator").count("Finished Neg") > cycles + 3)

    assert pool.healer("report").findings() == []
    assert diagnose(pool.save(tmp_path)) == []
    for listing in tmp_path.rglob("condor_*.txt"):
        listing.unlink()
    assert diagnose(tmp_path) == []
