"""The service on pools of separate masters, with shared port and tokens alone."""

import json
import signal

from testbed import CLUSTER, faults, wait_for

ACTED = {"intent", "sent", "healed"}


def events(pool, *names):
    return [record for record in pool.audit() if record["event"] in names]


def passes(pool, host="cm"):
    """The reports of a service that was started with --format json."""
    lines = (pool.dir / f"healer-{host}.log").read_text().split("\n")[:-1]
    return [json.loads(line) for line in lines if line.startswith("{")]


def wait_for_passes(pool, count):
    before = len(passes(pool))
    wait_for(lambda: len(passes(pool)) >= before + count, what=f"{count} more passes")


def test_it_reports_with_the_read_token_and_heals_with_the_acting_one(
    series, start_pool, start_webhook
):
    pool, hook = start_pool(faults.orphaned_claim, hosts=CLUSTER), start_webhook()
    env = {"HEALER_INTERVAL": "2s", "HEALER_WEBHOOKS": hook.url, "HEALER_ARMED": "orphaned-claim"}
    bystander = pool.submit(on="ep1").wait_running()
    fault = faults.orphaned_claim(pool)

    with pool.service("--apply", token="read", env=env):
        refusal = wait_for(lambda: events(pool, "failed"))[0]
        doctor = pool.healer("doctor", token="read", format=None, env=env)
        wait_for(lambda: hook.taken)
    assert refusal["reason"] == "not-authorized"
    assert doctor.code == 1
    assert "ADMINISTRATOR access is refused by 2 startds" in doctor.stdout
    assert "for these actions: release-claim." in doctor.stdout
    assert "`healer setup --role manager" in doctor.stdout
    assert not events(pool, *ACTED)
    assert not fault.waiting.started()

    assert pool.healer("doctor", env=env).code == 0
    incident = refusal["incident"]
    with pool.service("--apply", env=env):
        fault.waiting.wait_running()
        wait_for(lambda: ("healed", incident) in hook.events(), what="the closing notice")
    assert [r["event"] for r in events(pool, *ACTED)] == ["intent", "sent", "healed"]
    told = [event for event, about in hook.events() if about == incident]
    assert (told[0], told[-1]) == ("opened", "healed")
    assert bystander.undisturbed()


def test_a_hung_schedd_holds_up_no_other_cure(start_pool):
    pool = start_pool(faults.orphaned_claim, hosts=(*CLUSTER, "ap2"))
    fault = faults.orphaned_claim(pool)
    pool.submit(ap="ap2", on="ep2").wait_running()
    faults.hung_schedd(pool, ap="ap2")

    result = pool.healer("run-once", "--apply", env={"HEALER_TIMEOUT": "15s"})
    assert result.code == 3
    assert result.json["unread"][0]["source"] == "schedd:ap2.pool.test"
    (finding,) = filter(fault.is_named_by, result.findings())
    assert (finding["decisions"][0]["action"], finding["decisions"][0]["outcome"]) == (
        "release-claim",
        "acted",
    )
    # The waiting job may not start for minutes: the negotiator waits for the hung schedd too.
    wait_for(lambda: not pool.slots('State == "Claimed" && Activity == "Idle"'))


def test_a_collector_that_dies_and_returns_closes_no_incident(start_pool):
    slow = {"MASTER_COLLECTOR_BACKOFF_CONSTANT": 15, "UPDATE_INTERVAL": 15}
    pool = start_pool(faults.orphaned_claim, hosts=CLUSTER, config=slow)
    fault = faults.orphaned_claim(pool)

    def seen(report):
        return any(map(fault.is_named_by, report["findings"]))

    with pool.service("--format", "json", env={"HEALER_INTERVAL": "1s"}):
        wait_for(lambda: any(map(seen, passes(pool))))
        (opened,) = [r for r in events(pool, "detected") if r["kind"] == "claimed-idle"]
        pool.signal("cm", "collector", signal.SIGKILL)
        wait_for(lambda: not passes(pool)[-1]["complete"], what="a blind pass")
        wait_for(lambda: (last := passes(pool)[-1])["complete"] and seen(last), 150)
        wait_for_passes(pool, 2)

    blind = [(n, r) for n, r in enumerate(passes(pool)) if r["complete"] and not seen(r)]
    assert not blind, json.dumps(blind)
    closed = events(pool, "healed", "cleared", "superseded")
    assert opened["incident"] not in [record["incident"] for record in closed]
    assert [r for r in events(pool, "detected") if r["kind"] == "claimed-idle"] == [opened]
