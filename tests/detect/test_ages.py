"""What the detectors make of ages and odd cases, on the time scales of a real pool."""

import json
import math
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import classad2
import pytest

from healer import detect
from healer.detect import custom, daemon_down, out_of_service, transfer_stalled
from healer.matching.slot import reduce_slot
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Note
from healer.model.policies import Condition
from healer.model.probes import Answer, Ask, Failure
from healer.model.snapshot import Queue, Shape, Snapshot

NOW = 1_800_000_000
DAY = 86400


class Passes:
    """One detector, pass after pass, with its memory kept as the store keeps it."""

    def __init__(self, detector, answer=lambda probe: Answer()):
        self.detector, self.answer, self.memory = detector, answer, {}

    def __call__(self, time=NOW, **seen):
        snapshot = Snapshot(time, memory=self.memory, **seen)
        self.asked = list(getattr(self.detector, "probes", lambda _: ())(snapshot))
        answers = {probe: self.answer(probe) for probe in self.asked}
        with patch.object(detect, "DETECTORS", (self.detector,)):
            found = detect.run(replace(snapshot, answers=answers))
        assert not found.failures
        self.memory = json.loads(json.dumps({memo.key: memo.data for memo in found.memos}))
        self.notes = [note.code for note in found.notes if note not in snapshot.doubts]
        return list(found.findings)


def free_slot(start="true", **more):
    classad = classad2.ClassAd(
        {"Name": "slot1@n1", "State": "Unclaimed", "Activity": "Idle", "Cpus": 8, "Memory": 4096}
        | {"OpSys": "LINUX", "KeyboardIdle": 3, "EnteredCurrentState": NOW - 9 * DAY}
        | {"ForGPU": classad2.ExprTree("TARGET.WantGPU =?= true"), "NodeIsHealthy": False}
        | {"Start": classad2.ExprTree(f"({start}) && (MY.HealerQuarantine =!= true)")}
        | more
    )
    return reduce_slot(classad, attributes.SLOT)


WAITING = {
    "schedds": (Ad(Name="ap", MyAddress="<ap>"),),
    "queues": {"ap": Queue(1, 0, 0, NOW)},
    "shapes": (Shape("ap", Ad(), 1),),
}


@pytest.mark.parametrize(
    ("start", "more", "expected"),
    [
        ("false", {}, "refusing"),
        ('TARGET.Owner == "ann" && OpSys == "LINXU"', {}, "refusing"),
        ("MY.Memroy > 0", {}, "refusing"),
        ("Memroy > 0", {}, "refusing"),
        ("Ture", {}, "refusing"),
        ('TARGET.Onwer == "ann"', {}, "refusing"),
        ("NoSuchThing == 1", {}, "lead"),
        ("NodeIsHealthy", {}, "unhealthy"),
        ("false", {"State": "Owner", "IsOwner": classad2.ExprTree("START =?= false")}, "refusing"),
        ("true", {"Healthy": 0}, "broken"),
        ("true", {"SlotBrokenReason": "GPU fell off the bus"}, "broken"),
        ("true", {"State": "Drained", "DrainReason": "kernel"}, "drained"),
        ("true", {}, None),
        (
            "true",
            {"State": "Drained", "Activity": "Retiring", "LastDrainStartTime": NOW - DAY},
            None,
        ),
        ("true", {"State": "Drained", "Activity": "Retiring"}, "drained"),
        ("true", {"State": "Drained", "DrainReason": "healer: black-hole"}, None),
        ("true", {"HealerQuarantine": True}, None),
        ('TARGET.Owner == "ann"', {}, None),
        ("TARGET.IsShortJob", {}, None),
        ("WantGPU =?= true", {}, None),
        ("MY.ForGPU", {}, None),
        ("MY.KeyboardIdle > 900", {}, None),
        ("time() < 5", {}, None),
        ("SubmitterUserPrio < 10", {}, None),
        ("Cpus > 8", {"NumDynamicSlots": 2}, None),
        ("false", {"State": "Owner", "IsOwner": True}, None),
        ("false", {"Offline": True}, None),
        ("false", {"GLIDEIN_Site": "Elsewhere"}, None),
    ],
)
def test_what_takes_cores_out_of_service(start, more, expected):
    found = Passes(out_of_service)(slots=(free_slot(start, **more),), **WAITING)
    assert ["lead" if f.lead else f.cause for f in found] == ([expected] if expected else [])


def test_a_name_that_some_job_has_is_no_typo():
    passes = Passes(out_of_service, lambda probe: Answer((Ad(ClusterId=1),)))
    assert not passes(slots=(free_slot("IsShortJob"),), **WAITING)


def test_a_reconfig_does_not_make_a_refusal_young_again():
    passes = Passes(out_of_service)
    assert passes(slots=(free_slot("false"),))[0].since == NOW - 9 * DAY
    reconfigured = free_slot("false", DaemonLastReconfigTime=NOW + 90)
    assert passes(NOW + 120, slots=(reconfigured,))[0].since == NOW - 9 * DAY


def test_a_refusal_is_no_older_than_the_last_pass_that_saw_none():
    passes = Passes(out_of_service)
    assert not passes(slots=(free_slot(),))
    assert passes(NOW + 60, slots=(free_slot("NodeIsHealthy"),))[0].since == NOW


def test_a_custom_finding_is_no_older_than_its_selection_or_its_slots_activity():
    def slots(entered):
        return (Ad(Name="s@n", EnteredCurrentActivity=entered),)

    passes, chosen = Passes(custom), {"full-disk": frozenset({"s@n"})}
    passes = partial(passes, conditions={"full-disk": Condition("true", only_tells=False)})
    assert passes(slots=slots(NOW - DAY), selected=chosen)[0].since == NOW - DAY
    assert not passes(NOW + 60, slots=slots(NOW - DAY))
    assert passes(NOW + 120, slots=slots(NOW - DAY), selected=chosen)[0].since == NOW + 60
    assert passes(NOW + 180, slots=slots(NOW + 170), selected=chosen)[0].since == NOW + 170


def hosts(heard, *names, startd=1, **more):
    def ad(name, machine, **own):
        return Ad(Name=name, Machine=machine, MyAddress=f"<{name}>", LastHeardFrom=heard, **own)

    return {
        "slots": tuple(ad(f"slot1@{name}", name, **more) for name in names),
        "masters": tuple(ad(name, name, STARTD_StartTime=startd) for name in names),
    }


def silence(probe):
    return Answer(failure=Failure.UNREACHABLE)


def test_a_host_that_crashed_is_missed_until_it_is_back_or_a_week_has_passed():
    passes = Passes(daemon_down, silence)
    assert not passes(NOW + 300, **hosts(NOW, "n1"))
    (silent,) = passes(NOW + 700, **hosts(NOW, "n1"))
    (gone,) = passes(NOW + DAY)
    assert (silent.cause, gone.cause) == ("silent", "vanished")
    assert (gone.key, gone.since) == (silent.key, NOW)
    memory = passes.memory
    assert not passes(NOW + DAY + 60, **hosts(NOW + DAY, "n1"))
    passes.memory = memory
    assert not passes(NOW + 8 * DAY)


@pytest.mark.parametrize("mark", ["IS_GLIDEIN", "Offline", "HibernationLevel"])
def test_glideins_and_sleepers_may_go(mark):
    passes = Passes(daemon_down, silence)
    ads = hosts(NOW, "n1", **{mark: 3 if mark == "HibernationLevel" else True})
    assert not passes(NOW + 700, **ads)
    assert not passes(NOW + 900, masters=ads["masters"])
    assert not passes(NOW + 2000)


def test_a_stale_host_that_answers_is_not_down():
    passes = Passes(daemon_down)
    assert not passes(NOW + 700, **hosts(NOW, "n1"))
    expired = LogEvent(NOW + 900, Event.AD_EXPIRED, "collector", "cm", "", 1, "", {"name": "n1"})
    assert not passes(NOW + 960, events=(expired,))


def test_a_hung_startd_is_still_missed_when_its_ads_have_expired():
    passes, masters = Passes(daemon_down, silence), hosts(NOW + 700, "n1")["masters"]
    (hung,) = passes(NOW + 700, slots=hosts(NOW, "n1")["slots"], masters=masters)
    assert [found.key for found in passes(NOW + 1000, masters=masters)] == [hung.key]
    assert hung.subject.type == "startd"


def test_a_collector_that_refills_loses_no_host():
    passes = Passes(daemon_down, silence)
    passes(**hosts(NOW, "n1", "n2"))
    assert not passes(NOW + 60, doubts=(Note("collector-refilling", None, ""),))
    assert not passes(NOW + 400, **hosts(NOW + 390, "n1", "n2"))
    assert not passes.notes


def test_10000_hosts_cost_a_few_bytes_each_and_a_blackout_a_few_probes():
    passes, ads = (
        Passes(daemon_down, silence),
        hosts(NOW, *(f"n{n}.site.org" for n in range(10000))),
    )
    passes(**ads)
    assert not passes.asked
    assert len(json.dumps(passes.memory)) < 50_000
    passes(NOW + 700, **ads)
    assert len(passes.asked) == 15
    assert len(passes(NOW + 1000)) == 10000


def master_log(*events):
    fields = {"name": "STARTD", "path": "/usr/sbin/condor_startd", "pid": "7"}
    own = {
        Event.RESTART_PLANNED: {"delay": "900"},
        Event.DAEMON_EXITED: {"status": "0"},
        Event.DAEMON_DIED: {"how": "exited with status 4"},
    }
    return tuple(
        LogEvent(
            *(NOW - 100 + line, event, "master", "n1", "MasterLog", line, ""),
            fields | own.get(event, {}),
        )
        for line, event in enumerate(events)
    )


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize(
    ("events", "down"),
    [
        ((Event.DAEMON_STARTED, Event.DAEMON_DIED, Event.RESTART_PLANNED), True),
        ((Event.DAEMON_DIED, Event.RESTART_PLANNED, Event.DAEMON_STARTED), False),
        ((Event.DAEMON_SIGNALLED, Event.DAEMON_EXITED), False),
        ((Event.DAEMON_SIGNALLED, Event.DAEMON_DIED), False),
        ((), False),
    ],
)
def test_with_no_ad_left_the_masters_log_tells_a_crash_from_an_off(live, events, down):
    masters = hosts(NOW, "n1", startd=0)["masters"] if live else ()
    found = Passes(daemon_down)(live=live, masters=masters, events=master_log(*events))
    assert [(f.subject.name, f.since) for f in found] == [("n1", NOW - 99)] * down
    whole = Snapshot(NOW, live=live, masters=masters, events=master_log(*events))
    assert not detect.run(whole).failures  # the other detectors read these lines too


def test_a_dead_startd_is_remembered_when_its_ad_has_expired():
    passes, masters = Passes(daemon_down), hosts(NOW + 5, "n1", startd=0)["masters"]
    assert passes(NOW + 60, slots=hosts(NOW, "n1")["slots"], masters=masters)
    assert passes(NOW + 500, masters=masters)[0].since == NOW


def transfer_queue(heard, moved, silent_for, rate=5e6):
    ad = Ad(Name="ap", MyAddress="<ap>", LastHeardFrom=heard, MyCurrentTime=heard)
    ad.update(DaemonStartTime=1, TransferQueueNumWaitingToUpload=1, FileTransferUploadBytes=moved)
    for name, horizon in (("1m", 60), ("5m", 300)):
        ad[f"FileTransferUploadBytesPerSecond_{name}"] = rate * math.exp(-silent_for / horizon)
    return {"schedds": (ad,)}


def transfers(probe, reports="10"):
    if probe.ask is Ask.KNOBS:
        return Answer((Ad(TRANSFER_IO_REPORT_INTERVAL=reports),))
    common = {
        "TransferringInput": True,
        "TransferInputSizeMB": 900,
        "TransferInStarted": NOW - 7200,
    }
    return Answer(
        (
            Ad(common, RemoteHost="small@n", TransferInputSizeMB=1, TransferInStarted=NOW - 9000),
            Ad(common, RemoteHost="frozen@n"),
            Ad(common, RemoteHost="behind@n", TransferQueued=True),
        )
    )


def test_a_first_pass_dates_a_stall_from_the_decay_of_the_averages():
    (found,) = Passes(transfer_stalled, transfers)(**transfer_queue(NOW, 9e9, silent_for=1500))
    assert [target.name for target in found.targets] == ["frozen@n"]
    assert found.since == pytest.approx(NOW - 1500)


def test_a_trickle_is_healthy_until_its_counter_stands():
    passes = Passes(transfer_stalled, transfers)
    assert not passes(**transfer_queue(NOW, 1e6, 0, rate=5000))
    assert not passes(NOW + 300, **transfer_queue(NOW + 300, 1.1e6, 0, rate=300))
    assert not passes.asked
    assert not passes(NOW + 360, **transfer_queue(NOW + 300, 1.1e6, 0, rate=300))
    (found,) = passes(NOW + 600, **transfer_queue(NOW + 600, 1.1e6, 300, rate=300))
    assert found.since == NOW + 300


def test_a_schedd_that_counts_no_bytes_is_not_judged():
    passes = Passes(transfer_stalled, lambda probe: transfers(probe, reports="0"))
    assert not passes(**transfer_queue(NOW, 0, 0, rate=0))
