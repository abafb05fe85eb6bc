"""Each reason that a guard can give, on a situation that has just that against the move."""

from dataclasses import replace

import pytest

from healer.act import ACTIONS
from healer.act.quarantine.drop_in import CLAUSE
from healer.condor.node_policy import canonical
from healer.decide import ladder
from healer.model.ad import FOREIGN, Ad
from healer.model.decisions import LIFTABLE, Reason
from healer.model.findings import Finding, Kind, Note, Party
from healer.model.history import (
    Approval,
    Attempt,
    History,
    Hold,
    Incident,
    Pause,
    Progress,
    Silence,
)
from healer.model.policies import Policy, Step
from healer.model.probes import Answer, Ask, Failure
from healer.model.situation import Host, Limits, Situation

NOW = 1_000_000
HONOURING = Ad(START=canonical(CLAUSE))


def daemon(kind, machine, **more):
    name = f"slot1@{machine}" if kind == "startd" else machine
    address = f"<{machine}:9618?sock={kind}>"
    return Party(kind, machine, Ad(Name=name, Machine=machine, MyAddress=address, **more))


def attempt(action, party, ago, **more):
    identity = f"{party.type} {party.name}"
    made = Attempt("a", NOW - ago, "i-old", "p", action, party, identity, 300, Progress.UNPROVEN)
    return replace(made, **{"back": True} | more)


NODE, OTHER = daemon("startd", "n1"), daemon("startd", "n2")
SCHEDD, NEGOTIATOR = daemon("schedd", "ap"), daemon("negotiator", "cm", LastHeardFrom=NOW)


def decide(
    action, subject=NODE, *, also=(), kind=Kind.BAD_ADDRESS, cause="", host=None, answers=None,
    policy=None, approve=False, lifts=(), **parts,
):  # fmt: skip
    """The decision about the last subject, of a policy with this one step."""
    findings = tuple(Finding(kind, cause, each, 0, "", "", ()) for each in (*also, subject))
    daemons = (*also, subject, NEGOTIATOR)
    hosts = {d.machine: Host((d, daemon("master", d.machine)), **host or {}) for d in daemons}
    parts = {"nodes": 100, "serving": 100, "apply": True, "negotiators": (NEGOTIATOR,)} | parts
    situation = Situation(NOW, findings, hosts=hosts, **parts)
    policies = [Policy("p", kind, (Step(action, approve=approve),), **policy or {})]
    found = ladder.ripe(situation, policies, ACTIONS)
    said = {Ask.NODE_POLICY: [HONOURING], Ask.DRIFT: [Ad(Knobs=["ALLOW_WRITE"])]} | (answers or {})
    asked = [
        (probe, said.get(probe.ask, [])) for probe in ladder.questions(found, situation, ACTIONS)
    ]
    given = tuple((p, a if isinstance(a, Answer) else Answer(tuple(a))) for p, a in asked)
    situation = replace(situation, answers=given)
    decision = ladder.decide(found, situation, ACTIONS)[-1]
    if not lifts:
        return decision
    incident = situation.history.incident_id(findings[-1])
    approval = Approval("x", incident, action, decision.move.identity, NOW + 1, "me", tuple(lifts))
    approved = replace(situation, history=replace(situation.history, approvals=(approval,)))
    return ladder.decide(found, approved, ACTIONS)[-1]


def past(*attempts, **more):
    return {"history": History(attempts=attempts, **more)}


def local(**drift):
    return {"host": {"local": True}, "answers": {Ask.DRIFT: [Ad(drift)]}}


def master_says(**states):
    return {"answers": {Ask.DAEMONS: [Ad(MASTER="Alive", MASTER_PID=1, **states)]}}


NO_ANSWER = Answer(failure=Failure.TIMEOUT)
DEAD = {"subject": Party("negotiator", "cm", Ad(Machine="cm")), "kind": Kind.DAEMON_DOWN}
A_LOCAL_JOB = {Ask.JOBS: [Ad(ClusterId=3, JobUniverse=12)]}
LIFTED_BY_HAND = Hold("quarantine", NODE, "i", 0, 1, "flag", NOW - 1, by_person=True)
BUSY_SLOT = Party("slot", "slot1@n1", Ad(NODE.ad, PublicClaimId="c", Activity="Busy", JobStart=1))

CASES = [
    ("stale-evidence", "reconfig", {"unread": frozenset({"collector"})}),
    ("stale-evidence", "reconfig", {"doubts": (Note("collector-refilling", NODE, ""),)}),
    ("standby", "reconfig", {"doubts": (Note("standby", NODE, ""),)}),
    ("paused", "reconfig", past(pause=Pause("me", ""))),
    ("silenced", "reconfig", past(silences=(Silence("s", "host", "n*", NOW + 1, "", "me"),))),
    ("foreign", "quarantine", {"subject": daemon("startd", "n1", **{FOREIGN: True})}),
    ("opted-out", "reconfig", {"subject": daemon("startd", "n1", HealerOptOut=True)}),
    ("unless", "reconfig", {"policy": {"unless": "Rack == 7"}}),
    ("max-attempts", "reconfig", past(*[attempt("reconfig", NODE, 5000)] * 3)),
    ("cooldown", "reconfig", past(attempt("reconfig", NODE, 500))),
    ("policy-budget", "reconfig", {"policy": {"max_per_hour": 0}}),
    ("pool-budget", "reconfig", {"limits": Limits(max_per_hour=0)}),
    ("pool-budget", "reconfig", past(budgets_lost=NOW - 5)),
    ("storm", "reconfig", {"limits": Limits(storm_floor=0, storm_share=0)}),
    ("needs-approval", "reconfig", {"approve": True}),
    ("harm", "vacate", {"subject": BUSY_SLOT, "policy": {"max_lost_work": 600}}),
    # reconfig
    ("config-broken", "reconfig", local(Broken="line 3")),
    ("config-settling", "reconfig", local(Knobs=["ALLOW_WRITE"], Changed=NOW - 5)),
    ("needs-approval", "reconfig", local(Knobs=["ALLOW_WRITE"], Changed=NOW + 9999)),
    ("needs-approval", "reconfig", local(Knobs=["PREEMPT"])),
    ("needs-approval", "reconfig", {"host": {"busy": True}}),
    ("one-at-a-time", "reconfig", {"also": [OTHER]}),
    ("one-at-a-time", "reconfig", past(attempt("reconfig", OTHER, 100, back=False))),
    ("host-lost", "reconfig", past(attempt("reconfig", OTHER, 1000, back=False))),
    # quarantine
    ("in-force", "quarantine", {"quarantined": frozenset({"n1"})}),
    ("cooldown", "quarantine", past(holds=(LIFTED_BY_HAND,))),
    ("pool-share", "quarantine", {"limits": Limits(quarantine_share=0)}),
    ("pool-share", "quarantine", {"serving": 1}),
    (
        "pool-share",
        "quarantine",
        {"jobs_wait": True, "answers": {Ask.SOLE_OFFER: [Ad(Elsewhere=[])]}},
    ),
    (
        "pool-share",
        "quarantine",
        {"jobs_wait": True, "also": [OTHER], "answers": {Ask.SOLE_OFFER: [Ad(Elsewhere=["n2"])]}},
    ),
    ("no-recheck", "quarantine", {"jobs_wait": True, "answers": {Ask.SOLE_OFFER: NO_ANSWER}}),
    ("no-recheck", "quarantine", {"answers": {Ask.NODE_POLICY: NO_ANSWER}}),
    (
        "no-drop-in",
        "quarantine",
        {"host": {"busy": True}, "answers": {Ask.NODE_POLICY: [Ad(START="true")]}},
    ),
    # restart
    ("needs-approval", "restart", {"subject": SCHEDD}),
    (
        "harm",
        "restart",
        {"subject": SCHEDD, "approve": True, "answers": A_LOCAL_JOB, "lifts": ["needs-approval"]},
    ),
    (
        "harm",
        "restart",
        {"subject": SCHEDD, "answers": {Ask.JOBS: NO_ANSWER}, "lifts": ["needs-approval"]},
    ),
    ("harm", "restart", {"answers": {Ask.SLOTS: [Ad(JobId="3.0")]}, "lifts": ["needs-approval"]}),
    ("config-broken", "restart", {"subject": NEGOTIATOR, **local(Broken="line 3")}),
    ("needs-approval", "restart", {"subject": NEGOTIATOR, **local(Knobs=["PREEMPTION_RANK"])}),
    ("switched-off", "restart", DEAD | master_says(NEGOTIATOR="Hold")),
    ("switched-off", "restart", DEAD | master_says(COLLECTOR="Alive")),
    (
        "switched-off",
        "restart",
        {"subject": NEGOTIATOR} | master_says(NEGOTIATOR="Shutdown,Peaceful"),
    ),
    ("needs-approval", "restart", DEAD | master_says(NEGOTIATOR="Dead", COLLECTOR_PID=0)),
    ("needs-approval", "restart", DEAD | {"answers": {Ask.DAEMONS: NO_ANSWER}}),
]


@pytest.mark.parametrize(("reason", "action", "given"), CASES)
def test_a_guard_gives_its_reason(reason, action, given):
    decision = decide(action, **given)
    assert [block.reason for block in decision.objections] == [reason]
    assert decision.reason == reason


@pytest.mark.parametrize(("reason", "action", "given"), CASES)
def test_an_approval_lifts_it_only_if_it_was_shown_and_may_be_lifted(reason, action, given):
    (block,) = decide(action, **given).objections
    before = given.get("lifts", [])
    others = [each.value for each in Reason if each != reason]
    assert decide(action, **given | {"lifts": [*before, *others]}).reason == reason
    lifted = decide(action, **given | {"lifts": [*before, *block.terms]})
    assert lifted.reason == ("ready" if reason in LIFTABLE else reason)


def test_every_reason_that_a_guard_can_give_has_a_case():
    names = [reason.value for reason in Reason]
    of_repairs = {"not-empty", "relapsing", "unconfirmed"}  # in tests/decide/test_repairs.py
    of_guards = names[names.index("stale-evidence") : names.index("changed")]
    assert not set(of_guards) - of_repairs - {reason for reason, _, _ in CASES}


@pytest.mark.parametrize(
    ("action", "given"),
    [
        ("reconfig", {}),
        ("reconfig", local(Knobs=["ALLOW_WRITE"])),
        ("reconfig", past(attempt("reconfig", OTHER, 100))),
        ("quarantine", {"host": {"busy": True}}),
        ("quarantine", {"jobs_wait": True, "answers": {Ask.SOLE_OFFER: [Ad(Elsewhere=["n2"])]}}),
        ("restart", {"subject": NEGOTIATOR, **local(Knobs=["NEGOTIATOR_INTERVAL"])}),
        ("restart", DEAD | master_says(NEGOTIATOR="Dead", COLLECTOR_PID=7)),
        ("restart", {"subject": SCHEDD, "kind": Kind.IDLE_WITH_MATCHES, "cause": "no-negotiation"}),
    ],
)
def test_what_no_guard_objects_to(action, given):
    assert decide(action, **given).reason == "ready"


@pytest.mark.parametrize(
    "given",
    [
        {"subject": SCHEDD, "kind": Kind.IDLE_WITH_MATCHES, "cause": "unknown"},
        {"subject": NEGOTIATOR, "under_had": True},
        {"subject": Party("user", "alice")},
    ],
)
def test_what_is_never_restarted(given):
    assert decide("restart", **given).reason == "not-applicable"


def test_every_guard_is_asked_though_the_first_objects():
    given = {"limits": Limits(storm_floor=0, storm_share=0), "approve": True}
    decision = decide(
        "restart", SCHEDD, **given, **past(pause=Pause("me", "")), answers=A_LOCAL_JOB
    )
    assert [block.guard for block in decision.objections] == ["pause", "harm", "approval"]


@pytest.mark.parametrize(
    ("ago", "reason"),
    [
        ([100], "verifying"),
        ([1000], "tried"),
        ([1300], "ready"),
        ([9000, 1300], "tried"),
        ([9000, 2500], "ready"),
    ],
)
def test_a_host_whose_files_are_out_of_sight_reads_them_again_ever_more_rarely(ago, reason):
    finding = Finding(Kind.BAD_ADDRESS, "", NODE, 0, "", "", ())
    made = [attempt("reconfig", NODE, each, repeat=n > 0) for n, each in enumerate(ago)]
    history = History({finding.key: Incident("i-old", finding, 0)}, tuple(made))
    assert decide("reconfig", history=history).reason == reason
