"""A site's own command: never under a running job, never in the way of a pass, and on record."""

import json
import time

import pytest

from testbed import holds_for, repairs, wait_for
from tests.support import site
from tests.support.site import recorded, wait_recorded

pytestmark = pytest.mark.root
BRISK = {"HEALER_INTERVAL": "2s"}


def ladder(pool, script, first='{ action = "quarantine", wait = "30m" },', **step):
    """ep1 is closed, and then this script is run."""
    file = pool.account.write(pool.dir / "script", f"#!/bin/sh\n{script}\n", 0o755)
    keys = "".join(f", {name} = {json.dumps(value)}" for name, value in step.items())
    pool.policies(f"""
        [bad]
        kind = "custom"
        where = 'PartitionableSlot && Machine == "{pool.host("ep1").fqdn}"'
        for = 0
        steps = [
          {first}
          {{ action = "run", command = ["{file}"]{keys} }},
          {{ action = "notify" }},
        ]
    """)


def test_a_command_after_a_quarantine_waits_until_the_node_is_empty(start_site, series):
    pool = start_site(rights=False)
    ran = pool.dir / "ran"
    ladder(pool, f'echo "$@" >> {ran}; echo the power supply is dead; exit 3')
    job = pool.submit(on="ep1").wait_running()
    with pool.service("--apply", env=BRISK):
        wait_recorded(pool, "sent", "quarantine")
        assert holds_for(lambda: not ran.exists(), 20)
        assert "to be empty" in pool.healer("status", format=None).stdout
        assert job.undisturbed()
        pool.remove(job)
        told = wait_recorded(pool, "escalated")
    assert ran.read_text() == f"{pool.host('ep1').fqdn}\n"
    assert "status 3" in told["text"]
    assert "the power supply is dead" in told["text"]


def test_a_slow_command_holds_nothing_up_and_outlives_healer(start_site):
    pool = start_site(rights=False)
    ran, go_on = pool.dir / "ran", pool.dir / "go-on"
    script = f"echo began; cat >> {ran}; until [ -e {go_on} ]; do sleep 1; done; echo ended"
    ladder(pool, script, first="", timeout="3m")
    try:
        with pool.service("--apply", "--format", "json", env=BRISK) as service:
            wait_for(ran.exists, 120, "the command to start")
            before = len(pool.passes())
            wait_for(lambda: len(pool.passes()) >= before + 2, 60, "two more passes")
            assert pool.healer("quarantine", "ep2", "--reason", "a test", timeout=60).code == 0
            service.kill()
    finally:
        go_on.touch()

    def ended():
        pool.healer("run-once", "--apply")
        time.sleep(1)
        return [record for record in recorded(pool, "repair") if record["stage"] == "done"]

    assert wait_for(ended)[0]["output"] == "began\nended"
    assert json.loads(ran.read_text())["target"]["machine"] == pool.host("ep1").fqdn


def test_a_node_that_a_command_reboots_stays_closed_until_it_is_tested(start_site):
    pool = start_site()
    script = f"(sleep 10; {pool.host('ep1').dir}/systemctl reboot) &"
    step = f"{{action = 'run', command = ['sh', '-c', '{script}']}}"
    pool.policies(f"[black-hole]\nsteps = [{{action = 'quarantine'}}, {step}]")
    with repairs.enabled(pool, {"ep1": ""}) as power, pool.service("--apply", env=BRISK):
        jobs, _ = site.without_software(pool, count=3)
        wait_recorded(pool, "sent", "run")
        lost = len(site.failures(jobs))
        jobs += site.of_two_users(pool, 1, 2, on="ep1", executable=pool.dir / "software/sleep")
        wait_recorded(pool, "undo", "quarantine")
    assert power.reboots == ["ep1"]
    assert len(site.failures(jobs)) == lost
