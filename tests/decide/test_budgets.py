"""No sequence of findings, restarts, damage and clock jumps exceeds a budget."""

import random
import time

import pytest

from healer.act import ACTIONS
from healer.decide import ladder
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind, Party
from healer.model.policies import Policy, Step
from healer.model.situation import Situation


def most_in_an_hour(times):
    # A pass stamps an attempt a moment before the command leaves.
    return max((sum(start <= t < start + 3590 for t in times) for start in times), default=0)


@pytest.mark.parametrize("seed", range(6))
def test_budgets_hold(clock, fake, seed):
    chance = random.Random(seed)
    fake.settings = {"max_per_hour": 3}
    fake.policies("[orphaned-claim]\nmax_per_hour = 4\n[claimed-idle]\nmax_per_hour = 5\nfor = 0")
    for _ in range(30):
        kind = chance.choice(["orphan", "unknown"])
        for _ in range(chance.randrange(4)):
            if kind == "orphan":
                fake.claim(kind, idle=time.time() - fake.started + 100)
            else:
                fake.claim(kind, idle=100)
        clock.tick(chance.choice([1, 60, 600, 1800]))
        fake.run()  # each pass is a new process's
        event = chance.random()
        if event < 0.3:
            jump = chance.choice([-7200, -60, 3700, 40000])
            clock.tick(jump)
            fake.clock_error += jump
        elif event < 0.4:
            (fake.state / "state.db").write_bytes(chance.randbytes(5000))

    times = {"orphan": [], "unknown": []}
    for sent in fake.wire():
        times[sent["target"].partition("@")[2]].append(sent["time"])
    assert 0 < most_in_an_hour(times["orphan"]) <= 4
    assert 0 < most_in_an_hour(times["unknown"]) <= 3


@pytest.mark.parametrize(
    ("subjects", "nodes", "reason"),
    [(5, 10, "ready"), (6, 10, "storm"), (20, 1000, "ready"), (21, 1000, "storm")],
)
def test_the_storm_breaker_counts_subjects(subjects, nodes, reason):
    policy = Policy(
        "p", Kind.BLACK_HOLE, (Step("run", command=("true",)), Step("notify")), max_per_hour=99
    )
    findings = tuple(
        Finding(Kind.BLACK_HOLE, "unknown", Party("startd", f"n{n}", Ad()), 0, "", "", ())
        for n in range(subjects)
    )
    situation = Situation(1e6, findings, apply=True, notify=True, nodes=nodes)
    decisions = ladder.decide(ladder.ripe(situation, [policy], ACTIONS), situation, ACTIONS)
    assert {d.reason for d in decisions if d.action == "run"} == {reason}
    assert any(d.action == "notify" for d in decisions) == (reason == "storm")


def test_the_held_jobs_of_many_nodes_are_no_storm():
    """They would keep it up for ever, since only their release ends these findings."""
    policies = [
        Policy("held", Kind.JOBS_HELD, (Step("release-jobs"),)),
        Policy("p", Kind.BLACK_HOLE, (Step("run", command=("true",)),)),
    ]
    findings = tuple(
        Finding(kind, "unknown", Party("startd", f"n{n}", Ad()), 0, "", "", ())
        for n, kind in enumerate([Kind.BLACK_HOLE, *[Kind.JOBS_HELD] * 8])
    )
    situation = Situation(1e6, findings, apply=True, notify=True, nodes=10)
    decisions = ladder.decide(ladder.ripe(situation, policies, ACTIONS), situation, ACTIONS)
    assert [d.reason for d in decisions if d.action == "run"] == ["ready"]
