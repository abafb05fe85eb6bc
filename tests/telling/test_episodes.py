"""What `diagnose` makes of errors that no detector joins: known, unknown, pasted and mailed."""

import json
from email.message import EmailMessage
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from healer import catalogue, detect
from healer.cli import options
from healer.cycle import examine
from healer.errors import BadInput
from healer.model.findings import Kind
from healer.observe.saved import read_saved
from healer.present import text
from tests.detect.test_excerpts import SIGNS
from tests.support.lines import brief, findings, live, log, notes, saved

UNKNOWN = "ERROR: the widget of job {}.0 is out of tune"
FULL = "Failed to write the widget /var/lib/condor/spool/w: No space left on device (errno 28)"
CCB = "CCBListener: connection to CCB server cm:9618 failed; will try to reconnect in 60 seconds."
DUMP = """\
Caught signal 11: si_code=1, si_pid=8, si_uid=0, si_addr=0x8
Stack dump for process 7 at timestamp 1747213200 (4 frames)
/lib64/libcondor_utils_24_0_3.so(_Z18dprintf_dump_stackv+0x29)[0x7f01]
/lib64/libc.so.6(+0x3e6f0)[0x7f02]
condor_startd(_ZN8Resource7publishEP7ClassAd+0x10)[0x5501]
condor_startd(_start+0x25)[0x5502]
"""


def told(snapshot, capsys):
    """The exit code and the text."""
    return options.emit(examine(snapshot, ()), "text"), capsys.readouterr().out


def test_one_unknown_error_is_quoted_and_leaves_no_verdict(tmp_path, capsys):
    code, said = told(saved(tmp_path, SchedLog=log((0, UNKNOWN.format(1)))), capsys)
    unknown = "Unknown: healer cannot tell whether all is well, because 1 error line was not "
    assert (code, said.splitlines()[0]) == (3, f"{unknown}understood.")
    assert UNKNOWN.format(1) in said


def test_unknown_errors_of_one_shape_are_one_lead(tmp_path):
    lines = log(*((60 * n, UNKNOWN.format(n)) for n in range(5)))
    (found,) = findings(saved(tmp_path, SchedLog=lines))
    assert (found.kind, found.lead, found.subject.type) == (Kind.UNEXPLAINED_ERRORS, True, "schedd")
    assert "5 times" in found.summary


@pytest.mark.parametrize("line", [UNKNOWN.format(1), CCB, FULL])
def test_a_live_pool_gets_only_a_lead_and_only_while_an_error_goes_on(tmp_path, line):
    few = live(saved(tmp_path, SchedLog=log((0, line), (60, line))), 61)
    assert (detect.run(few).findings, detect.run(few).failures) == ((), ())
    many = saved(tmp_path, SchedLog=log(*((60 * n, line) for n in range(10))))
    (found,) = findings(live(many, 560))
    assert found.lead
    assert found.quiet == (line != FULL)
    assert findings(live(many, 1500)) == []


def test_another_programs_errors_are_no_htcondor_output(tmp_path):
    with pytest.raises(BadInput, match="no HTCondor output"):
        saved(tmp_path, nginx="2025-05-14 09:00:00 ERROR open(): No such file or directory\n")


def test_a_full_disk_names_its_folder(tmp_path):
    (found,) = findings(saved(tmp_path, SchedLog=log((0, FULL), (60, FULL))))
    assert (found.kind, found.cause) == (Kind.RESOURCE_EXHAUSTED, "disk")
    assert "/var/lib/condor/spool" in found.advice


def test_a_death_takes_its_cause_from_the_line_before(tmp_path):
    lines = [(at, FULL) for at in (0, 100)]
    deaths = [(at + 1, f"The SCHEDD (pid {at}) exited with status 44") for at in (0, 100)]
    (found,) = findings(saved(tmp_path, SchedLog=log(*lines), MasterLog=log(*deaths)))
    assert (found.kind, found.subject.type) == (Kind.DAEMON_RESTARTING, "schedd")
    assert "twice" in found.summary
    assert "/var/lib/condor/spool" in found.advice


@pytest.mark.parametrize("lines_before", [0, 1, 20_000])
def test_a_stack_dump_gives_daemon_signal_version_and_frames(tmp_path, lines_before):
    before = log(*((0, "Number of Active Workers 0"),) * lines_before)
    (found,) = findings(saved(tmp_path, pasted=before + DUMP))
    assert found.subject.type == "startd"
    assert "signal 11, version 24.0.3, in Resource::publish." in found.summary


@pytest.mark.parametrize("prefix", ["", "# ", "> ", "* ", "   12\t", "node7: ", "// "])
@pytest.mark.parametrize("stamped", [True, False])
def test_a_line_is_read_with_any_common_prefix_and_without_its_time(tmp_path, prefix, stamped):
    pasted = prefix + (log((0, CCB)) if stamped else CCB)
    assert brief(saved(tmp_path, pasted=pasted)) == ["daemon-down/unknown cm?"]


def test_a_users_own_holds_are_a_note_and_no_clean_bill(tmp_path, capsys):
    row = (
        " 4.{} ann  5/14 09:00 Error from slot1@n1: Job has gone over memory limit of 9 megabytes\n"
    )
    code, said = told(saved(tmp_path, pasted=row.format(0) + row.format(1)), capsys)
    assert code == 0
    assert "jobs 4.0, 4.1 of ann" in said
    assert "nothing stuck" not in said


def test_a_hold_in_an_event_log_lasts_until_its_release(tmp_path):
    held = "012 (004.000.000) 2025-05-14 09:00:00 Job was held.\n\tThe widget is out of tune\n"
    held += "\tCode 99 Subcode 0\n...\n"
    released = "013 (004.000.000) 2025-05-14 09:05:00 Job was released.\n\tby ann\n...\n"
    (found,) = findings(saved(tmp_path, events=held))
    assert found.kind is Kind.JOBS_HELD
    assert "out of tune" in found.evidence[0].text
    assert findings(saved(tmp_path, events=held + released)) == []


def test_each_part_of_a_mail_is_decoded_by_its_own_header(tmp_path):
    mail = EmailMessage()
    mail.set_content("Grüße, the logs are attached.", cte="quoted-printable")
    mail.add_attachment(log((0, "Process exited, pid=41, status=27")), filename="a", cte="7bit")
    mail.add_attachment(log((1, CCB)), filename="b", cte="base64")
    (tmp_path / "mail").write_bytes(mail.as_bytes())
    exited, lost = read_saved([tmp_path / "mail"]).events
    assert (exited.fields["status"], lost.text, lost.log) == ("27", CCB, "mail/b")


def site(tmp_path, entry):
    (folder := tmp_path / "site").mkdir()
    (folder / "ours.toml").write_text(entry)
    return folder


def test_a_sites_entry_explains_what_was_unknown(tmp_path):
    entry = """[widget]
        format = "the widget of job %(job)s is out of tune"
        kind = "task-failing"
        means = "The widget of {job} needs tuning."
        advice = "Call the tuner."
    """
    (tmp_path / "SchedLog").write_text(log((0, UNKNOWN.format(8))))
    (found,) = findings(read_saved([tmp_path / "SchedLog"], site=site(tmp_path, entry)))
    assert found.summary.startswith("The widget of 8.0 needs tuning")


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ('[a]\nfromat = "some words"', "unknown key `fromat`. Did you mean `format`"),
        ('[a]\nformat = "%s: %d"', "fixed characters"),
        ('[a]\nformat = "some words"\ntimes = "3"', "`times` must be a whole number"),
        ('[a]\nformat = "some words"\nkind = "job-held"', "Did you mean `jobs-held`"),
        ('[a]\nformat = "some words"\nended_by = "nothing"', "no entry `nothing`"),
        ('[a]\nformat = "some words"\nevent = "matched"', "only a shipped entry"),
        ('format = "some words"', "not an entry"),
        ("[a]\nformat = some words", "need quotes"),
    ],
)
def test_a_mistake_in_a_sites_entry_is_named(tmp_path, entry, complaint):
    with pytest.raises(BadInput, match=f"ours.toml.*{complaint}"):
        catalogue.load(site(tmp_path, entry))


def test_trouble_that_the_daemon_has_long_outlived_is_a_note(tmp_path):
    later = (86_400, "slot1: State change: claiming protocol successful")
    snapshot = saved(tmp_path, StartLog=log((0, FULL), (60, FULL), later))
    assert (brief(snapshot), "passed" in notes(snapshot)) == ([], True)


TROUBLES = [
    *(line for line, _, _ in SIGNS),
    *(UNKNOWN.format(1), FULL, CCB, "Aborting negotiation cycle"),
    "Stack dump for process 9 at timestamp 1700000000 (4 frames)",
    "The SCHEDD (pid 9) exited with status 44",
    "slot1_1: Request to claim resource refused.",
    "slot1: State change: claim lease expired (condor_schedd gone?)",
]
HARMLESS = [
    "slot9: Changing activity: Idle -> Benchmarking",
    "Phase 2:  Performing accounting ...",
    "Error on stat(/dev/console,0x2), errno = 2(No such file or directory)",
    "WARNING: forward resolution of localhost4 doesn't match ::1!",
]


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    troubles=st.lists(st.sampled_from(TROUBLES), min_size=1, max_size=3, unique=True),
    times=st.integers(1, 4),
    harmless=st.lists(
        st.tuples(st.integers(-90_000, 90_000) | st.integers(0, 1200), st.sampled_from(HARMLESS))
    ),
    copies=st.sampled_from([1, 400]),
    name=st.sampled_from(["pasted", "x.txt", "StartLog", "SchedLog.old", "MasterLog", "ShadowLog"]),
)
def test_harmless_lines_and_a_new_name_never_remove_a_finding(
    tmp_path_factory, troubles, times, harmless, copies, name
):
    def lines_told(name, lines):
        found = findings(saved(tmp_path_factory.mktemp("paste"), **{name: log(*lines)}))
        return {e.text for top in found for each in top.with_symptoms for e in each.timeline}

    lines = [(400 * n + 60 * k, line) for n, line in enumerate(troubles) for k in range(times)]
    noise = [(at + n, line) for at, line in harmless[:5] for n in range(copies)]
    assert lines_told("pasted", lines) <= lines_told(name, lines + noise)


def test_a_bundle_of_the_first_release_opens_whole():
    folder = Path(__file__).parent / "first-release"
    report = examine(read_saved([folder / "snapshot.json"]), ())
    then = json.loads((folder / "findings.json").read_text())["findings"]
    assert {(f.kind, f.cause, f.subject.name) for f in report.findings} == {
        (f["kind"], f["cause"], f["subject"]["name"]) for f in then
    }
    assert then
    assert all(finding.timeline for finding in report.findings)
    assert text.render(report)
