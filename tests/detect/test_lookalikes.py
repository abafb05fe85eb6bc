"""Healthy states on real daemons: an acting healer with no thresholds at all leaves them alone."""

import time

import pytest

from testbed import lookalikes, wait_for
from testbed.staging import CLAIMED_IDLE
from tests.support.live import events


def assert_quiet(pool, note):
    def noted():
        result = pool.healer("run-once", "--apply")
        assert result.findings() == []
        return note in result.note_codes() and result.code == 0

    wait_for(noted, what=f"the note {note}", every=3)
    time.sleep(6)  # another cycle, and another update
    assert noted()
    assert events(pool) == []


@pytest.mark.parametrize(
    ("recipe", "note"),
    [
        (lookalikes.kept_claim_after_reconnect, "kept-claim"),
        (lookalikes.parallel_reservation, "parallel-reservation"),
        (lookalikes.claimed_pslot, "claimed-partitionable-slot"),
    ],
)
def test_legitimate_idle_claims_are_kept(start_pool, series, recipe, note):
    pool = start_pool(recipe)
    staged = recipe(pool)
    assert_quiet(pool, note)
    assert set(staged.slots) <= {slot["Name"] for slot in pool.slots(CLAIMED_IDLE)}
    assert staged.jobs[0].undisturbed()


def test_many_kept_claims_are_all_recognised(start_pool):
    pool = start_pool(lookalikes.kept_claim, config={"NUM_CPUS": 20})
    pool.submit(10, count=20, keep_claim_idle=86400).wait_finished(timeout=200)
    assert_quiet(pool, "kept-claim")
    assert pool.healer("report").note_codes() == {"kept-claim"}
    kept = pool.slots(CLAIMED_IDLE)
    assert len(kept) > 16  # more than one list of a constraint holds
    assert "as keep_claim_idle asks" in pool.healer("explain", kept[-1]["Name"]).json["summary"]
