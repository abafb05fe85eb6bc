"""No policy of a node makes a quarantine disturb its running jobs."""

import re

import pytest

from healer.act.quarantine import drop_in
from healer.condor.node_policy import canonical
from healer.model.ad import Ad
from testbed import holds_for
from testbed.node_policies.generate import DROP_INS
from testbed.node_policies.search import search
from testbed.staging import wait_cycles, wait_slots
from tests.support.steps import ANY_SHARE, NODES, apply_until, blame, flagged, install, on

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
    assert "lacks healer's current 99-healer-quarantine.conf" in refusal["text"]
    assert not flagged(pool, "ep1")
    checks = pool.healer("doctor").json["checks"]
    (update,) = (check for check in checks if "too old" in check["text"])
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


@pytest.mark.pool
def test_made_up_policies_disturb_no_job(series):
    trials = list(search(series, seed=0, rounds=2))
    assert not [str(trial) for trial in trials if trial.disturbed]
    assert {trial.closed for trial in trials} == {True, False}


def policy(text=DROP_INS["current"], **knobs):
    """`text` is read as HTCondor reads it."""
    macros = {"START": knobs.get("START", "true")}
    for name, value in re.findall(r"(?m)^(\w+) = (.*)", text.replace("\\\n", "")):
        macros[name] = re.sub(r"\$\((\w+)\)", lambda found: macros.get(found[1], ""), value)
    knobs["START"] = macros["START"]
    return Ad({name.replace("__", "."): canonical(text) for name, text in knobs.items()})


def test_the_shipped_file_is_the_drop_in_that_healer_knows():
    assert drop_in.installed(policy())
    assert not drop_in.against_fence(policy(), ())
    assert not drop_in.installed(policy(DROP_INS["0.1.0"]))
    assert not drop_in.installed(policy(SLOT_TYPE_12_START="true"))


@pytest.mark.parametrize(
    ("knobs", "felt"),
    [
        ({"PREEMPT": 'Owner == "start"', "IS_OWNER": "START =?= false"}, False),
        ({"RANK": "Start", "PREEMPTION_REQUIREMENTS": "Start", "Unread": "Start"}, False),
        ({"PREEMPT": "A", "A": "B", "B": "A"}, False),
        ({"PREEMPT": 'State == "Owner"', "IS_OWNER": "START =?= false"}, False),
        ({"SLOT_TYPE_12_SUSPEND_VM": "A", "A": "my.b", "SLOT3_B": "Start"}, False),
        ({"MAXJOBRETIREMENTTIME": "Requirements ? 9 : 0"}, False),
        ({"KILL": "ShutValue", "STARTD_LATCH_EXPRS": "Shut", "Shut": "Start"}, False),
        ({"PREEMPT": "HealerQuarantine"}, True),
        ({"PREEMPT": "Start", "START": "HealerQuarantine =!= true"}, True),
        ({"PREEMPT": "HealerFenced"}, True),
        ({"PREEMPT": 'eval("x")'}, True),
        ({"SUSPEND": 'slot2_State == "Owner"', "IS_OWNER": "!Start"}, True),
        ({"STARTD__DAEMON_SHUTDOWN": "!Start"}, True),
        ({"HIBERNATE": 'State == "Owner"', "IS_OWNER": "!Start"}, True),
    ],
)
def test_any_path_to_the_flag_counts_and_nothing_else(knobs, felt):
    assert bool(drop_in.felt_by_jobs(policy(**knobs))) == felt


def test_an_idle_claim_that_other_jobs_lean_on_is_not_ended():
    owner = policy(IS_OWNER="START =?= false")
    kept = Ad(State="Claimed", Activity="Idle")
    assert not drop_in.felt_by_jobs(owner, [kept])
    assert "IS_OWNER" in drop_in.felt_by_jobs(owner, [Ad(kept, IsDataSlot=True)])
