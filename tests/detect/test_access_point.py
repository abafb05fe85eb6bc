"""A schedd that keeps crashing, a pool that no job can enter, and healer's own token."""

import signal

import pytest

from testbed import layout, wait_for
from testbed.config import DOMAIN
from testbed.staging import freeze
from tests.support import site


@pytest.mark.root
def test_a_schedd_on_a_full_spool_is_critical_with_or_without_its_logs(start_site):
    pool = start_site(("cm", "ap"), {"MASTER_SCHEDD_BACKOFF_FACTOR": 1}, rights=False)
    ap = pool.host("ap")
    site.hurry(pool, "daemon-down", "daemon-restarting")
    freeze(pool, "ap", "schedd")  # or it may write a file there, which later frees room
    ap.cover(ap.dir / "spool")
    site.fill(ap, ap.dir / "spool")
    pool.signal("ap", "schedd", signal.SIGKILL)

    def gravest(token):
        report = pool.healer("run-once", token=token)
        assert not [each for each in report.json["unread"] if each["source"].startswith("log:")]
        return [each for each in report.findings()[:1] if each["kind"].startswith("daemon-")]

    [by_ads] = wait_for(lambda: gravest("read"), 100, "the schedd's death, by ads", every=2)
    assert (by_ads["certainty"], by_ads["severity"]) == ("confirmed", "critical")
    assert by_ads["subject"]["name"] == ap.fqdn
    assert f"CRITICAL - {by_ads['kind']} on {ap.fqdn}" in pool.healer("check", format=None).stdout
    wait_for(lambda: "no space left" in str(gravest("act")), 100, "the reason", every=2)
    [by_logs] = gravest("act")
    assert (by_logs["kind"], by_logs["severity"]) == ("daemon-restarting", "critical")


def test_a_one_node_pool_that_lacks_what_start_asks_for(start_pool):
    pool = start_pool(config={"START": "HasCvmfs =?= true"})
    pool.submit()
    [finding] = wait_for(lambda: pool.healer("report").findings("out-of-service"), every=2)
    assert finding["certainty"] == "confirmed"
    assert "does not publish HasCvmfs" in finding["summary"]


def test_healers_own_token_is_announced_before_it_expires(pool, tmp_path):
    assert pool.healer("report").findings() == []
    arguments = ("-identity", f"healer@{DOMAIN}", "-lifetime", "7200")
    (file := tmp_path / "token").write_text(layout.create_token(pool.host("cm"), *arguments))
    file.chmod(0o600)
    [finding] = pool.healer("report", env={"_CONDOR_SEC_TOKEN_DIRECTORY": str(tmp_path)}).findings()
    assert (finding["kind"], finding["cause"]) == ("misconfigured", "own-token")
    assert str(file) in finding["advice"]
