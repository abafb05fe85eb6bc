"""Names that look like numbers, ordinary words, or HTCondor's and healer's own."""

import re
from collections import Counter

import pytest

from healer import detect
from healer.analysis.lost_hosts import pack
from healer.bundle.anonymous import anonymous
from healer.model.ad import Ad
from healer.model.probes import Answer
from healer.model.snapshot import Queue, Shape, Snapshot
from healer.observe.logs.clock import Clock
from healer.observe.logs.scan import Scanner, shipped
from healer.observe.saved import bundle

NOW = 1_800_000_000
NAMES = """
    20231234567 1001 7 mark Mark MARK idle Claimed busy match denied policy failed negotiator
    collector schedd condor none family child vm2 data1 slot9 time since lost sock alias true
    memory log a_1_beef
"""
AP, EP = "<10.0.0.2:9618?alias=ap.site.example&sock=schedd_1_ab12>", "<10.0.0.3:9618?noUDP>"


def events(daemon, host, lines):
    clock = Clock(NOW, recent=True)
    stamped = (f"{NOW - ago} {line}\n" for ago in (130, 70, 10) for line in lines)
    return tuple(
        Scanner(shipped(), f"{host}/Log", clock, daemon, host).scan("".join(stamped).encode())
    )


def pool(user="erin", group="quarks", project="apollo", host="ep7"):
    """A node that denies the schedd's claims, and a host that is gone."""
    who, machine = f"{user}@site.example", f"{host}.site.example"
    daemon = {"LastHeardFrom": NOW, "DaemonStartTime": NOW - 9000}
    slot = Ad(
        daemon,
        Name=f"slot1@{machine}",
        Machine=machine,
        MyAddress=EP,
        State="Unclaimed",
        Activity="Idle",
        Cpus=1,
        EnteredCurrentState=NOW - 9000,
        StartText=f'Owner == "{user}" || ProjectName == "{project}"',
        StartNeeds=["TARGET.Owner"],
        DrainReason=f"kept for {user} of {project}",
        Lender=group,
    )
    job = Ad(
        ClusterId=3,
        JobStatus=1,
        User=who,
        AcctGroupUser=user,
        AccountingGroup=f"{group}.{user}",
        ProjectName=project,
        ConcurrencyLimits=f"{project}:2",
        LastRejMatchReason="no match found",
    )
    lines = events(
        "negotiator",
        "cm",
        [
            f"Negotiating with {group}.{who} at {AP}",
            f"Matched 3.0 {group}.{who} {AP} preempting none {EP} slot1@{machine}",
            f"Group {group} is using its quota 4 - halting negotiation",
        ],
    ) + events(
        "startd",
        machine,
        [
            f"PERMISSION DENIED to {who} from host 10.0.0.2 for command 442 (REQUEST_CLAIM), "
            "access level DAEMON: reason: DAEMON authorization policy denies IP address 10.0.0.2",
            f'ERROR "no folder /users/{user}/{project} on <{host}:9618>" at line 3 in file a.cpp',
        ],
    )
    snapshot = Snapshot(
        NOW,
        host="cm",
        slots=(slot,),
        schedds=(Ad(daemon, Name="ap.site.example", MyAddress=AP),),
        negotiators=(Ad(daemon, Name="cm", MyAddress="<10.0.0.1:9618>"),),
        accounting=(Ad(Name=group, IsAccountingGroup=True),),
        queues={"ap.site.example": Queue(1, 0, 0, NOW)},
        shapes=(Shape("ap.site.example", job, 1, fits=1),),
        events=lines,
        logs=frozenset({"negotiator"}),
        knobs=Ad(NEGOTIATOR_INTERVAL="60", DENY_DAEMON=f"{who}/{host}"),
        memory={"lost-hosts": {"time": NOW, "roster": pack(()), "lost": {host: NOW - 999}}},
    )
    return snapshot.but(answers=dict.fromkeys(detect.probes(snapshot), Answer()))


def causes(snapshot):
    found = detect.run(snapshot)
    assert not found.failures
    return sorted((each.kind, each.cause, each.lead) for each in found.findings)


def words(snapshot):
    return Counter(re.findall(r"\w+", bundle.dumps(snapshot).lower()))


@pytest.fixture(scope="module")
def plain():
    assert {("match-cycling", "denied", False), ("daemon-down", "vanished", False)} <= set(
        causes(pool())
    )
    return anonymous(pool())


@pytest.mark.parametrize("role", ["user", "group", "project", "host"])
def test_no_name_stays_and_the_diagnosis_does(plain, role):
    """A word may still stand wherever it does in the bundle of a pool that lacks this name."""
    leaked, changed = [], []
    for name in NAMES.split():
        if (role, name) == ("user", "condor"):
            continue  # HTCondor's own account
        copy = anonymous(pool(**{role: name}))
        if words(copy)[name.lower()] > words(plain)[name.lower()]:
            leaked.append(name)
        if causes(copy) != causes(plain):
            changed.append(name)
    assert (leaked, changed) == ([], [])


def test_a_project_number_without_quotes_goes_too():
    snapshot = Snapshot(NOW, shapes=(Shape("ap", Ad(ProjectName=20231234567), 1),))
    assert "20231234567" not in bundle.dumps(anonymous(snapshot))
