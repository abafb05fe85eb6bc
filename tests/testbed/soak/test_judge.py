"""The soak's judge must be able to fail healer on every target."""

from datetime import UTC, datetime

import pytest

from testbed.soak import causes, healing, schedule
from testbed.soak.faults import KINDS
from testbed.soak.judge import Played, judge
from testbed.soak.record import Arm, Look, Record
from testbed.soak.schedule import Fault
from testbed.soak.stories import Attempt, Story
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


def relapse(second):
    return event(1, 1, second, "SlotName: slot1@ep3.pool.test") + event(7, 1, second + 1)


def done(job):
    start = event(1, job, 400, "SlotName: slot1@ep1.pool.test")
    return start + event(5, job, 500, "Normal termination (return value 0)")


def report(second, *nodes, certainty="confirmed", why="No space left on device"):
    finding = {"kind": "black-hole", "cause": "fails", "certainty": certainty, "summary": why}
    findings = [finding | {"subject": {"name": f"{node}.pool.test"}} for node in nodes]
    return {"time": stamp(second), "complete": True, "findings": findings, "notes": []}


HEALED = held(0, "ep3") + event(13, 0, 300) + done(0) + done(1)


def sent(second, action, node, event="sent"):
    entry = {"time": stamp(second), "event": event, "action": action, "incident": node}
    return entry | {"target": {"name": f"{node}.pool.test"}}


CLOSING = [sent(250, "quarantine", "ep3")]


def rows_of(folder, log=HEALED, passes=None, closed=("ep3", 250, 1100), audit=CLOSING):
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
    [lost] = [row for row in rows_of(tmp_path) if row.measure.startswith("Jobs lost")]
    assert lost.cases == ("full-disk: 0 against 1",)


@pytest.mark.parametrize("ended", [False, True])
def test_a_finding_that_comes_back_late_is_baseless_if_its_incident_had_ended(tmp_path, ended):
    cleared = {"time": stamp(1100), "event": "cleared", "kind": "black-hole"}
    audit = CLOSING + [cleared | {"target": {"name": "ep3.pool.test"}}] * ended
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
        ({"passes": [report(50, "ep3")]}, ["Confirmed findings", "Faults named", "With a useful"]),
        ({"passes": [report(250, "ep3", certainty="lead")]}, ["Faults named", "With a useful"]),
        ({"passes": [report(250, "ep3", why="Jobs fail")]}, ["With a useful"]),
        ({"passes": [report(400, "ep3")]}, ["From a fault's first cost"]),
        ({"audit": []}, ["Faults that healer ended"]),
        ({"log": "".join(map(relapse, range(300, 390, 5))) + HEALED}, ["Faults that healer ended"]),
        (
            {"audit": [*CLOSING, sent(0, "fence", "ep5")], "log": event(0, 1, 0) + HEALED},
            ["Job time that fences"],
        ),
        ({"passes": [report(250, "ep3"), report(900)]}, ["Passes that said"]),
        ({"log": held(0, "ep3") + done(1)}, ["Jobs lost", "Jobs that finished"]),
        ({"closed": ("ep3", 250, 1400)}, ["Time that a repaired"]),
        ({"log": held(0, "ep3") + event(13, 0, 300)}, ["Jobs that finished", "Seeds on which"]),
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
        kind = KINDS[fault.kind]
        assert len(set(fault.hosts) & set(kind.hosts)) == kind.at_once
        assert 0 < fault.start < fault.end <= 4500
        assert (fault.end == 4500) == kind.lasting
        assert all(f.end < fault.start for f in faults[:number] if set(f.hosts) & set(fault.hosts))


def test_every_kind_of_fault_has_words_that_point_to_its_cause():
    assert causes.WORDS.keys() == KINDS.keys()


def test_a_bad_jobs_second_run_is_waste():
    runs = [Attempt("ap1", "ep1", start, start + 30, "") for start in (0, 100)]
    story = Story("bad", False, 100, 1, "lp", (0, 0), setbacks=runs)
    assert healing.wasted(Record(1, Arm.HEALER, []), [story]) == 30
