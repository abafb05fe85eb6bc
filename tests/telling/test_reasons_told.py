"""Of the lines around a failure, the report leads with the reason, and says nothing untrue."""

import pytest

from healer import catalogue
from healer.catalogue.recognise import Recogniser
from healer.cycle import examine
from healer.errors import BadInput
from healer.explain import holds
from healer.model.ad import Ad
from healer.present.text import render, verdict
from tests.support.lines import brief, findings, log, notes, saved

CLAIMED = "slot1: State change: claiming protocol successful"


def only(tmp_path, *lines):
    (found,) = findings(saved(tmp_path, pasted=log(*((0, line) for line in lines))))
    return found


@pytest.mark.parametrize(
    "line",
    [
        "ERROR \u201cthe widget broke\u201d at line 7 in file schedd.cpp",
        '"ERROR "the widget broke" at line 7 in file schedd.cpp',
        "ERROR the widget broke at line 7 in file schedd.cpp",
        'ap1: ERROR "the widget broke" at line 7 in file schedd.cpp',
    ],
)
def test_a_death_is_known_however_its_line_was_retyped(tmp_path, line):
    found = only(tmp_path, line)
    assert (found.kind, found.subject.type) == ("daemon-restarting", "schedd")
    assert "Its last error: the widget broke." in found.summary


@pytest.mark.parametrize(
    "mail",
    [
        '"/usr/sbin/condor_startd" on "n1.test" died due to signal 11 (Segmentation fault).\n',
        '"/usr/sbin/condor_startd" on "n1.test" exited with status 4.\nCondor will restart it.\n',
        "Subject: [Condor] Problem n1.test: condor_startd died (11)\n",
    ],
)
def test_the_masters_mail_names_the_daemon_and_its_host(tmp_path, mail):
    assert brief(saved(tmp_path, mail=mail)) == ["daemon-restarting/crashing n1.test"]


def test_a_line_that_only_follows_from_a_failure_does_not_lead(tmp_path):
    cause = 'passwd_cache::cache_uid(): getpwnam("ann") failed: user not found'
    sequel = "RemoteResource::killStarter(): DCStartd object NULL!"
    assert only(tmp_path, cause, sequel).cause == "accounts"
    assert only(tmp_path, sequel, sequel).kind == "jobs-disconnecting"


@pytest.mark.parametrize(
    "line",
    [
        "Failed DISCARD_SESSION_KEYRING_ON_STARTUP=True errno=122",
        r"Cannot open log file 'C:\condor\log\StartLog', errno = 5",
    ],
)
def test_an_errno_is_not_explained_where_it_means_something_else(tmp_path, line):
    assert "disk" not in only(tmp_path, line).summary


def test_holds_of_one_reason_are_counted_together(tmp_path):
    reason = "Error from slot1@n4.example.net: the widget is out of tune"
    rows = "".join(f" 4.{n} ann  5/14 09:00 {reason}\n" for n in range(3))
    (found,) = findings(saved(tmp_path, pasted=rows))
    assert "3 times; jobs 4.0, 4.1, 4.2 of ann" in found.summary
    assert "out of tune" in found.summary


def test_what_is_usual_in_a_pool_at_work_is_a_lead_only_if_it_recurs(tmp_path):
    refused = (0, "slot1: Failed to parse attributes for request, aborting")
    once = saved(tmp_path, pasted=log(refused))
    assert (brief(once), "usual" in notes(once)) == ([], True)
    often = log(*((9 * n, refused[1]) for n in range(12)))
    assert brief(saved(tmp_path, pasted=often)) == ["claim-refused/unknown unknown-host?"]
    assert notes(saved(tmp_path, pasted=log((-60, CLAIMED), refused))) == {"understood"}


def test_a_peer_that_calls_while_the_daemons_start_is_no_trouble(tmp_path):
    start = (0, "** condor_shared_port (CONDOR_SHARED_PORT) STARTING UP")
    line = "SharedPortServer: failed to connect to collector as requested by <192.0.2.1:9>"
    early = examine(saved(tmp_path, SharedPortLog=log(start, (2, line))), ())
    assert (early.findings, early.unread) == ((), ())
    assert examine(saved(tmp_path, SharedPortLog=log(start, (200, line))), ()).unread


def test_trouble_that_has_passed_is_in_the_headline(tmp_path):
    lost = "Failed to start non-blocking update to <192.0.2.1:9618>."
    snapshot = saved(tmp_path, StartLog=log((0, lost), (300, lost), (400, CLAIMED)))
    assert "passed" in notes(snapshot)
    assert "seems to be over" in verdict(examine(snapshot, ()))


def test_explain_advises_on_a_hold_by_its_code_or_its_reason():
    known = Recogniser(catalogue.load())
    by_code = Ad(HoldReason="in a site's own words", HoldReasonCode=34, HoldReasonSubCode=104)
    assert "request_disk" in holds.meaning(by_code, known)
    by_reason = Ad(HoldReason="Error from slot1@n1: Job has gone over memory limit of 9 megabytes")
    assert "request_memory" in holds.meaning(by_reason, known)
    assert holds.meaning(Ad(HoldReason="who knows", HoldReasonCode=999), known) == ""


GDB = """\
Program received signal SIGSEGV, Segmentation fault.
#0  0x00000000004d1a2b in Scheduler::count (this=0x7f) at /src/condor_schedd.V6/schedd.cpp:10
#1  0x00000000004d2000 in TimerManager::Timeout() () from /usr/lib64/libcondor_utils_8_2_3.so
"""


@pytest.mark.parametrize(
    ("pasted", "said"),
    [
        (GDB, "signal SIGSEGV, version 8.2.3, in Scheduler::count < TimerManager::Timeout"),
        ("Mar  3 10:00:01 n1 kernel: condor_starter[7]: segfault at 0 ip 7f\n", "condor_starter"),
        ("$ condor_q\nSegmentation fault (core dumped)\n", "crashed"),
        ("htcondor.HTCondorIOError: Failed to connect to schedd.\n", "schedd's queue"),
        ('"HoldReason": "the widget is out of tune",\n', "out of tune"),
    ],
)
def test_what_other_programs_print_of_htcondors_failures(tmp_path, pasted, said):
    (found,) = findings(saved(tmp_path, pasted=pasted))
    assert said in found.summary


def test_another_programs_crash_is_no_htcondor_output(tmp_path):
    with pytest.raises(BadInput, match="no HTCondor output"):
        saved(tmp_path, pasted="$ ls\nSegmentation fault (core dumped)\n")


def test_a_jobs_own_crash_is_a_note_and_repeated_evictions_a_lead(tmp_path):
    def event(minute, text):
        return f"004 (007.000.000) 05/14 09:0{minute}:00 {text}\n...\n"

    crash = event(0, "Job terminated.\n\t(0) Abnormal termination (signal 11)")
    assert "own-fault" in notes(saved(tmp_path, events=crash))
    evictions = [event(minute, "Job was evicted.") for minute in range(3)]
    assert brief(saved(tmp_path, events=evictions[0])) == []
    assert brief(saved(tmp_path, events="".join(evictions))) == ["task-failing/evictions pool?"]


def test_lines_that_show_nothing_get_no_clean_bill(tmp_path):
    idle = saved(tmp_path, SchedLog=log((0, "Number of Active Workers 0")))
    assert "nothing stuck" not in verdict(examine(idle, ()))


def refused(peer):
    return f"DC_AUTHENTICATE: required authentication of {peer} failed: AUTHENTICATE:1003:no way"


def test_one_caller_is_not_charged_with_the_failures_of_others(tmp_path):
    found = only(tmp_path, *map(refused, ("192.0.2.1", "192.0.2.1", "192.0.2.2")))
    assert found.summary.startswith("192.0.2.1, 192.0.2.2 could not authenticate (3 times")


def test_a_caller_with_a_new_port_is_the_same_caller(tmp_path):
    found = only(tmp_path, *(refused(f"<192.0.2.1:{port}>") for port in (4001, 4002)))
    assert found.summary.count("192.0.2.1") == 1


def test_callers_with_ipv6_addresses_are_named_whole(tmp_path):
    found = only(tmp_path, *(refused(f"<[2001:db8::{host}]:4001>") for host in (1, 2)))
    assert found.summary.startswith("2001:db8::1, 2001:db8::2 could not authenticate")


def test_a_line_with_no_date_is_not_said_to_begin_when_it_was_saved(tmp_path):
    line = "ERROR: Can't find address of local schedd"
    undated = examine(saved(tmp_path, pasted=f"{line}\n"), ())
    assert "Seen at or before" in render(undated)
    dated = examine(saved(tmp_path, pasted=log((0, line), (60, line))), ())
    assert "First seen" in render(dated)


def test_a_number_after_another_programs_time_is_quoted_whole(tmp_path):
    text = "2024-05-14 09:00:00,315:7001:ERROR: Can't find address of local schedd\n"
    (found,) = findings(saved(tmp_path, pasted=text))
    assert "7001:ERROR" in str(found.evidence) and "5:7001" not in str(found.evidence)
