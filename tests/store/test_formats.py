"""A state folder of each released format opens whole. The samples are never edited."""

import gzip
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from freezegun import freeze_time

from healer.errors import BadInput
from healer.model.decisions import Outcome, Reason
from healer.model.findings import Finding, Kind, Party
from healer.model.history import Approval, History, Incident, Verdict
from healer.store import migrations
from healer.store.ledger import Ledger
from healer.store.state import Store
from testbed import product

SAMPLES = sorted(Path(__file__).parent.glob("format-?"))
IN_FORCE = sorted(Path(__file__).parent.glob("format-?-in-force"))
SLOT = Party("slot", "slot1@n1")


def restore(sample, state):
    (state / "recordings").mkdir(parents=True)
    for file in (sample / "audit.jsonl", *sample.glob("paused")):
        shutil.copy(file, state)
    recordings = gzip.compress((sample / "recordings.jsonl").read_bytes())
    (state / "recordings/20300101T000000.jsonl.gz").write_bytes(recordings)
    database = sqlite3.connect(state / "state.db")
    database.executescript((sample / "state.sql").read_text())
    return database


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_it_opens_whole(clock, fake, sample):
    restore(sample, fake.state).close()
    clock.tick(1200)

    def answer(*command):
        return json.loads(fake.person(*command, "--format", "json"))

    status = answer("status")
    assert [incident["cause"] for incident in status["incidents"]] == ["schedd-backlog"]
    assert status["paused"]["reason"] == "upgrade"
    assert [len(status[part]) for part in ("holds", "silences", "approvals")] == [1, 1, 1]
    assert {"name": "orphaned-claim", "spent": 1, "limit": 20000} in status["budgets"]
    assert answer("audit", "--summary")["incidents"]["healed"] == 1
    assert (answer("replay")["passes"], answer("replay")["unknown"]) == (2, [])
    assert fake.notices() == ["opened", "healed", "opened", "escalated"]
    fake.run()
    assert not {"state-rebuilt", "unreadable"} & set(fake.events())


def test_a_newer_format_is_refused_and_left_alone(fake):
    database = restore(SAMPLES[0], fake.state)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = (fake.state / "state.db").read_bytes()
    with pytest.raises(BadInput, match="format 99, from a newer healer"):
        fake.run()
    assert (fake.state / "state.db").read_bytes() == before


@pytest.fixture(params=IN_FORCE, ids=lambda sample: sample.name)
def in_force(request, fake):
    """A real pool's state: one node is closed, and a vacate is approved that had been held by the
    storm breaker. In format 2, its harm has been shown and approved as well."""
    sample = request.param
    restore(sample, fake.state).close()
    fake.policies((sample / "policies.toml").read_text())
    records = list(map(json.loads, (sample / "audit.jsonl").read_text().splitlines()))
    with freeze_time(records[-1]["time"]):
        yield sample, records


def test_a_quarantine_and_an_approval_in_force_open_whole(fake, in_force):
    sample, records = in_force

    def answer(*command):
        return json.loads(fake.person(*command, "--format", "json"))

    for _ in ("as written", "brought up to date"):
        status = answer("status")
        assert [hold["target"]["name"] for hold in status["holds"]] == ["ep1.pool.test"]
        assert len(status["incidents"]) == 2
        lifts = {reason for approval in status["approvals"] for reason in approval["lifts"]}
        assert "storm" in lifts
        assert ("harm" in lifts) == (sample.name != "format-1-in-force")
        assert answer("audit")["records"][: len(records)] == records
        assert answer("replay")["differing"] == 0
        Ledger(Store(fake.state, writable=True), "test").store.close()
    assert sqlite3.connect(fake.state / "state.db").execute("PRAGMA user_version").fetchone() == (
        3,
    )


def test_an_old_approval_lifts_the_harm_that_it_showed():
    def lifts(shown):
        verdict = Verdict("p", "vacate", SLOT, "claim", Outcome.BLOCKED, shown)
        incident = Incident(
            "i", Finding(Kind.CUSTOM, "p", SLOT, 0, "", "", ()), 0, verdicts=(verdict,)
        )
        history = History(
            {"key": incident}, approvals=(Approval("a", "i", "vacate", "claim", 9, "me"),)
        )
        return migrations.history(history, 1).approvals[0].lifts

    assert "harm" in lifts(Reason.HARM)
    assert "harm" not in lifts(Reason.NEEDS_APPROVAL)


def test_a_bundle_of_the_first_release_is_diagnosed():
    result = product.run(
        [product.COMMAND, "diagnose", "--format", "json", str(IN_FORCE[0] / "bundle.tar.gz")]
    )
    assert [finding["kind"] for finding in result.findings()] == ["custom", "custom"]
    assert result.json["cores"]["out_of_service_by_reason"] == {"quarantined": 4}


def test_a_bundle_of_the_second_release_keeps_its_job_outcomes():
    result = product.run(
        [product.COMMAND, "diagnose", "--format", "json", str(IN_FORCE[1] / "bundle.tar.gz")]
    )
    (finding,) = result.findings()
    assert finding["kind"] in ("black-hole", "bad-match")
    assert (finding["subject"]["type"], finding["certainty"]) == ("startd", "confirmed")
