import pytest

from healer.model.ad import Ad
from healer.observe.leader import doubts, election, judge

NOW = 1_800_000_000
KNOBS = Ad(HAD_LIST="cm1:9618, cm2:9618", MASTER_NEGOTIATOR_CONTROLLER="HAD")
ALIVE = Ad(NEGOTIATOR="Alive", NEGOTIATOR_Addr="<cm1>")


def negotiator(machine, started=3600, heard=10, **more):
    times = {"DaemonStartTime": NOW - started, "LastHeardFrom": NOW - heard}
    return Ad(Machine=machine, MyAddress=f"<{machine}>", **times, **more)


def test_without_condor_had_nobody_is_asked():
    assert doubts(Ad(), "cm1", [], NOW, timeout=0) == ()


def test_an_election_follows_the_timeout_and_the_members():
    assert election(KNOBS) == 84
    assert election(Ad(HAD_LIST="a b,c", HAD_CONNECTION_TIMEOUT="2")) == 52


@pytest.mark.parametrize(
    "ads",
    [
        [negotiator("cm1")],
        [negotiator("cm1"), negotiator("cm2", heard=700)],
        [negotiator("cm1"), negotiator("cm1", Name="second@cm1")],
        [negotiator("cm1", heard=800)],
    ],
    ids=["alone", "a dead rival's ad", "two on this host", "a long cycle"],
)
def test_leads(ads):
    assert judge(KNOBS, "cm1", ALIVE, ads, NOW) is None
    assert judge(KNOBS, "an-alias", ALIVE, ads, NOW) is None


@pytest.mark.parametrize(
    ("daemons", "ads"),
    [
        (Ad(), [negotiator("cm1")]),
        (Ad(NEGOTIATOR="Hold"), [negotiator("cm1")]),
        (Ad(NEGOTIATOR="Startup"), [negotiator("cm1")]),
        (ALIVE, []),
        (ALIVE, [negotiator("cm2")]),
        (ALIVE, [negotiator("cm1", started=80)]),
        (ALIVE, [negotiator("cm1"), negotiator("cm2", heard=590)]),
    ],
    ids=["no master", "passive", "starting", "no ad", "only a rival", "just elected", "a rival"],
)
def test_stands_by(daemons, ads):
    assert judge(KNOBS, "cm1", daemons, ads, NOW)


def test_two_running_negotiators_never_both_lead_on_the_same_ads():
    for first in range(0, 900, 45):
        for second in range(0, 900, 45):
            ads = [negotiator("cm1", heard=first), negotiator("cm2", heard=second)]
            alive = Ad(NEGOTIATOR="Alive", NEGOTIATOR_Addr="<elsewhere>")
            assert judge(KNOBS, "cm1", alive, ads, NOW) or judge(KNOBS, "cm2", alive, ads, NOW)
