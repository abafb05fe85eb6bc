"""A host that is short of processes, or whose files have odd dates."""

import errno
import os
from pathlib import Path

import pytest

from healer.act import ACTIONS
from healer.act.reconfig import drift_of
from healer.condor import workers
from healer.model.ad import Ad
from healer.model.decisions import Move
from healer.model.findings import Finding, Kind, Party
from healer.model.policies import Policy, Step
from healer.model.probes import Answer
from healer.model.situation import Host, Situation


def test_a_call_that_gets_no_process_is_a_failure_with_its_cause(monkeypatch):
    def fork():
        raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))

    monkeypatch.setattr(os, "fork", fork)
    before = set(Path("/proc/self/fd").iterdir())
    assert "cannot start a process" in workers.run(int, 5).text
    assert set(Path("/proc/self/fd").iterdir()) == before


@pytest.mark.parametrize(("ahead", "reason"), [(5, "config-settling"), (86400, "needs-approval")])
def test_a_file_dated_in_the_future_is_not_waited_for(ahead, reason):
    node = Party("startd", "cm", Ad(MyAddress="<cm>"))
    finding = Finding(Kind.MATCH_CYCLING, "denied", node, 0, "", "", ())
    move = Move(finding, Policy("p", finding.kind), Step("reconfig"), node, node, "")
    drift = Answer((Ad(Knobs=["DENY_DAEMON"], Changed=1000 + ahead),))
    situation = Situation(1000, hosts={"cm": Host(local=True)}, answers=((drift_of(node), drift),))
    assert next(ACTIONS["reconfig"].objections(move, situation, ())).reason == reason
