import json
import subprocess
import sys
import time

import pytest

from healer.doctor import pool as pool_checks
from healer.model.ad import Ad
from healer.model.snapshot import Snapshot
from healer.observe.collectors import redate_idle_slots
from testbed import CLUSTER, roles, wait_for
from testbed.product import DROP_IN

AN_HOUR_AHEAD = """
import time, healer.cli
real = time.time
time.time = lambda: real() + 3600
healer.cli.main()
"""


def found(result, name, *statuses):
    checks = result.json["checks"]
    return [check for check in checks if check["name"] == name and check["status"] in statuses]


def test_it_tells_hosts_apart_and_changes_nothing(series, start_pool):
    hosts = {"ep1": {"LOCAL_CONFIG_FILE": DROP_IN}, "ap": {"DENY_ADMINISTRATOR": "healer@*"}}
    pool = start_pool(hosts=CLUSTER, host_config=hosts, keyless=["ep2"], profile="strict")

    result = pool.healer("doctor")
    assert result.code == 1
    refused = {
        (check["text"].split()[0].strip(","), *check["names"])
        for check in found(result, "rights", "fail")
    }
    assert refused == {("READ", "ep2.pool.test"), ("ADMINISTRATOR", "ap.pool.test")}
    assert found(result, "quarantine", "off")[0]["names"] == ["ep2.pool.test"]
    assert found(result, "clock", "ok")
    assert pool.binaries.version in found(result, "version", "ok")[0]["text"]
    assert all(check["fix"] for check in result.json["checks"] if check["status"] != "ok")
    assert not pool.state_dir.exists()

    # Only the rights of armed policies are needed.
    narrow = pool.healer("doctor", env={"HEALER_ARMED": "orphaned-claim"})
    assert not [c for c in found(narrow, "rights", "fail") if "ADMINISTRATOR" in c["text"]]

    command = [sys.executable, "-c", AN_HOUR_AHEAD, *pool.healer_command("doctor")[1:]]
    skewed = subprocess.run([*command, "--format", "json"], env=pool.env, capture_output=True)
    (clock,) = [c for c in json.loads(skewed.stdout)["checks"] if c["name"] == "clock"]
    assert clock["status"] != "ok"
    assert "This host's clock" in clock["text"]

    (refusal,) = found(pool.healer("doctor", token="none"), "collector", "fail")
    assert "token" in refusal["fix"]


def test_what_nobody_has_turned_on_is_off_and_no_failure(start_pool):
    pool = start_pool(hosts=("cm", "ap", "ep1"))

    observing = pool.healer("doctor", token="read")
    assert observing.code == 0
    assert not found(observing, "rights", "ok")
    assert {c["fix"] for c in found(observing, "rights", "off")} == {
        "healer has no token that may act. On this host, run as root: `healer setup --role manager "
        "--domain pool.test --arm`. That also ends a dry run."
    }

    # As after an upgrade: armed, with the rights of the release before and none of today's files.
    upgraded = pool.healer("doctor", env={"HEALER_MODE": "apply"})
    assert (upgraded.code, pool.healer("run-once", "--apply").code) == (0, 0)
    status = {check["name"]: check["status"] for check in upgraded.json["checks"]}
    further = ["canary", "release-jobs", "forget-ad", "second-try", "node-checks"]
    further += ["fence", "repair", "quarantine", "notices"]
    assert [name for name in further if status[name] != "off"] == []
    fixes = [check["fix"] for check in upgraded.json["checks"] if check["status"] == "off"]
    assert all(fixes)
    assert all("--domain pool.test" in fix for fix in fixes if "--role" in fix)

    roles.everywhere(pool, second_try=True)
    granted = pool.healer("doctor", token="forget")
    assert found(granted, "second-try", "ok")
    assert found(granted, "forget-ad", "ok")
    reading = pool.healer("doctor", token="read")
    assert [name for name in ("fence", "release-jobs") if found(reading, name, "ok")] == []


def test_fences_are_on_where_the_nodes_carry_them_for_an_old_schedd(start_pool):
    pool = start_pool(series="23")
    assert "healer setup --role node" in found(pool.healer("doctor"), "fence", "off")[0]["fix"]
    roles.everywhere(pool)
    (ready,) = wait_for(lambda: found(pool.healer("doctor"), "fence", "ok"), what="the role")
    assert "needs HTCondor 25.4" in ready["text"]
    assert not found(pool.healer("doctor", token="read"), "fence", "ok")


def test_it_says_why_a_host_refuses_the_token(start_pool):
    hosts = {"ep1": {"TRUST_DOMAIN": "elsewhere"}, "ap": {"ALLOW_ADMINISTRATOR": "condor@*"}}
    pool = start_pool(hosts=CLUSTER, host_config=hosts, keyless=["ep2"])
    failures = found(pool.healer("doctor"), "rights", "fail")
    fix = {c["names"][0]: c["fix"] for c in failures if "master" not in c["text"]}
    assert "`TRUST_DOMAIN = pool.test`" in fix["ep1.pool.test"]
    assert "the key that signed" in fix["ep2.pool.test"]
    assert "`healer setup --role access-point --domain pool.test --arm`" in fix["ap.pool.test"]


def test_it_names_each_local_fault(healer, tmp_path, start_webhook):
    good, bad = start_webhook(), start_webhook()
    bad.status = 403
    healer.state.write_text("in the way")
    (healer.policies / "10-site.toml").write_text(
        '[black-hole]\nsteps = [{ action = "run", command = ["/no/such/program"] }]\n'
    )
    healer.configure(
        webhooks=[good.url, bad.url],
        notify_urls=["nothing://s3cret"],
        metrics_file=tmp_path / "missing/healer.prom",
        timeout="2m",
    )
    result = healer.run("doctor", "--format", "json")
    failed = [check["name"] for check in result.json["checks"] if check["status"] == "fail"]
    assert failed == ["state", "collector", "run", "notices", "metrics"]
    assert not good.calls

    result = healer.run("doctor", "--test-notice")
    assert result.code == 1
    assert "webhooks entry 2: HTTP status 403" in result.stdout
    assert "s3cret" not in result.stdout + result.stderr
    assert wait_for(lambda: good.taken)[0]["notices"] == []


def test_it_names_a_skewed_clock_and_an_old_version():
    now = time.time()
    old = Ad(Machine="ep1", CondorVersion="$CondorVersion: 9.0.17 $", MyCurrentTime=now + 400)
    snapshot = Snapshot(now, masters=(Ad(old, LastHeardFrom=now), Ad(Machine="ep2")))
    skew = pool_checks.clocks(snapshot, 1)
    assert (skew.status, skew.names) == ("warn", ("ep1",))
    assert "6m ahead" in skew.text
    assert pool_checks.versions(snapshot).names == ("ep1",)


def test_an_idle_node_that_reports_between_updates_has_no_slow_clock(series, start_pool):
    pool = start_pool(config={"UPDATE_INTERVAL": "300"})
    time.sleep(pool_checks.SKEW + 15)
    pool.reconfig("cm", "startd")

    def lag():
        (slot,) = pool.slots()
        return slot["LastHeardFrom"] - slot["MyCurrentTime"]

    wait_for(lambda: lag() > pool_checks.SKEW)
    assert found(pool.healer("doctor"), "clock", "ok")


@pytest.mark.parametrize(
    ("slot", "master", "skew"),
    [
        ({"MyCurrentTime": 9800}, 10_000, 0),
        ({"MyCurrentTime": 9700}, 9900, -100),
        ({"MyCurrentTime": 13_400}, 13_600, 3600),
        ({"MyCurrentTime": 10_000}, 9900, 0),  # the master's ad was slow to arrive
        ({"MyCurrentTime": 10_000}, 13_600, 0),  # the clock has been set since the master's ad
        ({"MyCurrentTime": 9800, "State": "Claimed"}, 10_000, -200),
        ({"MyCurrentTime": 9800, "DaemonLastReconfigTime": 10_000}, None, 0),
        ({"MyCurrentTime": 9800, "DaemonLastReconfigTime": 9000}, None, -200),
    ],
)
def test_an_idle_slot_keeps_only_the_skew_of_its_host(slot, master, skew):
    heard = {"Machine": "ep1", "LastHeardFrom": 10_000}
    masters = (Ad(heard, MyCurrentTime=master),) if master else ()
    snapshot = Snapshot(10_000, masters=masters, slots=(Ad(heard | slot),))
    redate_idle_slots(snapshot)
    assert snapshot.slots[0].skew == skew
