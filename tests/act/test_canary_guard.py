"""The harm guard of the test job."""

from dataclasses import replace

import pytest

from healer.act import ACTIONS
from healer.model.ad import Ad
from healer.model.decisions import Block
from healer.model.findings import Finding, Kind
from healer.model.history import Attempt, History, Hold
from healer.model.probes import Ask
from healer.model.scope import Scope, Victim
from healer.model.situation import Host, Limits, Situation
from tests.decide.test_guards import NODE, NOW, SCHEDD, decide, past

CLOSED = Hold("quarantine", NODE, "", NOW - 60, NOW + 60, "flag", admits="healer@pool")
WHOLE_NODE = Ad(SUSPEND="Crowded", CROWDED='slot9_State =?= "Claimed"')


@pytest.mark.parametrize(
    ("policy", "busy", "reason"),
    [
        (Ad(PREEMPT="KeyboardIdle < 60", START='slot2_State != "Claimed"'), True, "ready"),
        (Ad(PREEMPT='Owner == "slot1_x"'), True, "ready"),
        (WHOLE_NODE, True, "harm"),
        (WHOLE_NODE, False, "ready"),
        (Ad(SLOT_TYPE_2_PREEMPT='size(ResourceConflict ?: "") > 0'), True, "harm"),
        (Ad(SUSPEND='eval(strcat("slot", Twin, "_State")) == "Claimed"'), True, "harm"),
        (Ad(), True, "no-recheck"),
    ],
)
def test_a_busy_node_is_tested_only_if_no_job_there_can_feel_it(policy, busy, reason):
    given = {"limits": Limits(canary_schedd="ap"), "canary_schedd": SCHEDD} | past(holds=(CLOSED,))
    answers = {Ask.QUEUE_RIGHTS: [Ad(User="healer@pool")], Ask.NODE_POLICY: [policy]}
    assert decide("canary", answers=answers, host={"busy": busy}, **given).reason == reason


@pytest.mark.parametrize(
    ("scope", "passed", "failed_since", "reason"),
    [
        (Scope(users=("ann@ap",), nodes=("n1",)), None, 0, "ready"),
        (Scope(users=("ann@ap",), nodes=("n1",)), True, 1, "not-applicable"),
        (Scope(users=("ann@ap",), nodes=("n1",)), True, 9, "ready"),
        (Scope(nodes=("n1",)), None, 0, "not-applicable"),
    ],
)
def test_an_open_node_is_tested_while_that_can_show_something(scope, passed, failed_since, reason):
    victim = Victim("ap", "1.0", 1, "ann@ap", "n1", NOW - 10, NOW - 9)
    victims = (replace(victim, started=NOW - 900), *[victim] * failed_since)
    finding = Finding(Kind.BAD_MATCH, "", NODE, 0, "", "", (), scope=scope, victims=victims)
    earlier = Attempt("a", NOW - 100, "i", "p", "canary", NODE, "startd n1", 45, passed=passed)
    hosts, history = {"n1": Host((NODE,))}, History(attempts=(earlier,))
    situation = Situation(NOW, history=history, canary_schedd=SCHEDD, hosts=hosts)
    aim = ACTIONS["canary"].aim(finding, NODE, situation)
    assert (aim.reason if isinstance(aim, Block) else "ready") == reason
