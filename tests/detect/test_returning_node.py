"""A shadow pauses for minutes between its tries, so its job outlasts the node's outage."""

from dataclasses import replace

from healer import detect
from healer.model.ad import Ad
from healer.model.probes import Answer, Ask, Failure
from healer.model.snapshot import Queue
from tests.support.lines import START, brief, live, memory, notes, schedd, slot

AP, NODE = "ap.example.net", "n1.example.net"


def pool(at, *, answers, before=None):
    """Job 7.0 was disconnected at 0 s."""
    busy = slot(1, State="Claimed", Activity="Busy", JobId="7.0")
    job = Ad(ClusterId=7, ProcId=0, RemoteHost=busy.name, JobCurrentReconnectAttempt=9)
    job["JobDisconnectedDate"] = START

    def answer(probe):
        if probe.ask is Ask.SLOTS:
            return Answer((busy,)) if answers else Answer(failure=Failure.TIMEOUT)
        return Answer((job,) if "JobCurrentReconnectAttempt >" in probe.constraint else ())

    parts = {"slots": (busy,), "schedds": (schedd(),), "queues": {AP: Queue(0, 1, 0, START + at)}}
    snapshot = live(None, at, answer, memory=memory(before) if before else {}, **parts)
    later = {probe: answer(probe) for probe in detect.follow_ups(snapshot)}
    return replace(snapshot, answers={**snapshot.answers, **later})


def test_a_path_is_blamed_only_once_the_shadow_has_had_another_try():
    silent = pool(600, answers=False)
    back = pool(660, answers=True, before=silent)

    assert brief(silent) == [f"jobs-disconnecting/cut-off {NODE}"]
    assert brief(back) == []
    assert "disconnected" in notes(back)
    assert brief(pool(1000, answers=True, before=back)) == [
        f"jobs-disconnecting/cut-off {AP} to {NODE}"
    ]
