"""One cause is one finding, and two stay two."""

from itertools import permutations

import pytest

from healer.detect.correlate import correlate
from healer.model.findings import Finding, Kind, Party
from healer.model.snapshot import Snapshot

AP, OTHER_AP = Party("schedd", "ap"), Party("schedd", "ap2")
N1, N2 = Party("startd", "n1"), Party("startd", "n2")
NEGOTIATOR = Party("negotiator", "cm")


def found(kind, subject, cause="unknown", on=(), lead=False):
    slots = tuple(Party("slot", f"slot1@{node}") for node in on)
    return Finding(Kind(kind), cause, subject, 0, "", "", (), slots, lead=lead)


def folded(*findings):
    """Each cause's kind with its symptoms' kinds, which must not depend on the order given."""
    results = {
        tuple(
            sorted(
                (finding.kind, *sorted(symptom.kind for symptom in finding.symptoms))
                for finding in correlate(order, Snapshot(0))
            )
        )
        for order in permutations(findings)
    }
    (result,) = results
    return list(result)


def test_a_chain_of_symptoms_stands_under_its_first_cause():
    assert folded(
        found("bad-address", N1),
        found("match-cycling", N1, "unreachable", on=["n1"]),
        found("idle-with-matches", AP, on=["n1"]),
    ) == [("bad-address", "idle-with-matches", "match-cycling")]


def test_a_stalled_negotiator_explains_every_schedds_idle_jobs_but_no_orphan():
    assert folded(
        found("negotiator-stalled", NEGOTIATOR, "hung"),
        found("idle-with-matches", AP, "no-negotiation"),
        found("idle-with-matches", OTHER_AP, "no-negotiation"),
        found("claimed-idle", AP, "orphaned"),
    ) == [("claimed-idle",), ("negotiator-stalled", "idle-with-matches", "idle-with-matches")]


def test_a_host_that_is_gone_explains_what_was_on_it():
    assert folded(
        found("daemon-down", Party("host", "n1")),
        found("match-cycling", N1, "unreachable", on=["n1"]),
        found("claimed-idle", AP, "schedd-backlog", on=["n1"]),
    ) == [("daemon-down", "claimed-idle", "match-cycling")]


def test_of_two_findings_that_explain_each_other_one_is_left():
    assert folded(found("bad-address", AP), found("daemon-down", AP)) == [
        ("bad-address", "daemon-down")
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (found("bad-address", N1), found("match-cycling", N2, on=["n2"])),
        (found("schedd-unresponsive", OTHER_AP), found("idle-with-matches", AP)),
        (found("daemon-restarting", AP), found("claimed-idle", AP, "orphaned")),
        (found("bad-address", N1, lead=True), found("match-cycling", N1, on=["n1"])),
        # A sound node fits the jobs too.
        (found("black-hole", N1), found("idle-with-matches", AP, on=["n1", "n2"])),
        # A nudge would still help.
        (found("claim-refused", N1), found("idle-with-matches", AP, "no-negotiation", on=["n1"])),
        (
            found("split-pool", NEGOTIATOR, "rival-negotiators"),
            found("negotiator-stalled", NEGOTIATOR),
        ),
    ],
)
def test_what_one_does_not_explain_stays_a_finding(first, second):
    assert folded(first, second) == sorted([(first.kind,), (second.kind,)])
