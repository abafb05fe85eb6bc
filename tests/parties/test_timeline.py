"""A daemon's state from its ads and its answers, with HTCondor's default timers."""

import json

import pytest

from healer.model.ad import Ad
from healer.model.findings import Note, Party
from healer.model.probes import Answer, Ask, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.parties.timeline import CUT_OFF, State, Timeline

NOW = 1_800_000_000
NODE, PING = Party("startd", "n1"), Probe(Ask.PING, "<n1:9618>")
ANSWERS, SILENT, REFUSES = Answer(), Answer(failure=Failure.TIMEOUT), Answer(failure=Failure.DENIED)


class Passes:
    memory = None

    def at(self, seconds, heard, reply=None, doubts=(), **more):
        slot = Ad(Name="slot1@n1", MyAddress=PING.address, LastHeardFrom=NOW + heard, **more)
        answers = {PING: reply} if reply else {}
        parts = {"answers": answers, "memory": self.memory or {}, "doubts": doubts}
        timeline = Snapshot(NOW + seconds, slots=(slot,), **parts).once(Timeline)
        memo = timeline.memo()
        self.memory = json.loads(json.dumps({memo.key: memo.data}))
        return timeline


@pytest.mark.parametrize(
    ("age", "reply", "state"),
    [
        (310, None, State.UP),
        (310, SILENT, State.UNREACHABLE),
        (320, None, State.LATE),
        (320, ANSWERS, State.LATE),
        (320, SILENT, State.DOWN),
        (620, ANSWERS, State.NOT_REPORTING),
        (620, REFUSES, State.NOT_REPORTING),
    ],
)
def test_two_witnesses_give_the_state(age, reply, state):
    assert Passes().at(age, 0, reply).state(NODE) is state


def test_it_is_asked_at_its_first_missed_update_and_left_alone_once_it_is_known_down():
    passes = Passes()
    assert list(passes.at(310, 0).probes()) == []
    assert list(passes.at(320, 0, SILENT).probes()) == []  # this pass has its answer
    assert list(Passes().at(320, 0).probes()) == [PING]
    assert list(passes.at(330, 0, SILENT).probes()) == [PING]
    later = passes.at(400, 0)
    assert (later.state(NODE), list(later.probes())) == (State.DOWN, [])


def test_an_outage_excuses_what_failed_during_it_and_just_after():
    passes = Passes()
    passes.at(400, 0, SILENT)
    passes.at(460, 0)
    back = passes.at(520, 500)
    assert (back.state(NODE), back.sound_since(NODE)) == (State.UP, NOW + 460)
    assert [back.was_out(NODE, NOW + at) for at in (-1, 1, 500, 510)] == [False, True, True, False]
    assert back.is_settling(NODE)
    assert not passes.at(700, 690).is_settling(NODE)
    assert passes.at(7 * 3600, 7 * 3600).outages(NODE) == []


def test_only_an_ad_from_within_the_silence_shows_a_deaf_node():
    passes = Passes()
    assert passes.at(10, 0, SILENT).deaf_since(NODE) is None
    assert passes.at(70, 15, SILENT).deaf_since(NODE) is None
    assert passes.at(130, 100, SILENT).deaf_since(NODE) == NOW + 10


def test_a_node_that_starts_jobs_is_deaf_to_healer_alone():
    passes = Passes()
    for number, at in enumerate((10, 70, 130, 190)):
        assert passes.at(at, at - 5, SILENT, JobStarts=number).deaf_since(NODE) is None


def test_nothing_is_recorded_while_healer_reaches_no_host():
    doubts = (Note(CUT_OFF, Party("host", "cm"), ""),)
    assert Passes().at(400, 0, SILENT, doubts).outages(NODE) == []
