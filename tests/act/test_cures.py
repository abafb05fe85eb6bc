"""The whole loop on real 25.x and 23.x daemons, always beside a job that must not notice."""

import json
import subprocess
import sys
from datetime import datetime

import pytest

from testbed import faults, wait_for
from testbed.staging import CLAIMED_IDLE
from tests.support.live import SETTLED, apply_until, decisions, events, found, patient

AHEAD = """
import time
now = time.time
time.time = lambda: now() + 3600
from healer.cli import main
main()
"""


def age(report):
    since = next(f["since"] for f in report["findings"] if f["kind"] == "claimed-idle")
    return (datetime.fromisoformat(report["time"]) - datetime.fromisoformat(since)).total_seconds()


def age_seen_with_a_clock_an_hour_ahead(pool):
    command = [sys.executable, "-c", AHEAD, *pool.healer_command("report", "--format", "json")[1:]]
    return age(json.loads(subprocess.run(command, env=pool.env, capture_output=True).stdout))


def test_orphans_are_released_and_a_waiting_job_starts(start_pool, series):
    pool = start_pool(faults.orphaned_claim)
    bystander = pool.submit().wait_running()
    fault = faults.orphaned_claim(pool, claims=3)

    finding = found(pool, fault)
    assert (finding["cause"], finding["certainty"]) == ("orphaned", "confirmed")
    assert {slot["name"] for slot in finding["affected"]} == set(fault.slots)
    assert not pool.state_dir.exists()
    assert abs(age_seen_with_a_clock_an_hour_ahead(pool) - age(pool.healer("report").json)) < 60

    for _ in range(2):
        assert decisions(pool.healer("run-once"), "release-claim") == [("would-act", "dry-run")]
    assert events(pool) == ["detected"] + ["would-act"] * 3
    refused = pool.healer("run-once", "--apply", token="read")
    assert refused.code == 1
    assert decisions(refused, "release-claim") == [("failed", "not-authorized")]
    assert len(pool.slots(CLAIMED_IDLE)) == 3
    assert "sent" not in events(pool)

    result = pool.healer("run-once", "--apply")
    assert (result.code, decisions(result, "release-claim")) == (0, [("acted", "sent")])
    acts = [event for event in events(pool) if event in ("intent", "sent")]
    assert acts == ["intent", "sent", "intent", "intent", "sent", "sent"]
    fault.waiting.wait_running()
    apply_until(pool, "healed", "release-claim")

    # The printed command, pasted now that the slot's name means another job.
    for record in pool.audit():
        if record["event"] == "sent":
            subprocess.run(record["command"], shell=True, env=pool.env, check=True)
    assert pool.healer("report").code == 0
    assert bystander.undisturbed()
    assert fault.waiting.undisturbed()
    summary = pool.healer("audit", "--summary").json
    assert [(row["action"], row["sent"], row["healed"]) for row in summary["remedies"]] == [
        ("release-claim", 3, 1)
    ]
    assert summary["idle_core_hours"] > 0
    replayed = pool.healer("replay").json
    assert replayed["passes"] >= 4
    assert replayed["differing"] == 0


def test_a_nudge_starts_waiting_jobs(start_pool, series):
    pool = start_pool(faults.missing_negotiation)
    patient(pool)
    bystander = pool.submit().wait_running()
    fault = faults.missing_negotiation(pool)

    assert found(pool, fault)["cause"] == "no-negotiation"
    assert decisions(pool.healer("run-once"), "nudge") == [("would-act", "dry-run")]
    assert not fault.waiting.started()

    assert decisions(pool.healer("run-once", "--apply"), "nudge") == [("acted", "sent")]
    fault.waiting.wait_running()
    apply_until(pool, "healed", "nudge")
    assert not events(pool, "restart")
    assert bystander.undisturbed()


@pytest.mark.parametrize("recipe", [faults.cycling_partitionable, faults.cycling_static])
def test_a_reconfig_ends_cycling_once_the_file_is_corrected(start_pool, series, recipe):
    pool = start_pool(recipe)
    patient(pool)
    bystander = pool.submit().wait_running()
    fault = recipe(pool)
    assert found(pool, fault)["cause"] == "denied"

    apply_until(pool, "escalated", "notify", SETTLED)
    assert "intent" not in events(pool)

    fault.correct_file()
    assert decisions(pool.healer("run-once", "--apply"), "reconfig") == [
        ("blocked", "config-settling")
    ]
    pool.configure("cm", {"PREEMPT": True}, "70-evicting")
    result = pool.healer("run-once", "--apply", env=SETTLED)
    assert decisions(result, "reconfig") == [("blocked", "needs-approval")]
    half_edited = pool.configure("cm", {"PREEMPT": None}, "70-evicting")
    half_edited.write_text("DENY WRITE half edited\n")
    result = pool.healer("run-once", "--apply", env=SETTLED)
    assert result.code == 3
    assert "70-evicting" in result.json["unread"][0]["text"]
    half_edited.unlink()
    assert decisions(pool.healer("run-once", env=SETTLED), "reconfig") == [("would-act", "dry-run")]
    assert not fault.waiting.started()

    apply_until(pool, "sent", "reconfig", SETTLED)
    fault.waiting.wait_running()
    apply_until(pool, "healed", "reconfig", SETTLED)
    told = [(r["event"], r["kind"]) for r in pool.audit() if r["event"] in ("escalated", "sent")]
    assert told == [("escalated", "match-cycling"), ("sent", "match-cycling")], pool.audit()
    assert bystander.undisturbed()


def test_a_backlog_is_named_and_ended_by_an_approved_restart(start_pool, series):
    pool = start_pool()
    patient(pool)
    fault = faults.schedd_backlog(pool)

    finding = found(pool, fault)
    assert finding["cause"] == "schedd-backlog"
    assert "JOB_START_DELAY = 86400" in finding["summary"]
    pool.policies('[eager]\nkind = "claimed-idle"\nwhere = "Cpus > 0"\nfor = 0\n'
                  'steps = [{action = "release-claim"}]')  # fmt: skip
    result = pool.healer("run-once", "--apply")
    assert decisions(result, "release-claim") == [("none", "not-applicable")]
    pool.policies("")
    result = pool.healer("run-once", "--apply")
    assert decisions(result, "restart") == [("blocked", "needs-approval")]
    assert len(pool.slots(CLAIMED_IDLE)) == 2

    fault.correct_file()
    assert pool.healer("approve", finding["incident"]).json["action"] == "restart"
    assert decisions(pool.healer("run-once", "--apply"), "restart") == [("acted", "sent")]
    assert pool.healer("status").json["approvals"] == []

    def all_run():
        pool.healer("run-once", "--apply")
        return fault.waiting.started() == 3

    wait_for(all_run, timeout=150, every=3)
    assert events(pool, "restart").count("sent") == 1
    assert not fault.waiting.events(4)  # no eviction


def test_the_printed_command_frees_an_orphan(start_pool, series):
    pool = start_pool(faults.orphaned_claim)
    bystander = pool.submit().wait_running()
    fault = faults.orphaned_claim(pool)
    found(pool, fault)

    pool.healer("run-once")
    (command,) = (record["command"] for record in pool.audit() if record["event"] == "would-act")
    subprocess.run(command, shell=True, env=pool.env, check=True)
    fault.waiting.wait_running()
    assert bystander.undisturbed()


def test_a_schedd_that_reports_elsewhere_is_brought_back_after_its_ad_has_expired(start_pool):
    recipe = faults.schedd_on_another_collector
    pool = start_pool(recipe, hosts=("cm", "ap", "ep1"))
    patient(pool)
    fault = recipe(pool)
    wait_for(lambda: pool.healer("run-once").findings("split-pool"), what="the finding", every=2)
    gone = pool.dir / "invalidation"
    gone.write_text(f'MyType = "Query"\nTargetType = "Scheduler"\nName = "{fault.subject}"\n')
    cm = pool.host("cm")
    cm.starts_as.run(("condor_advertise", "INVALIDATE_SCHEDD_ADS", str(gone)), cm.env, cm.dir, 60)
    wait_for(lambda: not pool.ads("schedd"), what="the ad to go")

    assert [fault.is_named_by(finding) for finding in pool.healer("run-once").findings()] == [True]

    fault.correct_file()
    apply_until(pool, "sent", "reconfig")
    fault.waiting.wait_running()
