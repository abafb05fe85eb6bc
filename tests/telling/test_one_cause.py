"""A paste is read for its innermost reason and its last state, and gets one advice."""

import re
from email.message import EmailMessage

import pytest

from healer import catalogue, detect
from healer.catalogue import sentences
from healer.observe.saved import read_saved
from tests.support.lines import brief, findings, log, notes, saved

SLOT = "slot1_2@n4.example.net"
NO_METHOD = "AUTHENTICATE:1003:Failed to authenticate with any method"
DENIED = 'SECMAN:2010:Received "DENIED" from server for user {} using {}.'


def tried(method):
    return f"AUTHENTICATE:1004:Failed to authenticate using {method}"


def events(*texts, job=7):
    return "".join(
        f"004 ({job:03}.000.000) 2025-05-14 09:{minute:02}:00 {text}\n...\n"
        for minute, text in enumerate(texts)
    )


def held(job, reason):
    return f" {job}.0  ann  5/14 09:00 {reason}\n"


def only(tmp_path, text):
    (found,) = findings(saved(tmp_path, pasted=text))
    return found


def noted(tmp_path, text, code):
    detected = detect.run(saved(tmp_path, pasted=text))
    assert detected.findings == ()
    return [note.text for note in detected.notes if note.code == code]


WRAPPERS = [
    lambda reason: events(f"Job was held.\n\t{reason}\n\tCode 12 Subcode 0"),
    lambda reason: events(f"Job was evicted. Code 12 Subcode 0\n\tReason: {reason}"),
    lambda reason: events(f"Shadow exception!\n\t{reason}"),
    lambda reason: held(7, reason),
    lambda reason: f'HoldReason = "{reason}"\n',
    lambda reason: f'It shows `HoldReason = "{reason}"`, and stays.\n',
    lambda reason: (
        f"$ condor_q -held -af HoldReason | uniq -c\n  4 {reason}\n  1 via condor_hold\n"
    ),
    lambda reason: f"007.000:  Job is held.\n\nHold reason: {reason}\n",
    lambda reason: f"The job stops with `{reason}`, and I do not see why.\n",
    lambda reason: f"RuntimeError: exit 1\\nstderr:\\n{reason}\\n\n",
]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_the_reason_decides_and_the_wrapper_names_the_party(tmp_path, wrap):
    reason = f"Error from {SLOT}: writing to /scratch/a/b: (errno 28) No space left on device"
    found = only(tmp_path, wrap(reason))
    assert (found.kind, found.subject.name) == ("resource-exhausted", "n4.example.net")
    assert "/scratch/a" in found.advice


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_an_unknown_reason_is_quoted(tmp_path, wrap):
    found = only(tmp_path, wrap(f"Error from {SLOT}: the widget is out of tune"))
    assert '"the widget is out of tune"' in found.summary


@pytest.mark.parametrize(
    "reason", ["stat /bin/a: no such file or directory", "executable file not found in $PATH"]
)
def test_a_program_that_the_image_lacks_is_not_the_nodes_fault(tmp_path, reason):
    row = held(7, f'Error from {SLOT}: Error running docker job: exec: "/bin/a": {reason}')
    assert "could not be executed" in noted(tmp_path, row, "own-fault")[0]


def test_a_reason_that_is_cut_off_is_asked_for(tmp_path):
    found = only(tmp_path, held(7, "Transfer output files failure at the ex..."))
    assert "-af HoldReason" in found.advice


def test_a_trouble_after_a_cause_is_another_message(tmp_path):
    text = (
        "Failed to execute '/home/ann/analysis/bin/fit-all': (errno=8: 'Exec format error')\n"
        "Job removed by SYSTEM_PERIODIC_REMOVE due to disk usage exceeded allowed max\n"
    )
    assert len(noted(tmp_path, text, "own-fault")) == 2


def test_two_lines_of_one_race_are_usual(tmp_path):
    lost = "Error: can't find resource with ClaimId (<10.0.0.3:9618>#1#1#...) for {}"
    text = log((0, lost.format("443 (RELEASE_CLAIM)")), (1, lost.format("442 (REQUEST_CLAIM)")))
    assert noted(tmp_path, text, "usual")


def test_a_failure_at_the_access_point_is_not_the_nodes(tmp_path):
    reason = (
        "Transfer output files failure at access point ap9 while receiving files from execution "
        f"point {SLOT}. Details: writing to file /home/a/b: (errno 122) Disk quota exceeded"
    )
    found = only(tmp_path, held(7, reason))
    assert (found.subject.type, found.subject.name) == ("schedd", "ap9")
    assert "condor_release" in found.advice


def test_one_fault_on_many_nodes_is_one_finding(tmp_path):
    rows = (held(n, f"Error from slot1@n{n}.example.net: the widget broke") for n in range(9))
    assert only(tmp_path, "".join(rows)).subject.type == "pool"


def test_the_rows_of_a_table_stand_apart(tmp_path):
    rows = [
        held(1, "The widget is out of tune"),
        held(2, f"Error from {SLOT}: nobody has paid for this job"),
        held(3, f"Error from {SLOT}: Failed to execute '/bin/a': (errno=8: 'Exec format error')"),
        held(4, "Job used more memory than it may"),
    ]
    detected = detect.run(saved(tmp_path, pasted="".join(rows)))
    own = [note.text for note in detected.notes if note.code == "own-fault"]
    told = [*(found.summary for found in detected.findings), *own]
    assert sorted(re.findall(r"; job (\d)\.0", " ".join(told))) == ["1", "2", "3", "4"]
    assert len(own) == 2


def test_a_method_that_failed_before_another_worked_is_no_cause(tmp_path):
    attempt = (0, "Hash supplied by server doesn't match that calculated by the client.")
    assert brief(saved(tmp_path, pasted=log(attempt))) == [
        "auth-denied/authentication unknown-host?"
    ]
    assert brief(saved(tmp_path, pasted=log(attempt, (1, "Authentication was a Success.")))) == []
    stack = [DENIED.format("ann@example.net", "method IDTOKENS"), tried("FS"), "FS:1004:No lstat"]
    found = only(tmp_path, "\n".join(["ERROR: Failed to connect to local queue manager", *stack]))
    assert (found.cause, "ALLOW_WRITE" in found.advice) == ("authorization", True)


@pytest.mark.parametrize(
    "line",
    [
        DENIED.format("unauthenticated@unmapped", "no authentication method"),
        'SECMAN:2010:Received "DENIED" from server for user unauthenticated@unmapped',
        DENIED.format("ssl@unmapped", "method SSL"),
        *(
            f"05/14/25 09:00:00 PERMISSION DENIED to unauthenticated@unmapped from host 192.0.2.9 "
            f"for command 1 ({command}), access level {level}: reason: no match"
            for command, level in [("QMGMT_WRITE_CMD", "WRITE"), ("OTHER", "DAEMON")]
        ),
    ],
)
def test_an_unknown_caller_is_never_to_be_allowed(tmp_path, line):
    detected = detect.run(saved(tmp_path, pasted=line))
    said = " ".join([*(f.advice for f in detected.findings), *(n.text for n in detected.notes)])
    assert "Do not add" in said
    assert "must admit" not in said


@pytest.mark.parametrize(
    "trouble",
    [
        "Job was held.\n\tThe widget is out of tune",
        f"Job reconnection failed\n\tCan not reconnect to {SLOT}, rescheduling job",
        f"Error from starter on {SLOT}:\n\tThe widget failed",
    ],
)
def test_a_job_that_ended_well_is_no_finding(tmp_path, trouble):
    done = "Job terminated.\n\t(1) Normal termination (return value 0)"
    assert len(noted(tmp_path, events(trouble, done), "passed")) == 1
    other_job = events(trouble) + events("Job executing", done, job=8)
    assert "7.0" in only(tmp_path, other_job).summary


def test_a_dag_that_completed_is_no_finding(tmp_path):
    lines = [(60 * n, "Job submit try 1/6 failed, will try again") for n in range(3)]
    lines += [(60 * n, "ERROR: the widget is out of tune") for n in range(3)]
    assert findings(saved(tmp_path, pasted=log(*lines))) != []
    detected = detect.run(saved(tmp_path, pasted=log(*lines, (900, "All jobs Completed!"))))
    assert (detected.findings, detected.failures) == ((), ())


def test_an_eviction_by_design_is_a_note_until_it_recurs(tmp_path):
    evicted = "Job was evicted. Code 1018 Subcode 0\n\tReason: Preempted for a higher Ranked job"
    assert "better rank" in noted(tmp_path, events(evicted), "evicted")[0]
    assert "RANK" in only(tmp_path, events(*[evicted] * 3)).advice


def test_one_line_that_healthy_pools_write_is_a_note(tmp_path):
    line = 'Can\'t open directory "/var/lib/condor/execute/dir_7" as PRIV_USER, errno: 2'
    assert len(noted(tmp_path, log((0, line)), "usual")) == 1


@pytest.mark.parametrize("line", [NO_METHOD, "SCHEDD:9:The widget is out of tune"])
@pytest.mark.parametrize("before", ["", log((0, "Number of Active Workers 0"))])
def test_a_line_in_htcondors_error_form_is_never_dropped(tmp_path, before, line):
    detected = detect.run(saved(tmp_path, pasted=f"{before}{line}\n"))
    assert detected.findings or detected.failures


def test_a_tools_last_words_are_no_daemons_death(tmp_path):
    line = 'ERROR "No protocols are enabled" at line 7 in file sock.cpp\n'
    assert only(tmp_path, line).kind == "bad-address"
    assert only(tmp_path, log((0, line.strip()))).kind == "daemon-restarting"


@pytest.mark.parametrize(
    ("counts", "said"),
    [
        (["4 are rejected by your job's requirements"], "None meets TARGET.GPUs >= 1"),
        (["4 reject your job because of their own requirements"], "Every slot"),
        (
            ["3 reject your job because of their own requirements", "1 would match if drained"],
            "START",
        ),
        (["4 match but are serving other users"], "are busy"),
        (["4 are able to run your job"], "would run"),
        (["0 are able to run your job"], "counts no slot"),
    ],
)
def test_an_analysis_always_gets_a_verdict(tmp_path, counts, said):
    conditions = "[0]    0  TARGET.GPUs >= 1\n" * ("None" in said)
    heading = "007.000:  Run analysis summary.  Of 4 machines,\n"
    detected = detect.run(saved(tmp_path, pasted=conditions + heading + "\n".join(counts)))
    told = [*(found.summary for found in detected.findings), *(n.text for n in detected.notes)]
    assert said in " ".join(told)


def test_every_advice_is_short_whole_and_safe():
    unsafe = re.compile(
        r"DISABLE_AUTHENTICATION|TRUST_UID_DOMAIN|SOFT_UID_DOMAIN|FROM_ANY_IP|CLAIMTOBE|ANONYMOUS"
        r"|SETTABLE_ATTRS|ALLOW_\w* = |= (?:NEVER|OPTIONAL)|chmod 777"
    )
    placeholder = re.compile(r"[{}]|<\w+>|\b(?:NAME|USER|IMAGE|PID)\b|_N\b")
    texts = {name: sentences.filled(entry.advice, {}) for name, entry in catalogue.load().items()}
    assert [name for name, text in texts.items() if len(sentences.split(text)) > 3] == []
    assert [name for name, text in texts.items() if unsafe.search(text)] == []
    assert [name for name, text in texts.items() if placeholder.search(text)] == []


def test_the_lines_around_a_cause_add_no_advice(tmp_path):
    cause = 'passwd_cache::cache_uid(): getpwnam("ann") failed: user not found'
    sequels = ["condor_write() failed: send()", "Failed to transfer files", "Sock::bind failed: x"]
    alone = only(tmp_path, log((0, cause)))
    assert only(tmp_path, log(*((0, line) for line in (cause, *sequels)))).advice == alone.advice


def test_a_web_page_gives_its_text_and_not_its_scripts(tmp_path):
    page = (
        "<!DOCTYPE html><html><head><script>var x = 'ERROR: Failed to queue job';</script></head>"
        f"<body><table><tr><td class='a>b'><code>SCHEDD:9:The <em>widget</em> &amp; more</code>"
        f"</td></tr></table><p>{NO_METHOD}</p></body></html>"
    )
    mail = EmailMessage()
    mail.set_content(page, subtype="html", charset="latin-1", cte="base64")
    (tmp_path / "mail").write_bytes(mail.as_bytes())
    (tmp_path / "page").write_text(page, encoding="utf-16")
    for name in ("mail", "page"):
        texts = [event.text for event in read_saved([tmp_path / name]).events]
        assert texts == [f"SCHEDD:9:The widget & more|{NO_METHOD}"]


def test_a_users_secrets_are_not_quoted(tmp_path):
    reasons = [
        "Failed to execute '/bin/a' with arguments --key s3cret: (errno=2: 'No such file')",
        f"Error from {SLOT}: the widget at https://ann:s3cret@example.net/a?token=s3cret broke",
    ]
    own = "with 2 --key s3cret"  # as periodic_hold_reason may write it
    snapshot = saved(
        tmp_path,
        pasted="".join(held(n, text) for n, text in enumerate([*reasons, own])),
        events=events(
            f"Job was evicted. Code 3 Subcode 0\n\tReason: {own}",
            f"Job was held.\n\t{own}\n\tCode 3 Subcode 0",
        ),
        ad=f'HoldReason = "{own}"\nHoldReasonCode = 3\n',
        SchedLog=log((0, f"Job 7.0 put on hold: {own}")),
        ShadowLog=log((0, f"Job 7.0 going into Hold state (code 3,0): {own}")),
    )
    assert "own-fault" in notes(snapshot)
    assert re.findall(".{0,80}s3cret", repr((snapshot.events, detect.run(snapshot)))) == []
