"""Logs and ads written for a test, and what the detectors make of them."""

import time
from dataclasses import replace

from healer import detect
from healer.model.ad import Ad
from healer.model.findings import NOT_UNDERSTOOD
from healer.model.snapshot import Snapshot
from healer.observe.saved import read_saved

START = time.mktime((2025, 5, 14, 9, 0, 0, 0, 0, -1))
SCHEDD = "<192.0.2.5:9618?alias=ap.example.net&sock=schedd_1>"


def startd(node):
    return f"<192.0.2.{10 + node}:9618?alias=n{node}.example.net&sock=startd_1>"


def log(*lines):
    """(seconds, message) pairs, as a daemon writes them."""
    return "".join(
        f"{time.strftime('%m/%d/%y %H:%M:%S', time.localtime(START + at))} {text}\n"
        for at, text in sorted(lines, key=lambda line: line[0])
    )


def cycle(at, *texts):
    frame = "---------- {} Negotiation Cycle ----------"
    return [(at, text) for text in (frame.format("Started"), *texts, frame.format("Finished"))]


def cycles(count, texts):
    """One a minute; `texts` gives the lines of the nth."""
    return log(*(line for n in range(count) for line in cycle(60 * n, *texts(n))))


def matched(job, node, slot="slot1", schedd=SCHEDD, victim="none"):
    return (
        f"      Matched {job} ann@example.net {schedd} preempting {victim} {startd(node)} "
        f"{slot}@n{node}.example.net"
    )


def slot(node, name="slot1", **attributes):
    machine = f"n{node}.example.net"
    usual = Ad(Name=f"{name}@{machine}", Machine=machine, MyAddress=startd(node))
    usual.update(State="Unclaimed", Activity="Idle", EnteredCurrentState=START - 500, Cpus=4)
    return Ad(usual | attributes)


def schedd(**attributes):
    usual = Ad(Name="ap.example.net", Machine="ap.example.net", MyAddress=SCHEDD, TotalIdleJobs=1)
    return Ad(usual | attributes)


def saved(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return read_saved([folder / name for name in files])


def live(snapshot=None, at=0, answer=lambda probe: None, rounds=1, **parts):
    """A live snapshot `at` seconds after START, whose probes `answer` answers or leaves unknown."""
    snapshot = replace(snapshot or Snapshot(0), time=START + at, live=True, notes=(), **parts)
    for questions in (detect.probes, detect.follow_ups)[:rounds]:
        answers = {probe: got for probe in questions(snapshot) if (got := answer(probe))}
        snapshot = replace(snapshot, answers={**snapshot.answers, **answers})
    return snapshot


def findings(snapshot):
    detected = detect.run(snapshot)
    assert [unread for unread in detected.failures if unread.source != NOT_UNDERSTOOD] == []
    return list(detected.findings)


def brief(snapshot):
    """ "kind/cause subject" for each finding, with a question mark after a lead."""
    return sorted(
        f"{found.kind}/{found.cause} {found.subject.name}{'?' * found.lead}"
        for found in findings(snapshot)
    )


def notes(snapshot):
    return {note.code for note in detect.run(snapshot).notes}


def memory(snapshot):
    return {memo.key: memo.data for memo in detect.run(snapshot).memos}
