"""Every form of header gives the same event."""

import os
import time
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from healer.model.events import Event
from healer.observe.logs.clock import Clock
from healer.observe.logs.scan import Scanner, shipped
from healer.observe.saved import read_saved

WHEN = datetime(2024, 3, 5, 14, 7, 9, tzinfo=UTC).timestamp()
MESSAGE = "slot1_2: State change: match timed out"


def scan(*lines, written=WHEN + 60, zone=UTC, **options):
    scanner = Scanner(shipped(), "log", Clock(written, zone, **options))
    return list(scanner.scan("".join(f"{line}\n" for line in lines).encode()))


def times(*stamps, **options):
    events = scan(*(f"{stamp} {MESSAGE}" for stamp in stamps), **options)
    assert len(events) == len(stamps)
    return [event.time for event in events]


@pytest.mark.parametrize(
    "header",
    [
        "03/05/24 14:07:09 ",
        "3/5 14:07:09 ",
        "03/05 14:07:09 ",
        "03/05/2024 14:07:09 ",
        "03/05/24 14:07:09.250 ",
        f"{WHEN:.0f} ",
        f"{WHEN:.0f}.250 ",
        f"({WHEN:.0f}) ",
        "2024-03-05 14:07:09 ",
        "2024-03-05 14:07:09 .420 (fd:4) ",
        "2024-03-05T14:07:09+0000 .420 ",
        "2024-03-05T14:07:09Z ",
        "2024-03-05T16:07:09+02:00 ",
        "2024-03-05 08:07:09 -0600 ",
        "2024/03/05 14:07:09 ",
        "[2024-03-05 14:07:09] ",
        "20240305T140709 ",
        "05.03.2024 14:07:09 ",
        "05-Mar-2024 14:07:09 ",
        "Mar  5 14:07:09 ",
        "Tue Mar  5 14:07:09 2024 ",
        "03/05/24 02:07:09 PM ",
        "14:07:09 ",
        "03/05/24 14:07:09",
        "03/05/24 14:07:09 (fd:7) (pid:41) (tid:2) (cid:9) (bt:a1f0:6) (D_ALWAYS:2) ",
        "03/05/24 14:07:09 (D_MATCH|D_FAILURE) ",
        "03/05/24 14:07:09 {StartLog} (pid:41) ",
        "   03/05/24 14:07:09    ",
        "StartLog:03/05/24 14:07:09 ",
        "/var/log/condor/StartLog.old:212:03/05/24 14:07:09 ",
        "ep-1/StartLog-213-03/05/24 14:07:09 ",
        "212:3/5 14:07:09 ",
        f"StartLog:{WHEN:.0f} ",
        "[StartLog] 03/05/24 14:07:09 ",
        "node7: 03/05/24 14:07:09 ",
        "execute-1  | 03/05/24 14:07:09 ",
        "Mar 05 14:07:09 node7 htcondor[41]: ",
        "Mar 05 14:07:11 node7 condor_master[40]: 03/05/24 14:07:09 ",
        "2024-03-05T14:07:09+0000 node7 condor_startd[41]: ",
        "2024-03-05T14:07:11.5Z stdout F 03/05/24 14:07:09 ",
        "2024-03-05T14:07:11.123456789Z 03/05/24 14:07:09 ",
    ],
)
def test_header_form(header, tmp_path):
    [event] = scan(header + MESSAGE)
    (tmp_path / "log").write_text(f"{header}Swap space: 0\n{header}{MESSAGE}\n")
    os.utime(tmp_path / "log", (WHEN + 86400 / 4,) * 2)
    [saved] = read_saved([tmp_path]).events
    assert replace(saved, line=1, time=event.time) == event
    assert saved.time % 900 == event.time % 900  # it is read in this host's zone
    assert (event.event, event.daemon) == (Event.MATCH_TIMED_OUT, "startd")
    assert int(event.time) == WHEN
    assert event.fields["slot"] == "slot1_2"
    assert event.text == "State change: match timed out"
    assert event.host == next((host for host in ("node7", "execute-1") if host in header), "")


def test_a_shadows_header_names_its_job():
    [event] = scan('03/05/24 14:07:09 (12.0) (345): ERROR "no" at line 1 in file a.cpp')
    assert (event.daemon, event.fields["job"], event.fields["pid"]) == ("shadow", "12.0", "345")


def test_a_message_inside_another_is_none():
    assert not scan(
        '03/05/24 14:07:09 Query info: requirements={X == "Aborting negotiation cycle"}',
        "Aborting negotiation cycle",
        "13/45/24 14:07:09 Aborting negotiation cycle",
    )


def test_lines_are_numbered_across_blocks():
    scanner = Scanner(shipped(), "log", Clock(WHEN))
    block = f"noise\n3/5 14:07:09 {MESSAGE}\nnoise\n".encode()
    assert [event.line for _ in range(3) for event in scanner.scan(block)] == [2, 5, 8]


def test_keys_and_tokens_are_cut_out():
    events = scan(
        "03/05/24 14:07:09 Received match <10.0.0.1:9618>#1700#4#[Crypto=AES;]c0ffee5ec4e7",
        '03/05/24 14:07:09 ERROR "bad eyJhbGciOiJIUzI1NiJ9.c2VjcmV0.c2ln" at line 1 in file a',
    )
    assert len(events) == 2
    assert "c0ffee" not in repr(events)
    assert "c2VjcmV0" not in repr(events)


def test_new_year_without_a_year():
    before, after = times("12/31 23:59:50", "1/1 00:00:10")
    assert after - before == 20
    assert time.gmtime(after).tm_year == 2024


def test_a_leap_day_without_a_year():
    [leap] = times("2/29 10:00:00", written=WHEN + 700 * 86400)
    assert time.gmtime(leap)[:3] == (2024, 2, 29)


def test_midnight_without_a_date():
    before, after = times("23:59:50", "00:00:10")
    assert after - before == 20


@pytest.mark.parametrize("reader", [UTC, ZoneInfo("America/Chicago")])
def test_the_repeated_autumn_hour(reader):
    clocks = ("01:10:00", "01:59:00", "01:01:00", "01:10:00", "01:59:00", "02:01:00")
    found = times(*(f"11/03/24 {clock}" for clock in clocks), zone=reader)
    assert [(moment - found[0]) / 60 for moment in found] == [0, 49, 51, 60, 109, 111]


def test_a_live_log_with_the_day_first():
    assert times("05/03/24 14:07:09", recent=True) == [WHEN]
