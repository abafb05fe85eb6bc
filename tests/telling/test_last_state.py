"""A job or a DAG is told by its innermost cause and its last state, and not by its side effects."""

import pytest

from healer import detect
from tests.support.lines import brief, log, saved
from tests.telling.test_one_cause import noted, only

BANNER = "** condor_scheduniv_exec.5.0 (CONDOR_DAGMAN) STARTING UP"
GIVES_UP = (
    "Aborting DAG...",
    "**** condor_scheduniv_exec.5.0 (condor_DAGMAN) pid 9 EXITING WITH STATUS 1",
)
SUBMITTED = 0, "Job submitted from host: <192.0.2.5:9618>"
BEGAN = 1, "Job executing on host: <192.0.2.12:9618>"
EVICTED = 4, "Job was evicted.\n\t(0) CPU times"
CUT_OFF = (
    22,
    "Job disconnected, attempting to reconnect\n"
    "    Trying to reconnect to slot1@n1.example.net <192.0.2.11:9618>",
)
NOT_FOUND = (
    24,
    "Job reconnection failed\n    Job not found at execution machine\n"
    "    Can not reconnect to slot1@n1.example.net, rescheduling job",
)
NO_VOLUME = (
    7,
    "Shadow exception!\n"
    "\tError from slot1_2@n1.example.net: Assertion ERROR on (lvm_setup_successful)",
)


def dagman(*texts):
    return log(*((0, text) for text in (BANNER, *texts)))


def job(*events, number=7, day=14):
    return "".join(
        f"{code:03} ({number:03}.000.000) 2025-05-{day} 09:{minute:02}:00 {text}\n...\n"
        for minute, (code, text) in enumerate(events)
    )


def exited(status):
    return 5, f"Job terminated.\n\t(1) Normal termination (return value {status})"


def said(tmp_path, text):
    detected = detect.run(saved(tmp_path, pasted=text))
    assert (detected.findings, detected.failures) == ((), ())
    return " ".join(note.text for note in detected.notes)


def test_odd_events_after_dagmans_own_removal_are_no_broken_log(tmp_path):
    odd = "BAD EVENT: job (6.1.0) ended, total end count != 1 (2)"
    text = dagman(
        "Node fit job proc (6.0.0) failed with status 3.",
        "Running: /bin/condor_rm 6 -reason Node' 'Error:' 'failed",
        odd,
        f"Continuing with DAG in spite of bad event ({odd}) because of allow_events setting",
        'Create_Process: Cannot access specified executable "sum.sh": errno = 13 '
        "(Permission denied)",
        *GIVES_UP,
    )
    node, script = sorted(noted(tmp_path, text, "own-fault"))
    assert "exited with status 3" in node
    assert all(words in script for words in ("sum.sh", "errno 13", "chmod +x"))


def test_a_bad_event_that_stops_the_dag_is_still_a_broken_log(tmp_path):
    text = dagman("ERROR: aborting DAG because of bad event (BAD EVENT: job (6.0.0) twice)")
    assert "event log" in only(tmp_path, text).summary


def test_a_fatal_warning_is_the_cause_and_is_not_called_harmless(tmp_path):
    warning = "Warning: default node log file /tmp/w/fit.dag.nodes.log is in /tmp"
    fatal = "ERROR: Warning is fatal error because of DAGMAN_USE_STRICT setting"
    (note,) = noted(tmp_path, dagman(warning, fatal, *GIVES_UP), "own-fault")
    assert warning in note
    assert "Harmless" not in said(tmp_path, dagman(warning, fatal, *GIVES_UP))
    assert "Harmless" in said(tmp_path, dagman(warning))


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (
            ["ERROR: submit attempt failed", "could not open submit file : fit.sub - no"],
            "a node's submit file: fit.sub",
        ),
        (
            ["ERROR: submit attempt failed", "submit error: Submit:-1:The widget is bent"],
            "job: The widget is bent",
        ),
        (["Could not change to node directory run3: no"], "a node's folder: run3"),
        (["PRE Script of node fit failed with status 4"], "PRE script: fit. The script's status"),
        (["Node fit job proc (6.0.0) failed with signal 11."], "died of signal 11"),
        (["Node fit job proc (6.0.0) failed with status 127."], "library is missing"),
        (
            [
                "Node fit job proc (6.0.0) failed with status 2.",
                "Node fit job proc (6.1.0) completed successfully.",
            ],
            "exited with status 2",
        ),
        (
            [
                "      Node Name: fit",
                "           Noop: false",
                "          Error: Job proc (6.0.0) failed with status 5",
            ],
            "failed with status 5",
        ),
        (["ERROR (line 4): no such node", "Failed to parse fit.dag"], "parse line 4"),
        (["... ERROR: a cycle exists in the dag, please check input"], "form a cycle"),
        (["Received SIGUSR1"], "was removed from the queue"),
        (["Exiting because DAG is halted and nothing runs"], "was halted"),
        (["ERROR: the widget is bent"], 'beside it says: "ERROR: the widget is bent"'),
    ],
)
def test_a_dag_that_ends_badly_gets_its_one_innermost_cause(tmp_path, lines, words):
    (note,) = noted(tmp_path, dagman(*lines, *GIVES_UP), "own-fault")
    assert words in note


@pytest.mark.parametrize(
    "lines",
    [
        [
            "Node fit job proc (6.0.0) failed with status 2.",
            "POST Script of node fit completed successfully.",
        ],
        [
            "Node fit job proc (6.0.0) failed with status 2.",
            "Node fit job proc (8.0.0) completed successfully.",
        ],
        ["ERROR: submit attempt failed", "\tassigned HTCondor ID (6.0.0)"],
    ],
)
def test_what_a_dag_got_over_has_passed(tmp_path, lines):
    assert noted(tmp_path, dagman(*lines), "passed")
    assert not noted(tmp_path, dagman(*lines), "own-fault")


@pytest.mark.parametrize(("line", "advised"), [("RETRY = 0", False), ("requst_cpus = 2", True)])
def test_only_a_users_own_unused_line_may_be_misspelt(tmp_path, line, advised):
    text = dagman(f"Submit warning: Submit:0:the line '{line}' was unused by DAGMAN. Is it a typo?")
    assert ("spelling" in said(tmp_path, text)) == advised


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ([SUBMITTED], "black-hole/starter-fails"),
        ([SUBMITTED, BEGAN], "jobs-disconnecting/reconnect-failed"),
        ([], "jobs-disconnecting/reconnect-failed"),  # an excerpt does not show which
    ],
)
def test_a_starter_that_goes_before_its_job_began_is_no_network_fault(tmp_path, before, expected):
    found = only(tmp_path, job(*before, CUT_OFF, NOT_FOUND))
    assert (f"{found.kind}/{found.cause}", found.subject.name) == (expected, "n1.example.net")
    assert "StarterLog" in found.advice
    assert "JobLeaseDuration" not in found.advice


def test_one_failed_start_has_passed_when_the_job_begins(tmp_path):
    assert noted(tmp_path, job(SUBMITTED, CUT_OFF, NOT_FOUND, BEGAN), "passed")


def test_a_node_that_keeps_failing_set_up_is_not_cleared_by_other_nodes(tmp_path):
    text = job(SUBMITTED, *[NO_VOLUME] * 3, BEGAN, exited(0))
    assert brief(saved(tmp_path, pasted=text)) == ["black-hole/starter-fails n1.example.net?"]
    assert "LVM" in only(tmp_path, text).summary


def test_but_days_later_it_gives_way_to_how_the_jobs_ended(tmp_path):
    text = job(SUBMITTED, *[NO_VOLUME] * 3, BEGAN) + job(exited(1), day=17)
    assert "status 1" in noted(tmp_path, text, "own-fault")[0]
    assert said(tmp_path, text).index("status 1") < said(tmp_path, text).index("LVM")


def test_an_evicted_job_that_was_then_held_does_not_start_again(tmp_path):
    held = 12, "Job was held.\n\tvia condor_hold (by user ann)\n\tCode 1 Subcode 0"
    assert "held afterwards" in said(tmp_path, job(BEGAN, EVICTED, held))
    assert "starts again" in said(tmp_path, job(BEGAN, EVICTED, BEGAN, held))


def test_the_eviction_that_a_removal_causes_needs_no_word(tmp_path):
    text = job(EVICTED) + job((9, "Job was aborted.\n\tvia condor_rm (by user ann)"))
    assert not noted(tmp_path, text, "evicted")
    assert not noted(tmp_path, text, "own-fault")


def test_an_earlier_eviction_of_a_removed_job_is_still_told(tmp_path):
    def at(minute, code, text):
        return f"{code:03} (007.000.000) 2027-01-04 10:{minute:02}:00 {text}\n...\n"

    runs = (at(minute, *BEGAN) + at(minute + 1, *EVICTED) for minute in (1, 5))
    removed = at(6, 9, "Job was aborted.\n\tvia condor_rm (by user ann)")
    assert noted(tmp_path, "".join(runs) + removed, "evicted")


@pytest.mark.parametrize(
    ("reason", "words"),
    [("DAG Abort: it ends. (by user ann)", "DAGMan removed"), ("oops (by user ann)", "Somebody")],
)
def test_a_removal_by_dagman_or_a_person_is_no_policy_of_the_schedds(tmp_path, reason, words):
    (note,) = noted(tmp_path, job((9, f"Job was aborted.\n\t{reason}")), "own-fault")
    assert words in note


def test_a_status_gets_its_own_meaning_and_no_table_of_resources(tmp_path):
    code, text = exited(134)
    table = "\n\tPartitionable Resources :  Usage  Request\n\t   widgets      :           0 "
    (note,) = noted(tmp_path, job((code, text + table)), "own-fault")
    assert "SIGABRT" in note
    assert not any(words in note for words in ("widgets", "126", "137"))


def test_dagmans_own_event_log_points_to_its_output(tmp_path):
    notes = detect.run(saved(tmp_path, **{"fit.dag.dagman.log": job(exited(1))})).notes
    assert any(".dagman.out" in note.text for note in notes)


def test_a_path_that_holds_a_piece_of_the_remaps_names_them(tmp_path):
    reason = (
        "Error from slot1@n1.example.net: STARTER at 192.0.2.11 failed to send file(s) to "
        '<192.0.2.5:9618>; SHADOW at 192.0.2.5 failed to write to file /home/ann/a", "b=o/b: '
        "(errno 2) No such file or directory"
    )
    text = job((12, f"Job was held.\n\t{reason}\n\tCode 12 Subcode 2"))
    (note,) = noted(tmp_path, text, "own-fault")
    assert "one quoted string" in note


def test_a_reason_that_is_wrapped_by_hand_is_one_message(tmp_path):
    text = (
        "    Error from slot1@n1.example.net: STARTER at 192.0.2.11 failed to send file(s) to\n"
        "    <192.0.2.5:9618>: error reading from /scratch/execute/dir_1/fit.out: (errno 2)\n"
        "    No such file or directory; SHADOW failed to receive file(s) from <192.0.2.11:4000>\n"
    )
    (note,) = noted(tmp_path, text, "own-fault")
    assert "did not write an output file" in note


def test_a_listings_row_that_is_cut_at_a_small_word_does_not_take_in_the_next(tmp_path):
    text = (
        " ID      OWNER     HELD_SINCE  HOLD_REASON\n"
        " 7.0  ann  5/14 09:00 Error from slot1@n1.example.net: Failed to execute 'go' with\n"
        " 8.0  ann  5/14 09:01 The job exceeded allowed job duration of 1:00:00\n"
    )
    assert len(noted(tmp_path, text, "own-fault")) == 2


def test_a_scanner_is_named_and_its_broken_connections_are_no_fault(tmp_path):
    reset = (
        "condor_read(): Socket closed abnormally when trying to read 5 bytes from "
        "<198.51.100.7:4000> in non-blocking mode, errno=104 Connection reset by peer"
    )
    probe = (
        "IO: Incoming packet header unrecognized : 50 4f 53 54 20",
        "DaemonCore: Can't receive command request from 198.51.100.7 (perhaps a timeout?)",
        reset,
    )
    text = log(*((at, line) for at in (0, 5, 10, 15) for line in probe))
    (note,) = noted(tmp_path, text, "foreign-caller")
    assert "came from 198.51.100.7" in note
    assert only(tmp_path, log(*((at, reset) for at in (0, 5, 10, 15)))).cause == "connections"


def test_a_transforms_error_counts_only_with_a_message(tmp_path):
    def errors(message):
        return log(*((at, f"ERROR in transform SetGroup : {message}") for at in range(0, 900, 60)))

    assert "Harmless" in said(tmp_path, errors(""))
    assert only(tmp_path, errors("$INT() got no number")).cause == "transform"
