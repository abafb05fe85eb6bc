"""Thresholds, ladders, verification and the guards, over time."""

import fcntl
import json

import pytest

from healer.act import ACTIONS
from healer.condor import commands
from healer.condor.workers import CallError
from healer.cycle import Mode
from healer.decide import ladder
from healer.lookout import Lookout
from healer.model.ad import Ad
from healer.model.findings import Finding, Kind, Party
from healer.model.history import Attempt, History, Incident, Progress
from healer.model.policies import Policy, Step
from healer.model.probes import Failure
from healer.model.situation import Host, Situation
from healer.present.json import render
from healer.store.state import Store


def said(report):
    return sorted({(d.action, d.outcome, d.reason) for d in report.decisions})


@pytest.mark.parametrize(
    ("state", "threshold", "policy"),
    [
        ("backlog", 900, "schedd-backlog"),
        ("", 1800, "claimed-idle"),
    ],
)
def test_a_state_is_a_finding_only_after_its_for(clock, fake, state, threshold, policy):
    fake.backlog = state == "backlog"
    fake.claim(orphan=False)
    clock.tick(threshold - 20)
    assert fake.run(Mode.REPORT).findings == ()
    clock.tick(40)
    assert {decision.policy for decision in fake.run(Mode.REPORT).decisions} == {policy}


def test_a_proven_orphan_is_a_finding_at_once(clock, fake):
    fake.claim(orphan=True)
    clock.tick(40)
    assert {decision.policy for decision in fake.run(Mode.REPORT).decisions} == {"orphaned-claim"}


def test_each_slot_has_its_own_age(clock, fake):
    old, _ = fake.claim(idle=2000), fake.claim(idle=200)
    (finding,) = fake.run().findings
    assert [slot.name for slot in finding.affected] == [old]
    assert [sent["target"] for sent in fake.wire()] == [old]


def test_healed_needs_the_good_state_to_last_another_wait(clock, fake):
    fake.claim(idle=100, orphan=True)
    fake.run()
    clock.tick(100)
    fake.run()
    assert fake.events() == ["detected", "intent", "sent"]
    clock.tick(60)
    fake.run()
    assert fake.events()[-1] == "healed"
    assert fake.notices() == ["opened", "healed"]


def test_a_step_that_does_not_help_is_followed_by_one_notice(clock, fake):
    fake.deaf = True
    fake.claim(idle=100, orphan=True)
    fake.run()
    clock.tick(60)
    assert said(fake.run()) == [("release-claim", "none", "verifying")]
    for _ in range(3):
        clock.tick(86400)
        fake.run()
    assert fake.events() == ["detected", "intent", "sent", "escalated"]
    fake.claims.clear()
    fake.run()
    assert fake.notices() == ["opened", "escalated", "cleared"]


def test_orphans_stop_at_the_first_that_is_not_seen_to_go(clock, fake):
    fake.deaf = True
    for _ in range(5):
        fake.claim(idle=100, orphan=True)
    assert ("release-claim", "blocked", "batch") in said(fake.run())
    assert len(fake.wire()) == 1


def test_orphans_go_in_growing_batches_past_the_pool_budget(clock, fake):
    fake.settings = {"max_per_hour": 0}
    for number in range(30):
        fake.claim(f"node{number % 7}", idle=100, orphan=True)
    fake.run()
    assert sorted({len(sent["intents"]) for sent in fake.wire()}) == [1, 5, 21, 30]


def test_cooldown_and_attempts_outlive_incidents(clock, fake):
    fake.deaf = True
    name = fake.claim(idle=2000)
    claim = fake.claims[name]

    def recur(after):
        del fake.claims[name]
        clock.tick(130)
        fake.run()
        fake.claims[name] = claim
        clock.tick(after)
        return said(fake.run())

    fake.run()
    assert recur(0) == [("release-claim", "blocked", "cooldown")]
    assert recur(900) == recur(900) == [("release-claim", "acted", "sent")]
    assert recur(900) == [("notify", "acted", "sent"), ("release-claim", "blocked", "max-attempts")]
    assert recur(86400) == [("release-claim", "acted", "sent")]


def test_missing_evidence_opens_closes_and_sends_nothing(clock, fake):
    fake.claim(idle=100, orphan=True)
    fake.down = {"schedd:ap"}
    assert fake.run().findings == ()
    fake.down = set()
    fake.run(Mode.DRY_RUN)
    for source in ("schedd:ap", "collector"):
        fake.down = {source}
        clock.tick(3600)
        fake.run()
    assert fake.events() == ["detected", "would-act"]


def test_a_pass_that_cannot_read_the_collector_keeps_the_detectors_memory(clock, fake):
    fake.claim(idle=100)
    fake.run()
    remembered = Store(fake.state, writable=False).value("memory")
    fake.down = {"collector"}
    clock.tick(60)
    fake.run()
    assert Store(fake.state, writable=False).value("memory") == remembered != {}


def test_a_dry_run_is_no_attempt_and_no_cure(clock, fake):
    fake.claim(idle=100, orphan=True)
    for _ in range(3):
        fake.run(Mode.DRY_RUN, service=Lookout())
        clock.tick(600)
    fake.claims.clear()
    fake.run(Mode.DRY_RUN, service=Lookout())
    assert fake.events() == ["detected", "would-act", "cleared"]
    assert fake.notices() == ["opened", "cleared"]


@pytest.mark.parametrize(
    ("policy", "ad", "reason"),
    [
        ("", {"HealerOptOut": True}, "opted-out"),
        ("", {"HealerOptOut": "TRUE"}, "opted-out"),
        ("unless = 'TotalGPUs > 0'", {"TotalGPUs": 1}, "unless"),
        ("unless = 'TotalGPUs > 0'", {}, "unless"),
        ("unless = 'Name > 0'", {}, "unless"),
        ("unless = '(TotalGPUs ?: 0) > 0'", {}, "sent"),
        ("mode = 'dry-run'", {}, "dry-run"),
        ("enabled = false", {}, "disabled"),
        ("max_per_hour = 0", {}, "policy-budget"),
        ("steps = [{action = 'release-claim', approve = true}]", {}, "needs-approval"),
        ("steps = [{action = 'vacate'}]", {}, "harm"),
        ("steps = [{action = 'vacate'}]\nmax_lost_work = '1m'", {}, "sent"),
        ("steps = [{action = 'quarantine'}]", {}, "pool-share"),
        (
            "max_per_hour = 0\nsteps = [{action = 'release-claim'}, {action = 'vacate'}]",
            {},
            "policy-budget",
        ),
    ],
)
def test_guards(clock, fake, policy, ad, reason):
    fake.policies(f"[orphaned-claim]\n{policy}")
    fake.claim(idle=4000, orphan=True, **ad)
    assert [d.reason for d in fake.run().decisions if d.action != "notify"] == [reason]
    assert len(fake.wire()) == (reason == "sent")


def test_only_armed_policies_act(clock, fake):
    fake.settings = {"armed": ("claimed-idle",)}
    fake.claim(idle=4000, orphan=True)
    unknown = fake.claim(idle=2000)
    fake.run()
    assert [sent["target"] for sent in fake.wire()] == [unknown]


def test_the_most_particular_policy_is_chosen(clock, fake):
    fake.policies(
        "[gpu]\nkind = 'claimed-idle'\nwhere = 'GPUs > 0'\nfor = 0\n"
        "[off]\nkind = 'claimed-idle'\nwhere = 'true'\nenabled = false\n"
    )
    gpu, plain = fake.claim(idle=100, orphan=True, GPUs=1), fake.claim(idle=100, orphan=True)
    chosen = {d.move.chosen_for.name: d.policy for d in fake.run(Mode.REPORT).decisions}
    assert chosen == {gpu: "gpu", plain: "orphaned-claim"}


def test_pause_and_silences_end(clock, fake):
    fake.claim(idle=100, orphan=True)
    fake.person("pause", "--for", "10m")
    fake.person("silence", "--host", "NODE*", "--for", "20m", "--reason", "work")
    fake.person("silence", "--schedd", "ap", "--for", "30m", "--reason", "work")
    fake.person("silence", "--policy", "orphaned-claim", "--for", "40m", "--reason", "work")
    clock.tick(300)
    for reason in ("paused", "silenced", "silenced", "silenced", "sent"):
        assert {decision.reason for decision in fake.run().decisions} == {reason}
        clock.tick(600)
    assert fake.notices() == []
    assert fake.events()[:4] == ["pause", "silence", "silence", "silence"]


def test_an_approval_is_for_the_targets_shown_and_expires(clock, fake):
    fake.policies("[orphaned-claim]\nsteps = [{action = 'release-claim', approve = true}]")
    shown = fake.claim(idle=100, orphan=True)
    report = fake.run()
    incident = report.incident(report.findings[0])
    assert f"healer approve {incident}" in fake.person("status")
    fake.person("approve", incident, "--for", "5m")
    clock.tick(400)
    fake.run()
    assert fake.wire() == []
    fake.person("approve", incident)
    fake.claim(idle=500, orphan=True)
    fake.run()
    assert [sent["target"] for sent in fake.wire()] == [shown]
    story = fake.person("explain", incident, "--all")
    assert "storm passed, harm passed, approval blocked, recheck not asked" in story
    assert f"run `healer approve {incident}" in story


def test_replay_repeats_the_record_and_shows_a_changed_threshold(clock, fake):
    fake.claim(idle=100)
    for _ in range(5):
        fake.run(Mode.DRY_RUN)
        clock.tick(600)
    assert "5 passes" in fake.person("replay")
    assert "no difference" in fake.person("replay")
    fake.policies("[claimed-idle]\nfor = '10m'\nunless = 'Rack =?= 7'")
    output = fake.person("replay")
    assert "2 would have been decided differently" in output
    assert "Decided now, and not then\n  2030-01-01T00:10" in output
    assert "Rack: not recorded" in output


@pytest.mark.parametrize(("after", "kinds"), [(100, []), (200, [Kind.AUTH_DENIED])])
def test_the_symptom_of_a_cured_cause_gets_the_steps_wait_to_fade(after, kinds):
    node = Party("startd", "node1")
    symptom = Finding(Kind.AUTH_DENIED, "unknown", node, 0, "", "", ())
    cause = Finding(Kind.MATCH_CYCLING, "denied", node, 0, "", "", (), symptoms=(symptom,))
    attempt = Attempt("a", 1000, "i-1", "match-cycling", "reconfig", node, "", wait=180)
    history = History({cause.key: Incident("i-1", cause, 900)}, (attempt,))
    found = ladder.ripe(Situation(1000 + after, (symptom,), history), [], ACTIONS)
    assert [case.finding.kind for case in found] == kinds


def test_a_step_aimed_at_a_daemon_is_decided_and_audited_once(clock, fake):
    fake.backlog = True
    for _ in range(3):
        fake.claim(idle=1000)
    assert len(fake.run().decisions) == 2
    assert fake.events() == ["detected", "escalated", "blocked"]


def test_startds_that_do_not_answer_cost_one_look_together(clock, fake, monkeypatch):
    for node in ("hung1", "hung2", "hung3", "well"):
        last = fake.claim(node, idle=100, orphan=True)

    def authorized(address):
        if "hung" in address:
            clock.tick(40)  # together, past the pass's deadline
            raise CallError(Failure.TIMEOUT, "no answer")

    monkeypatch.setattr(commands, "authorized", authorized)
    fake.run()
    assert [sent["target"] for sent in fake.wire()] == [last]


def wait_for_commands(fake):
    for status in fake.state.glob("runs/*.status"):
        with status.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH)


def test_each_of_two_commands_has_its_turn(clock, fake):
    files = [fake.folder / name for name in ("first", "second")]
    steps = ", ".join(
        f'{{ action = "run", command = ["sh", "-c", "touch {file}"] }}' for file in files
    )
    fake.policies(f"[orphaned-claim]\nsteps = [{steps}]")
    fake.claim(idle=100, orphan=True)
    fake.run()
    wait_for_commands(fake)
    assert [file.exists() for file in files] == [True, False]
    clock.tick(400)
    fake.run()
    wait_for_commands(fake)
    assert files[1].exists()


def test_a_fast_vacate_follows_a_graceful_one(clock, fake):
    fake.deaf = True
    steps = '{ action = "vacate" }, { action = "vacate", fast = true }'
    fake.policies(f'[claimed-idle]\nmax_lost_work = "1m"\nsteps = [{steps}]')
    fake.claim(idle=2000)
    for sent in (1, 2, 2):
        fake.run()
        assert len(fake.wire("vacate")) == sent
        clock.tick(1000)


def test_one_silenced_host_keeps_nobody_from_hearing_of_the_others(clock, fake):
    fake.backlog = True
    fake.claim("node1", idle=2000), fake.claim("node2", idle=1000)
    fake.person("silence", "--host", "node1", "--reason", "repairs")
    fake.run()
    assert fake.notices() == ["opened", "escalated"]


def test_incidents_that_share_a_negotiator_restart_it_once():
    negotiator = Party("negotiator", "cm", Ad(Machine="cm", MyAddress="<cm>", LastHeardFrom=1))
    waiting = [
        Finding(Kind.IDLE_WITH_MATCHES, "no-negotiation", Party("schedd", name), 0, "", "", ())
        for name in ("ap1", "ap2")
    ]
    history = History(
        {f.key: Incident(f.subject.name, f, 900) for f in waiting},
        (
            Attempt(
                "a", 1000, "ap1", "p", "restart", negotiator, "negotiator cm", 300, Progress.SENT
            ),
        ),
    )
    hosts = {"cm": Host((Party("master", "cm", Ad(MyAddress="<master>")),))}
    situation = Situation(5000, tuple(waiting), history, negotiators=(negotiator,), hosts=hosts)
    policy = Policy("p", Kind.IDLE_WITH_MATCHES, (Step("restart"),))
    decisions = ladder.decide(ladder.ripe(situation, [policy], ACTIONS), situation, ACTIONS)
    assert [decision.reason for decision in decisions] == ["tried", "tried"]


def test_text_like_a_cut_off_claim_id_leaves_the_json_whole(clock, fake):
    name = fake.claim('node#1#2#[Encryption="YES";secret', idle=100, orphan=True)
    (finding,) = json.loads(render(fake.run(Mode.DRY_RUN)))["findings"]
    assert finding["affected"][0]["name"] == name.partition("[")[0] + "..."
    assert fake.events() == ["detected", "would-act"]


def test_a_misspelt_audit_filter_is_not_an_empty_record(clock, fake):
    fake.claim(idle=100, orphan=True)
    fake.run(Mode.DRY_RUN)
    assert "release-claim" in fake.person("audit", "--event", "Would_Act")
    with pytest.raises(AssertionError, match="Did you mean `healed`"):
        fake.person("audit", "--event", "heald")


def test_a_pause_says_when_no_healer_uses_its_folder(clock, fake):
    assert "no healer has run" in fake.person("pause")
    fake.run()
    assert "no healer has run" not in fake.person("pause")


def test_an_incident_stays_until_its_hosts_could_report_to_a_restarted_collector(clock, fake):
    name = fake.claim(idle=100, orphan=True)
    fake.run(Mode.DRY_RUN)
    del fake.claims[name]
    for age, last in ((60, "would-act"), (400, "cleared")):
        clock.tick(age + 10)
        fake.collector_age = age
        fake.run(Mode.DRY_RUN)
        assert fake.events()[-1] == last


@pytest.mark.parametrize(("refusals", "last"), [(1, "sent"), (2, "escalated")])
def test_a_person_is_told_of_a_refusal_only_if_it_recurs(clock, fake, monkeypatch, refusals, last):
    answers = iter([False] * refusals)

    def authorized(address):
        if not next(answers, True):
            raise CallError(Failure.DENIED, "no")

    monkeypatch.setattr(commands, "authorized", authorized)
    fake.claim(idle=100, orphan=True)
    fake.run()
    fake.run()
    assert fake.events()[1] == "failed"
    assert fake.events()[-1] == last
