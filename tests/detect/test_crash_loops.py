"""A schedd that dies as it starts, seen only by its master's ad."""

from healer.model.ad import Ad
from tests.support.lines import START, brief, live, memory, schedd

AP = "ap.example.net"


def passes(*stages):
    """Each is the pass's time, the schedd's start by its master, and its own last ad."""
    remembered, seen = {}, []
    for at, started, heard in stages:
        master = Ad(Name=AP, Machine=AP, LastHeardFrom=START + at, DaemonStartTime=START - 9000)
        master["SCHEDD_StartTime"] = started and START + started
        ads = {"masters": (master,), "schedds": (schedd(LastHeardFrom=START + heard),)}
        snapshot = live(at=at, memory=remembered, **ads)
        remembered = memory(snapshot)
        seen += brief(snapshot) or [None]
    return seen


def test_it_stays_down_while_its_master_tries_and_is_a_loop_once_a_try_has_failed():
    down, loop = f"daemon-down/died {AP}", f"daemon-restarting/unknown {AP}"
    assert passes((60, 0, 1), (120, 119, 1), (180, 0, 1), (900, 0, 1)) == [down, down, loop, loop]


def test_one_crash_and_a_good_start_are_no_loop():
    assert passes((60, 0, 1), (120, 119, 119), (180, 119, 170)) == [
        f"daemon-down/died {AP}",
        None,
        None,
    ]
