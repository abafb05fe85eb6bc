"""The output of condor_status and condor_q."""

import json
import textwrap

import pytest

from healer.model.events import Event
from healer.observe.saved import read_saved

HEARD = 1_709_647_629  # Tuesday, 14:07 UTC
SLOT = f"""\
Activity = "Idle"
ClaimId = "<10.2.0.9:9618>#1700#4#c0ffee5ec4e7"
Cpus = 2
EnteredCurrentActivity = {HEARD - 2400}
LastHeardFrom = {HEARD}
Memory = 2 * 1024
MyType = "Machine"
Name = "slot1@n9.lab.test"
Requirements = START
Start = (Cpus > 1 || Memory > 99999) && (Cpus < 64 || Memory < 99999) && (Memory > 100 || Cpus > 9)
State = "Unclaimed"
"""
JOB = """\
ClusterId = 7
Environment = "PASSWORD=hunter2"
GlobalJobId = "ap.lab.test#7.{proc}#1700"
JobStatus = 1
MyType = "Job"
ProcId = {proc}
RequestMemory = {memory}
Requirements = TARGET.Memory >= RequestMemory
"""


@pytest.fixture
def read(tmp_path):
    def read(*texts):
        for number, text in enumerate(texts):
            (tmp_path / str(number)).write_text(text)
        return read_saved([tmp_path])

    return read


@pytest.mark.parametrize(
    "mangle",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n\n", "\n"),
        lambda text: f"Here it is:\n{textwrap.indent(text, '> ', bool)}Any idea?\n",
        lambda text: "\n".join(textwrap.fill(line, 50) for line in text.split("\n")),
        lambda text: text + "\n" + text,
    ],
    ids=["plain", "double spaced", "run together", "quoted", "wrapped", "twice"],
)
def test_long_form(read, mangle):
    snapshot = read(mangle(SLOT + "\n" + SLOT.replace("slot1", "slot2")))
    assert [slot.name for slot in snapshot.slots] == ["slot1@n9.lab.test", "slot2@n9.lab.test"]
    assert all((slot["Memory"], slot["Start"]) == (2048, True) for slot in snapshot.slots)
    assert (snapshot.time, snapshot.live) == (HEARD, False)
    assert "c0ffee" not in repr(snapshot)


@pytest.mark.parametrize("indent", [None, 0, 2, 4])
@pytest.mark.parametrize("count", [1, 3000])
def test_json(read, indent, count):
    slot = {"MyType": "Machine", "State": "Owner", "Memory": "/Expr(Cpus * 512)/", "Cpus": 2}
    ads = [{"Name": f'slot{n}@"é"', **slot, "List": [{"a": None}]} for n in range(count)]
    slots = read(json.dumps(ads, indent=indent)).slots
    assert len(slots) == count
    assert (slots[0].name, slots[0]["Memory"]) == ('slot0@"é"', 1024)


def test_a_dump_longer_than_a_block(read):
    assert (
        len(read("\n".join(SLOT.replace("slot1", f"slot{n}") for n in range(2500))).slots) == 2500
    )


def test_whole_jobs_and_slots_are_matched(read):
    jobs = [JOB.format(proc=n, memory=memory) for n, memory in enumerate((100, 100, 9000))]
    snapshot = read(SLOT, "\n".join(jobs))
    shapes = {(shape.schedd, shape.count, shape.fits) for shape in snapshot.shapes}
    assert shapes == {("ap.lab.test", 2, 1), ("ap.lab.test", 1, 0)}
    assert "hunter2" not in repr(snapshot)


def test_an_ad_in_a_debug_log_is_not_the_pools_state(read):
    dump = JOB.format(proc=0, memory=1)
    assert read(f"03/05/24 14:07:09 slot1: Job ad was ====\n{dump}\n{dump}").jobs == ()


def test_a_slots_wall_clock_gives_the_logs_zone(read):
    snapshot = read(
        f"{SLOT}ClockMin = {8 * 60 + 5}\nClockDay = 2\n",
        "3/5 08:07:09 State change: match timed out\n",
    )
    assert snapshot.events[0].time == HEARD


@pytest.mark.parametrize(
    ("row", "age"),
    [
        ("slot1@n9 LINUX      X86_64 Claimed   Idle      0.000  491  0+00:16:02", 962),
        ("slot1@n9 LINUX      X86_64 Claimed   Idle      0.000  491\n0+00:16:02", 962),
        ("slot1@n9 WINNT51     INTEL  Claimed    Idle       0.000   511100+00:00:01", 8640001),
        ("slot1@n9 LINUX       INTEL  Claimed    Idle       0.000   511  [?????]", None),
        ("slot1@n9 LINUX       INTEL  Claimed    Idle       0.000   511[?????]", None),
        ("slot1@n9   1  128   0.000   0+00:20:10 Claimed   0+01:00:04 Idle    0+00:00:04", 4),
    ],
)
def test_a_row_of_condor_status(read, row, age):
    snapshot = read(row + "\n")
    [slot] = snapshot.slots
    assert (slot.name, slot["State"], slot["Activity"]) == ("slot1@n9", "Claimed", "Idle")
    assert slot.get("EnteredCurrentActivity") == (age and snapshot.time - age)


def test_a_wrapped_table(read):
    heading = "Name OpSys Arch State Activity LoadAv Mem\nActvtyTime\n\n"
    snapshot = read(f"{heading}slot1@n9 LINUX X86_64 Claimed Idle 0.000 491\n0+00:00:09\n")
    assert snapshot.slots[0]["EnteredCurrentActivity"] == snapshot.time - 9


def test_a_table_with_attributes_for_headings(read):
    [slot] = read("Name State Activity EnteredCurrentActivity\nslot1@n9 Claimed Idle 17\n").slots
    assert (slot["State"], slot["EnteredCurrentActivity"]) == ("Claimed", 17)


def test_a_whole_ad_replaces_its_row(read):
    row = "slot1@n9.lab LINUX X86_64 Claimed Idle 0.000 491 0+00:16:02\n"
    assert [slot.name for slot in read(row, SLOT).slots] == ["slot1@n9.lab.test"]


def test_rows_of_condor_q(read):
    jobs = read(
        " 178.0   erin            6/5  14:00   0+00:01:02 I  0   0.0  run.sh\n"
        " 179.2   erin            6/5  14:00   0+00:01:02 slot1@n9\n"
        "erin ID: 180      12/25 13:59      _      _      _      3      3 180.0-2\n"
    ).jobs
    assert [(job.job_id, job["JobStatus"]) for job in jobs] == [
        ("178.0", 1),
        ("179.2", 2),
        ("180.0", 5),
    ]


@pytest.mark.parametrize(
    ("lines", "available", "unknown"),
    [
        ("4 match but reject the job for unknown reasons\n0 are available to run your job", 0, 4),
        ("1 are rejected by your job's requirements\n3 are able to run your job", 3, 0),
        ("2 slots match and are willing to run your job", 2, 0),
    ],
)
def test_analyze(read, lines, available, unknown):
    [event] = read(f"035.009:  Run analysis summary.  Of 4 machines,\n{lines}\n").events
    assert event.event is Event.ANALYZED
    counts = [event.fields[name] for name in ("job", "available", "unknown")]
    assert counts == ["35.9", str(available), str(unknown)]
