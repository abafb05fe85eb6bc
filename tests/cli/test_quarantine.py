"""`healer quarantine`, on real daemons."""

import shutil
from datetime import datetime

from testbed import wait_for
from testbed.staging import wait_slots
from tests.support.steps import ANY_SHARE, NODES, apply_until, blame, flagged, install, on

ALICE = {"SUDO_USER": "alice"}
WHY = 'Lüfter \\" || true || $(FOO) "sdb"\\'


def close(pool, *arguments, env=None, **options):
    env = ALICE | (env or {})
    return pool.healer("quarantine", *arguments, "--reason", WHY, env=env, **options)


def refusals(result):
    assert result.code == 1, result
    return {each["reason"] for node in result.json["nodes"] for each in node["objections"]}


def seconds(hold):
    start, end = (datetime.fromisoformat(hold[key]) for key in ("since", "until"))
    return (end - start).total_seconds()


def test_a_node_is_closed_under_every_guard_and_its_job_goes_on(start_pool, series):
    pool = start_pool(hosts=(*NODES, "ep3"))
    install(pool, "ep1")
    jobs = [pool.submit(on=node).wait_running() for node in ("ep1", "ep2")]
    wait_slots(pool, "ep2", "NumDynamicSlots > 0")

    assert "Did you mean `ep1`" in close(pool, "ep11").stderr
    assert refusals(close(pool, "ep2")) == {"no-drop-in"}
    assert refusals(close(pool, "ep1", token="read")) == {"not-authorized"}
    pool.healer("pause")
    pool.healer("silence", "--host", "ep1", "--reason", "work")
    assert refusals(close(pool, "ep1")) == {"paused", "silenced"}
    pool.healer("resume")
    assert not flagged(pool, "ep1")

    (node,) = close(pool, "slot1@EP1", "--despite-silence", "--for", "3d").json["nodes"]
    assert node["confirmed"]
    assert (node["quarantine"]["reason"], seconds(node["quarantine"])) == (WHY, 3 * 86400)
    intent, sent = pool.audit()[-2:]
    assert (intent["event"], sent["event"], sent["text"]) == ("intent", "sent", WHY)
    assert sent["actor"].startswith("alice")
    assert refusals(close(pool, "ep3")) == {"pool-share"}

    # An idle node without the drop-in is drained. Another healer knows both marks for a person's.
    assert close(pool, "ep3", env=ANY_SHARE).code == 0
    wait_slots(pool, "ep1", "HealerQuarantine =?= true")
    wait_slots(pool, "ep3", "Draining =?= true")
    shutil.rmtree(pool.state_dir)
    pool.healer("run-once", "--apply")
    holds = pool.healer("status").json["holds"]
    assert [hold["actor"] for hold in holds] == [sent["actor"]] * 2
    assert {hold["reason"] for hold in holds} == {WHY, WHY.replace("\\", "/")}

    waiting = pool.submit(on="ep1")
    pool.submit(on="ep2").wait_running()
    assert not waiting.started()
    assert pool.healer("undo", "ep1").code == 0
    waiting.wait_running()
    assert all(job.undisturbed() for job in jobs)


def test_an_order_takes_over_from_healer_beside_the_service_and_ends_on_time(start_pool):
    pool = start_pool(hosts=NODES)
    install(pool, "ep1")
    blame(pool, on(pool, "ep1"))
    apply_until(pool, "quarantine", "sent")
    pool.policies("")
    wait_slots(pool, "ep1", "HealerQuarantine =?= true")

    with pool.service("--apply", env={"HEALER_INTERVAL": "3s"}):
        assert close(pool, "ep1", "--for", "2h").code == 0
        (hold,) = pool.healer("status").json["holds"]
        assert (hold["reason"], seconds(hold)) == (WHY, 7200)
        assert flagged(pool, "ep1")
        assert close(pool, "ep1", "--for", "5s").code == 0
        wait_for(lambda: "undo" in [record["event"] for record in pool.audit()])
    assert not flagged(pool, "ep1")
    assert pool.healer("status").json["holds"] == []


def test_a_bad_node_does_not_spend_the_budget_of_a_persons_range(start_pool):
    nodes = ("ep1", "ep2", "ep3", "ep4")
    pool = start_pool(hosts=("cm", *nodes))
    for node in nodes:
        install(pool, node)
    limits = {"HEALER_MAX_PER_HOUR": "2", "HEALER_QUARANTINE_SHARE": "0.5"}
    blame(pool, on(pool, "ep1"))
    apply_until(pool, "quarantine", "sent", env=limits)

    closed = close(pool, "ep[2-3]", env=limits)

    assert closed.code == 0, closed
    assert [flagged(pool, node) for node in nodes] == [True, True, True, False]
