"""A person hears once of one party's failing jobs, however many incidents they open."""

import time
from dataclasses import replace

import pytest

from healer.model.decisions import Decision, Move, Outcome, Reason
from healer.model.findings import Finding, Kind, Party, Severity
from healer.model.history import Incident
from healer.model.policies import NOTIFY, Policy, Step
from healer.store import ledger
from healer.store.ledger import Ledger
from healer.store.state import Store
from healer.store.told import REMINDER


def finding(kind, node="n1", **more):
    return Finding(kind, "jobs-fail", Party("startd", node), 0, "Jobs fail.", "Look.", (), **more)


MATCH, HOLE, HELD = map(finding, (Kind.BAD_MATCH, Kind.BLACK_HOLE, Kind.JOBS_HELD))


class Passes:
    def __init__(self, folder):
        self.store, self._read = Store(folder, writable=True), 0
        self.ledger = Ledger(self.store, "healer", notify=True)

    def see(self, *findings, result="superseded", escalate=True):
        """The notices of a pass that finds just these."""
        now = time.time()
        history = self.store.history(now)
        known, keys = history.incidents, {each.key for each in findings}
        new = [each for each in findings if each.key not in known]
        changed = [
            *(replace(known[each.key], finding=each) for each in findings if each.key in known),
            *(Incident(history.incident_id(each), each, now) for each in new),
            *(replace(known[key], closed=now, result=result) for key in known.keys() - keys),
        ]
        self.ledger.incidents(changed, history, ())
        self.ledger.escalate([self._notify(each) for each in new if escalate])
        fresh = self.store.notices(self._read)
        self._read = max((number for number, _ in fresh), default=self._read)
        return [(notice.event, notice.finding.kind) for _, notice in fresh]

    def _notify(self, found):
        node = found.subject
        move = Move(found, Policy("p", found.kind), Step(NOTIFY), node, node, found.key)
        return Decision(found, "p", NOTIFY, node, Outcome.ACTED, Reason.SENT, move=move)


@pytest.fixture
def passes(tmp_path):
    return Passes(tmp_path / "state")


def test_a_fault_that_changes_its_kind_is_told_once_and_so_is_its_end(passes):
    assert passes.see(MATCH) == [("opened", "bad-match"), ("escalated", "bad-match")]
    for findings in ((MATCH, HELD), (HOLE, HELD), (MATCH, HELD), (MATCH,)):
        assert passes.see(*findings) == []
    assert passes.see(result="cleared") == [("cleared", "bad-match")]
    assert passes.see(HOLE) == [("opened", "black-hole"), ("escalated", "black-hole")]


def test_it_is_told_again_when_it_gets_worse(passes):
    passes.see(MATCH, escalate=False)
    assert passes.see(MATCH, HELD) == [("escalated", "jobs-held")]
    grave = replace(HOLE, severity=Severity.CRITICAL)
    assert passes.see(grave, HELD) == [("opened", "black-hole"), ("escalated", "black-hole")]
    assert {kind for _, kind in passes.see(result="cleared")} == {
        each.kind for each in (MATCH, HOLE, HELD)
    }


def test_a_fix_is_told_at_once_and_then_what_outlasts_it(passes, monkeypatch):
    monkeypatch.setattr(ledger, "cure", lambda *_: {"action": "repair"})
    passes.see(HOLE)
    assert passes.see(HOLE, HELD) == []
    assert passes.see(HELD, result="healed") == [("healed", "black-hole")]
    assert passes.see(HELD) == [("escalated", "jobs-held")]
    assert passes.see(HELD) == []
    assert passes.see(result="cleared") == [("cleared", "jobs-held")]


def test_an_end_that_waited_is_not_lost_with_a_last_incident_that_is_quiet(passes):
    passes.see(HOLE)
    passes.see(HOLE, HELD)
    assert passes.see(replace(HELD, quiet=True), result="cleared") == []
    assert passes.see(result="cleared") == [("cleared", "black-hole")]


def test_a_suspicion_does_not_hide_the_proof(passes):
    passes.see(replace(HOLE, lead=True), escalate=False)
    assert passes.see(MATCH, escalate=False) == [("opened", "bad-match")]


def test_other_nodes_and_other_troubles_are_told(passes):
    passes.see(HOLE)
    others = (finding(Kind.BAD_MATCH, "n2"), finding(Kind.AUTH_DENIED))
    assert len(passes.see(HOLE, *others)) == 4


def test_what_was_kept_back_is_told_once_if_it_lasts(passes, monkeypatch):
    passes.see(HOLE)
    assert passes.see(HOLE, HELD) == []
    later = time.time() + REMINDER + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert passes.see(HOLE, HELD) == [("escalated", "jobs-held")]
    assert passes.see(HOLE, HELD) == []
