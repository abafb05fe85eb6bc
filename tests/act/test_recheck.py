"""What changes between the decision and the command, on real daemons."""

import json

from testbed import faults, lookalikes, wait_for
from testbed.product import Result
from testbed.staging import CLAIMED_BUSY, CLAIMED_IDLE, wait_slots
from tests.support.live import decisions, events, found, halted


def resume(process):
    stdout, stderr = process.communicate("\n", timeout=120)
    return Result(process.returncode, stdout, stderr)


def test_a_slot_that_is_claimed_anew_is_not_touched(start_pool, series):
    pool = start_pool(faults.orphaned_claim)
    fault = faults.orphaned_claim(pool)
    found(pool, fault)

    process = halted(pool, "intend")
    second = pool.healer("run-once", "--apply")
    assert (second.code, second.json["unread"][-1]["source"]) == (3, "state")
    fault.mend()
    assert fault.waiting.wait_running().slot() == fault.slots[0]  # the name is reused

    assert decisions(resume(process), "release-claim") == [("blocked", "changed")]
    assert "sent" not in events(pool)
    assert "VACATE" not in pool.host("ep1").log("startd").rpartition("Got activate_claim")[2]
    assert fault.waiting.undisturbed()


def test_a_claim_that_turns_busy_is_not_touched_and_an_idle_one_is(start_pool, series):
    pool = start_pool(lookalikes.kept_claim)
    pool.policies(
        f"[reaper]\nkind = 'custom'\nwhere = '{CLAIMED_IDLE}'\nfor = 0\nmax_lost_work = '1h'\n"
        "steps = [{action = 'vacate'}]"
    )
    kept = lookalikes.kept_claim(pool)

    process = halted(pool, "incidents")
    job = pool.submit(
        on="ep1",
        accounting_group_user="keep_ep1",
        requirements="TARGET.DynamicSlot =?= true",  # or the negotiator may find it another slot
    ).wait_running()
    assert job.slot() == kept.slots[0]
    assert decisions(resume(process), "vacate") == [("blocked", "changed")]
    assert "intent" not in events(pool)

    wait_slots(pool, "ep1", CLAIMED_BUSY)
    lookalikes.kept_claim(pool)
    process = halted(pool, "intend")
    assert pool.healer("pause").code == 0
    assert decisions(resume(process), "vacate") == [("blocked", "paused")]
    pool.healer("resume")
    assert decisions(pool.healer("run-once", "--apply"), "vacate") == [("acted", "sent")]
    wait_for(lambda: not pool.slots(CLAIMED_IDLE))
    assert job.undisturbed()


def test_a_negotiator_switched_off_before_a_crash_is_switched_on(start_pool, series, tmp_path):
    pool = start_pool(faults.missing_negotiation)
    bystander = pool.submit().wait_running()
    told = tmp_path / "told.json"
    pool.policies(
        "[idle-with-matches]\nsteps = ["
        f"{{action = 'run', command = ['sh', '-c', 'cat >$0', '{told}'], wait = 0}}, "
        "{action = 'restart'}]"
    )
    fault = faults.missing_negotiation(pool)
    found(pool, fault)
    assert decisions(pool.healer("run-once", "--apply"), "run") == [("acted", "sent")]
    assert json.loads(told.read_text())["kind"] == "idle-with-matches"

    process = halted(pool, "conclude")
    process.kill()
    process.communicate()
    wait_for(lambda: not pool.host("cm").find("negotiator"), what="the negotiator to stop")

    pool.healer("pause")
    pool.healer("run-once")
    fault.waiting.wait_running()
    assert events(pool, "restart") == ["intent", "undo"]
    assert bystander.undisturbed()
