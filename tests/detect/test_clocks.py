"""A host whose clock is far off, and those that only look like one."""

from pathlib import Path

import pytest

from healer.model.ad import FOREIGN, Ad
from testbed import clocks, wait_for
from tests.support.lines import START, brief, live, slot


@pytest.mark.root
def test_a_clock_that_is_far_off_is_named_until_it_is_right(start_pool, series):
    pool = start_pool(hosts=("cm", "ep1", "ep2"), as_root=True)
    for name, seconds in {"ep1": -1800, "ep2": 120}.items():
        host = pool.host(name)
        host.wrapper = clocks.own_clock(host)
        clocks.shift(host, seconds)
        pool.start(name)
    job = pool.submit(on="ep2").wait_running()

    [finding] = wait_for(lambda: pool.healer("run-once", "--apply").findings(), 60, "the clock")

    assert (finding["kind"], finding["cause"]) == ("misconfigured", "clock")
    assert finding["subject"] == {"type": "host", "name": "ep1.pool.test"}
    assert "behind" in finding["summary"]
    clocks.shift(pool.host("ep1"), 0)
    wait_for(lambda: not pool.healer("report").findings("misconfigured"), 120, "its end", 3)
    assert job.undisturbed()
    semaphores = (pool.host(name).seen_inside(Path("/dev/shm")) for name in ("ep1", "ep2"))
    assert len({folder.stat().st_dev for folder in (*semaphores, Path("/dev/shm"))}) == 3


def masters(*skews):
    return tuple(
        Ad(Name=f"h{n}", Machine=f"h{n}", LastHeardFrom=START, MyCurrentTime=START + skew)
        for n, skew in enumerate(skews)
    )


@pytest.mark.parametrize(
    ("skews", "blamed"),
    [
        ((0, 3600), ["h1"]),
        ((0, -3600), ["h1"]),
        ((0, 3600, 3601, 3599), ["h0"]),  # the central manager's own is the odd one
        ((0, -20, -290, -310), []),  # updates that waited for the collector
        ((0, 0, 0, 0, 0, 900, -900, 7200, -7200), ["cm.example.net"]),
    ],
)
def test_the_clock_that_most_hosts_agree_on_is_right(skews, blamed):
    snapshot = live(masters=masters(*skews), pool="cm.example.net")
    assert brief(snapshot) == [f"misconfigured/clock {name}" for name in blamed]


def test_a_foreign_nodes_clock_is_not_ours_to_set():
    ours, theirs = masters(0, 3600)
    assert brief(live(masters=(ours, Ad({**theirs, FOREIGN: True})))) == []


def test_a_wrong_clock_and_the_nodes_check_of_it_are_one_finding():
    check = {"HealerChecksFailed": "clock", "HealerChecksTime": START}
    node = slot(1, Name="slot1@h1", Machine="h1", **check)
    assert brief(live(slots=(node,))) == ["out-of-service/check-clock h1"]
    assert brief(live(slots=(node,), masters=masters(0, 3600))) == ["misconfigured/clock h1"]
