"""When a wait is a fault, and since when. Times are made up; the real pools are in test_reasons."""

from dataclasses import replace

import pytest

from healer.analysis.waits import offers
from healer.analysis.waits.cadence import knobs_probe
from healer.analysis.waits.limits import history_probe, projects_probe
from healer.analysis.waits.waiting import Standing, Waiting
from healer.detect import idle_with_matches
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Finding, Memo, Note, Unread
from healer.model.probes import Answer, Ask, Failure
from healer.model.snapshot import Queue, Shape, Snapshot

NOW = 1_800_000_000
OLD = NOW - 7200


def pool(job=(), slots=({},), schedd=(), negotiator=(), knobs=(), cycle=NOW - 30, **changes):
    """HTCondor's default timers, with a job and a slot that have waited for two hours."""
    negotiator = Ad(
        Name="cm", MyAddress="<10.0.0.1:1>", LastHeardFrom=NOW - 200, **dict(negotiator)
    )
    idle = Ad(ClusterId=7, ProcId=0, User="ann@x", EnteredCurrentStatus=OLD, AutoClusterId=1)
    free = Ad(State="Unclaimed", EnteredCurrentState=OLD, LastHeardFrom=NOW - 5)
    snapshot = Snapshot(
        NOW,
        slots=tuple(Ad(free | {"Name": f"slot{i}@ep"} | slot) for i, slot in enumerate(slots)),
        schedds=(Ad({"Name": "ap", "MyAddress": "<10.0.0.2:1>"} | dict(schedd)),),
        negotiators=(negotiator,),
        submitters=(Ad(Name="ann@x", ScheddName="ap", IdleJobs=1),),
        accounting=(Ad(Name="ann@x", Ceiling=-1, LastHeardFrom=cycle),),
        queues={"ap": Queue(1, 0, 0, NOW)},
        shapes=(Shape("ap", Ad(idle | dict(job)), 1, fits=2 ** len(slots) - 1),),
        answers={knobs_probe(negotiator): Answer((Ad(knobs),))},
    )
    return replace(snapshot, **changes)


def verdict(snapshot):
    return Waiting(snapshot).verdict(snapshot.shapes[0])


def said(snapshot, sort):
    return [item for item in idle_with_matches.detect(snapshot) if isinstance(item, sort)]


def after(earlier, snapshot):
    return replace(snapshot, memory={memo.key: memo.data for memo in said(earlier, Memo)})


def test_since_is_when_both_the_job_and_a_fitting_slot_were_waiting():
    slots = [{"NumDynamicSlotsTime": NOW - age} for age in (10, 900, 400)]
    (finding,) = said(pool(slots=slots), Finding)
    assert (finding.since, finding.cause) == (NOW - 900, "unknown")
    (finding,) = said(pool({"EnteredCurrentStatus": NOW - 300}, slots), Finding)
    assert finding.since == NOW - 300


def test_a_partitionable_slots_age_is_believed_once_it_has_outlasted_a_cycle():
    freed = {"PartitionableSlot": True, "JobStarts": 9, "NumDynamicSlotsTime": OLD}
    snapshot = pool(slots=[freed])
    assert verdict(snapshot).code == "next-cycle"
    assert verdict(pool(slots=[freed | {"LastHeardFrom": NOW - 100}])).code == "passed-over"
    earlier = replace(pool(slots=[freed], cycle=NOW - 130), time=NOW - 120)
    assert verdict(after(earlier, snapshot)).code == "passed-over"


def test_each_daemons_times_are_on_its_own_clock():
    ahead = {"MyCurrentTime": NOW + 3595, "EnteredCurrentState": NOW + 3000}
    behind = {"MyCurrentTime": NOW - 3600, "LastHeardFrom": NOW}
    assert verdict(pool(slots=[ahead])).since == NOW - 600
    young = pool({"EnteredCurrentStatus": NOW - 3610}, schedd=behind)
    assert verdict(young).standing is Standing.PENDING


@pytest.mark.parametrize(
    ("snapshot", "code"),
    [
        (pool(slots=[{"EnteredCurrentState": NOW - 150}]), "next-cycle"),
        (pool(slots=[{"DaemonLastReconfigTime": NOW - 20}]), "next-cycle"),
        (pool({"DeferralTime": NOW + 290, "DeferralPrepTime": 300}), "next-cycle"),
        (
            pool(
                slots=[{"EnteredCurrentState": NOW - 900}],
                negotiator={"LastNegotiationCycleDuration1": 400},
            ),
            "next-cycle",
        ),
        (pool(cycle=NOW - 600), "no-negotiation"),
        (pool(negotiators=(), accounting=()), "no-negotiation"),
        (
            pool(slots=[{"EnteredCurrentState": NOW - 30}], knobs={"NEGOTIATOR_INTERVAL": "3600"}),
            "no-negotiation",
        ),
        # The negotiator's own ad is 200 s old, and says nothing of the time since.
        (pool(negotiator={"LastNegotiationCycleEnd0": NOW - 230}, accounting=()), "cannot-judge"),
        (pool(negotiator={"LastNegotiationCycleSubmittersFailed0": "ann@x"}), "schedd-unreachable"),
        (pool(negotiator={"LastNegotiationCycleScheddsOutOfTime0": "b, ap"}), "out-of-time"),
        (pool(negotiator={"LastNegotiationCycleSubmittersShareLimit0": "ann@x"}), "fair-share"),
        (
            pool(
                {"FirstJobMatchDate": OLD},
                negotiator={"LastNegotiationCycleSubmittersShareLimit0": "ann@x"},
            ),
            "claim-failing",
        ),
        (pool({"ConcurrencyLimits": "lic"}), "concurrency-limit"),
        (pool({"Managed": "External"}), "not-matched"),
        (pool(submitters=()), "not-advertised"),
        (
            pool(submitters=(Ad(Name="ann@x", ScheddName="ap", SkipMatchmaking=True),)),
            "skipped-submitter",
        ),
        (pool(slots=[{"Offline": True}, {"Healthy": False}]), "slot-unavailable"),
        (pool(slots=[{"Offline": True}, {}]), "passed-over"),
        (pool(slots=[{"MyAddress": "<[::1]:1?addrs=[--1]-1>"}]), "ip-family"),
        (pool(slots=[{"MyAddress": "<[::1]:1?addrs=[--1]-1+10.0.0.3-1>"}]), "passed-over"),
        (pool(knobs={"NEGOTIATOR_SLOT_CONSTRAINT": 'Name != "slot0@ep"'}), "negotiator-constraint"),
        (pool(knobs={"NEGOTIATOR_SLOT_CONSTRAINT": 'name == "slot0@ep"'}), "passed-over"),
        (pool(knobs={"NEGOTIATOR_SUBMITTER_CONSTRAINT": "IdleJobs > 5"}), "negotiator-constraint"),
        (pool(knobs={"NEGOTIATOR_SLOT_CONSTRAINT": "NotFetched"}), "cannot-judge"),
        (pool(knobs={"NEGOTIATOR_JOB_CONSTRAINT": "((("}), "cannot-judge"),
    ],
)
def test_verdicts(snapshot, code):
    found = verdict(snapshot)
    assert found.code == code
    assert bool(said(snapshot, Finding)) == (found.standing is Standing.STUCK)
    if found.standing in (Standing.LIMITED, Standing.UNKNOWN):
        assert [note.code for note in said(snapshot, Note)] == [code]


def test_limits_that_could_not_be_read_are_not_taken_for_absent():
    snapshot = pool()
    silent = {knobs_probe(snapshot.negotiators[0]): Answer((), Failure.TIMEOUT)}
    assert verdict(replace(snapshot, answers=silent)).standing is Standing.UNKNOWN


def test_a_reason_that_the_negotiator_gave_long_ago_does_not_hide_its_silence():
    job = {"LastRejMatchReason": "concurrency limit lic reached", "LastRejMatchTime": OLD}
    assert verdict(pool(job, cycle=OLD)).code == "concurrency-limit"
    freed = [{"NumDynamicSlotsTime": NOW - 900}]
    assert verdict(pool(job, freed, cycle=OLD)).code == "no-negotiation"


def test_the_negotiators_no_is_believed_until_it_contradicts_what_healer_saw():
    def refused(at, **more):
        return pool({"LastRejMatchReason": "no match found ", "LastRejMatchTime": at}, **more)

    first = refused(NOW - 30)
    assert verdict(first).standing is Standing.PENDING
    assert verdict(after(first, refused(NOW + 30, time=NOW + 60))).code == "rejected"
    same_ads = refused(NOW - 30, slots=[{"LastHeardFrom": NOW - 100}])
    assert verdict(same_ads).code == "rejected"
    timed = replace(same_ads, shapes=(replace(same_ads.shapes[0], timed=True),))
    assert verdict(timed).standing is Standing.PENDING


def test_the_wait_starts_anew_when_a_limit_lifts():
    curbed = pool(schedd={"CurbMatchmaking": True})
    assert verdict(after(curbed, pool(time=NOW + 60))).standing is Standing.PENDING


def test_a_job_that_has_just_ended_still_counts_against_a_cap():
    snapshot = pool(schedd={"MaxJobsRunning": 1})
    ended = {history_probe(snapshot, snapshot.schedds[0]): Answer((Ad(User="ann@x"),))}
    assert set(ended) <= set(idle_with_matches.probes(snapshot))
    assert verdict(replace(snapshot, answers=ended)).code == "max-jobs-running"


def test_a_job_that_is_matched_in_vain_is_a_lead_that_names_that_slot_alone():
    fields = {"job": "7.0", "user": "ann@x", "slot": "slot1@ep"}
    matched = LogEvent(NOW - 30, Event.MATCHED, "negotiator", "cm", "NegotiatorLog", 1, "", fields)
    logged = {"events": (matched,), "logs": frozenset({"negotiator"})}
    (finding,) = said(pool(slots=[{}, {}], **logged), Finding)
    assert finding.lead
    assert [party.name for party in finding.affected] == ["7.0", "slot1@ep"]
    assert not said(pool(slots=[{}, {"HealerQuarantine": True}], **logged), Finding)


@pytest.mark.parametrize(
    ("ago", "slots", "code"), [(5, 1, "next-cycle"), (5, 2, "passed-over"), (900, 1, "passed-over")]
)
def test_a_slot_that_another_job_has_just_been_given_was_not_passed_over(ago, slots, code):
    fields = {"job": "8.0", "user": "bob@x", "slot": "slot0@ep"}
    given = LogEvent(NOW - ago, Event.MATCHED, "negotiator", "cm", "Log", 1, "", fields)
    assert verdict(pool(slots=[{}] * slots, events=(given,), logs={"negotiator"})).code == code


@pytest.mark.parametrize(("ago", "code"), [(1, "next-cycle"), (30, "claim-failing")])
def test_a_job_that_leaves_a_quarantined_node_has_time_to_claim_the_next(ago, code):
    def matched(slot, ago):
        fields = {"job": "7.0", "user": "ann@x", "slot": slot}
        return LogEvent(NOW - ago, Event.MATCHED, "negotiator", "cm", "Log", 1, "", fields)

    events = (matched("slot1@ep", 150), matched("slot1@ep", 90), matched("slot0@ep", ago))
    slots = [{}, {"HealerQuarantine": True}]
    assert verdict(pool(slots=slots, events=events, logs={"negotiator"})).code == code


def test_a_projects_cap():
    snapshot = pool({"ProjectName": "atlas"})
    record = Ad(Name="Atlas", MaxJobsRunning=2, NumRunning=2)
    full = {projects_probe(snapshot.schedds[0]): Answer((record,))}
    assert set(full) <= set(idle_with_matches.probes(snapshot))
    assert verdict(replace(snapshot, answers=full)).code == "project-limit"


def test_slots_that_come_and_go_while_no_cycle_runs_do_not_make_the_finding_flap():
    first = pool(cycle=OLD - 60)
    later = pool(slots=[{"NumDynamicSlotsTime": NOW + 55}], cycle=OLD - 60, time=NOW + 60)
    assert [finding.since for finding in said(after(first, later), Finding)] == [OLD]


def test_jobs_that_were_left_out_are_counted():
    notes = said(pool(queues={"ap": Queue(5000, 0, 0, NOW)}), Note)
    assert [note.code for note in notes] == ["jobs-left-out"]


RARE = {"NEGOTIATOR_INTERVAL": "300"}


@pytest.mark.parametrize("cycle", [NOW - 100, NOW - 5000], ids=["rare", "stopped"])
def test_a_job_that_a_cycle_has_refused_does_not_lack_negotiation(cycle):
    job = {"LastRejMatchReason": "no match found ", "LastRejMatchTime": cycle}
    (finding,) = said(pool(job, knobs=RARE, cycle=cycle), Finding)
    assert finding.cause == "unknown"
    assert 'refused it ("no match found")' in finding.summary
    freed = [{"EnteredCurrentState": cycle + 30}]
    (finding,) = said(pool(job, freed, knobs=RARE, cycle=cycle), Finding)
    assert finding.cause == "no-negotiation"


def test_a_job_that_rare_cycles_pass_over_does_not_lack_negotiation():
    assert verdict(pool(knobs=RARE, cycle=NOW - 100)).code == "passed-over"


def test_an_edited_job_lacks_negotiation_until_a_cycle_refuses_it_again():
    def edited(cycle, **more):
        job = {"LastRejMatchReason": "no match found ", "LastRejMatchTime": cycle}
        snapshot = pool(job, knobs=RARE, cycle=cycle, **more)
        del snapshot.shapes[0].job["AutoClusterId"]
        return snapshot

    first = edited(NOW - 100)
    assert verdict(first).code == "no-negotiation"
    assert verdict(after(first, edited(NOW, time=NOW + 60))).code == "rejected"


def hidden(snapshot, **changes):
    shape = replace(snapshot.shapes[0], fits=0, unknown="why", **changes)
    return replace(snapshot, shapes=(shape,))


@pytest.mark.parametrize(
    ("snapshot", "complete"),
    [
        (pool({"LastRejMatchReason": "no match found", "LastRejMatchTime": NOW - 30}), True),
        (pool({"EnteredCurrentStatus": NOW - 20}), True),
        (pool({"LastRejMatchReason": "no match found", "LastRejMatchTime": 1}, cycle=OLD), False),
        (pool(), False),
    ],
    ids=["refused", "young", "refused before the slot was free", "no word"],
)
def test_a_match_that_only_the_negotiator_can_tell_needs_its_word(snapshot, complete):
    snapshot = hidden(snapshot, maybe=1)
    assert [unread.source for unread in said(snapshot, Unread)] == ([] if complete else ["jobs:ap"])
    assert not said(snapshot, Finding)


def test_an_incident_rests_on_its_own_jobs_being_judged_and_on_no_others():
    def unread(snapshot):
        return {item.source for item in said(snapshot, Unread)}

    stuck = pool(cycle=OLD)
    (finding,) = said(stuck, Finding)
    own, other = hidden(stuck, clusters=(3, 7)), hidden(stuck, clusters=(8,))
    assert unread(after(stuck, own)) & set(finding.sources)
    assert unread(after(after(stuck, own), own)) & set(finding.sources)
    assert unread(after(stuck, other)) == {"jobs:ap"}
    beside = after(stuck, replace(stuck, shapes=(*stuck.shapes, *own.shapes)))
    assert unread(beside) == {"jobs:ap"}
    assert "jobs:ap" not in finding.sources


def asked(snapshot, knobs, uploading=()):
    """With the schedd's answers about the jobs that it does not offer."""
    ads = {Ask.KNOBS: (Ad(knobs),), Ask.JOBS: tuple(Ad(User=user) for user in uploading)}
    probes = offers.probes(Waiting(snapshot).case(snapshot.shapes[0]))
    return replace(snapshot, answers=snapshot.answers | {p: Answer(ads[p.ask]) for p in probes})


@pytest.mark.parametrize(
    ("knobs", "uploading", "code"),
    [
        ({}, ["ann@x"] * 2, "curbed"),
        ({}, ["ann@x", "bob@x", "bob@x"], "passed-over"),
        ({"MAX_CONCURRENT_UPLOADS_PER_USER": "1/5"}, ["ann@x"] * 2, "passed-over"),
        ({"SCHEDD_ENABLE_PER_USER_MATCH_LIMITS": "false"}, ["ann@x"] * 2, "passed-over"),
        ({"TRANSFER_QUEUE_USER_EXPR": "AcctGroup"}, ["ann@x"] * 2, "passed-over"),
    ],
)
def test_waiting_uploads_curb_only_the_user_who_has_too_many(knobs, uploading, code):
    snapshot = pool(schedd={"TransferQueueNumWaitingToUpload": 1})
    knobs = {"MAX_CONCURRENT_UPLOADS_PER_USER": "10/5"} | knobs
    assert verdict(asked(snapshot, knobs, uploading)).code == code


@pytest.mark.parametrize(
    ("job", "knobs", "code"),
    [
        ({}, {"FLOCK_BY_DEFAULT": "true"}, "not-flocking"),
        ({"FlockTo": "other, CM.example"}, {"FLOCK_BY_DEFAULT": "true"}, "passed-over"),
        ({"FlockTo": "other"}, {"FLOCK_COLLECTOR_HOSTS": "cm"}, "passed-over"),
        ({}, {"FLOCK_COLLECTOR_HOSTS": "cm", "FLOCK_BY_DEFAULT": "False"}, "not-flocking"),
    ],
)
def test_a_visiting_schedd_offers_only_the_jobs_that_flock_here(job, knobs, code):
    visitor = Ad(Name="ann@x", ScheddName="ap", IdleJobs=1, SubmitterTag="cm.example")
    assert verdict(asked(pool(job, submitters=(visitor,)), knobs)).code == code


@pytest.mark.parametrize(
    ("used", "users", "code"),
    [(24, "abc", "group-quota"), (24, "a", "passed-over"), (15, "abc", "passed-over")],
)
def test_the_last_core_of_a_quota_is_shared_out_until_nobody_gets_it(used, users, code):
    group = Ad(Name="phys", IsAccountingGroup=True, EffectiveQuota=25.2, WeightedResourcesUsed=used)
    user = Ad(Name="phys.a@x", AccountingGroup="phys", Ceiling=-1, LastHeardFrom=NOW - 30)
    submitters = tuple(Ad(Name=f"phys.{name}@x", ScheddName="ap", IdleJobs=1) for name in users)
    snapshot = pool({"AccountingGroup": "phys.a"}, submitters=submitters, accounting=(group, user))
    assert verdict(snapshot).code == code


@pytest.mark.parametrize(
    ("job", "ago", "code"),
    [("7.5", 30, "fair-share"), ("8.0", 30, "passed-over"), ("7.5", 900, "passed-over")],
)
def test_the_job_that_was_told_of_its_share_may_have_started_since(job, ago, code):
    fields = {"job": job, "user": "ann@x", "reason": "PREEMPTION_REQUIREMENTS == False"}
    told = LogEvent(NOW - ago, Event.REJECTED, "negotiator", "cm", "Log", 1, "", fields)
    assert verdict(pool(events=(told,), logs={"negotiator"})).code == code


@pytest.mark.parametrize(("age", "code"), [(90, "next-cycle"), (300, "no-negotiation")])
def test_a_restarted_negotiator_has_the_time_for_its_first_cycle(age, code):
    master = Ad(Name="cm", Machine="cm", NEGOTIATOR_StartTime=NOW - age)
    assert verdict(pool(cycle=NOW - 720, masters=(master,))).code == code


def test_a_slot_whose_health_check_passes_again_has_been_on_offer_only_since_then():
    sick = {"StartText": "NODE_IS_HEALTHY", "StartFalse": ["NODE_IS_HEALTHY"]}
    closed = replace(pool(slots=[sick], shapes=()), time=NOW - 60)
    reopened = after(closed, pool())
    assert verdict(reopened).code == "next-cycle"

    still_idle = after(reopened, replace(pool(cycle=NOW + 570), time=NOW + 600))
    assert (verdict(still_idle).code, verdict(still_idle).since) == ("passed-over", NOW - 60)
    assert verdict(after(closed, pool(slots=[{}, {}]))).since == OLD  # the other was never closed


def test_one_long_cycle_is_not_dated_from_when_the_job_began_to_wait():
    (finding,) = said(pool(cycle=NOW - 210), Finding)
    assert (finding.cause, finding.since) == ("no-negotiation", NOW - 210)
