"""Every message that a detector joins, on a line in the wording of the release that writes it."""

import pytest

from healer import catalogue
from healer.model.events import Event
from tests.support.lines import log, saved

A, B = "<192.0.2.7:4001>", "<192.0.2.8:9618?addrs=192.0.2.8-9618&sock=x_1>"

# fmt: off
LINES = [
    ("** condor_schedd (CONDOR_SCHEDD) STARTING UP", "starting_up", {"name": "SCHEDD"}),
    (f"DaemonCore: Command Socket at {A}", "listening", {"address": A}),
    (f"DaemonCore: private command socket at {B}", "listening", {"address": B}),
    ("In CollectorDaemon::Config()", "reconfigured", {}),
    ("Got SIGHUP.  Re-reading config files.", "reconfigured", {}),
    ('ERROR "disk is full" at line 7 in file a.cpp', "fatal", {"why": "disk is full"}),
    (f"DaemonCore: PERMISSION DENIED to unknown user from host {A} for command 0 "
     "(UPDATE_STARTD_AD)", "denied", {"user": "unknown user", "command": "UPDATE_STARTD_AD"}),
    (f"DaemonCore: PERMISSION DENIED for 416 (NEGOTIATE) via TCP from host {A} (access level "
     "NEGOTIATOR)", "denied", {"command": "NEGOTIATE", "level": "NEGOTIATOR"}),
    ("PERMISSION DENIED to a@b from host 2001:db8::1 for command 441 (ALIVE), access level READ: "
     "reason: no entry", "denied", {"peer": "2001:db8::1", "reason": "no entry"}),
    ("DC_AUTHENTICATE: required authentication of 192.0.2.7 failed: AUTHENTICATE:1003",
     "authentication_failed", {"peer": "192.0.2.7"}),
    ("DC_AUTHENTICATE: authentication of <192.0.2.7:5> was successful but resulted in a limited "
     "authorization which did not include this command (2 UPDATE_MASTER_AD), so aborting.",
     "authentication_failed", {"command": "UPDATE_MASTER_AD"}),
    ("SECMAN: required authentication with collector cm failed, so aborting command "
     "UPDATE_STARTD_AD.", "turned_away", {"command": "UPDATE_STARTD_AD"}),
    ('SECMAN: FAILED: Received "DENIED" from server for user a@b using method FS.',
     "turned_away", {"user": "a@b"}),
    ("SECMAN: no auth method!, failing.", "turned_away", {}),
    ("SECMAN: ERROR: The security policy is invalid.", "turned_away", {}),
    (f"DC_AUTHENTICATE: attempt to open invalid session {A}#17#4, failing; this session was "
     f"requested by {A} with return address {B}", "session_unknown",
     {"claim": f"{A}#17#4", "peer": B}),
    ("DC_AUTHENTICATE: attempt to open invalid session cm:12:34:5, failing.",
     "session_unknown", {}),
    (f"attempt to connect to {A} failed: No route to host (connect errno = 113).",
     "connect_failed", {"address": A, "reason": "No route to host"}),
    (f"DaemonCore: Command received via TCP from host {A}", "command_sender", {"peer": A}),
    (f"Received TCP command 442 (REQUEST_CLAIM) from a@b {A}, access level DAEMON",
     "claim_requested", {"peer": A}),
    ('\t\t**** Removing stale ad: "< slot1@n1 , 192.0.2.7 >"', "ad_expired", {"name": "slot1@n1"}),
    ("---------- Started Negotiation Cycle ----------", "cycle_started", {}),
    ("---------- Finished Negotiation Cycle ----------", "cycle_finished", {}),
    ("Aborting negotiation cycle", "cycle_aborted", {}),
    ("  Getting startd private ads ...", "fetching", {"what": "startd private ads"}),
    ("  Getting all public ads ...", "fetching", {}),
    ("  Getting Scheduler, Submitter and Machine ads ...", "fetching", {}),
    ("Couldn't fetch ads: communication error", "fetch_failed", {}),
    (f"  Negotiating with a@b at {B}", "negotiating", {"schedd": B}),
    ("  Error: Ignoring schedd for this cycle", "submitter_ignored", {}),
    (f"      Matched 3.1 a@b {A} preempting none {A}", "matched", {"startd": A}),
    (f"      Matched 3.1 a@b {A} preempting c@b (user_prio=0.50, startd_rank=0.00) {B} slot2@n1 "
     "(offline)", "matched", {"slot": "slot2@n1", "offline": " (offline)"}),
    (f"      Rejected 3.1 a@b {B}: no match found", "rejected", {"reason": "no match found"}),
    ("Attempting to use cached MatchList: Failed (MatchList length: 0, Autocluster: 2, Submitter "
     "Name: a@b)", "match_list_empty", {}),
    ("  Negotiation with a@b skipped because submitterCeiling remaining is 0",
     "ceiling_reached", {"user": "a@b"}),
    ("  Negotiation with a@b skipped because of time limits:", "out_of_time", {}),
    ("Group g is using its quota 4 - halting negotiation", "quota_reached", {"group": "g"}),
    ("Group g - skipping, at or over quota (usage=4)", "quota_reached", {"group": "g"}),
    ("Reached MAX_JOBS_RUNNING: no more can run, 0 jobs matched, 9 jobs idle",
     "max_jobs_running", {}),
    ("Swap space estimate reached! No more jobs can be run!", "swap_exhausted", {}),
    (f"Couldn't send REQUEST_CLAIM to startd at {A}", "claim_failed", {"startd": A}),
    (f"Failed to send REQUEST_CLAIM to startd slot1@n1 {B} for a: SECMAN:2003:TCP",
     "claim_failed", {"slot": "slot1@n1", "reason": "SECMAN:2003:TCP"}),
    (f"Timed out requesting claim slot1@n1 {B} for a after REQUEST_CLAIM_TIMEOUT=1800 seconds.",
     "claim_failed", {"slot": "slot1@n1"}),
    (f"Request was NOT accepted for claim slot1@n1 {B} for a 3.1", "claim_not_accepted", {}),
    (f'Started shadow for job 3.1 on "{A}", (shadow pid = 9)', "shadow_started", {"startd": A}),
    ("Shadow pid 9 for job 3.1 exited with status 4", "shadow_exited", {"status": "4"}),
    ("Unknown negotiator (192.0.2.7).  Aborting negotiation.", "negotiation_refused", {}),
    ("Negotiator command was 1 (not NEGOTIATE) --- aborting", "negotiation_refused", {}),
    ("CREDMON: FAILURE: credmon never created /c/DONE after 20 seconds!", "startup_blocked", {}),
    ("OAuth User credentials not up-to-date.  Will wait up to 9 more seconds.",
     "startup_blocked", {}),
    ("vm2: Changing state and activity: Claimed/Idle -> Preempting/Vacating", "state_changed",
     {"slot": "vm2", "new": "Preempting/Vacating"}),
    ("slot1_4: Changing activity: Idle -> Busy", "activity_changed", {"slot": "slot1_4"}),
    (f"Received match {A}#17#4#...", "match_received", {"claim": f"{A}#17#4"}),
    ("State change: match timed out", "match_timed_out", {}),
    (f"Error: can't find resource with ClaimId ({A}#17#4#...) for 443 (RELEASE_CLAIM); perhaps",
     "claim_unknown", {"claim": f"{A}#17#4", "command": "RELEASE_CLAIM"}),
    ("State change: claiming protocol successful", "claim_accepted", {}),
    ("slot1_1: Request to create dslot resource refused.", "claim_refused", {}),
    ("Machine requirements not satisfied.", "unwilling", {"whose": "Machine"}),
    ('Failed to insert "x" into ClassAd, ignoring invalid starter', "starter_invalid", {}),
    ("Remote owner is a@b", "claimed_by", {"user": "a@b"}),
    ("Remote job ID is 3.1", "job_assigned", {"job": "3.1"}),
    ("Got activate_claim request from shadow (192.0.2.7)", "shadow_called", {}),
    ("Starter pid 9 died on signal 11 (signal 11)", "starter_exited", {"signal": "11"}),
    (f"slot1: Couldn't send ALIVE to schedd at {B}", "alive_failed", {"schedd": B}),
    ("State change: claim lease expired (condor_schedd gone?)", "lease_expired", {}),
    (f"(3.1) (9): Request to run on {A} was ACCEPTED", "run_accepted", {"job": "3.1"}),
    (f"Can no longer talk to condor_starter {A}", "starter_lost", {}),
    ("Starting a VANILLA universe job with ID: 3.1", "job_begun", {"job": "3.1"}),
    ("Process exited, pid=9, status=127", "job_process_exited", {"status": "127"}),
    ("Using wrapper /w to exec /bin/x", "job_wrapped", {"wrapper": "/w"}),
    ("Cannot find/execute USER_JOB_WRAPPER file /w", "job_setup_failed", {}),
    ("couldn't create dir /e/dir_9: No space left on device", "job_setup_failed", {}),
    ('Started DaemonCore process "/s/condor_schedd -f", pid and pgroup = 9', "daemon_started",
     {"path": "/s/condor_schedd"}),
    ("The SCHEDD (pid 9) exited with status 0", "daemon_exited", {}),
    ("The SCHEDD (pid 9) exited with status 44", "daemon_died", {"how": "exited with status 44"}),
    ("The STARTD (pid 9) died due to signal 11 (Segmentation fault)", "daemon_died", {}),
    ("The STARTD (pid 9) was killed because it was no longer responding", "daemon_died",
     {"hung": "no longer responding"}),
    ("Sent SIGTERM to STARTD (pid 9)", "daemon_signalled", {}),
    ("/s/condor_had: Cannot execute (errno=2, No such file)", "daemon_unstartable", {}),
    ("restarting /s/condor_schedd in 10 seconds", "restart_planned", {"delay": "10"}),
    ("Timeout for fast shutdown has expired for SCHEDD.", "shutdown_timed_out", {}),
    ("DC_AUTHENTICATE: authenticate failed: AUTHENTICATE:1003:x", "not_authenticated", {}),
    ("ERROR: AUTHENTICATE:1003:Failed to authenticate with any method", "not_authenticated", {}),
    (f"Failed to start non-blocking update to {A}.", "update_failed", {"collector": A}),
    ("Can't send UPDATE_MASTER_AD to collector cm.test: x", "update_failed",
     {"collector": "cm.test"}),
    ("Token request approved.", "token_approved", {}),
    ("ERROR: Child pid 9 appears hung! Killing it hard.", "child_hung", {}),
    ("** $CondorVersion: 24.0.5 2025-03-03 BuildID: 1 $", "version", {"version": "24.0.5"}),
    ("Caught signal 11: si_code=1, si_pid=8", "signal_caught", {"signal": "11"}),
    ("condor_schedd(_ZN1A1bEv+0x10)[0x5500]", "stack_frame", {"symbol": "_ZN1A1bEv"}),
    ("Job 3.1 going into Hold state (code 1,0): by request", "job_held", {"job": "3.1"}),
    ("Stack dump for process 9 at timestamp 1700000000 (4 frames)", "crashed", {}),
    (f"-- Failed to fetch ads from: {A} : ap.test", "query_failed", {"schedd": "ap.test"}),
    ("Failed to initiate socket to send MATCH_INFO to s@n", "match_undelivered", {"slot": "s@n"}),
    (f"Could not connect to {A}", "match_undelivered", {"startd": A}),
    ("Can't find address for negotiator", "negotiator_unknown", {}),
    ("WARNING WARNING WARNING: No valid starters were found!", "no_starter", {}),
    ("Partitionable slot can't be split to allocate a dynamic slot", "not_split", {}),
    ("Job Requirements check failed!", "run_refused", {}),
    (f"Request to run on s@n {A} was REFUSED", "run_refused", {"slot": "s@n"}),
    ("Reconnect SUCCESS: connection re-established", "reconnected", {}),
    ("Failed to initialize JobInfoCommunicator, aborting", "starter_gave_up", {}),
    ("Error on stat(/dev/tty7,0x1), errno = 2(No such file or directory)", "harmless", {}),
    ("/proc format unknown for kernel version 5.1.0", "harmless", {}),
    ("Failed to execute /s/condor_starter.pvm, ignoring", "harmless", {}),
    (f"SECMAN: failed to create session {A}#1#2 (key already exists).", "harmless", {}),
    (f"SECMAN: SetSessionExpiration failed to find session {A}#1#2", "harmless", {}),
    ("WARNING: forward resolution of localhost4 doesn't match ::1!", "harmless", {}),
]
# fmt: on


@pytest.mark.parametrize(("text", "event", "fields"), LINES)
def test_a_line_means_its_event(tmp_path, text, event, fields):
    (found,) = saved(tmp_path, pasted=log((0, text))).events
    assert found.event is Event(event)
    assert fields.items() <= found.fields.items()


def test_every_joined_entry_has_a_line_above(tmp_path):
    events = saved(tmp_path, pasted=log(*enumerate(text for text, _, _ in LINES))).events
    joined = {name for name, entry in catalogue.load().items() if entry.event}
    assert joined - {name for event in events for name in event.entries} == set()


def test_a_message_that_a_client_has_echoed_means_nothing(tmp_path):
    echo = 'Query info: matched=0; requirements={Name == "Aborting negotiation cycle"}'
    assert saved(tmp_path, CollectorLog=log((0, echo))).events == ()
