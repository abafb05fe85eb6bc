"""What holds the test job and the release of held jobs back."""

import pytest

from healer.model.ad import Ad
from healer.model.findings import Kind, Party
from healer.model.history import Hold, Pause, Progress
from healer.model.probes import Ask
from healer.model.situation import Limits
from tests.decide.test_guards import NODE, NOW, SCHEDD, attempt, decide, past

HEALER = Ad(User="healer@pool")
CLOSED = Hold("quarantine", NODE, "", NOW - 60, NOW + 60, "flag", admits="healer@pool")


@pytest.mark.parametrize(
    ("account", "history", "reason"),
    [
        (HEALER, {}, "ready"),
        (Ad(), {}, "no-recheck"),
        (Ad(Lacks="a token"), {}, "not-authorized"),
        (Ad(HEALER, Canaries=["n1"]), {}, "one-at-a-time"),
        (Ad(HEALER, Canaries=list("abcdefghij")), {}, "one-at-a-time"),
        (HEALER, {"pause": Pause("me", "")}, "paused"),
        (HEALER, {"holds": ()}, "not-applicable"),
    ],
)
def test_a_test_job(account, history, reason):
    given = {"limits": Limits(canary_schedd="ap"), "canary_schedd": SCHEDD}
    given |= past(**{"holds": (CLOSED,)} | history)
    assert decide("canary", answers={Ask.QUEUE_RIGHTS: [account]}, **given).reason == reason


@pytest.mark.parametrize(
    ("cause", "fenced", "account", "given", "reason"),
    [
        ("never-ran", True, HEALER, {}, "ready"),
        ("never-ran", True, HEALER, {"apply": False}, "dry-run"),
        ("never-ran", True, Ad(), {}, "no-recheck"),
        ("never-ran", True, Ad(HEALER, Lacks="a right"), {}, "not-authorized"),
        ("never-ran", False, HEALER, {}, "needs-approval"),
        ("had-run", True, HEALER, {}, "harm"),
    ],
)
def test_a_release(cause, fenced, account, given, reason):
    held = {"HealerVictims": ["7.0/1"], "HealerHoldCodes": ["6"], "HealerFaultIsHarmless": fenced}
    schedd, answers = Party("schedd", "ap", Ad(SCHEDD.ad, **held)), {Ask.QUEUE_RIGHTS: [account]}
    about = {"kind": Kind.JOBS_HELD, "cause": cause, "answers": answers}
    assert decide("release-jobs", schedd, **about, **given).reason == reason


@pytest.mark.parametrize(
    ("progress", "reason"), [(Progress.WORKED, "ready"), (Progress.FAILED, "cooldown")]
)
def test_a_node_that_was_let_back_early_is_closed_again_at_once(progress, reason):
    earlier = attempt("quarantine", NODE, 400, progress=progress)
    assert decide("quarantine", **past(earlier)).reason == reason
