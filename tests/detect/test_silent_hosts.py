"""Nodes that fall silent for different reasons, with HTCondor's default timers."""

import signal
import subprocess
import time

import pytest

from testbed import layout, wait_for
from testbed.config import DOMAIN

pytestmark = pytest.mark.root


def narrow_link(node):
    shaping = ["tbf", "rate", "4kbit", "burst", "1600", "latency", "4s"]
    subprocess.run([*node.enter, "tc", "qdisc", "add", "dev", "eth0", "root", *shaping], check=True)


def boot_with_expired_token(pool, node):
    node.stop()
    token = layout.create_token(pool.host("cm"), "-identity", f"condor@{DOMAIN}", "-lifetime", "1")
    node.starts_as.write(node.dir / "tokens.d/token", token, 0o600)
    (node.dir / "passwords.d/POOL").unlink()
    time.sleep(3)
    node.start()


FAULTS = {
    "shared-port": (lambda pool, node: pool.signal(node.name, "shared_port", signal.SIGSTOP)),
    "slow-link": (lambda pool, node: narrow_link(node)),
    "authentication": boot_with_expired_token,
    "silent": (lambda pool, node: pool.signal(node.name, "startd", signal.SIGSTOP)),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_cause_is_named_before_an_update_is_missed(start_site, cause):
    pool = start_site(("cm", "ep1", "ep2"), rights=False, networked=True, timers={})
    node = pool.host("ep1")

    def confirmed():
        found = (each for report in pool.passes() for each in report["findings"])
        return [each for each in found if each["certainty"] == "confirmed"]

    with pool.service("--format", "json"):
        wait_for(pool.passes, 120, "the first pass")
        FAULTS[cause](pool, node)
        pool.submit(on="ep1")
        wait_for(lambda: cause in [each["cause"] for each in confirmed()], 280, cause, every=2)
    assert {each["subject"]["name"] for each in confirmed()} == {node.fqdn}
