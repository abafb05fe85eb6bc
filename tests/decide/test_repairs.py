"""The ladder and the state machine of the repair cycle, on situations made by hand."""

from dataclasses import replace

import pytest

from healer.act import ACTIONS
from healer.act.quarantine.drop_in import CLAUSE
from healer.decide import ladder, repair_stages
from healer.decide.repair_stages import Seen
from healer.decide.repairs import with_repairs
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind, Party
from healer.model.history import History, Hold
from healer.model.policies import Policy, Step
from healer.model.probes import Answer, Ask
from healer.model.repairs import Repair, Stage, status_lines
from healer.model.situation import Host, Situation
from healer.model.words import DAY

NOW = 10_000_000
NODE = Party("startd", "n1", Ad(Name="slot1@n1", Machine="n1", MyAddress="<n1:1>"))
FAULT = Finding(Kind.BLACK_HOLE, "jobs-fail", NODE, 0, "", "", ())
CHECK = replace(FAULT, kind=Kind.OUT_OF_SERVICE, cause="check-scratch")
INCIDENT = History().incident_id(FAULT)
HOLD = Hold("quarantine", NODE, INCIDENT, NOW - 600, NOW + 600, "flag", id="h")
STEPS = (Step("repair", repair="light"), Step("repair", repair="heavy"), Step("notify"))
SCRIPT = Step("run", command=("reboot-it",))


def record(name="light", stage=Stage.REPAIRING, **more):
    made = Repair(name, NODE, "repair", f"startd n1 {name}", name, stage, NOW - 60, INCIDENT)
    return replace(made, **{"hold": "h", "sent": NOW - 60, "sends": 1, "timeout": 600} | more)


def decided(
    *repairs, steps=STEPS, finding=FAULT, hold=HOLD, busy=False, checks="", also=(), serving=9, **ad
):
    takes_jobs = ad.pop("takes_jobs", True)
    ad = Ad({"Machine": "n1", "MyAddress": "<n1:2>", "HealerRepairs": "Light, heavy"} | ad)
    situation = Situation(
        *(NOW, (finding,), History(holds=(hold,) if hold else (), repairs=repairs)),
        hosts={"n1": Host((NODE, Party("master", "n1", ad), *also), busy, takes_jobs=takes_jobs)},
        quarantined=frozenset(["n1"] if hold else []),
        apply=True,
        notify=True,
        nodes=100,
        serving=serving,
    )
    found = ladder.ripe(situation, [Policy("p", finding.kind, steps)], ACTIONS)
    said = {
        Ask.NODE_POLICY: Ad(START=CLAUSE),
        Ask.REPAIRS: Ad(output="", HealerChecksFailed=checks),
    }
    asked = ladder.questions(found, situation, ACTIONS)
    answers = tuple((probe, Answer((said.get(probe.ask, Ad()),))) for probe in asked)
    return ladder.decide(found, replace(situation, answers=answers), ACTIONS)


def gist(*repairs, **given):
    return [f"{each.action} {each.reason}" for each in decided(*repairs, **given)]


def test_a_node_without_repairs_is_passed_over_in_silence():
    assert gist(hold=None, HealerRepairs="") == ["notify ready"]


def test_it_closes_then_waits_then_repairs():
    assert gist(hold=None) == ["quarantine ready"]
    assert gist(busy=True) == ["repair not-empty"]
    assert gist(hold=replace(HOLD, admitted=NOW)) == ["repair not-empty"]
    assert gist() == ["repair ready"]


def test_a_repair_that_is_safe_beside_jobs_closes_nothing():
    assert gist(hold=None, busy=True, HealerRepairsBesideJobs="light") == ["repair ready"]


def test_it_escalates_and_then_tells_a_person_what_was_tried():
    light, heavy = (
        record(name, Stage.FAILED, output=f"{name} said") for name in ("light", "heavy")
    )
    assert gist(record()) == ["repair verifying"]
    assert gist(light) == ["repair tried", "repair ready"]
    *tried, notice = decided(light, heavy)
    assert [each.text.rpartition(": ")[2] for each in tried] == ["light said", "heavy said"]
    assert (notice.action, notice.reason) == ("notify", "ready")


def test_a_person_hears_of_a_node_that_is_not_empty_after_a_day():
    waiting = record(stage=Stage.EMPTYING, since=NOW - DAY - 1)
    assert gist(waiting, busy=True) == ["repair not-empty", "notify ready"]


def test_a_node_that_keeps_relapsing_is_named_and_left_alone():
    past = [
        record(stage=Stage.DONE, incident=f"i-{days}", sent=NOW - days * DAY) for days in (2, 9, 29)
    ]
    assert gist(*past, hold=None) == ["repair relapsing", "notify ready"]
    assert "n1 keeps failing" in status_lines(past, (), NOW)[0]
    assert gist(*past[:2], replace(past[2], sent=NOW - 31 * DAY)) == ["repair ready"]
    by_hand = record(stage=Stage.DONE, incident="", rollout="r-1")
    assert gist(*past, by_hand) == ["repair ready"]


def test_a_check_counts_only_if_the_nodes_own_record_shows_it():
    assert gist(finding=CHECK, hold=None) == ["repair unconfirmed"]
    assert gist(finding=CHECK, hold=None, checks="clock") == ["repair unconfirmed"]
    assert gist(finding=CHECK, hold=None, checks="scratch") == ["quarantine ready"]


def test_the_share_of_closed_nodes_does_not_hold_up_a_node_that_its_check_has_closed():
    given = {"finding": CHECK, "hold": None, "checks": "scratch", "serving": 1}
    assert gist(**given)[0] == "quarantine pool-share"
    assert gist(**given, takes_jobs=False) == ["quarantine ready"]


@pytest.mark.parametrize(
    ("reason", "given"),
    [
        ("harm", {"also": [Party("schedd", "n1")]}),
        ("not-applicable", {"also": [Party("startd", "b@n1", Ad(Name="slot1@b@n1"))]}),
        ("not-applicable", {"hold": replace(HOLD, ordered_by="ann")}),
    ],
)
def test_a_host_that_is_not_healers_to_restart(reason, given):
    assert gist(**given) == [f"repair {reason}", "notify ready"]


def test_one_of_two_startds_is_not_closed_for_a_repair_that_cannot_run():
    other = Party("startd", "b@n1", Ad(Name="slot1@b@n1"))
    assert gist(hold=None, also=[other]) == ["repair not-applicable", "notify ready"]


def test_a_node_that_is_back_late_is_tested_before_the_next_repair():
    late, hold = record(stage=Stage.NOT_BACK, startd_started=7), replace(HOLD, repair="light")
    assert gist(late, hold=hold, busy=True) == ["repair tried", "repair one-at-a-time"]


def test_a_person_hears_of_a_node_that_holds_up_a_rollout_for_a_day():
    def told(waited):
        waiting = record(stage=Stage.EMPTYING, since=NOW - waited, rollout="r-1")
        return [each.cause for each in with_repairs((), History(repairs=(waiting,)), NOW)]

    assert (told(DAY - 1), told(DAY + 1)) == ([], ["repair-failed"])


def test_two_nodes_that_have_not_come_back_stop_all_repairs():
    nodes = [Party("startd", name) for name in ("n2", "n3")]
    lost = [record(stage=Stage.NOT_BACK, node=node, identity=node.name) for node in nodes]
    assert gist(lost[0]) == ["repair ready"]
    assert gist(*lost) == ["repair host-lost", "repair host-lost", "notify ready"]


def test_a_command_never_takes_the_place_of_a_quarantine_that_was_refused():
    steps = (Step("quarantine"), SCRIPT, Step("notify"))
    expected = ["quarantine pool-share", "run not-applicable", "notify ready"]
    assert gist(steps=steps, hold=None, serving=1) == expected


def test_nor_does_a_vacate():
    steps = (Step("quarantine"), Step("vacate"), Step("notify"))
    expected = ["quarantine pool-share", "notify ready"]
    assert gist(steps=steps, hold=None, serving=1) == expected


@pytest.mark.parametrize(
    ("when_empty", "expected"), [(None, "run ready"), (True, "quarantine ready")]
)
def test_a_command_on_an_open_node(when_empty, expected):
    steps = (replace(SCRIPT, when_empty=when_empty),)
    assert gist(steps=steps, hold=None, busy=True) == [expected]


def test_a_command_may_say_that_it_need_not_wait():
    assert gist(steps=(SCRIPT,), busy=True) == ["run not-empty"]
    assert gist(steps=(replace(SCRIPT, when_empty=False),), busy=True) == ["run ready"]


def test_the_hosts_name_goes_last_or_in_its_place():
    assert decided(steps=(SCRIPT,))[0].command == "reboot-it n1"
    placed = Step("run", command=("ipmitool", "-H", "{host}-bmc", "power", "cycle"))
    assert decided(steps=(placed,))[0].command == "ipmitool -H n1-bmc power cycle"


OLD, NEW = Ad(DaemonStartTime=1), Ad(DaemonStartTime=2)


def ran(state, restarts="no", **more):
    return Ad({"run": "2", "name": "light", "state": state, "restarts": restarts} | more)


@pytest.mark.parametrize(
    ("stage", "later", "slot", "closed", "state"),
    [
        ("repairing", 0, OLD, True, ran("running")),
        ("testing", 0, OLD, True, ran("done")),
        ("failed", 0, OLD, True, ran("failed")),
        ("failed", 0, OLD, True, ran("nothing")),
        ("emptying", 0, OLD, True, ran("refused")),
        ("emptying", 0, OLD, True, ran("done", run="1")),  # the command never arrived
        ("repairing", 0, OLD, True, ran("done", "yes")),
        ("failed", 600, OLD, True, ran("done", "yes")),  # it never went down
        ("repairing", 0, Ad(), False, Ad()),
        ("not-back", 600, Ad(), False, Ad()),
        ("repairing", 0, NEW, False, ran("done", "yes")),
        ("testing", 0, NEW, True, ran("running", "yes")),  # the reboot cut its record short
        ("testing", 0, NEW, True, ran("done", run="1")),  # its disk had no room for one
    ],
)
def test_what_follows_a_repair_that_was_sent(stage, later, slot, closed, state):
    seen = Seen(NOW + later, HOLD, slot, closed, state)
    assert repair_stages.advanced(record(last_run="1", startd_started=1), seen).stage == stage


@pytest.mark.parametrize(
    ("stage", "failed", "unknown", "checked"),
    [
        ("done", "", "", 5),
        ("done", "clock", "", 5),  # it failed before, and is not this repair's business
        ("testing", "scratch", "", 5),
        ("failed", "scratch", "", 90),
        ("failed", "", "scratch", 90),
        ("failed", "gpu", "", 90),
    ],
)
def test_the_check_that_failed_is_the_test(stage, failed, unknown, checked):
    testing = record(stage=Stage.TESTING, ended=NOW, wait=300)
    testing = replace(testing, checks=("scratch",), failed_before=("scratch", "clock"))
    state = Ad(
        HealerChecksFailed=failed, HealerChecksUnknown=unknown, HealerChecksTime=str(NOW + checked)
    )
    assert (
        repair_stages.advanced(testing, Seen(NOW + checked, HOLD, NEW, True, state)).stage == stage
    )


@pytest.mark.parametrize(
    ("rollout", "stage", "text"),
    [("", "done", "its checks pass, except gpu"), ("r-1", "failed", "the check gpu does not pass")],
)
def test_a_check_that_failed_before_is_not_said_to_pass(rollout, stage, text):
    testing = record(stage=Stage.TESTING, ended=NOW, failed_before=("gpu",), rollout=rollout)
    state = Ad(HealerChecksFailed="gpu", HealerChecksTime=str(NOW + 90))
    after = repair_stages.advanced(testing, Seen(NOW + 90, HOLD, NEW, True, state))
    assert (after.stage, after.text) == (stage, text)
