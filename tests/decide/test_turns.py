"""Every target gets its turn, every ladder ends, and no harsher step jumps the line."""

import pytest

from healer.condor import collector, commands
from healer.condor.workers import CallError
from healer.model.ad import Ad
from healer.model.probes import Ask, Failure


def unreachable(monkeypatch, word):
    def authorized(address):
        if word in address:
            raise CallError(Failure.TIMEOUT, "no answer")

    monkeypatch.setattr(commands, "authorized", authorized)


def test_targets_that_cannot_be_reached_do_not_keep_the_budget(clock, fake, monkeypatch):
    fake.policies("[claimed-idle]\nmax_per_hour = 2")
    for number in range(5):
        fake.claim(f"far{number}", idle=9000)
    near = fake.claim("near", idle=2000)
    unreachable(monkeypatch, "far")
    for _ in range(3):
        fake.run()
        clock.tick(60)
    assert [sent["target"] for sent in fake.wire()] == [near]


def test_a_recheck_that_always_says_changed_reaches_a_person(clock, fake, monkeypatch):
    fake.claim(idle=100, orphan=True)
    query = collector.query
    monkeypatch.setattr(
        collector, "query", lambda *asked: tuple(Ad(ad, Activity="Busy") for ad in query(*asked))
    )
    told = []
    for _ in range(4):
        fake.run()
        told.append(fake.events().count("escalated"))
        clock.tick(60)
    assert told == [0, 0, 1, 1]
    assert fake.wire() == []


def test_a_step_that_is_held_for_an_hour_reaches_a_person(clock, fake):
    fake.claim(idle=100, orphan=True)
    fake.down = {"schedd:ap:claims"}
    for _ in range(2):
        assert {decision.reason for decision in fake.run().decisions} == {"stale-evidence"}
        clock.tick(1900)
    fake.run()
    assert fake.events()[-1] == "escalated"


def test_a_fast_vacate_never_stands_in_for_a_graceful_one_that_failed(clock, fake, monkeypatch):
    steps = (
        '{action = "vacate", wait = "30m"}, {action = "vacate", fast = true}, {action = "notify"}'
    )
    fake.policies(f'[claimed-idle]\nmax_lost_work = "1m"\nsteps = [{steps}]')
    fake.claim(idle=2000)
    tried = []

    def vacate(startd, slot, fast=False):
        tried.append(fast)
        raise CallError(Failure.UNREACHABLE, "connection refused")

    monkeypatch.setattr(commands, "vacate", vacate)
    for _ in range(12):
        fake.run()
        clock.tick(500)
    assert tried == [False] * 3
    assert fake.events().count("escalated") == 1


@pytest.mark.parametrize("witness", [Ask.JOBS, Ask.STARTD_HISTORY])
def test_a_release_that_cost_a_job_its_slot_stops_the_rest(clock, fake, monkeypatch, witness):
    for _ in range(5):
        fake.claim(idle=100, orphan=True)
    answer = fake._ask

    def ask(probe):
        if probe.ask is not witness:
            return answer(probe)
        return tuple(
            Ad(
                ClusterId=7,
                LastPublicClaimId=fake.claims[sent["target"]]["PublicClaimId"],
                LastVacateTime=int(sent["time"]) + 1,
            )
            for sent in fake.wire()
        )

    monkeypatch.setattr(fake, "_ask", ask)
    fake.run()
    assert len(fake.wire()) == 1
    clock.tick(600)
    assert {d.reason for d in fake.run().decisions if d.action != "notify"} == {"harm"}
    assert len(fake.wire()) == 1
    assert "job 7.0 was using the claim" in fake.person("audit", "--event", "failed")
    assert "escalated" in fake.events()


def test_the_schedd_disowns_each_batch_anew(clock, fake, monkeypatch):
    first, *others = (fake.claim(idle=100, orphan=True) for _ in range(3))
    answer = fake._ask

    def ask(probe):
        woke = probe.ask is Ask.CLAIMS and fake.wire()
        return tuple(Ad(Name=name) for name in others) if woke else answer(probe)

    monkeypatch.setattr(fake, "_ask", ask)
    fake.run()
    assert [sent["target"] for sent in fake.wire()] == [first]
