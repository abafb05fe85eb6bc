"""A node that has failed every access point is seldom tried again by all of them at once."""

import pytest

from healer.model.ad import Ad
from healer.model.probes import Answer, Ask
from healer.model.snapshot import Queue
from tests.support.lines import SCHEDD, START, cycles, findings, live, matched, saved, schedd, slot

OTHER = "<192.0.2.6:9618?alias=other.example.net&sock=schedd_1>"
SCHEDDS = (schedd(), schedd(Name="other.example.net", Machine="other.example.net", MyAddress=OTHER))


def paths_blamed(folder, lost, other_lost, other_claimed):
    """The cycles in which two access points lose their matches with one node, or claim it."""

    def matches(n):
        job = "8.0" if n in other_lost else f"9.{n}"
        others = [matched(job, 1, schedd=OTHER)] * (n in other_lost or n in other_claimed)
        return [matched("7.0", 1)] * (n in lost) + others

    running = [
        Ad(ClusterId=9, ProcId=n, JobStatus=2, RemoteHost=f"slot1_{n}@n1.example.net")
        | {"JobCurrentStartDate": START + 60 * n + 1}
        for n in other_claimed
    ]
    jobs = {
        SCHEDD: [Ad(ClusterId=7, ProcId=0, JobStatus=1)],
        OTHER: [Ad(ClusterId=8, ProcId=0, JobStatus=1), *map(Ad, running)],
    }
    last = max(*lost, *other_claimed)
    snapshot = live(
        saved(folder, NegotiatorLog=cycles(last + 1, matches)),
        60 * last + 20,
        lambda probe: Answer(tuple(jobs[probe.address]) if probe.ask is Ask.JOBS else ()),
        slots=(slot(1, PartitionableSlot=True),),
        schedds=SCHEDDS,
        queues={ad.name: Queue(1, 0, 0, START) for ad in SCHEDDS},
    )
    return [f.subject.name for f in findings(snapshot) if f.subject.type == "path" and not f.lead]


@pytest.mark.parametrize("other_lost", [(0, 3), (9,)])
def test_matches_that_were_lost_while_the_node_failed_both_blame_no_path(tmp_path, other_lost):
    assert paths_blamed(tmp_path, range(7, 12), other_lost, other_claimed=[12]) == []


@pytest.mark.parametrize(
    ("lost", "other_lost", "other_claimed"),
    [(range(7, 12), (), [12]), (range(7, 17), (0, 3), [12, 14])],
)
def test_a_path_that_fails_while_the_other_works_is_blamed(
    tmp_path, lost, other_lost, other_claimed
):
    blamed = paths_blamed(tmp_path, lost, other_lost, other_claimed)
    assert blamed == ["ap.example.net to n1.example.net"]
