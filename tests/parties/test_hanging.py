"""Jobs that sleep for far longer than their like: on one node, or here and there."""

from dataclasses import replace

import pytest

from healer.detect import jobs_hanging
from healer.model.ad import Ad
from healer.model.probes import Answer
from tests.parties.made_up import T0, job, snapshot_of

NODES = [f"n{number}" for number in range(14)]


def hanging(*overdue):
    """`overdue`: the cluster and node of each job that has run for ten times the usual length."""
    usual = [job("ann", node, 900, work=work, arguments=1) for work in (1, 2) for node in NODES[1:]]
    snapshot = snapshot_of([*usual, job("bob", "n0", 0)])
    slots = tuple(Ad(slot, MyAddress=f"<{slot.node}>") for slot in snapshot.slots)
    queues = {"ap": replace(snapshot.queues["ap"], running=len(overdue))}
    snapshot = snapshot.but(slots=slots, queues=queues)
    dates = {"JobCurrentStartDate": T0 + 600, "JobCurrentStartExecutingDate": T0 + 600}
    running = Ad(dates, JobStatus=2, ServerTime=snapshot.time, User="ann", NumShadowStarts=1)
    jobs = [
        Ad(running, ClusterId=work, Work=work, ProcId=9000 + n, RemoteHost=f"slot1@{node}")
        for n, (work, node) in enumerate(overdue)
    ]
    snapshot = snapshot.but(answers=dict.fromkeys(jobs_hanging.probes(snapshot), Answer((*jobs,))))
    idle = Answer(tuple(Ad(JobId=each.job_id) for each in jobs))
    asked = dict.fromkeys(jobs_hanging.follow_ups(snapshot), idle)
    found = jobs_hanging.detect(snapshot.but(answers=snapshot.answers | asked))
    return [each.subject.name for each in found if not each.lead]


@pytest.mark.parametrize(
    ("overdue", "confirmed"),
    [
        ([(1, "n0"), (1, "n0"), (2, "n0")], ["n0"]),
        ([(1, "n0")] * 3, []),  # neighbours in one cluster may be long by design
        ([(1, "n0"), (1, "n0"), (2, "n0"), (1, "n3"), (2, "n5")], []),
    ],
)
def test_unlike_jobs_that_are_overdue_on_one_node_alone_are_proof(overdue, confirmed):
    assert hanging(*overdue) == confirmed
