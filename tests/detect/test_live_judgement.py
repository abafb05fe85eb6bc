"""Decisions that take HTCondor's default timers, or hosts that a test pool cannot have."""

from dataclasses import replace

import pytest

from healer.model.ad import FOREIGN, Ad
from healer.model.findings import Unread
from healer.model.probes import Answer, Ask, Failure
from healer.model.snapshot import Queue, Shape
from tests.support.lines import (
    START,
    brief,
    cycle,
    cycles,
    findings,
    live,
    log,
    matched,
    memory,
    notes,
    saved,
    schedd,
    slot,
    startd,
)

NODE = "n1.example.net"
CM = Ad(Name="cm", Machine="cm", MyAddress="<192.0.2.1:9618>")
QUEUES = {"ap.example.net": Queue(1, 0, 0, START)}


def answering(**by_ask):
    def answer(probe):
        given = by_ask.get(probe.ask, ())
        return Answer(failure=given) if isinstance(given, Failure) else Answer(tuple(given))

    return answer


@pytest.fixture
def rematched(tmp_path):
    """Job 7.0 is matched with a slot that ran jobs a while ago, at 0, 60, 120 and 180 s."""
    logs = saved(tmp_path, NegotiatorLog=cycles(4, lambda n: [matched("7.0", 1)]))
    slots = (slot(1, PartitionableSlot=True, JobStarts=2, RecentJobStarts=2),)

    def snapshot(at=200, job=(), **answers):
        jobs = [Ad(Ad(ClusterId=7, ProcId=0, JobStatus=1) | dict(job))]
        return live(logs, at, answering(jobs=jobs, **answers), slots=slots, schedds=(schedd(),))

    return snapshot


def test_cycling_dates_from_the_first_match_and_ends_with_the_last(rematched):
    (finding,) = findings(rematched())
    assert (finding.subject.name, finding.since, finding.lead) == (NODE, START, False)
    assert brief(rematched(at=300)) != []
    assert brief(rematched(at=400)) == []


@pytest.mark.parametrize("job", [{"JobStatus": 2}, {"LastMatchTime": START + 121}])
def test_a_job_that_has_started_is_not_cycling(rematched, job):
    assert brief(rematched(job=job)) == []


def test_a_schedd_that_drops_matches_on_purpose(rematched):
    snapshot = rematched(knobs=[Ad(START_VANILLA_UNIVERSE="SLOT.Cpus > 8")])
    assert brief(snapshot) == []
    assert "dropped-matches" in notes(snapshot)


def test_a_node_that_takes_other_jobs_is_not_quarantined(rematched):
    busy = [Ad(Activity="Busy", JobStart=START + 100)]
    assert brief(rematched(slots=busy)) == [f"match-cycling/unknown {NODE}?"]


def test_a_node_that_answers_again_is_not_blamed_for_the_matches_that_it_slept_through(rematched):
    asleep = rematched(ping=Failure.TIMEOUT)
    assert brief(asleep) == [f"match-cycling/unreachable {NODE}"]
    awake = replace(rematched(at=260), memory=memory(asleep))
    assert brief(awake) == [f"match-cycling/unknown {NODE}?"]
    still_asleep = replace(rematched(at=260, ping=Failure.TIMEOUT), memory=memory(asleep))
    assert brief(still_asleep) == brief(asleep)


def test_a_node_that_has_restarted_gets_three_cycles(tmp_path):
    logs = saved(tmp_path, NegotiatorLog=cycles(9, lambda n: [matched("7.0", 1)]))
    jobs = [Ad(ClusterId=7, ProcId=0, JobStatus=1)]

    def restarted_at(time):
        slots = (slot(1, DaemonStartTime=START + time),)
        return brief(live(logs, 500, answering(jobs=jobs), slots=slots, schedds=(schedd(),)))

    assert restarted_at(400) == [f"match-cycling/unknown {NODE}?"]
    assert restarted_at(200) == [f"match-cycling/unknown {NODE}"]


@pytest.mark.parametrize("partitionable", [True, False])
def test_an_older_schedd_may_be_dropping_its_matches(rematched, partitionable):
    snapshot = rematched()
    new, old = ({"CondorVersion": f"$CondorVersion: {v} $"} for v in ("25.14.1", "23.9.6"))
    new |= {"PartitionableSlot": partitionable}
    mixed = replace(snapshot, slots=(Ad(snapshot.slots[0] | new),), schedds=(schedd(**old),))
    (finding,) = findings(mixed)
    assert (finding.lead, "older HTCondor series" in finding.advice) == (True, True)


@pytest.mark.parametrize(
    ("claimed", "expected"), [(4, f"unknown {NODE}"), (0, "late-claim ap.example.net")]
)
def test_a_schedd_with_a_queue_is_not_late_while_it_claims_other_nodes(tmp_path, claimed, expected):
    def matches(n):
        return [matched("7.0", 1), *[matched(f"8.{n}", 2)] * (n < claimed)]

    jobs = [Ad(ClusterId=7, ProcId=0, JobStatus=1)] + [
        Ad(ClusterId=8, ProcId=n, JobStatus=2, RemoteHost="slot1@n2.example.net")
        | {"JobCurrentStartDate": START + 60 * n + 1}
        for n in range(claimed)
    ]
    snapshot = live(
        saved(tmp_path, NegotiatorLog=cycles(4, matches)),
        200,
        answering(jobs=list(map(Ad, jobs))),
        slots=(slot(1), slot(2, State="Claimed", Activity="Busy")),
        schedds=(schedd(NumPendingClaimsInQueue=1),),
        queues=QUEUES,
    )
    assert brief(snapshot) == [f"match-cycling/{expected}"]


def test_a_path_is_not_dated_from_before_a_long_pause_in_its_matches(tmp_path):
    def matches(n):
        return [matched("7.0", 1), matched(f"8.{n}", 2)] * (n < 3 or n >= 18)

    jobs = [Ad(ClusterId=7, ProcId=0, JobStatus=1)] + [
        Ad(ClusterId=8, ProcId=n, JobStatus=2, RemoteHost="slot1@n2.example.net")
        | {"JobCurrentStartDate": START + 60 * n + 1}
        for n in (0, 1, 2, 18, 19)
    ]
    snapshot = live(
        saved(tmp_path, NegotiatorLog=cycles(20, matches)),
        60 * 19 + 20,
        answering(jobs=list(map(Ad, jobs))),
        slots=(slot(1), slot(2, State="Claimed", Activity="Busy")),
        schedds=(schedd(),),
        queues=QUEUES,
    )
    assert [finding.since for finding in findings(snapshot)] == [START + 60 * 18]


@pytest.mark.parametrize(("cycles_run", "gone"), [(4, False), (8, True)])
def test_a_glidein_is_gone_only_once_it_has_missed_an_update(tmp_path, cycles_run, gone):
    logs = saved(tmp_path, NegotiatorLog=cycles(cycles_run, lambda n: [matched(f"7.{n}", 1)]))
    slots = (slot(1, LastHeardFrom=START - 10, **{FOREIGN: True}),)
    answer = answering(right=[Ad(Granted=True)])
    snapshot = live(logs, 60 * cycles_run - 40, answer, slots=slots, pool="cm")
    assert ("dead-ad" in [finding.cause for finding in findings(snapshot)]) == gone


def test_two_bad_nodes_do_not_convict_a_schedd_that_claimed_others_in_between(tmp_path):
    def matches(n):
        return [matched("7.0", 1), *{1: [matched("8.0", 2)], 4: [matched("9.0", 3)]}.get(n, [])]

    started = {"RemoteHost": "slot1@n2.example.net", "JobCurrentStartDate": START + 61}
    jobs = [Ad(ClusterId=cluster, ProcId=0, JobStatus=1) for cluster in (7, 9)]
    jobs.append(Ad(ClusterId=8, ProcId=0, JobStatus=2, **started))
    snapshot = live(
        saved(tmp_path, NegotiatorLog=cycles(6, matches)),
        330,
        answering(jobs=jobs),
        slots=(slot(1), slot(2, State="Claimed", Activity="Busy"), slot(3)),
        schedds=(schedd(),),
        queues=QUEUES,
    )
    assert brief(snapshot) == ["match-cycling/unknown ap.example.net?"]


def test_time_in_matched_shows_cycling_without_a_log():
    def ads(at, in_matched, claimed, **parts):
        ad = slot(
            1, State="Matched", EnteredCurrentState=START + at, TotalTimeMatchedIdle=in_matched
        )
        return live(at=at, slots=(Ad(ad | {"TotalTimeClaimedBusy": claimed}),), **parts)

    assert brief(ads(0, 600, 0)) == [f"match-cycling/unknown {NODE}"]
    worker = ads(0, 600, 9000)
    assert brief(worker) == []
    assert brief(ads(400, 900, 9000, memory=memory(worker))) == [f"match-cycling/unknown {NODE}"]
    assert brief(ads(400, 900, 9050, memory=memory(worker))) == []


def test_a_partitionable_slot_stays_matched_while_its_job_runs():
    ad = slot(1, PartitionableSlot=True, State="Matched", JobStarts=1, NumDynamicSlots=1)
    before = live(slots=(Ad(ad | {"TotalTimeMatchedIdle": 5}),))
    later = live(at=900, slots=(Ad(ad | {"TotalTimeMatchedIdle": 905}),), memory=memory(before))
    assert brief(later) == []


def test_matches_at_an_address_that_has_been_corrected_are_over(rematched):
    snapshot = rematched()
    moved = Ad(MyAddress="<192.0.2.99:9618>", DaemonLastReconfigTime=START + 190)
    assert brief(replace(snapshot, slots=(Ad(snapshot.slots[0] | moved),))) == []


@pytest.mark.parametrize(
    ("age", "ping", "expected"),
    [
        (300, Failure.TIMEOUT, []),  # it may be in a cycle
        (700, None, []),
        (700, Failure.TIMEOUT, ["negotiator-stalled/hung cm"]),
        (700, Failure.UNREACHABLE, ["negotiator-stalled/absent cm"]),
    ],
)
def test_a_negotiator_with_an_old_ad(age, ping, expected):
    negotiators = (Ad(CM | {"LastHeardFrom": START}),)
    answers = answering(ping=ping or (), knobs=ping or ())
    assert brief(live(None, age, answers, negotiators=negotiators)) == expected


def test_the_ad_that_a_failover_leaves_behind():
    standby = Ad(Name="cm2", Machine="cm2", MyAddress="<192.0.2.2:9618>", LastHeardFrom=START + 690)
    negotiators = (Ad(CM | {"LastHeardFrom": START}), standby)
    answer = answering(ping=Failure.UNREACHABLE, knobs=[Ad()])
    assert brief(live(None, 700, answer, negotiators=negotiators)) == []


def test_no_negotiator_matters_only_while_jobs_wait():
    assert brief(live(collectors=(CM,))) == []
    assert brief(live(collectors=(CM,), queues=QUEUES)) == ["negotiator-stalled/absent cm"]


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("<127.0.0.1:9618>", [f"bad-address/loopback {NODE}"]),
        ("<192.0.2.11:9618?addrs=0.0.0.0-9618>", [f"bad-address/unspecified {NODE}"]),
        ("<10.0.0.7:9618?CCBID=192.0.2.1:9618#44>", []),
        ("<10.0.0.7:9618>", []),  # its schedds may well reach it
        ("<[2001:db8::7]:9618?addrs=[2001-db8--7]-9618>", []),
    ],
)
def test_addresses_in_a_networked_pool(address, expected):
    slots = (slot(1, MyAddress=address), slot(2))
    answer = answering(ping=Failure.UNREACHABLE)
    assert brief(live(None, 0, answer, slots=slots, collectors=(CM,))) == expected


def test_a_personal_pool_on_loopback():
    here = {"Machine": "cm", "MyAddress": "<127.0.0.1:9618>"}
    parts = {"slots": (slot(1, **here),), "schedds": (schedd(**here),)}
    assert brief(live(collectors=(Ad(CM | here),), **parts)) == []


def test_a_daemon_that_its_master_runs_for_another_pool():
    master = Ad(Name=NODE, Machine=NODE, MyAddress=startd(1), STARTD_StartTime=START - 900)

    def reporting_to(host):
        answer = answering(knobs=[Ad({"COLLECTOR_HOST": "cm", "STARTD.COLLECTOR_HOST": host})])
        return brief(live(None, 0, answer, pool="cm", masters=(master,), collectors=(CM,)))

    assert reporting_to("old-cm.example.net") == [f"split-pool/other-collector {NODE}"]
    assert reporting_to("cm.example.net:9618") == reporting_to("192.0.2.1") == []


@pytest.mark.parametrize(
    ("first", "second", "rivals"), [("", "", True), ("", "GPUs", True), ("!GPUs", "GPUs", False)]
)
def test_two_negotiators(first, second, rivals):
    times = {
        "LastHeardFrom": START,
        "LastNegotiationCycleEnd0": START,
        "DaemonStartTime": START - 99,
    }
    other = Ad(times | {"Name": "two@cm", "Machine": "cm", "MyAddress": "<192.0.2.1:9>"})

    def answer(probe):
        constraint = first if probe.address == CM.address else second
        return Answer((Ad(NEGOTIATOR_SLOT_CONSTRAINT=constraint),))

    found = brief(live(None, 0, answer, negotiators=(Ad(CM | times), other)))
    assert found == ["split-pool/rival-negotiators two@cm"] * rivals


def test_a_schedd_that_only_healer_cannot_read():
    def unread(reason, age):
        failure = (Unread("schedd:ap.example.net", reason, "no answer"),)
        return brief(live(at=age, schedds=(schedd(LastHeardFrom=START),), unread=failure))

    assert unread(Failure.DENIED, 400) == []
    assert unread(Failure.TIMEOUT, 30) == ["schedd-unresponsive/hung ap.example.net?"]
    assert unread(Failure.TIMEOUT, 400) == ["schedd-unresponsive/hung ap.example.net"]


def test_a_hung_schedd_is_still_found_once_its_ad_has_expired():
    host = "ap.example.net"
    masters = (Ad(Name=host, Machine=host, SCHEDD_StartTime=START - 5000),)
    failure = (Unread(f"schedd:{host}", Failure.TIMEOUT, "no answer"),)
    hung = live(at=800, schedds=(schedd(LastHeardFrom=START),), unread=failure, masters=masters)
    assert brief(live(at=1000, masters=masters, memory=memory(hung))) == brief(hung)
    stranger = live(at=1000, masters=masters)
    assert brief(live(at=1060, masters=masters, memory=memory(stranger))) == [
        f"schedd-unresponsive/hung {host}?"
    ]


def test_a_negotiator_that_its_master_runs_is_hung_though_its_ad_has_expired():
    masters = (Ad(CM | {"NEGOTIATOR_StartTime": START - 5000}),)
    assert brief(live(masters=masters, queues=QUEUES)) == ["negotiator-stalled/hung cm"]


def denials(command, level, *more):
    text = (
        f"PERMISSION DENIED to condor@example.net from host 192.0.2.1 for command 1 ({command}), "
        f"access level {level}: reason: {level} authorization policy denies all access"
    )
    return log(*((300 * n, text) for n in range(3)), *more)


@pytest.mark.parametrize("command", ["UPDATE_NEGOTIATOR_AD", "UPDATE_ACCOUNTING_AD"])
def test_a_finished_cycle_ends_every_denial_of_the_negotiator(tmp_path, command):
    def after_cycles(*times):
        lines = log(*(line for at in times for line in cycle(at)))
        files = saved(tmp_path, CollectorLog=denials(command, "NEGOTIATOR"), NegotiatorLog=lines)
        return [finding.kind for finding in findings(live(files, 700))]

    assert after_cycles(-10) == ["auth-denied"]
    assert after_cycles(-10, 690) == []


def test_denied_updates_are_as_young_as_the_reconfig_until_the_next_is_tried(tmp_path):
    def since(reconfig):
        reread = (reconfig, "In CollectorDaemon::Config()")
        lines = denials("UPDATE_MASTER_AD", "ADVERTISE_MASTER", reread)
        return [f.since - START for f in findings(live(saved(tmp_path, CollectorLog=lines), 700))]

    assert since(reconfig=650) == [650]
    assert since(reconfig=550) == [0]


def test_a_reconfig_by_command_shows_in_the_ad_alone(tmp_path):
    files = saved(tmp_path, SchedLog=denials("NEGOTIATE", "NEGOTIATOR"))

    def found(reconfig):
        return brief(live(files, 700, schedds=(schedd(DaemonLastReconfigTime=START + reconfig),)))

    assert found(reconfig=550) == ["auth-denied/authorization ap.example.net"]
    assert found(reconfig=650) == []


def test_an_overloaded_schedd():
    ad = schedd(RecentDaemonCoreDutyCycle=0.99, MyCurrentTime=START, DaemonStartTime=START - 900)
    assert brief(live(schedds=(ad,))) == ["schedd-unresponsive/overloaded ap.example.net"]


def test_one_crash_is_a_note_and_a_loop_ends_when_the_daemon_lasts(tmp_path):
    def deaths(count, at):
        lines = ((30 * n, f"The SCHEDD (pid {n}) exited with status 4") for n in range(count))
        return live(saved(tmp_path, MasterLog=log(*lines)), at)

    assert brief(deaths(1, 5)) == []
    assert "daemon-died" in notes(deaths(1, 5))
    assert [finding.kind for finding in findings(deaths(3, 70))] == ["daemon-restarting"]
    assert brief(deaths(3, 400)) == []


def test_the_kill_that_ends_one_restart_of_a_hung_daemon_is_no_new_trouble(tmp_path):
    def killed(*times):
        lines = ((at, "Timeout for fast shutdown has expired for NEGOTIATOR.") for at in times)
        return live(saved(tmp_path, MasterLog=log(*lines)), times[-1] + 30)

    assert (brief(killed(0)), "daemon-died" in notes(killed(0))) == ([], True)
    assert [finding.cause for finding in findings(killed(0, 400))] == ["hung"]


def test_claims_on_glideins_that_have_gone_are_no_fault_of_their_broker(tmp_path):
    text = (
        "CCB: rejecting request from SCHEDD on <192.0.2.2:4100> for ccbid 7 because no daemon is "
        "currently registered with that id (perhaps it recently disconnected)."
    )
    pasted = saved(tmp_path, CollectorLog=log(*((at, text) for at in range(0, 600, 60))))
    assert brief(live(pasted, 560)) == []
    assert [finding.lead for finding in findings(pasted)] == [True]


def test_restarts_of_a_remote_daemon_are_counted_across_passes():
    remembered, seen = {}, []
    for at in range(0, 400, 100):
        snapshot = live(at=at + 9, schedds=(schedd(DaemonStartTime=START + at),), memory=remembered)
        remembered = memory(snapshot)
        seen.append(brief(snapshot))
    assert seen == [[], [], [], ["daemon-restarting/unknown ap.example.net?"]]


def ended(user, code, count=6, ago=0, first=0, **more):
    """Ten seconds apart. Their ids leave room for another node's jobs in between."""
    cluster = {"ann": 1, "bob": 2}[user]
    job = Ad(User=user, ClusterId=cluster, ExitCode=code, JobDuration=0.1, **more)
    times = {20 - 2 * n + first: START - ago - 10 * n + 5 * first for n in range(count)}
    return [Ad(job, ProcId=proc, CompletionDate=time) for proc, time in times.items()]


def histories(n1, n2, first=(), **parts):
    def answer(probe):
        if probe.ask is Ask.STARTD_HISTORY:
            return Answer(tuple(n1 if probe.address == startd(1) else n2))
        return Answer()

    slots = (slot(1, RecentJobStarts=20, **dict(first)), slot(2, RecentJobStarts=20))
    return live(
        None,
        10,
        answer,
        slots=slots,
        schedds=(schedd(),),
        queues=QUEUES,
        negotiators=(CM,),
        **parts,
    )


HOLE, MATCH = [f"black-hole/jobs-fail {NODE}"], [f"bad-match/users {NODE}"]
LEAD = [f"{HOLE[0]}?"]
BOTH = ended("ann", 1) + ended("bob", 1, ago=3)


@pytest.mark.parametrize(
    ("n1", "n2", "expected"),
    [
        (ended("ann", 1), ended("ann", 0, first=-1), MATCH),
        (BOTH, ended("ann", 0, first=-1) + ended("bob", 0, first=-1), HOLE),
        (BOTH, [], LEAD),
        (ended("ann", 1), ended("ann", 0, ago=900, first=-1), LEAD),
        (ended("ann", 1), ended("ann", 1, first=-1), []),
        (ended("ann", 1), ended("bob", 0), []),
        (ended("ann", 1, 4), ended("ann", 0, first=-1), []),
        (ended("ann", 0, 1, first=1) + BOTH, [], []),
    ],
)
def test_failures_must_go_with_the_node(n1, n2, expected):
    assert brief(histories(n1, n2)) == expected


@pytest.mark.parametrize(("failed_ago", "expected"), [(5, LEAD), (220, [])])
def test_a_long_job_clears_only_the_failures_from_before_it_began(failed_ago, expected):
    long = Ad(ended("ann", 0, 1, first=1)[0], JobDuration=200)
    failures = ended("ann", 1, ago=failed_ago) + ended("bob", 1, ago=failed_ago + 3)
    assert brief(histories([long, *failures], [])) == expected


@pytest.mark.parametrize(("ago", "expected"), [(200, MATCH), (700, LEAD)])
def test_a_node_that_has_had_no_job_since_its_failures_may_have_been_repaired(ago, expected):
    elsewhere = ended("ann", 0, ago=ago, first=-1)
    assert brief(histories(ended("ann", 1, ago=ago), elsewhere)) == expected


def test_failures_from_before_a_quarantine_are_not_held_against_a_node():
    closed = histories(BOTH, [], first={"HealerQuarantine": True})
    assert [finding for finding in findings(closed) if finding.kind == "black-hole"] == []
    assert brief(histories(BOTH, [], memory=memory(closed))) == []


@pytest.mark.parametrize(
    ("command", "named"), [("60027 DC_NOP_ADVERTISE_STARTD", False), ("0 UPDATE_STARTD_AD", True)]
)
def test_healers_own_question_about_a_right_is_no_denied_daemon(tmp_path, command, named):
    line = (
        "DC_AUTHENTICATE: authentication of <192.0.2.1:4001> was successful but resulted in a "
        f"limited authorization which did not include this command ({command}), so aborting."
    )
    logs = saved(tmp_path, CollectorLog=log(*((60 * n, line) for n in range(7))))
    assert bool(brief(live(logs, 365, answering()))) == named


@pytest.mark.parametrize(
    ("ping", "subject"), [([Ad()], f"ap.example.net to {NODE}"), (Failure.TIMEOUT, NODE)]
)
def test_a_node_that_leaves_one_schedd_unanswered_and_answers_healer_stays_open(
    tmp_path, ping, subject
):
    job = Ad(ClusterId=7, ProcId=0, JobStatus=1, User="ann@example.net", Owner="ann")
    job["EnteredCurrentStatus"] = START - 10
    other = schedd(Name="ap2.example.net", Machine="ap2.example.net", MyAddress="<192.0.2.6:9618>")
    snapshot = live(
        saved(tmp_path, NegotiatorLog=cycles(4, lambda n: [matched("7.0", 1)])),
        200,
        answering(jobs=[job], claims=[Ad(Name=f"slot1@{NODE}")], ping=ping),
        slots=(slot(1),),
        schedds=(schedd(), other),
        queues=QUEUES,
        shapes=(Shape("ap.example.net", job, 1, fits=1),),
    )
    assert brief(snapshot) == [f"match-cycling/unreachable {subject}"]
