"""The soak's judge must be able to fail healer on every target."""

from datetime import UTC, datetime

import pytest

from testbed.soak import schedule
from testbed.soak.faults import KINDS
from testbed.soak.judge import Played, judge
from testbed.soak.record import Arm, Look, Record
from testbed.soak.schedule import Fault
from testbed.soak.work import Batch, Style

START = 1_800_000_000
BATCH = Batch("batch", 0, Style.PLAIN, "lp", "ap1", (100, 100), ())
FAULT = Fault("full-disk", "ep3", START + 100, START + 1000)
NO_SPACE, BY_USER = "Code 13 Subcode 28", "Code 1 Subcode 0"


def stamp(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat(" ")


def event(code, job, second, text=""):
    return f"{code:03} (001.{job:03}.000) {stamp(second)} {text}\n...\n"


def held(job, node, why=NO_SPACE):
    return event(1, job, 200, f"SlotName: slot1@{node}.pool.test") + event(12, job, 201, why)


def done(job):
    start = event(1, job, 400, "SlotName: slot1@ep1.pool.test")
    return start + event(5, job, 500, "Normal termination (return value 0)")


def report(second, *nodes, certainty="confirmed"):
    finding = {"kind": "black-hole", "cause": "starter-fails", "certainty": certainty}
    findings = [finding | {"subject": {"name": f"{node}.pool.test"}} for node in nodes]
    return {"time": stamp(second), "complete": True, "findings": findings, "notes": []}


HEALED = held(0, "ep3") + event(13, 0, 300) + done(0) + done(1)


def rows_of(folder, log=HEALED, passes=None, closed=("ep3", 250, 1100), audit=()):
    node, *times = closed
    looks = [Look(START + second, 36, 30, (node,)) for second in times]
    armed = {"passes": passes or [report(250, "ep3")], "looks": looks, "audit": list(audit)}
    sites = []
    for arm, text, more in ((Arm.HEALER, log, armed), (Arm.ALONE, held(0, "ep3") + done(1), {})):
        record = Record(1, arm, [BATCH], start=START, end=START + 2000, faults=[FAULT], **more)
        (record.folder(folder) / "events").mkdir(parents=True)
        (record.folder(folder) / "events/batch").write_text(text)
        sites.append(Played(record, folder))
    counted, *rows = judge(sites)
    assert counted.result == "1 of 1"
    return rows


def missed(*arguments, **options):
    return [row.measure for row in rows_of(*arguments, **options) if row.met is False]


def test_lost_jobs_are_listed_by_their_fault(tmp_path):
    [lost] = [row for row in rows_of(tmp_path) if row.measure.startswith("Jobs that failed")]
    assert lost.cases == ("full-disk: 0 against 1",)


@pytest.mark.parametrize("ended", [False, True])
def test_a_finding_that_comes_back_late_is_baseless_if_its_incident_had_ended(tmp_path, ended):
    cleared = {"time": stamp(1100), "event": "cleared", "kind": "black-hole"}
    audit = [cleared | {"target": {"name": "ep3.pool.test"}}] * ended
    passes = [report(250, "ep3"), report(2500, "ep3")]
    assert len(missed(tmp_path, passes=passes, audit=audit)) == ended


def test_a_flawless_run_meets_every_target(tmp_path):
    assert missed(tmp_path) == []


def test_a_lease_that_runs_out_long_after_the_fault_is_no_new_harm(tmp_path):
    on_ep3 = event(1, 1, 200, "SlotName: slot1@ep3.pool.test")
    lost = event(24, 1, 1900, "Can not reconnect to slot1@ep3.pool.test") + event(4, 1, 1900)
    assert missed(tmp_path, on_ep3 + lost + HEALED) == []


@pytest.mark.parametrize(
    ("flaw", "targets"),
    [
        ({"log": event(4, 1, 300, "slot1@ep1.pool.test") + HEALED}, ["Healthy jobs"]),
        ({"closed": ("ep4", 250, 1100)}, ["Healthy nodes"]),
        ({"log": HEALED.replace(NO_SPACE, BY_USER)}, ["Users' holds"]),
        ({"passes": [report(250, "ep3", "ep4")]}, ["Confirmed findings"]),
        ({"passes": [report(50, "ep3")]}, ["Confirmed findings", "Faults named"]),
        ({"passes": [report(250, "ep3", certainty="lead")]}, ["Faults named"]),
        ({"passes": [report(250, "ep3"), report(900)]}, ["Passes that said"]),
        ({"log": held(0, "ep3") + done(1)}, ["Jobs that failed"]),
        ({"closed": ("ep3", 250, 1400)}, ["Time that a repaired"]),
        ({"log": held(0, "ep3") + event(13, 0, 300)}, ["Jobs that finished"]),
    ],
)
def test_each_flaw_misses_its_target(tmp_path, flaw, targets):
    measures = missed(tmp_path, **flaw)

    assert len(measures) == len(targets), measures
    assert all(map(str.startswith, measures, targets)), measures


@pytest.mark.parametrize("seed", range(20))
def test_a_schedule_is_seeded_and_gives_each_host_one_fault_at_a_time(seed):
    faults = schedule.faults(seed, 4500)

    assert faults == schedule.faults(seed, 4500) != schedule.faults(seed + 1, 4500)
    assert len(faults) >= 12
    for number, fault in enumerate(faults):
        assert fault.host in KINDS[fault.kind].hosts
        assert 0 < fault.start < fault.end < 4500
        assert all(f.end < fault.start for f in faults[:number] if f.host == fault.host)
