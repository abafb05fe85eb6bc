"""No ad, however odd, makes a detector, a decision or a report raise."""

import json
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from healer import detect, settings
from healer.act import ACTIONS
from healer.condor import language
from healer.config import policies
from healer.cycle import examine
from healer.decide import ladder
from healer.decide.situation import situation_of
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.history import History
from healer.model.policies import Condition
from healer.model.probes import Answer, Failure
from healer.model.situation import Situation
from healer.model.snapshot import Queue, Shape, Snapshot
from healer.present import html, text
from healer.present import json as as_json
from healer.store import codec

NOW = 1_800_000_000
ODD = [True, False, 0, -1, 0.5, 2**62, 1e300, "", "<", "a@", "\"'\\\n", "<[::]:x?addrs=>", [], [1]]
LIKELY = {
    "State": ["Claimed", "Unclaimed", "Matched", "Owner", "Drained", "Preempting"],
    "Activity": ["Idle", "Idle", "Busy", "Retiring"],
    "JobStatus": [1, 2, 4],
    "JobUniverse": [5, 5, 11],
}


def value(chance, attribute, host):
    if chance.random() < 0.04:
        return chance.choice(ODD)
    if attribute in LIKELY:
        return chance.choice(LIKELY[attribute])
    if attribute in ("MyAddress", "StartdIpAddr", "PublicClaimId"):
        return f"<127.0.0.{chance.randrange(4)}:9618?alias={host}>"
    if any(part in attribute for part in ("Name", "Machine", "Host", "HOST", "User", "Reason")):
        return host
    if any(part in attribute for part in ("Time", "Date", "Entered", "Heard", "End", "JobStart")):
        return NOW - chance.choice([0, 3, 100, 5000])
    return chance.choice([0, 0, 1, 4, 30, True, False])


def ads(chance, names, most=3, prefix=""):
    made = []
    for _ in range(chance.randint(0, most)):
        host = f"host{chance.randrange(3)}"
        ad = Ad((name, value(chance, name, host)) for name in names if chance.random() < 0.8)
        made.append(Ad(ad, Name=f"{prefix}{host}"))
    return tuple(made)


def odd_snapshot(chance, memory):
    slots, schedds = ads(chance, attributes.SLOT, 8, "slot1@"), ads(chance, attributes.SCHEDD)
    snapshot = Snapshot(
        NOW,
        live=chance.random() < 0.8,
        host="host0",
        slots=slots,
        schedds=schedds,
        negotiators=ads(chance, attributes.NEGOTIATOR, 2),
        masters=ads(chance, attributes.MASTER),
        collectors=ads(chance, attributes.COLLECTOR, 1),
        submitters=ads(chance, attributes.SUBMITTER, prefix="user@"),
        accounting=ads(chance, attributes.ACCOUNTING, prefix="user@"),
        queues={ad.name: Queue(3, 1, 0, NOW) for ad in schedds},
        shapes=tuple(
            Shape(schedd.name, job, 2, chance.getrandbits(len(slots)))
            for schedd in schedds
            for job in ads(chance, attributes.JOB)
        ),
        selected={"stuck-preempting": frozenset(ad.name for ad in slots[:1])},
        conditions={"stuck-preempting": Condition("", only_tells=False)},
        memory=memory,
    )
    asking = (detector for detector in detect.DETECTORS if hasattr(detector, "probes"))
    asked = [probe for detector in asking for probe in detector.probes(snapshot)]
    return replace(snapshot, answers=dict(answers(chance, asked)))


def answers(chance, probes):
    for probe in probes:
        names = attributes.JOB + attributes.SLOT + probe.names
        failure = chance.choice([None, None, None, *Failure])
        found = ads(chance, names, prefix="slot1@") or (Ad(),)
        yield probe, Answer(() if failure else found, failure)


@pytest.mark.parametrize("seed", range(4))
def test_odd_ads(seed, tmp_path):
    language.load()
    shipped = policies.load(settings.load(policies=tmp_path)).policies
    eager = [replace(policy, lasting=0) for policy in shipped]
    chance, memory, kinds = random.Random(seed), {}, set()
    for number in range(150):
        snapshot = odd_snapshot(chance, memory)
        detected = detect.run(snapshot)
        assert not [each for each in detected.failures if each.source.startswith("detector:")]
        memory = json.loads(json.dumps({memo.key: memo.data for memo in detected.memos}))
        situation = situation_of(Situation(0), snapshot, detected.findings, History())
        found = ladder.ripe(situation, eager, ACTIONS)
        asked = ladder.questions(found, situation, ACTIONS)
        situation = replace(situation, answers=tuple(answers(chance, asked)))
        decisions = tuple(ladder.decide(found, situation, ACTIONS))
        findings = tuple(case.finding for case in found)
        report = replace(examine(snapshot, eager), findings=findings, decisions=decisions)
        for output in (text, as_json, html) if number % 10 == 0 else (text, as_json):
            assert output.render(report)
        assert len(codec.loads(codec.dumps(situation), Situation).findings) == len(
            situation.findings
        )
        kinds |= {finding.kind for finding in findings}
    assert len(kinds) >= 6


@pytest.mark.parametrize("function", ["probes", "follow_ups", "detect"])
def test_a_detector_that_raises_is_named_and_costs_no_other(fake, monkeypatch, function):
    def broken(snapshot):
        raise KeyError("Cpus")

    fake.claim(idle=100, orphan=True)
    detector = SimpleNamespace(__name__="healer.detect.broken", **{function: broken})
    monkeypatch.setattr(detect, "DETECTORS", (detector, *detect.DETECTORS))
    report = fake.run()
    assert [unread.source for unread in report.unread] == ["detector:broken"]
    assert len(fake.wire()) == 1
