"""Excerpts that are cut short or masked, and those that show their trouble to have ended."""

import pytest

from tests.support.lines import SCHEDD, brief, findings, live, log, matched, saved, startd

NODE = f"slot1@n1.example.net {startd(1)}"
CLAIMED = "slot1: State change: claiming protocol successful"
ACCEPTED = f"(7.0) (41): Request to run on {NODE} was ACCEPTED"
DENIED = "PERMISSION DENIED to {} from host 192.0.2.9 for command 1 ({}), access level {}"

# The line, the lead that it gives when it recurs, and a line that ends it.
# fmt: off
SIGNS = [
    (DENIED.format("x@y", "DC_RAISESIGNAL", "DAEMON"), "auth-denied/authorization", "Got SIGHUP."),
    ("DC_AUTHENTICATE: authenticate failed", "auth-denied/authentication", "Got SIGHUP."),
    ("Couldn't fetch ads: communication error", "negotiator-stalled/aborting", matched("1.0", 1)),
    ("Failed to start non-blocking update to <192.0.2.1:9618>.", "daemon-down/unknown 192.0.2.1",
     CLAIMED),
    ("Can't find address for negotiator", "negotiator-stalled/absent", CLAIMED),
    ("WARNING: No valid starters were found!", "claim-refused/no-starter", CLAIMED),
    ("slot1: Partitionable slot can't be split to allocate", "claim-refused/dynamic-slot", CLAIMED),
    (f"(7.0) (41): Request to run on {NODE} was REFUSED", "claim-refused/unknown n1.", ACCEPTED),
    ("Starter pid 9 died on signal 11", "black-hole/", "Starter pid 8 exited with status 0"),
    ('(7.0) (41): ERROR "Error from slot1@n4: no room" at line 1 in file a.cpp',
     "black-hole/starter-fails n4", "Shadow pid 8 exited with status 100"),
    ("Shadow pid 9 for job 7.0 exited with status 4", "claimed-idle/shadow-fails",
     "Shadow pid 8 exited with status 100"),
    ("Failed to initiate socket to send MATCH_INFO to slot1@n4", "match-cycling/unreachable n4",
     CLAIMED),
    ("Error: Ignoring submitter for this cycle", "schedd-unresponsive/", matched("1.0", 1)),
]
# fmt: on


@pytest.mark.parametrize(("line", "lead", "end"), SIGNS)
def test_a_lone_failure_is_a_lead_until_it_ends_and_never_live(tmp_path, line, lead, end):
    lines = [(at, line) for at in (0, 60, 120)]
    snapshot = saved(tmp_path, pasted=log(*lines))
    (found,) = brief(snapshot)
    assert found.startswith(lead)
    assert found.endswith("?")
    assert brief(live(snapshot, 121)) == []
    assert brief(saved(tmp_path, pasted=log(*lines, (180, end)))) == []


def test_a_job_that_is_matched_with_one_slot_after_another(tmp_path):
    again = log(*((60 * n, matched("7.0", n)) for n in range(3)))
    assert brief(saved(tmp_path, pasted=again)) == ["match-cycling/unknown ap.example.net?"]
    others = log(*((60 * n, matched(f"7.{n}", n)) for n in range(3)))
    assert brief(saved(tmp_path, pasted=others)) == []


def test_an_error_names_its_daemon_by_its_source_file(tmp_path):
    error = 'ERROR "bad record" at line 7 in file /b/src/condor_schedd.V6/qmgmt.cpp'
    (found,) = findings(saved(tmp_path, pasted=log((0, error), (20, error))))
    assert (found.kind, found.subject.type) == ("daemon-restarting", "schedd")


def test_condor_q_without_an_answer(tmp_path):
    said = f"-- Failed to fetch ads from: {SCHEDD} : ap\nSECMAN:2007:Failed to end classad message."
    assert brief(saved(tmp_path, pasted=said)) == ["schedd-unresponsive/unknown ap.example.net?"]


@pytest.mark.parametrize("slots", [1, 2])
def test_a_late_claim_with_a_masked_id_is_measured_only_if_one_match_fits(tmp_path, slots):
    lines = [
        *((n, f"vm{n}: Received match <x.x.x.x:9>#XXXX") for n in range(slots)),
        *((n + 120, f"vm{n}: State change: match timed out") for n in range(slots)),
        (233, "DaemonCore: received command 442 (REQUEST_CLAIM), calling handler"),
        (233, "Error: can't find resource with capability (<x.x.x.x:9>#XXXX)"),
    ]
    found = findings(saved(tmp_path, pasted=log(*lines)))
    assert any("233 s after" in finding.summary for finding in found) == (slots == 1)


def test_a_claim_that_ends_unused(tmp_path):
    end = (900, "slot1: Changing state and activity: Claimed/Idle -> Preempting/Vacating")
    unused = log((0, "slot1: Changing state: Unclaimed -> Claimed"), end)
    assert brief(saved(tmp_path, pasted=unused)) == ["claimed-idle/unknown unknown-host?"]
    kept = log((0, "slot1: Changing activity: Busy -> Idle"), end)
    assert brief(saved(tmp_path, pasted=kept)) == []


@pytest.mark.parametrize(
    "lines",
    [
        ["slot1: State change: match timed out", "slot1: Changing state: Matched -> Claimed"],
        ["Aborting negotiation cycle", matched("1.0", 1)],
        [
            ACCEPTED,
            "(7.0) (41): Can no longer talk to condor_starter <192.0.2.11:9618>",
            "(7.0) (41): Reconnect SUCCESS: connection re-established",
        ],
        [
            "SECMAN: required authentication with cm failed, so aborting command UPDATE_STARTD_AD.",
            "Token request approved.",
        ],
        ["Failed to start non-blocking update to <192.0.2.1:9618>."] * 3,
        [DENIED.format("ann@y", "DC_NOP_DAEMON", "DAEMON")] * 3,
    ],
)
def test_a_passing_trouble_is_no_finding(tmp_path, lines):
    text = log(*((5 * n, line) for n, line in enumerate(lines)))
    assert brief(saved(tmp_path, pasted=text)) == []


@pytest.mark.parametrize(("state", "leads"), [("is running", 0), ("is held", 0), ("is idle", 1)])
def test_an_analysis_counts_only_for_a_waiting_job(tmp_path, state, leads):
    text = (
        f"007.000:  Job {state}.\n\n007.000:  Run analysis summary.  Of 2 machines,\n"
        "      2 are able to run your job\n"
    )
    assert len(brief(saved(tmp_path, pasted=text))) == leads


def test_a_job_that_fits_one_slot_of_many_and_waits_for_it_is_no_finding(tmp_path):
    text = (
        "007.000:  Run analysis summary ignoring user priority.  Of 23 slots on 14 machines,\n"
        "     22 slots are rejected by your job's requirements\n"
        "      1 slots match and are willing to run your job\n"
    )
    assert brief(saved(tmp_path, pasted=text)) == []


def test_a_job_event_log_beside_a_daemons_is_not_refused(tmp_path):
    events = f"001 (007.000.000) 05/14 09:00:00 Job executing on host: {startd(1)}\n...\n"
    read = saved(tmp_path, job=events, StartLog=log((0, CLAIMED))).events
    assert [event.daemon for event in read] == ["startd", "job"]
