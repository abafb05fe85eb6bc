"""A state folder of each released format opens whole. The samples are never edited."""

import gzip
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from healer.errors import BadInput

SAMPLES = sorted(Path(__file__).parent.glob("format-*"))


def restore(sample, state):
    (state / "recordings").mkdir(parents=True)
    for name in ("audit.jsonl", "paused"):
        shutil.copy(sample / name, state)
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
