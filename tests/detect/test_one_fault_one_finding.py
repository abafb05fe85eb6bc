"""A fault keeps its finding while its signs change from pass to pass."""

import pytest

from healer.model.ad import Ad
from healer.model.probes import Answer, Ask, Failure
from tests.support.lines import START, brief, cycles, live, matched, memory, saved, slot

NODE = "n1.example.net"


def master(heard):
    address = "<192.0.2.11:9618?sock=master_1>"
    return Ad(Name=NODE, Machine=NODE, MyAddress=address, LastHeardFrom=heard, STARTD_StartTime=1)


def only_the_master_answers(probe):
    if "sock=startd" in probe.address:
        return Answer(failure=Failure.TIMEOUT)
    return Answer((Ad(Granted=True),) if probe.ask is Ask.RIGHT else ())


def test_a_hung_startd_stays_named_after_healer_has_removed_its_ad(tmp_path):
    """Each job that is matched to it starts elsewhere, so that none is matched twice."""
    logs = saved(tmp_path, NegotiatorLog=cycles(3, lambda n: [matched(f"7.{n}", 1)]))
    used = slot(1, PartitionableSlot=True, JobStarts=9, RecentJobStarts=9, LastHeardFrom=START - 5)
    pool = {"masters": (master(START + 100),), "pool": "cm"}
    first = live(logs, 130, only_the_master_answers, slots=(used,), **pool)
    assert f"daemon-down/silent {NODE}" in brief(first)
    later = live(None, 190, only_the_master_answers, memory=memory(first), **pool)
    assert brief(later) == [f"daemon-down/vanished {NODE}"]


def behind_a_link(at, accepted, remembered):
    """A pass in which every question times out, and so many plain connections get through."""
    tried = Answer((Ad(Tried=20, Accepted=accepted, Fastest=1, Slow=5),))
    old = START - 1000
    return live(
        at=at,
        answer=lambda probe: tried if probe.ask is Ask.PORT else Answer(failure=Failure.TIMEOUT),
        rounds=2,
        slots=(slot(1, LastHeardFrom=old),),
        masters=(master(old),),
        memory=remembered,
    )


@pytest.mark.parametrize(
    ("accepted", "at", "expected"),
    [
        (3, 120, "slow-network/slow-link"),
        (3, 400, "daemon-down/silent"),
        (0, 120, "daemon-down/silent"),
    ],
)
def test_a_slow_link_may_let_nothing_through_for_a_while(accepted, at, expected):
    first = behind_a_link(0, accepted, {})
    second = behind_a_link(60, 0, memory(first))
    assert brief(behind_a_link(at, 0, memory(second))) == [f"{expected} {NODE}"]
