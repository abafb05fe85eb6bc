"""What a fence's expressions stop, what is left to fence, and how a trial goes on."""

from dataclasses import replace

import classad2
import pytest

from healer.act import ACTIONS
from healer.act.fence import plan, trial
from healer.decide import ladder, review
from healer.matching import fences
from healer.model.ad import Ad
from healer.model.fences import Fence, Overtaking, Trial, described, description
from healer.model.findings import Finding, Kind, Party
from healer.model.history import Approval, History, Hold, Silence
from healer.model.outcomes import End, Fault, Outcome
from healer.model.policies import Policy, Step
from healer.model.probes import Answer, Ask, Failure, Probe
from healer.model.scope import Scope, Victim
from healer.model.situation import Host, Limits, Situation
from healer.model.snapshot import Shape, Snapshot
from healer.parties.attribution import is_contained
from healer.parties.proofs import Blame, Proof

LATER = 2**33
JOB = {"User": "ann@ap", "ClusterId": 7, "ProcId": 3, "GlobalJobId": "ap#7.3#1"}
SLOT = {"Name": "slot1@n1", "Machine": "n1", "JobStarts": 5}
ON_N1 = Scope(nodes=("n1",))


def made(scope=ON_N1, **more):
    return replace(Fence("f-1", scope, LATER, "bad-match/users"), **more)


def at_schedd(fence, job=(), slot=SLOT):
    ads = {"JOB": JOB | dict(job), "SCHEDD": {}} | ({"SLOT": slot} if slot else {})
    scope = classad2.ClassAd({name: classad2.ClassAd(ad) for name, ad in ads.items()})
    return classad2.ExprTree(fences.for_schedd(fence, "ap", 0)).eval(scope)


def at_node(fence, job=()):
    expression = classad2.ExprTree(fences.for_node([fence], "n1", 0))
    return expression.eval(classad2.ClassAd(SLOT), classad2.ClassAd(JOB | dict(job)))


@pytest.mark.parametrize("stops", [at_schedd, at_node])
@pytest.mark.parametrize(
    ("fence", "job", "stopped"),
    [
        (made(), {}, True),
        (made(ends=1), {}, False),
        (made(replace(ON_N1, users=("ann@ap",))), {"AcctGroupUser": "bob", "Owner": "bob"}, True),
        (made(replace(ON_N1, users=("bob@ap",))), {"AcctGroupUser": "bob@ap"}, False),
        (made(replace(ON_N1, needs="GPU")), {"RequestGPUs": 1}, True),
        (made(replace(ON_N1, needs="GPU")), {"RequestGPUs": "one"}, False),
        (made(replace(ON_N1, needs="container")), {"WantDocker": True}, True),
        (made(replace(ON_N1, needs="container")), {}, False),
        (made(admits="healer@ap"), {"HealerCanary": "n1"}, True),
        (made(admits="healer@ap"), {"HealerCanary": "n1", "User": "healer@ap"}, False),
        (made(Scope(), jobs="ProcId > 2", slots='Machine == "n1"'), {}, True),
        (made(Scope(), jobs="ProcId > 2", slots='Machine == "n2"'), {}, False),
    ],
)
def test_a_schedd_and_a_node_stop_the_same_jobs(stops, fence, job, stopped):
    assert stops(fence, job) is stopped


def test_a_node_knows_the_access_point_of_a_job():
    assert at_node(made(replace(ON_N1, schedds=("ap",))))
    assert not at_node(made(replace(ON_N1, schedds=("a",))))


@pytest.mark.parametrize(
    ("files", "stopped"),
    [
        ("a.txt,https://data.org/x", True),
        ("osdf://me:secret@DATA.org:8443/x", True),
        ("https://dataXorg/x,https://data.org.evil/x,https://other/data.org/", False),
        (17, False),
    ],
)
def test_a_server_is_known_by_its_host(files, stopped):
    fence = made(Scope(server="data.org"))
    assert at_schedd(fence, {"TransferInput": files}, None) is stopped


def test_fenced_jobs_are_offered_unless_others_must_pass():
    by_hand = made(Scope(), slots="Memory =!= 5")
    assert not at_schedd(by_hand, slot=None)
    passing = replace(by_hand, overtaking=(Overtaking("ap", "ann@ap", 8, LATER),))
    assert at_schedd(passing, slot=None)
    assert not at_schedd(passing, {"ClusterId": 8}, None)
    assert not at_schedd(passing, slot=SLOT | {"Memory": 5})


def test_a_trial_is_one_start_of_one_job_on_one_node():
    fence = made(Scope(nodes=("n1", "n2")), trial=Trial("ap", "7.3", 0, "n1", LATER))
    assert not at_schedd(fence)
    assert at_schedd(fence, {"ProcId": 4})
    assert at_schedd(fence, {"NumShadowStarts": 1})
    assert at_schedd(fence, slot={"Name": "slot1@n2", "Machine": "n2"})


def test_the_negotiator_gives_the_node_only_to_the_user_whose_job_is_tried():
    fence = made(trial=Trial("ap", "7.3", 0, "n1", LATER, "ann@ap"))
    expression = classad2.ExprTree(fences.for_schedd(fence, "ap", 0))

    def stopped(user):
        job = classad2.ClassAd({"User": user, "ClusterId": 7, "ProcId": 0})
        return expression.eval(classad2.ClassAd({"JOB": job, "SLOT": classad2.ClassAd(SLOT)}))

    assert (stopped("ann@ap"), stopped("bob@ap")) == (False, True)


def test_a_description_says_all_and_nothing_else_is_taken_for_one():
    scope = Scope(("a b@c", "é@c"), "GPU", ("ap",), "", ("n1", "g@n2"), 'x"&=y')
    fence = made(scope, jobs='A == "\\"', trial=Trial("ap", "1.0", 0, "", 5))
    assert described(description(fence)) == fence
    assert not set(description(fence)) & set(' "\\')
    assert not any(map(described, ("", "ends=x", "ends=1&trial=a", "ends=1&needs=x")))


@pytest.mark.parametrize(
    "typed",
    [
        *("", "Memory >", "true) || (true", "a\nb", '"text"', "1 / 0", "x" * 3000),
        *("nosuch(Memory)", 'eval("1")', "random(2) == 1", "TARGET.Memory > 1", "[a = 1].a == 1"),
        *('regexp("a\\\\.b", Name)', "Owner == 'alice smith'"),
    ],
)
def test_a_bad_expression_is_refused(typed):
    with pytest.raises(ValueError, match=r"\w"):
        fences.checked(typed)


def test_only_attributes_get_a_prefix():
    typed = 'MY.Memory>1e3 && regexp("MY.a b", JOB.Name)\n && L[0] isnt undefined'
    expected = (
        'S.Memory > 1.000000000000000E+03 && regexp("MY.a b",S.Name) && S.L[0] isnt undefined'
    )
    assert fences.with_prefix(fences.checked(typed), "S") == expected


# Deciding

NODE = Party("startd", "n1")
SCHEDD = Party("schedd", "ap", Ad(Name="ap", MyAddress="<ap:1>", HealerFences=""))
POLICY = Policy("p", Kind.BAD_MATCH, (Step("fence", 120),), lasting=0)


def holding(scope, number=0):
    fence = made(scope, id=f"f-{number}")
    return Hold("fence", NODE, "i", 0, LATER, "fence", id=fence.id, fence=fence)


def finding(scope):
    return Finding(Kind.BAD_MATCH, "users", NODE, 0, "", "", (), scope=scope)


def decide(scope, *holds, granted=True, schedd=SCHEDD, **history):
    history = History(holds=holds, **history)
    limits = Limits(max_fences=8, max_per_hour=0, quarantine_share=0)
    situation = Situation(10, (finding(scope),), history, limits, apply=True, schedds=(schedd,))
    found = ladder.ripe(situation, [POLICY], ACTIONS)
    asked = ladder.questions(found, situation, ACTIONS)
    answers = tuple((probe, Answer((Ad(Granted=granted),))) for probe in asked)
    (decision,) = ladder.decide(found, replace(situation, answers=answers), ACTIONS)
    return decision


@pytest.mark.parametrize(
    ("wanted", "standing", "left"),
    [
        (
            Scope(("a", "b"), nodes=("n1",)),
            Scope(("a",), nodes=("n1",)),
            Scope(("b",), nodes=("n1",)),
        ),
        (Scope(nodes=("n1", "n2")), ON_N1, Scope(nodes=("n2",))),
        (Scope(("a",), nodes=("n1",)), ON_N1, None),
        (ON_N1, Scope(("a",), nodes=("n1",)), ON_N1),
        (ON_N1, replace(ON_N1, needs="GPU"), ON_N1),
        (Scope(site="Far"), ON_N1, Scope(site="Far")),
    ],
)
def test_only_what_no_fence_covers_is_fenced(wanted, standing, left):
    situation = Situation(10, history=History(holds=(holding(standing),)))
    assert plan.still_open(finding(wanted), situation) == left


@pytest.mark.parametrize(("failed", "left"), [(5, None), (7, ON_N1)])
def test_a_fence_that_has_lifted_returns_only_for_a_new_failure(failed, left):
    situation = Situation(10, history=History(holds=(replace(holding(ON_N1), released=6),)))
    victim = Victim("ap", "1.0", 1, "ann@ap", "n1", 0, failed)
    assert plan.still_open(replace(finding(ON_N1), victims=(victim,)), situation) == left


@pytest.mark.parametrize(
    ("standing", "left"),
    [
        ([("n1",)], ("n1", "n2", "n3")),
        ([("n1", "n2")], ("n3",)),
        ([("n1",), ("n2",), ("n3",)], None),
    ],
)
def test_a_fault_of_many_nodes_gets_one_fence_in_place_of_each_nodes_own(standing, left):
    holds = tuple(holding(Scope(nodes=nodes), n) for n, nodes in enumerate(standing))
    many = replace(finding(Scope(nodes=("n1", "n2", "n3"))), subject=Party("nodes", "many nodes"))
    scope = plan.still_open(many, Situation(10, history=History(holds=holds)))
    assert (scope and scope.nodes) == left


@pytest.mark.parametrize(("passed", "wait"), [(1, 240), (0, 120)])
def test_only_a_fence_that_was_lifted_by_its_trial_lengthens_the_next(passed, wait):
    earlier = replace(holding(ON_N1), released=5, passed=passed)
    situation = Situation(10, history=History(holds=(earlier,)), schedds=(SCHEDD,))
    assert ACTIONS["fence"].hold(decide(ON_N1).move, situation, "i", 10).probation == wait


def test_a_fence_around_a_site_covers_its_glideins():
    hosts = {"n1": Host((Party("startd", "n1", Ad(GLIDEIN_Site="Far")),))}
    situation = Situation(10, history=History(holds=(holding(Scope(site="Far")),)), hosts=hosts)
    assert plan.still_open(finding(Scope(nodes=("n1", "n2"))), situation) == Scope(nodes=("n2",))


def test_a_silenced_node_is_left_out_and_a_long_list_is_cut():
    quiet = History(silences=(Silence("s", "host", "node00000", LATER, "work", "root"),))
    nodes = tuple(f"node{number:05}.example.org" for number in range(5000))
    scope = plan.still_open(finding(Scope(nodes=nodes)), Situation(10, history=quiet))
    assert scope.nodes[0] == nodes[1]
    assert max(len(description(made(scope))), len(fences.for_schedd(made(scope), "", 0))) < 60_000


def test_without_the_file_or_the_right_nothing_fails():
    assert decide(ON_N1).reason == "ready"  # whatever the budget and the share of quarantines
    for lacking in ({"granted": False}, {"schedd": Party("schedd", "ap")}):
        decision = decide(ON_N1, **lacking)
        assert (decision.outcome, decision.reason) == ("none", "not-applicable")


def test_one_user_cannot_use_up_the_fences_and_a_person_can_approve_more():
    hers = [holding(Scope(("ann",), nodes=(f"m{n}",)), n) for n in range(2)]
    held = decide(Scope(("ann",), nodes=("n1",)), *hers)
    assert held.reason == "pool-share"
    assert decide(Scope(("bob",), nodes=("n1",)), *hers).reason == "ready"
    assert (
        decide(ON_N1, *(holding(Scope(site=f"s{n}"), n) for n in range(8))).reason == "pool-share"
    )

    incident, lifts = History().incident_id(held.finding), tuple(held.objections[0].terms)
    given = Approval("a", incident, "fence", held.move.identity, LATER, "root", lifts)
    assert decide(Scope(("ann",), nodes=("n1",)), *hers, approvals=(given,)).reason == "ready"


# The trial

CONTAINERS = made(replace(ON_N1, needs="container"), trial=Trial("ap", "7.3", 0, "n1", 2300))
ON_TRIAL = replace(holding(ON_N1), fence=CONTAINERS, time=1000, until=2360, probation=120)
ON_TRIAL = replace(ON_TRIAL, admitted=2000, patience=30, written=2000)


def after(*outcomes, now=2010):
    return trial.amended(ON_TRIAL, Snapshot(now, slots=(Ad(SLOT),), outcomes=outcomes))


def ran(end, proc=3, needs="container", started=2001, reason="exit code 255"):
    job = ("ap", 7, proc, 1, "n1", "ann@ap", 1, started, started + 1, end)
    return Outcome(*job, Fault.UNKNOWN, reason, needs=needs)


def test_only_the_kind_of_job_that_failed_counts():
    assert after(ran(End.WELL, 8, ""), ran(End.WELL, 9, "")) is None
    assert after(ran(End.WELL)).hold.passed == 1


def test_a_failure_doubles_the_wait_unless_it_is_the_jobs_own():
    victim = ran(End.FAILED, 1, started=900)
    change = after(victim, ran(End.FAILED))
    assert (change.passed, change.hold.probation, change.hold.fence.trial) == (False, 240, None)
    assert after(victim, ran(End.FAILED, reason="signal 11")) is None


@pytest.mark.parametrize(("since", "wait"), [(1000, 120), (-7990, 1000)])
def test_a_fence_on_every_slot_is_tried_after_a_tenth_of_its_age(since, wait):
    fence = made(Scope(schedds=("ap",)), trial=Trial("ap", "7.3", 0, "", 2300))
    unstored = ran(End.FAILED)._replace(fault=Fault.ACCESS_POINT)
    hold = replace(ON_TRIAL, fence=fence, time=since)
    assert trial.amended(hold, Snapshot(2010, outcomes=(unstored,))).hold.probation == wait


@pytest.mark.parametrize(
    ("changes", "lifted"),
    [
        ({}, True),
        ({"fault": "black-hole/jobs-fail"}, False),
        ({"heard": 1890}, False),
        ({"started": 2000}, False),
        ({"answer": Answer(failure=Failure.TIMEOUT)}, False),
        ({"found": (finding(ON_N1),)}, False),
    ],
)
def test_a_fence_around_a_silent_node_ends_when_it_is_back(changes, lifted):
    case = {
        "fault": "daemon-down/silent",
        "heard": 2005,
        "started": 1,
        "answer": Answer(),
    } | changes
    hold = replace(holding(ON_N1), time=1900, probation=120, fault=case["fault"])
    slot = Ad(
        SLOT, MyAddress="<n1:1>", LastHeardFrom=case["heard"], DaemonStartTime=case["started"]
    )
    snapshot = Snapshot(2010, slots=(slot,), answers={Probe(Ask.PING, "<n1:1>"): case["answer"]})
    situation = Situation(2010, case.get("found", ()), History(holds=(hold,)), apply=True)
    assert any(each.verified for each in review.amendments(situation, snapshot, ACTIONS)) is lifted


def test_only_a_wider_fence_on_a_schedd_takes_its_place():
    both = " ".join(map(description, (CONTAINERS, made(id="f-2"))))
    schedd = Ad(Name="ap", HealerFences=both)
    assert "wider fence f-2" in trial.amended(ON_TRIAL, Snapshot(2010, schedds=(schedd,))).why

    schedd, forged = Ad(schedd, HealerFences=description(CONTAINERS)), Ad(SLOT, HealerFences=both)
    assert trial.amended(ON_TRIAL, Snapshot(2010, schedds=(schedd,), slots=(forged,))) is None


@pytest.mark.parametrize(
    ("why", "lifted"), [("black-hole/jobs-fail", True), ("closed by x", False)]
)
def test_a_quarantine_for_failing_jobs_takes_the_place_of_a_narrower_fence(why, lifted):
    slot = Ad(SLOT, HealerQuarantine=True, HealerQuarantineReason=f"healer: {why}")
    change = trial.amended(ON_TRIAL, Snapshot(2010, slots=(slot,)))
    assert bool(change and "a quarantine has taken its place" in change.why) is lifted


@pytest.mark.parametrize(("site", "lifted"), [("Far", True), ("Near", False)])
def test_a_fence_around_a_site_takes_the_place_of_one_on_its_glidein(site, lifted):
    both = " ".join(map(description, (CONTAINERS, made(Scope(site="Far"), id="f-2"))))
    schedds, slots = (Ad(Name="ap", HealerFences=both),), (Ad(SLOT, GLIDEIN_Site=site),)
    assert bool(trial.amended(ON_TRIAL, Snapshot(2010, schedds=schedds, slots=slots))) is lifted


def test_a_fence_on_a_kind_of_job_takes_the_place_of_a_users_if_only_that_kind_failed():
    hers = replace(ON_TRIAL, fence=made(replace(ON_N1, users=("ann@ap",)), id="f-2"), time=2000)
    schedd = Ad(Name="ap", HealerFences=" ".join(map(description, (CONTAINERS, hers.fence))))

    def after_failures(*kinds):
        failures = tuple(ran(End.FAILED, proc, kind) for proc, kind in enumerate(kinds))
        return trial.amended(hers, Snapshot(2010, schedds=(schedd,), outcomes=failures))

    assert "wider fence f-1" in after_failures("container", "container").why
    assert after_failures("container", "") is None
    assert after_failures() is None


@pytest.mark.parametrize(("others", "chosen"), [((), "7.5"), ((CONTAINERS,), "7.3")])
def test_two_fences_that_overlap_let_the_same_job_through(others, chosen):
    fence = made(replace(ON_N1, users=("ann@ap",)), id="f-2")
    hers = replace(ON_TRIAL, id=fence.id, fence=fence, admitted=0)
    shown = " ".join(map(description, (fence, *others)))
    schedd = Ad(Name="ap", MyAddress="<ap:1>", HealerFences=shown)
    shape = Shape("ap", Ad(JOB), 6, fenced=1, fences=("f-1", "f-2"))
    snapshot = Snapshot(2010, slots=(Ad(SLOT),), schedds=(schedd,), shapes=(shape,))
    waiting = Answer(tuple(Ad(JOB, ProcId=proc) for proc in range(6)))
    answers = dict.fromkeys(trial.questions(hers, snapshot), waiting)
    assert trial.amended(hers, replace(snapshot, answers=answers)).hold.fence.trial.job == chosen


def tried_next(hold, *shapes):
    """The job that is chosen, of shapes whose `fenced` are bits of the nodes n1 and n2."""
    schedd = Ad(Name="ap", MyAddress="<ap:1>", HealerFences=description(hold.fence))
    slots = (Ad(SLOT), Ad(Name="slot1@n2", Machine="n2"))
    snapshot = Snapshot(hold.admitted + 310, slots=slots, schedds=(schedd,), shapes=shapes)
    jobs = {f"ClusterId == {shape.job['ClusterId']} ": shape.job for shape in shapes}
    answers = {
        probe: Answer(tuple(job for text, job in jobs.items() if text in probe.constraint))
        for probe in trial.questions(hold, snapshot)
    }
    return trial.amended(hold, replace(snapshot, answers=answers)).hold


def waiting(cluster, fenced, user="ann@ap"):
    return Shape("ap", Ad(JOB, ClusterId=cluster, User=user), 6, fenced=fenced, fences=("f-1",))


UNSTARTED = replace(ON_TRIAL, id="f-1", until=LATER)


def test_a_job_that_only_another_fences_node_fits_is_not_tried():
    hold = tried_next(UNSTARTED, waiting(1, 0b10), waiting(2, 0b01), waiting(3, 0b10))
    assert (hold.fence.trial.job, hold.fence.trial.node) == ("2.3", "n1")


@pytest.mark.parametrize("user", ["ann@ap", "bob@ap"])
def test_a_job_that_did_not_start_gives_way_to_another_kind(user):
    shapes = (waiting(1, 0b01), waiting(2, 0b01, user))
    first = tried_next(UNSTARTED, *shapes)
    second = tried_next(first, *shapes)
    assert {first.fence.trial.job, second.fence.trial.job} == {"1.3", "2.3"}


def test_it_is_renewed_in_silence_but_not_once_it_has_ended():
    renewal = after(now=2300)
    assert (renewal.why, renewal.hold.fence.ends > 2600) == ("", True)
    assert after(now=2400) is None


@pytest.mark.parametrize(("cause", "must_end"), [("never-ran", False), ("had-run", True)])
def test_only_a_job_that_has_ended_shows_that_a_server_takes_results(cause, must_end):
    move = decide(Scope(server="store.test")).move
    move = replace(move, finding=replace(move.finding, kind=Kind.JOBS_HELD, cause=cause))
    hold = ACTIONS["fence"].hold(move, Situation(10, schedds=(SCHEDD,)), "i", 10)
    assert (hold.patience == 0) == must_end


def test_a_fence_protects_only_the_jobs_of_a_schedd_that_carries_it():
    scope = Scope(server="store.test")
    new, old = Ad(Name="new", HealerFences=description(made(scope))), Ad(Name="old")
    blame = Blame(Party("service", "store.test"), scope, Proof.REASON, [])
    snapshot = Snapshot(10, schedds=(new, old))
    assert [is_contained(snapshot, blame, schedd) for schedd in (new, old)] == [True, False]
