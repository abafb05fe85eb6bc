"""A target is a process: startds that share a machine, and schedds that share a name."""

from testbed import faults, holds_for, wait_for
from testbed.faults.black_holes import submit_victims
from testbed.staging import CLAIMED_IDLE, LONG_CLAIMS, second_daemon, wait_slots
from tests.support.live import events
from tests.support.steps import NODES, apply_until, decided, flagged, install


def test_of_two_startds_on_a_machine_the_one_at_fault_is_closed(start_pool, series):
    pool = start_pool(
        faults.exiting_wrapper, hosts=NODES, host_config={"ep1": {"STARTD_NAME": "a"}}
    )
    install(pool, "ep1")
    own = pool.account.mkdir(pool.host("ep1").dir / "execute-b")
    wrapper = pool.dir / "no-such-wrapper"
    environment = f'"_CONDOR_EXECUTE={own} _CONDOR_USER_JOB_WRAPPER={wrapper}"'
    knobs = {"B.STARTD_NAME": "b", "B.STARTD_HISTORY": own.parent / "log/history-b"}
    second_daemon(pool, "ep1", "B", "startd", knobs | {"B_ENVIRONMENT": environment})
    wait_slots(pool, "ep1", "PartitionableSlot", count=2)
    fqdn = pool.host("ep1").fqdn
    address = {
        slot["Name"]: slot["MyAddress"] for slot in pool.slots("true", ["Name", "MyAddress"])
    }
    good = pool.submit(requirements='regexp("@a@", TARGET.Name)').wait_running()
    for user in ("alice", "bob"):
        submit_victims(pool, user, "ap", 2, 3600, 'regexp("@b@", TARGET.Name)')
    pool.policies("[black-hole]\nsteps = [{action = 'quarantine', wait = '1h'}]")

    assert apply_until(pool, "quarantine", "sent")["targets"][0]["name"] == f"b@{fqdn}"
    assert flagged(pool, address[f"slot1@b@{fqdn}"])
    assert not flagged(pool, address[f"slot1@a@{fqdn}"])
    apply_until(pool, "quarantine", "in-force")
    assert events(pool, "quarantine")[-1] == "sent"  # it was verified at the same startd
    assert pool.healer("undo", "b@ep1").code == 0
    assert not flagged(pool, address[f"slot1@b@{fqdn}"])
    assert good.undisturbed()


def kept_claim(pool, **more):
    job = pool.submit(0, on="ep1", keep_claim_idle=86400, job_lease_duration=86400, **more)
    job.wait_finished()
    wait_slots(pool, "ep1", f"{CLAIMED_IDLE} && time() - EnteredCurrentActivity > 6")


def schedds(pool):
    return {ad["DaemonStartTime"] for ad in pool.ads("schedd", attributes=["DaemonStartTime"])}


def is_left_alone(pool):
    result = pool.healer("run-once", "--apply")
    confirmed = [f for f in result.findings("claimed-idle") if f["certainty"] == "confirmed"]
    return not confirmed and not [
        d for d in decided(result, "release-claim") if d["outcome"] == "acted"
    ]


def test_a_younger_schedd_of_the_same_name_is_no_restart(start_pool, series):
    pool = start_pool(hosts=("cm", "ap", "ap2", "ep1"), config=LONG_CLAIMS)
    kept_claim(pool)
    name = pool.host("ap").fqdn

    # A 25.x collector keeps only one ad of a name, so the twin's must be the latest.
    pool.configure("ap2", {"NETWORK_HOSTNAME": name, "SCHEDD_INTERVAL": 1, "MASTER_NAME": "two"})
    pool.host("ap2").start()
    twin = f'Name == "{name}" && regexp("{pool.host("ap2").address}", MyAddress)'
    wait_for(lambda: pool.ads("schedd", twin, ["Name"]), what="the younger schedd")
    assert holds_for(lambda: is_left_alone(pool), 8, every=1)
    assert pool.slots(CLAIMED_IDLE, ["Name"])

    pool.host("ap2").stop()
    pool.tool("condor_restart", "-schedd", host="ap")
    apply_until(pool, "release-claim", "sent")


def test_nor_is_one_that_shares_the_host_too(start_pool):
    pool = start_pool(hosts=("cm", "ap", "ep1"), config=LONG_CLAIMS)
    kept_claim(pool)

    before = schedds(pool)
    knobs = {"TWIN.SCHEDD_DAEMON_AD_FILE": "$(LOG)/.twin_ad", "TWIN.SCHEDD_INTERVAL": 1}
    second_daemon(pool, "ap", "TWIN", "schedd", knobs | {"TWIN.SCHEDD_NAME": ""})
    wait_for(lambda: schedds(pool) - before, what="the younger schedd")
    assert len({ad["Name"] for ad in pool.ads("schedd", attributes=["Name"])}) == 1
    assert holds_for(lambda: is_left_alone(pool), 8, every=1)
    assert pool.slots(CLAIMED_IDLE, ["Name"])


def test_a_claim_won_by_preemption_is_known_as_kept_and_later_as_an_orphan(start_pool, series):
    static = {"NUM_CPUS": 1, "NUM_SLOTS": 1, "RANK": "TARGET.Urgent ?: 0"}
    slots = {"NUM_SLOTS_TYPE_1": 1, "SLOT_TYPE_1": "cpus=1", "SLOT_TYPE_1_PARTITIONABLE": False}
    pool = start_pool(config=LONG_CLAIMS | static | slots)
    loser = pool.submit(
        accounting_group_user="loser", periodic_remove="NumJobStarts > 0 && JobStatus == 1"
    )
    loser.wait_running()
    kept_claim(pool, commands={"MY.Urgent": 1})
    pool.remove(loser)
    assert pool.slots(f"{CLAIMED_IDLE} && RemoteScheddName =?= undefined", ["Name"])

    wait_for(lambda: "kept-claim" in pool.healer("report").note_codes(), 60, every=2)
    assert not pool.healer("report").findings("claimed-idle")

    pool.tool("condor_restart", "-schedd")
    apply_until(pool, "release-claim", "sent")
    wait_for(lambda: not pool.slots(CLAIMED_IDLE, ["Name"]))
