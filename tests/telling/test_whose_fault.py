"""A command's failure is not a daemon's, and advice fits the place where the error arose."""

import pytest

from tests.support.lines import brief, log, saved
from tests.telling.test_one_cause import SLOT, noted, only

REFUSED = "ERROR: Failed to commit job submission into the queue.\n"
BY_URL = (
    f"Transfer output files failure at execution point {SLOT} using protocol box. "
    "Details: {} ( URL file = box://store.example.net/a )|\n"
)
WRITING = (
    "Transfer output files failure at access point ap1 while receiving files from execution "
    f"point {SLOT}. Details: writing to file {{}}\n"
)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{REFUSED}ERROR: Jobs need a project name\n", "Jobs need a project name"),
        ("Submitting job(s)\nERROR: the widget has no colour\n", "the widget has no colour"),
        ("ERROR: (1) invoking /opt/bin/get_ticket\n", "Renew the user's"),
        ("ERROR: Executable file go.sh does not exist\n", "where condor_submit runs"),
        ("htcondor.HTCondorValueError: count must be whole\n", "count must be whole"),
        ("AttributeError: 'Submit' object has no attribute 'go'\n", "htcondor.version()"),
        ("The job exceeded allowed job duration of 1:00:00\n", "allowed_job_duration"),
        (WRITING.format("/afs/example.net/ann/o: (errno 13) Permission denied"), "Kerberos"),
        ("Job held by SYSTEM_PERIODIC_HOLD: run time limit reached\n", "ran for too long"),
        (f'Error from {SLOT}: FATAL: "go": executable file not found in $PATH\n', "job's program"),
        (f"Error from {SLOT}: Failed to execute 'go.pl': Bad exe type. err=193\n", "interpreter"),
        ("Submitting job(s)\nERROR: unable to read proxy file\n", "voms-proxy-init"),
        (BY_URL.format("server said: Operation not permitted"), "on the server"),
    ],
)
def test_a_users_own_failure_is_a_note(tmp_path, text, said):
    (note,) = noted(tmp_path, text, "own-fault")
    assert said in note


def test_a_refusal_with_no_reason_is_not_laid_on_the_user(tmp_path):
    assert "SchedLog has the reason" in only(tmp_path, REFUSED).advice


def test_nor_is_a_submission_that_fails_for_a_reason_of_the_hosts(tmp_path):
    text = "Submitting job(s)\nERROR: write to /var/q failed, errno = 5\n"
    assert only(tmp_path, text).subject.type != "user"


def test_a_quoted_reason_gets_no_guesses_and_no_prompt(tmp_path):
    error = "htcondor.HTCondorIOError: DCSchedd::spoolJobFiles:4:The widget is bent"
    found = only(tmp_path, f"(Pdb) schedd.spool(the_ads_of_this_cluster)\n*** {error}\n(Pdb)\n")
    assert found.summary.endswith('The reason given: "The widget is bent"')
    assert "SPOOL" not in found.advice


def test_an_errno_from_a_urls_plugin_gets_no_advice_about_this_host(tmp_path):
    found = only(tmp_path, BY_URL.format("cannot seal the box: Operation not permitted"))
    assert "cannot seal the box" in found.summary
    assert found.advice.startswith("Try the URL by hand")


def test_a_file_that_times_out_is_its_file_servers_fault(tmp_path):
    found = only(tmp_path, WRITING.format("/net/ann/o: (errno 110) Connection timed out"))
    assert (found.subject.type, "mount of /net/ann" in found.advice) == ("schedd", True)


def test_a_missing_command_is_told(tmp_path):
    text = "FileNotFoundError: [Errno 2] No such file or directory: 'condor_q'\n"
    assert "PATH" in only(tmp_path, text).advice


def test_the_end_of_a_dags_log_names_the_failed_nodes(tmp_path):
    listed = [(0, f"      Node Name: {name}") for name in ("sort", "merge")]
    (note,) = noted(
        tmp_path, log((0, "ERROR: the following Node(s) failed:"), *listed), "own-fault"
    )
    assert "sort" in note and "merge" in note


def test_a_list_of_nodes_alone_is_no_failure(tmp_path):
    lines = log((0, "Dag contains 1 total nodes"), (0, "      Node Name: sort"))
    assert brief(saved(tmp_path, pasted=lines)) == []
    assert noted(tmp_path, lines, "own-fault") == []


def test_a_failed_login_at_the_collector_is_no_missing_schedd(tmp_path):
    refusal = "SECMAN: required authentication with collector cm failed, so aborting command X."
    found = only(tmp_path, log((0, refusal)) + "ERROR: Can't find address of schedd ap1\n")
    assert found.kind == "auth-denied"


def test_with_no_method_tried_the_lists_of_methods_come_first(tmp_path):
    found = only(tmp_path, "AUTHENTICATE:1003:Failed to authenticate with any method\n")
    assert found.advice.startswith("Both sides' SEC_*_AUTHENTICATION_METHODS")


def test_an_owner_without_an_account_is_no_breach_of_a_rule(tmp_path):
    text = f"{REFUSED}ERROR: Setting OsUser to ann, which is not a valid OS account\n"
    assert "no account on the access point" in only(tmp_path, text).summary


def test_routes_that_still_work_in_their_old_form_are_a_note(tmp_path):
    line = "JobRouter WARNING: JOB_ROUTER_ENTRIES are deprecated and will be removed for V24"
    assert noted(tmp_path, log((0, line)), "deprecated")
