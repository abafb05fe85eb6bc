"""What one host's log says is not held against a daemon of another."""

from types import SimpleNamespace

import pytest

from healer.analysis import unasked_claims
from healer.analysis.matches import causes
from healer.detect import negotiator_stalled, schedd_unresponsive
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Party
from healer.model.snapshot import Snapshot
from tests.support.lines import START, schedd, slot


def line(at, event, daemon, host, text="", **fields):
    return LogEvent(START + at, event, daemon, host, f"{daemon}Log", 1, text, fields)


@pytest.mark.parametrize(
    ("host", "at", "cause"),
    [("cm2", -3000, "absent"), ("cm1", -3000, "hung"), ("cm2", -90000, "hung")],
)
def test_only_its_own_masters_later_word_makes_a_negotiator_absent(host, at, cause):
    ad = Ad(Name="cm2", Machine="cm2", MyAddress="<cm2>", LastHeardFrom=START - 3600)
    exited = line(at, Event.DAEMON_EXITED, "master", host, name="NEGOTIATOR", status="0")
    snapshot = Snapshot(START, live=False, negotiators=(ad,), events=(exited,))
    assert [found.cause for found in negotiator_stalled.detect(snapshot)] == [cause]


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        ("ap.example.net", "shadow-fails"),
        ("ap", "shadow-fails"),
        ("", "shadow-fails"),
        ("ap2.example.net", "unknown"),
    ],
)
def test_a_shadows_exception_explains_only_its_own_schedds_claims(host, cause):
    idle = slot(1, State="Claimed", RemoteScheddName="ap.example.net", LastHeardFrom=START)
    idle["EnteredCurrentActivity"] = START - 3600
    exited = line(-9, Event.SHADOW_EXITED, "schedd", host, status="4")
    snapshot = Snapshot(START, live=False, slots=(idle,), schedds=(schedd(),), events=(exited,))
    assert [found.cause for found in unasked_claims.judge(snapshot)] == [cause]


@pytest.mark.parametrize(("host", "found"), [("ap1", []), ("ap2", ["credmon"])])
def test_only_its_own_shadow_ends_a_schedds_wait_for_the_credmon(host, found):
    waits = [line(at, Event.STARTUP_BLOCKED, "schedd", "ap1") for at in (-40, -30, -20)]
    events = (*waits, line(-5, Event.SHADOW_STARTED, "schedd", host))
    snapshot = Snapshot(START, live=False, events=events)
    assert [each.cause for each in schedd_unresponsive.detect(snapshot)] == found


def test_of_several_late_schedds_the_same_one_is_always_cited():
    late = [Party("schedd", f"ap{n:02}", Ad(NumPendingClaimsInQueue=3)) for n in range(50)]
    verdicts = SimpleNamespace(is_passed_by=lambda node: False)
    snapshot = SimpleNamespace(once=lambda _: verdicts)
    cause = causes._backlog(snapshot, Party("startd", "n1"), [SimpleNamespace(schedds=late[::-1])])
    assert [evidence.source for evidence in cause.evidence] == ["schedd:ap00"]
