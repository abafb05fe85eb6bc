"""How long a quarantine lasts, and how many there may be."""

import pytest

from healer.act.quarantine import Quarantine
from healer.act.quarantine.drop_in import CLAUSE
from healer.condor.node_policy import canonical
from healer.model.ad import Ad
from healer.model.decisions import Move, Reason
from healer.model.findings import Finding, Kind, Party
from healer.model.history import History, Hold
from healer.model.policies import Policy, Step
from healer.model.probes import Answer
from healer.model.situation import Host, Situation

NODE = Party("startd", "n1", Ad(Name="slot1@n1", MyAddress="<n1>"))
FINDING = Finding(Kind.BLACK_HOLE, "jobs-fail", NODE, 0, "", "", ())
MOVE = Move(FINDING, Policy("p", Kind.BLACK_HOLE), Step("quarantine", 1800), NODE, NODE, "n1")


@pytest.mark.parametrize(("relapses", "hours"), [(0, 0.5), (1, 1), (3, 4), (6, 24), (2000, 24)])
def test_the_probation_doubles_with_each_relapse_up_to_a_day(relapses, hours):
    earlier = [
        Hold("quarantine", node, "i", 0, 1, "flag", 1) for node in (NODE, Party("startd", "n2"))
    ]
    situation = Situation(100, history=History(holds=tuple(earlier * relapses)))
    assert Quarantine().hold(MOVE, situation, "i", 100).until == 100 + hours * 3600


@pytest.mark.parametrize(
    ("nodes", "serving", "out", "planned", "allowed"),
    [
        (2, 2, 0, 0, True),
        (1, 1, 0, 0, False),
        (2, 1, 0, 0, False),  # the other is drained, or dead
        (100, 96, 4, 0, True),
        (100, 96, 4, 1, False),
        (100, 2, 0, 1, False),
    ],
)
def test_a_small_share_and_never_the_last_node(nodes, serving, out, planned, allowed):
    hosts = {"n1": Host((NODE,), busy=True)}
    (question,) = Quarantine().questions(FINDING, Situation(0, hosts=hosts))
    situation = Situation(
        0,
        nodes=nodes,
        serving=serving,
        quarantined=frozenset(f"other{n}" for n in range(out)),
        hosts=hosts,
        answers=((question, Answer((Ad(START=canonical(CLAUSE)),))),),
    )
    blocks = Quarantine().objections(MOVE, situation, [MOVE] * planned)
    assert {block.reason for block in blocks} == (set() if allowed else {Reason.POOL_SHARE})
