"""Whom a job with no process is laid to, and from when, with HTCondor's default timers."""

from dataclasses import replace

from healer import detect
from healer.model.ad import Ad
from healer.model.findings import Unread
from healer.model.probes import Answer, Ask, Failure
from healer.model.snapshot import Queue
from tests.support.lines import START, findings, live, memory, schedd, slot

AP, NODE = "ap.example.net", "n1.example.net"


def pool(at, *, runs=1, answers=True, remembered=None, **of_slot):
    """Job 7.0 began at 0 s, and its slot shows no process."""
    busy = slot(1, State="Claimed", Activity="Busy", NumPids=0, RemoteScheddName=AP, JobId="7.0")
    busy.update(of_slot)
    job = Ad(ClusterId=7, ProcId=0, JobStatus=2, RemoteHost=busy.name, NumShadowStarts=runs)
    job["JobCurrentStartExecutingDate"] = START

    def answer(probe):
        if probe.ask is Ask.JOBS and "StatsLifetimeStarter" in probe.constraint:
            return Answer((job,))
        return Answer((busy,) if probe.ask is Ask.SLOTS else ())

    queues = {AP: Queue(0, 1, 0, START + at)} if answers else {}
    parts = {"slots": (busy,), "schedds": (schedd(),), "queues": queues}
    parts["unread"] = () if answers else (Unread(f"schedd:{AP}", Failure.TIMEOUT, ""),)
    snapshot = live(None, at, answer, memory=remembered or {}, **parts)
    later = {probe: answer(probe) for probe in detect.follow_ups(snapshot)}
    return replace(snapshot, answers={**snapshot.answers, **later})


def stuck(snapshot):
    return [found for found in findings(snapshot) if found.kind == "job-stuck"]


def test_a_starter_that_never_reports_is_blamed():
    [finding] = stuck(pool(900))
    assert (finding.subject.type, finding.subject.name) == ("startd", NODE)
    assert finding.since < START + 60


def test_a_job_is_overdue_only_from_when_its_schedd_answers_again():
    hung = memory(pool(880, answers=False))
    back = pool(900, remembered=hung)
    assert stuck(back) == []
    [finding] = stuck(pool(1000, remembered=memory(back)))
    assert finding.since == START + 880


def test_a_size_that_may_be_from_an_earlier_run_convicts_no_starter():
    again = {"runs": 2, "ResidentSetSize": 1000}
    first = pool(900, **again)
    assert stuck(first) == []
    [finding] = stuck(pool(1000, remembered=memory(first), **again))
    assert (finding.subject.type, finding.since) == ("slot", START + 900)
