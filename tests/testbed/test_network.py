"""Pools with a network of their own, firewalls, and daemons that run as root."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from testbed import wait_for
from testbed.account import Account
from testbed.network import SUBNET, Network
from testbed.waiting import BedError

pytestmark = pytest.mark.root

CONNECT = "import socket, sys; socket.create_connection(sys.argv[1:3], float(sys.argv[3]))"


def connects(source, target, patience):
    command = [sys.executable, "-c", CONNECT, target.ip, str(target.port), str(patience)]
    return subprocess.run([*source.enter, *command], capture_output=True).returncode == 0


def test_root_daemons_run_a_users_job_across_a_network_with_firewalls(series, start_pool):
    pool = start_pool(hosts=("cm", "ep1"), networked=True, as_root=True)
    cm, ep = pool.host("cm"), pool.host("ep1")
    job = pool.submit().wait_running()

    sleep = wait_for(lambda: ep.named("sleep"))[0]
    assert set(sleep.uids()) == {Account.named("nobody").uid}  # it is of another UID_DOMAIN
    assert ep.process("startd").uids().real == 0
    pids = (os.getpid(), cm.process("master").pid, sleep.pid)
    assert len({Path(f"/proc/{pid}/ns/net").readlink() for pid in pids}) == 3
    assert SUBNET not in Path("/proc/net/fib_trie").read_text()
    assert pool.healer("report").code == 0

    with cm.firewall(f"ip daddr {ep.ip} tcp flags == syn drop", chain="output"):
        assert connects(ep, cm, 60)
        with cm.firewall(f"ip saddr {ep.ip} tcp flags == syn drop"):
            assert not connects(ep, cm, 1)
        assert connects(ep, cm, 60)
        assert not connects(cm, ep, 1)
    assert connects(cm, ep, 60)
    assert job.undisturbed()


def test_a_wrong_rule_is_refused_and_a_closed_network_cannot_be_entered():
    network = Network()
    host = network.plug_in(f"{SUBNET}.1")
    with pytest.raises(BedError, match="no such"), host.firewall("no such", chain="input"):
        pass

    network.close()

    with pytest.raises(BedError, match="gone"):
        host.ip("link show")
