"""The harm guard of the test job."""

import pytest

from healer.model.ad import Ad
from healer.model.history import Hold
from healer.model.probes import Ask
from healer.model.situation import Limits
from tests.core.test_guards import NODE, NOW, SCHEDD, decide, past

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
