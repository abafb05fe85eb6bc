"""Maintenance windows: `healer silence --from`, for many hosts."""

import json
import time
from datetime import UTC, datetime

import pytest

from healer.config import windows

NOON = datetime(2030, 3, 30, 12, tzinfo=UTC).timestamp()  # Berlin's clocks change that night


@pytest.fixture
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("typed", "hours_ahead"),
    [
        ("2030-03-30 15:00", 2),
        ("2030-03-30T15:00:00Z", 3),
        (" 2030-03-30 15:00 utc", 3),
        ("2030-03-30t15:00-01:00", 4),
        ("2030-03-31", 11),
        ("22:00", 9),
        ("8:00", 18),
        ("Tomorrow 14:00", 24),
        ("13:00", 0),
        ("now", 0),
        ("in 1h 30m", 1.5),
        ("+2h", 2),
    ],
)
def test_a_time_as_people_type_it(in_berlin, typed, hours_ahead):
    assert windows.moment(typed, NOON) == NOON + hours_ahead * 3600


@pytest.mark.parametrize("typed", ["22", "25:00", "2030-02-30", "12/01/2030", "soon", ""])
def test_what_is_no_time_is_not_guessed_at(typed):
    with pytest.raises(ValueError, match="is not a time"):
        windows.moment(typed, NOON)


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("a, b;c\td a", "a b c d"),
        ("n[08-10,20].org,gpu*", "n08.org n09.org n10.org n20.org gpu*"),
        ("r[1,2]n[9-10]", "r1n9 r1n10 r2n9 r2n10"),
        ("n0[1-5] n[135]", "n0[1-5] n[135]"),
        ('# rack 4\n"a"  # loud\n\nb', "a b"),
    ],
)
def test_hosts_as_people_list_them(typed, names):
    assert windows.hosts(typed) == names.split()


def test_a_window_holds_from_its_start_to_its_end_for_its_hosts_alone(clock, fake, tmp_path):
    file = tmp_path / "rack.txt"
    file.write_text("NODE7\r\nnode8\r\n", encoding="utf-16")
    window = ("--from", "1h", "--for", "2h", "--reason", "new switch")
    said = fake.person("silence", "--host", "node[01-03]", "--hosts-file", str(file), *window)
    assert "5 hosts" in said
    assert "will be silenced" in fake.person("status")

    def released_on(*nodes):
        before = len(fake.wire("vacate"))
        for node in nodes:
            fake.claim(node, idle=600, orphan=True)
        fake.run()
        return {sent["target"].partition("@")[2] for sent in fake.wire("vacate")[before:]}

    assert released_on("node01") == {"node01"}
    clock.tick(3601)
    assert released_on("node02.example.org", "node7", "node04") == {"node04"}
    clock.tick(7200)
    assert released_on() == {"node02.example.org", "node7"}


def test_a_window_to_come_outlives_the_database_and_can_be_called_off(clock, fake):
    window = ("--from", "22:00", "--until", "6:00", "--reason", "power", "--format", "json")
    made = json.loads(fake.person("silence", "--host", "a,b", *window))
    start, end = (datetime.fromisoformat(made[key]) for key in ("from", "until"))
    assert (end - start).total_seconds() == 8 * 3600
    (fake.state / "state.db").unlink()
    fake.run()
    (kept,) = json.loads(fake.person("status", "--format", "json"))["silences"]
    assert (kept["names"], kept["from"]) == (["a", "b"], made["from"])
    fake.person("undo", made["silence"])
    assert "silenced" not in fake.person("status")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--host", "a", "--from", "2001-01-01"), "that window ended at 2001"),
        (("--host", "a", "--from", "2h", "--until", "1h"), "before its start"),
        (("--host", "n[1-99999999999]"), "more than 20,000 hosts"),
        (("--host", "n[10-01]"), "runs backwards"),
        (("--hosts-file", "/dev/null"), "names no host"),
    ],
)
def test_a_window_that_makes_no_sense_is_refused(healer, arguments, said):
    result = healer.run("silence", "--reason", "x", *arguments)
    assert (result.code, said in result.stderr) == (2, True), result
    assert not (healer.state / "audit.jsonl").exists()
