"""Hosts that lose each other, behind real firewalls."""

import contextlib
import signal

import pytest

from testbed import CLUSTER, wait_for

# Each pass waits for the hosts that are silent, and the ads must have time to expire.
pytestmark = [pytest.mark.root, pytest.mark.timeout(900)]

BRIEF = {"HEALER_TIMEOUT": "6s"}
NEW_OUTBOUND = 'oifname "eth0" tcp flags == syn drop'


@contextlib.contextmanager
def cut_off(pool, name):
    host, manager = pool.host(name), pool.host("cm").ip
    with (
        host.firewall(f"ip saddr {manager} drop"),
        host.firewall(f"ip daddr {manager} drop", chain="output"),
    ):
        yield


def blamed(result):
    return [(each["kind"], each["cause"], each["subject"]["name"]) for each in result.findings()]


def test_a_node_that_is_cut_off_keeps_one_incident_until_it_is_back(start_pool):
    pool = start_pool(hosts=("cm", "ap", "ep1"), config={"CLASSAD_LIFETIME": 60}, networked=True)
    # So that its slots are overdue long before its master is, however slow the passes are.
    env = BRIEF | {"_CONDOR_MASTER_UPDATE_INTERVAL": "300"}
    node = pool.host("ep1").fqdn

    def story():
        pool.healer("run-once", env=env)
        return [
            (record["event"], record["kind"], record["incident"])
            for record in pool.audit()
            if record["event"] in ("detected", "cleared", "healed", "superseded")
            if node in record["target"]["name"]
        ]

    assert story() == []
    with cut_off(pool, "ep1"):
        wait_for(story, 180)
        wait_for(lambda: story() and not pool.ads("any", f'Machine == "{node}"'), 240)
        [(event, kind, incident)] = story()
        assert (event, kind) == ("detected", "daemon-down")
    ended = wait_for(lambda: len(told := story()) > 1 and told, 300)
    assert ended == [("detected", kind, incident), ("cleared", kind, incident)]


def test_when_no_host_answers_healer_suspects_its_own(start_pool):
    pool = start_pool(hosts=CLUSTER, networked=True)
    manager, schedd = pool.host("cm"), pool.host("ap").fqdn
    with manager.firewall(NEW_OUTBOUND, chain="output"):
        quiet = pool.healer("report", env=BRIEF)
        assert (quiet.code, blamed(quiet)) == (3, [])
        assert quiet.json["unread"][0]["source"] == f"host:{manager.fqdn}"
        assert "own-host" in quiet.note_codes()

        pool.submit()  # which the negotiator cannot fetch either

        def stuck():
            result = pool.healer("run-once", "--apply", env=BRIEF)
            assert schedd not in str(blamed(result))
            assert not result.json["complete"]
            return ("split-pool", "cut-off", manager.fqdn) in blamed(result)

        wait_for(stuck, 300)
        assert "intent" not in {record["event"] for record in pool.audit()}

    # The look-alike: one schedd that really hangs, on a host that answers.
    pool.signal("ap", "schedd", signal.SIGSTOP)

    def hung():
        result = pool.healer("report", env=BRIEF)
        return ("schedd-unresponsive", "hung", schedd) in blamed(result) and result

    assert "own-host" not in wait_for(hung, 180).note_codes()
    pool.signal("ap", "schedd", signal.SIGCONT)
