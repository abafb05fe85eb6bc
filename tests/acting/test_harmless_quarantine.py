"""No policy of a node makes a quarantine disturb its running jobs."""

import pytest

from healer.act.quarantine import drop_in
from healer.condor.node_policy import canonical
from healer.model.ad import Ad
from testbed import holds_for
from testbed.node_policies.generate import DROP_INS
from testbed.node_policies.search import search
from testbed.staging import wait_cycles, wait_slots
from tests.acting.steps import ANY_SHARE, NODES, apply_until, blame, flagged, install, on

EVICTING = {
    "PREEMPT_VANILLA": "IsOwner",
    "IS_OWNER": "START =?= false",
    "RANK": "TARGET.Urgent ?: 0",
    "POLLING_INTERVAL": 1,
}


def test_a_policy_that_follows_start_evicts_under_neither_drop_in(start_pool, series):
    pool = start_pool(hosts=(*NODES, "ep3"), config=EVICTING)
    install(pool, "ep1", "0.1.0")
    install(pool, "ep2")
    jobs = [pool.submit(on=node, request_cpus=3) for node in ("ep1", "ep2")]
    for node in ("ep1", "ep2"):
        wait_slots(pool, node, 'Activity == "Busy"')

    blame(pool, on(pool, "ep1"))
    refusal = apply_until(pool, "quarantine", "no-drop-in", "sent", env=ANY_SHARE)
    assert "PREEMPT_VANILLA depends on START (through IsOwner)" in refusal["text"]
    assert not flagged(pool, "ep1")
    checks = pool.healer("doctor").json["checks"]
    (update,) = (check for check in checks if "Update the drop-in" in check["text"])
    assert "ep1" in update["text"]
    assert "ep2" not in update["text"]

    blame(pool, on(pool, "ep2"))
    apply_until(pool, "quarantine", "sent", env=ANY_SHARE)
    wait_slots(pool, "ep2", "HealerQuarantine =?= true", count=2)
    # Neither the free core is given out, nor the busy ones to a job that the node ranks higher.
    late = [
        pool.submit(on="ep2", accounting_group_user="late"),
        pool.submit(on="ep2", request_cpus=3, commands={"MY.Urgent": 9}),
    ]
    wait_cycles(pool, 3)
    assert holds_for(lambda: all(job.undisturbed() for job in jobs), 3)
    assert not any(job.started() for job in late)


def test_a_knob_counts_however_it_is_spelled(start_pool):
    spellings = {"ep1": "STARTD.DAEMON_SHUTDOWN", "ep2": "preempt_Vanilla"}
    config = {node: {knob: "HealerQuarantine =?= true"} for node, knob in spellings.items()}
    pool = start_pool(hosts=NODES, host_config=config)
    for node, knob in spellings.items():
        install(pool, node)
        pool.submit(on=node).wait_running()
        wait_slots(pool, node, 'Activity == "Busy"')
        blame(pool, on(pool, node))
        refusal = apply_until(pool, "quarantine", "no-drop-in", "sent", env=ANY_SHARE)
        assert knob.upper() in refusal["text"]


def test_made_up_policies_disturb_no_job(series):
    trials = list(search(series, seed=0, rounds=2))
    assert not [str(trial) for trial in trials if trial.disturbed]
    assert {trial.closed for trial in trials} == {True, False}


def policy(drop_in_name, **knobs):
    start = DROP_INS[drop_in_name].rpartition("START = ")[2].replace("\\\n", "")
    knobs["START"] = start.replace("$(START)", knobs.get("START", "true"))
    return Ad({name.replace("__", "."): canonical(text) for name, text in knobs.items()})


def test_the_shipped_file_is_the_drop_in_that_healer_knows():
    assert drop_in.installed(policy("current")) is drop_in.DropIn.CURRENT
    assert drop_in.installed(policy("0.1.0")) is drop_in.DropIn.FIRST
    assert drop_in.installed(policy("current", SLOT_TYPE_12_START="true")) is drop_in.DropIn.NONE


@pytest.mark.parametrize(
    ("knobs", "felt_with"),
    [
        ({"PREEMPT": 'Owner == "start"', "IS_OWNER": "START =?= false"}, []),
        ({"RANK": "Start", "PREEMPTION_REQUIREMENTS": "Start", "Unread": "Start"}, []),
        ({"PREEMPT": "A", "A": "B", "B": "A"}, []),
        ({"PREEMPT": 'State == "Owner"', "IS_OWNER": "START =?= false"}, []),
        ({"SLOT_TYPE_12_SUSPEND_VM": "A", "A": "my.b", "SLOT3_B": "Start"}, ["0.1.0"]),
        ({"MAXJOBRETIREMENTTIME": "Requirements ? 9 : 0"}, ["0.1.0"]),
        ({"KILL": "ShutValue", "STARTD_LATCH_EXPRS": "Shut", "Shut": "Start"}, ["0.1.0"]),
        ({"PREEMPT": "HealerQuarantine"}, ["0.1.0", "current"]),
        ({"PREEMPT": "Start", "START": "HealerQuarantine =!= true"}, ["0.1.0", "current"]),
        ({"PREEMPT": 'eval("x")'}, ["0.1.0", "current"]),
        ({"SUSPEND": 'slot2_State == "Owner"', "IS_OWNER": "!Start"}, ["0.1.0", "current"]),
        ({"STARTD__DAEMON_SHUTDOWN": "!Start"}, ["0.1.0", "current"]),
        ({"HIBERNATE": 'State == "Owner"', "IS_OWNER": "!Start"}, ["0.1.0", "current"]),
    ],
)
def test_any_path_to_the_flag_counts_and_nothing_else(knobs, felt_with):
    felt = [name for name in sorted(DROP_INS) if drop_in.felt_by_jobs(policy(name, **knobs))]
    assert felt == felt_with


def test_an_idle_claim_that_other_jobs_lean_on_is_not_ended():
    owner = policy("current", IS_OWNER="START =?= false")
    kept = Ad(State="Claimed", Activity="Idle")
    assert not drop_in.felt_by_jobs(owner, [kept])
    assert "IS_OWNER" in drop_in.felt_by_jobs(owner, [Ad(kept, IsDataSlot=True)])
