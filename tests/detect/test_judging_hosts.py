"""Who is foreign, who is lost and who is to blame, on made-up ads."""

import pytest

from healer import detect
from healer.model.ad import Ad
from healer.model.findings import Unread
from healer.model.probes import Answer, Ask, Failure
from healer.model.snapshot import Queue, Snapshot
from healer.observe import controls, foreign
from healer.settings import Settings

NOW = 1_800_000_000


def daemon(name, port=9618, heard=NOW, **more):
    machine = name.rpartition("@")[2]
    address = f"<{machine}:{port}?sock={name.replace('@', '.')}>"
    return Ad(Name=name, Machine=machine, MyAddress=address, LastHeardFrom=heard, **more)


def master(name, port=9618, heard=NOW, **more):
    return daemon(name, port, heard, STARTD_StartTime=1, **more)


def marked(slots=(), masters=(), memory=None, **settings):
    snapshot = Snapshot(NOW, slots=tuple(slots), masters=tuple(masters), memory=memory or {})
    return foreign.marked(snapshot, Settings(**settings))


def foreigners(snapshot):
    return {ad.name for ad in (*snapshot.slots, *snapshot.masters) if ad.foreign}


def test_a_pilot_on_one_of_our_machines_leaves_that_machine_ours():
    slots = [daemon("slot1@n1"), daemon("slot1@pilot@n1", 4001, AnnexName="a")]
    snapshot = marked(slots, [master("n1"), master("pilot@n1", 4002)])
    assert foreigners(snapshot) == {"slot1@pilot@n1", "pilot@n1"}
    assert snapshot.master["n1"].name == "n1"


def test_a_mark_on_the_master_is_enough_and_the_pool_cannot_clear_it():
    slots = [daemon("slot1@n1", HealerForeign=False), daemon("slot1@n2", IS_GLIDEIN=False)]
    snapshot = marked(
        slots, [master("n1", Rack="lent"), master("n2")], foreign_nodes='Rack=="lent"'
    )
    assert foreigners(snapshot) == {"slot1@n1", "n1"}


def test_a_site_whose_own_nodes_look_like_glideins_can_say_so():
    assert not foreigners(marked([daemon("slot1@n1", GLIDEIN_Site="us")], foreign_glideins=False))


def test_a_glideins_master_stays_foreign_when_its_slots_have_gone():
    first = marked([daemon("slot1@n1", IS_GLIDEIN=True)], [master("n1")])
    memory = {memo.key: memo.data for memo in detect.run(first).memos}
    assert foreigners(marked([], [master("n1"), master("n2")], memory)) == {"n1"}


def after_controls(monkeypatch, failure, hosts, heard=NOW):
    """The schedd on ap has failed so; `hosts` says how each host's master fares."""

    def answer_all(probes, timeout):
        return {p: Answer(failure=hosts[p.address[1:].partition(":")[0]]) for p in probes}

    monkeypatch.setattr(controls.probes, "answer_all", answer_all)
    snapshot = Snapshot(
        NOW,
        host="cm",
        schedds=(daemon("schedd@ap", heard=heard),),
        masters=tuple(daemon(name, heard=heard) for name in hosts),
        unread=(Unread("schedd:schedd@ap", failure, ""),),
    )
    return controls.checked(snapshot, 1)


TIMEOUT, DENIED, ERROR = Failure.TIMEOUT, Failure.DENIED, Failure.ERROR


@pytest.mark.parametrize(
    ("failure", "hosts", "suspect"),
    [
        (TIMEOUT, {"cm": None, "ap": TIMEOUT, "n1": Failure.UNREACHABLE}, "firewall"),
        (TIMEOUT, {"ap": TIMEOUT}, "firewall"),
        (ERROR, {"ap": ERROR, "n1": ERROR}, "open files"),
        (DENIED, {"ap": DENIED, "n1": DENIED}, "token"),
        (TIMEOUT, {"ap": None, "n1": TIMEOUT}, None),
        (TIMEOUT, {"ap": TIMEOUT, "n1": TIMEOUT, "n2": None}, None),
        (TIMEOUT, {"ap": TIMEOUT, "n1": DENIED}, None),
        (DENIED, {"ap": DENIED, "n1": None}, None),
    ],
)
def test_healers_own_host_is_suspect_only_if_all_fail_alike(monkeypatch, failure, hosts, suspect):
    doubts = after_controls(monkeypatch, failure, hosts).doubts
    assert [suspect in doubt.text for doubt in doubts] == ([True] if suspect else [])


def test_the_only_other_host_is_blamed_once_it_has_stopped_reporting(monkeypatch):
    assert not after_controls(monkeypatch, TIMEOUT, {"ap": TIMEOUT}, heard=NOW - 600).doubts


class Outage:
    """Passes over one node, which answers as `reply` says."""

    def __init__(self, reply):
        self.reply, self.memory = reply, {}

    def at(self, seconds, slot_heard=None, master_heard=None):
        snapshot = Snapshot(
            NOW + seconds,
            pool="cm:9618",
            slots=() if slot_heard is None else (daemon("slot1@n1", heard=NOW + slot_heard),),
            masters=() if master_heard is None else (master("n1", heard=NOW + master_heard),),
            queues={"ap": Queue(0, 0, 0, NOW)},
            memory=self.memory,
        )
        answers = {probe: self.reply(probe) for probe in detect.probes(snapshot)}
        found = detect.run(snapshot.but(answers=answers))
        self.memory = {memo.key: memo.data for memo in found.memos}
        return [finding.key for finding in found.findings]


@pytest.mark.parametrize(
    "stages",
    [
        [(620, 0, 290), (910, None, 290), (1200, None, None), (5000, None, 4990)],
        [(900, 290, 0), (910, 290, None), (1200, None, None), (5000, None, 4990)],
    ],
    ids=["slots first", "master first"],
)
def test_an_outage_keeps_its_subject_whichever_ad_goes_or_returns_first(stages):
    outage = Outage(lambda probe: Answer(failure=TIMEOUT))
    assert outage.at(0, 0, 0) == []
    assert [outage.at(*stage) for stage in stages] == [["daemon-down host n1"]] * len(stages)
    assert outage.at(5060, 5050, 4990) == []


@pytest.mark.parametrize(
    ("knobs", "lost"),
    [
        ({"COLLECTOR_HOST": "cm"}, True),
        ({"COLLECTOR_HOST": "cm", "MASTER_UPDATE_INTERVAL": "800"}, False),
        ({"COLLECTOR_HOST": "elsewhere"}, False),
    ],
)
def test_a_host_that_answers_is_lost_if_it_tries_to_report_here(knobs, lost):
    outage = Outage(lambda probe: Answer((Ad(knobs),) if probe.ask is Ask.KNOBS else ()))
    outage.at(700, 0, 0)
    seen = [outage.at(760, 0, 0), outage.at(820, 0, 0), outage.at(1000)]
    assert ["daemon-down host n1" in keys for keys in seen] == [lost] * 3


@pytest.mark.parametrize(("age", "blamed"), [(12, False), (30, False), (60, True)])
def test_a_late_update_convicts_nobody_while_healer_reaches_no_host(age, blamed):
    timers = ("UPDATE_INTERVAL", "MASTER_UPDATE_INTERVAL", "SCHEDD_INTERVAL")
    snapshot = Snapshot(
        NOW,
        host="cm",
        schedds=(daemon("schedd@ap", heard=NOW - age),),
        masters=(daemon("ap"), daemon("n1")),
        knobs=Ad(dict.fromkeys(timers, "5")),
        unread=(Unread("host:cm", TIMEOUT, ""), Unread("schedd:schedd@ap", TIMEOUT, "")),
    )
    assert [f.kind for f in detect.run(snapshot).findings] == ["schedd-unresponsive"] * blamed
