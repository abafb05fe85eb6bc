"""Each kind, and its look-alikes, from logs alone."""

import pytest

from tests.support.lines import (
    SCHEDD,
    brief,
    cycle,
    cycles,
    findings,
    log,
    matched,
    notes,
    saved,
    startd,
)

NODE = "n1.example.net"
BANNER = (-900, f"DaemonCore: command socket at {startd(1)}")
ACCEPTED = "State change: claiming protocol successful"


def late(at, number, delay, complaint):
    claim = f"{startd(1)}#1700000000#{number}"
    return [
        (at, f"slot1: Received match {claim}#..."),
        (at + 120, "slot1: State change: match timed out"),
        (at + delay, f"Received TCP command 442 (REQUEST_CLAIM) from a@b {SCHEDD}, access level X"),
        (at + delay, complaint.format(claim)),
    ]


@pytest.mark.parametrize(
    "complaint",
    [
        "Error: can't find resource with ClaimId ({}#...) for 442 (REQUEST_CLAIM)",
        "DC_AUTHENTICATE: attempt to open invalid session {}, failing.",
    ],
)
def test_late_claims_are_measured_and_blamed_on_the_schedd(tmp_path, complaint):
    lines = log(*late(0, 1, 190, complaint), *late(600, 2, 245, complaint))
    (finding,) = findings(saved(tmp_path, StartLog=lines))
    assert (finding.cause, finding.subject.name) == ("late-claim", "ap.example.net")
    assert "190 to 245 s" in finding.summary
    assert "after 120 s" in finding.summary


def test_one_late_claim_among_many_good_ones_is_a_note(tmp_path):
    complaint = "Error: can't find resource with ClaimId ({}#...) for 442 (REQUEST_CLAIM)"
    good = [
        (300 * n, f"slot1: {text}")
        for n in range(2, 9)
        for text in (f"Received match {startd(1)}#1700000000#{n}#...", ACCEPTED)
    ]
    snapshot = saved(tmp_path, StartLog=log(*late(0, 1, 190, complaint), *good))
    assert brief(snapshot) == []
    assert "late-claim" in notes(snapshot)


def test_a_second_match_with_the_expired_id_is_no_late_claim(tmp_path):
    complaint = "Error: can't find resource with ClaimId ({}#...)"
    lines = log(*late(0, 1, 120, complaint), *late(600, 2, 120, complaint))
    assert brief(saved(tmp_path, StartLog=lines)) == [f"match-cycling/unknown {NODE}"]


def test_two_hundred_slots_of_one_schedd_are_one_finding(tmp_path):
    lines = cycles(4, lambda n: [matched(f"7.{i}", (i + n) % 200) for i in range(200)])
    (finding,) = findings(saved(tmp_path, NegotiatorLog=lines))
    assert (finding.subject.type, len(finding.affected)) == ("schedd", 200)


def test_a_node_that_fails_for_two_schedds_is_at_fault_itself(tmp_path):
    other = "<192.0.2.6:9618>"
    lines = cycles(4, lambda n: [matched("7.0", 1), matched("9.0", 1, "slot2", other)])
    assert brief(saved(tmp_path, NegotiatorLog=lines)) == [f"match-cycling/unknown {NODE}?"]


def test_two_bad_nodes_among_good_ones_are_not_the_schedds_fault(tmp_path):
    def texts(n):
        return [matched("7.0", 1), matched("7.1", 2), *(matched(f"8{n}.{i}", i) for i in (3, 4, 5))]

    subjects = [f.subject.type for f in findings(saved(tmp_path, NegotiatorLog=cycles(4, texts)))]
    assert subjects == ["startd", "startd"]


@pytest.mark.parametrize(
    "text",
    [
        lambda n: matched(f"7.{n}", 1),  # a busy slot
        lambda n: matched("7.0", 1) + " (offline)",
        lambda n: matched("7.0", 1, victim="bob@example.net"),  # whose job retires
    ],
)
def test_matches_that_recur_for_a_reason(tmp_path, text):
    assert brief(saved(tmp_path, NegotiatorLog=cycles(6, lambda n: [text(n)]))) == []


def test_a_job_that_is_matched_often_and_does_start(tmp_path):
    claims = log(BANNER, *((60 * n + 1, f"slot1_1: {ACCEPTED}") for n in range(5)))
    matches = cycles(5, lambda n: [matched("7.0", 1)])
    assert brief(saved(tmp_path, NegotiatorLog=matches, StartLog=claims)) == []


def test_a_schedd_log_shows_an_unreachable_startd(tmp_path):
    text = f"Failed to send REQUEST_CLAIM to startd slot1@{NODE} {startd(1)} for a: SECMAN:2003:TCP"
    lines = log((0, text), (60, text))
    assert brief(saved(tmp_path, SchedLog=lines)) == [f"match-cycling/unreachable {NODE}"]


def test_refusals_count_only_until_a_claim_is_accepted(tmp_path):
    refusals = [(60 * n, "slot1_1: Request to claim resource refused.") for n in range(3)]
    assert brief(saved(tmp_path, StartLog=log(BANNER, *refusals))) == [
        f"claim-refused/dynamic-slot {NODE}"
    ]
    leftover = (301, "slot1_2: Request to claim resource refused.")
    lines = log(BANNER, *refusals, (300, f"slot1_1: {ACCEPTED}"), leftover)
    assert brief(saved(tmp_path, StartLog=lines)) == []


def test_a_job_that_does_not_fit_its_own_slot_is_only_a_lead(tmp_path):
    texts = ("Job requirements not satisfied.", "Request to claim resource refused.")
    lines = log(BANNER, *((60 * n, f"slot1_1: {text}") for n in range(4) for text in texts))
    assert brief(saved(tmp_path, StartLog=lines)) == [f"claim-refused/job-requirements {NODE}?"]


def aborted(at, *texts):
    started = "---------- Started Negotiation Cycle ----------"
    return [(at, text) for text in (started, *texts, "Aborting negotiation cycle")]


def test_aborted_cycles_name_what_fails(tmp_path):
    refused = "attempt to connect to <192.0.2.1:9618> failed: Connection refused"
    lines = log(*cycle(0), *aborted(60, refused), *aborted(120, refused))
    (finding,) = findings(saved(tmp_path, NegotiatorLog=lines))
    assert (finding.cause, finding.subject.type) == ("aborting", "negotiator")
    assert "COLLECTOR_HOST" in finding.advice


def test_a_cycle_lost_to_a_collector_restart(tmp_path):
    lines = log(*cycle(0), *aborted(60), *aborted(120), *cycle(180), *aborted(240))
    assert brief(saved(tmp_path, NegotiatorLog=lines)) == []


def denied(command, level, user="condor@example.net"):
    return (
        f"PERMISSION DENIED to {user} from host 192.0.2.44 for command 1 ({command}), access level "
        f"{level}: reason: no matching ALLOW entry"
    )


def test_a_denied_daemon_is_a_finding_and_a_denied_user_is_none(tmp_path):
    user = [(n, denied("QMGMT_WRITE_CMD", "WRITE", "eve@example.net")) for n in range(0, 90, 9)]
    assert brief(saved(tmp_path, SchedLog=log(*user))) == []
    updates = [(300 * n, denied("UPDATE_STARTD_AD", "ADVERTISE_STARTD")) for n in range(3)]
    (finding,) = findings(saved(tmp_path, pasted=log(*updates)))
    assert (finding.kind, finding.subject.type) == ("auth-denied", "collector")
    assert "ALLOW_ADVERTISE_STARTD" in finding.advice


def test_a_failing_hibernation_plugin_is_no_invalid_starter(tmp_path):
    def complaint(output):
        text = f'Failed to insert "{output}\n" into ClassAd, ignoring invalid starter'
        return brief(saved(tmp_path, StartLog=log(BANNER, (1, text), (2, "CronJobList: Adding"))))

    assert complaint("condor_power_state: Initialization error.") == []
    assert complaint("libfoo.so: not found") == [f"claim-refused/no-starter {NODE}?"]


def test_a_daemon_with_no_credential(tmp_path):
    text = "SECMAN: required authentication with collector cm failed, so aborting command "
    lines = log(BANNER, *((300 * n, text + "UPDATE_STARTD_AD.") for n in range(3)))
    assert brief(saved(tmp_path, StartLog=lines)) == [f"auth-denied/authentication {NODE}"]


def test_an_orphans_rejected_sessions_are_no_denial(tmp_path):
    alive = [(600 + 5 * n, f"slot1_2: Couldn't send ALIVE to schedd at {SCHEDD}") for n in range(4)]
    session = f"DC_AUTHENTICATE: attempt to open invalid session {startd(1)}#17#2, failing."
    snapshot = saved(
        tmp_path,
        StartLog=log(BANNER, (0, "slot1_2: Changing state: Owner -> Claimed"), *alive),
        SchedLog=log(*((at, session) for at, _ in alive)),
    )
    assert brief(snapshot) == ["claimed-idle/orphaned ap.example.net?"]


def test_a_busy_slot_that_has_lost_its_schedd_is_not_idle(tmp_path):
    lines = log(
        (0, "slot1: Changing state: Unclaimed -> Claimed"),
        (1, "slot1: Changing activity: Idle -> Busy"),
        (700, f"slot1: Failed to connect to schedd {SCHEDD}"),
    )
    assert brief(saved(tmp_path, StartLog=lines)) == []


@pytest.mark.parametrize(("gap", "expected"), [(3, []), (1500, ["schedd-backlog"])])
def test_long_gaps_between_a_claims_jobs_are_a_backlog(tmp_path, gap, expected):
    lines = log(
        (0, "slot2: Changing activity: Busy -> Idle"),
        (gap, "slot2: Got activate_claim request from shadow (192.0.2.5)"),
        (gap, "slot2: Changing activity: Idle -> Busy"),
    )
    assert [finding.cause for finding in findings(saved(tmp_path, StartLog=lines))] == expected


def test_a_table_of_idle_claims_is_a_lead(tmp_path):
    row = "slot{}@n1.example.net LINUX X86_64 Claimed Idle 0.000 2048 0+00:{}:00\n"
    (finding,) = findings(saved(tmp_path, table=row.format(1, 41) + row.format(2, "01")))
    assert finding.lead
    assert [party.name for party in finding.affected] == [f"slot1@{NODE}"]


def activations(*statuses):
    return log(
        BANNER,
        *(
            (10 * n, text)
            for n, status in enumerate(statuses)
            for text in (
                f"slot1: Remote job ID is 4.{n}",
                f"Starter pid {n} exited with status {status}",
                "slot1: Changing activity: Busy -> Idle",
            )
        ),
    )


def test_starters_that_die_at_once(tmp_path):
    assert brief(saved(tmp_path, StartLog=activations(4, 4, 4))) == [
        f"black-hole/starter-fails {NODE}"
    ]
    assert brief(saved(tmp_path, StartLog=activations(0, 4, 0, 4, 4, 0))) == []


def test_one_users_failing_jobs_blame_no_node(tmp_path):
    texts = ("Starting a VANILLA universe job with ID: 4.{}", "Process exited, pid={}, status=2")
    lines = log(*((n, text.format(n)) for n in range(9) for text in texts))
    snapshot = saved(tmp_path, **{"StarterLog.slot1": lines})
    assert brief(snapshot) == []
    assert "failing-jobs" in notes(snapshot)


def test_a_crash_loop_quotes_the_daemons_last_words(tmp_path):
    snapshot = saved(
        tmp_path,
        MasterLog=log(*((20 * n, f"The SCHEDD (pid {n}) exited with status 4") for n in range(3))),
        SchedLog=log((40, 'ERROR "corrupt job queue" at line 5 in file log.cpp')),
    )
    (finding,) = findings(snapshot)
    assert (finding.kind, finding.cause) == ("daemon-restarting", "crashing")
    assert "corrupt job queue" in finding.summary


def test_a_daemon_that_exits_cleanly_as_soon_as_it_starts(tmp_path):
    texts = (
        'Started DaemonCore process "/s/condor_startd", pid and pgroup = {}',
        "The STARTD (pid {}) exited with status 0",
    )
    lines = log(*((20 * n, text.format(n)) for n in range(3) for text in texts))
    assert [f.kind for f in findings(saved(tmp_path, MasterLog=lines))] == ["daemon-restarting"]


def test_a_daemon_that_was_told_to_stop_has_not_died(tmp_path):
    lines = log(
        (0, "Sent SIGQUIT to STARTD (pid 8)"),
        (1, "The STARTD (pid 8) died due to signal 3 (Quit)"),
        (9, "The SCHEDD (pid 9) exited with status 0"),
    )
    assert brief(saved(tmp_path, MasterLog=lines)) == []


def test_a_schedd_is_unresponsive_until_a_negotiation_succeeds(tmp_path):
    turn = f"  Negotiating with ann@example.net at {SCHEDD}"
    ignored = [turn, "  Error: Ignoring submitter for this cycle"]
    assert brief(saved(tmp_path, NegotiatorLog=cycles(3, lambda n: ignored))) == [
        "schedd-unresponsive/unknown ap.example.net"
    ]
    lines = cycles(4, lambda n: ignored if n < 3 else [turn, matched("1.0", 1)])
    assert brief(saved(tmp_path, NegotiatorLog=lines)) == []


def test_an_empty_match_list_is_a_lead_in_an_excerpt_and_usual_in_a_whole_log(tmp_path):
    texts = [
        "Attempting to use cached MatchList: Failed (MatchList length: 0, Autocluster: 3)",
        f"      Rejected 5.1 ann@example.net {SCHEDD}: no match found",
    ]
    (finding,) = findings(saved(tmp_path, mail=cycles(1, lambda n: 2 * texts)))
    assert finding.lead
    assert "condor_status -l" in finding.advice
    assert brief(saved(tmp_path, NegotiatorLog=cycles(9, lambda n: texts))) == []


def test_limits_and_noise_are_notes(tmp_path):
    reasons = ("concurrency limit matlab reached", "group quota exceeded")
    texts = [f"      Rejected 5.1 ann@example.net {SCHEDD}: {reason}" for reason in reasons]
    snapshot = saved(
        tmp_path,
        NegotiatorLog=cycles(3, lambda n: texts),
        StartLog=log((0, "Error on stat(/dev/console,0x2), errno = 2(No such file)")),
    )
    assert brief(snapshot) == []
    assert {"concurrency-limit", "group-quota", "harmless"} <= notes(snapshot)


def test_a_windows_program_that_cannot_be_executed_is_its_daemon(tmp_path):
    line = "C:\\condor\\bin\\condor_schedd.exe: Cannot execute"
    (found,) = findings(saved(tmp_path, MasterLog=log((0, line), (20, line))))
    assert (found.cause, found.subject.type) == ("unstartable", "schedd")
