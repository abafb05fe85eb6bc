"""A report claims no cause that its lines do not show, and leads with the last real failure."""

from datetime import UTC, datetime

import pytest

from healer import detect
from tests.support.lines import findings, log, saved

NODE = "Error from slot1_2@n4.example.net: "
NOT_LOCAL = f"{NODE}Unable to find image 'ann/tool:2' locally"
LAYERS = "2: Pulling from ann/tool 0123456789ab: Pulling fs layer ba9876543210: Pul"
BANNER = "** condor_scheduniv_exec.5.0 (CONDOR_DAGMAN) STARTING UP"
SUBMITTED = "assigned HTCondor ID (6.0.0)"
DAG_FAILED = "**** condor_scheduniv_exec.5.0 (condor_DAGMAN) pid 9 EXITING WITH STATUS 1"
TOO_BIG = f"{NODE}Job has gone over memory limit of 100 megabytes."
STARTED = "Job executing on host: <10.0.0.4:9618>"


def event(minute, text, number=4):
    return f"{number:03} (007.000.000) 2025-05-14 09:{minute:02}:00 {text}\n...\n"


def hold(reason, code, subcode=0, minute=0):
    return event(minute, f"Job was held.\n\t{reason}\n\tCode {code} Subcode {subcode}", 12)


def told(tmp_path, text):
    """The findings, then the notes."""
    detected = detect.run(saved(tmp_path, pasted=text))
    said = [f"{found.summary} {found.advice}" for found in detected.findings]
    return said + [note.text for note in detected.notes if not note.text.startswith("Read ")]


def policy(expression):
    return f"The system macro SYSTEM_PERIODIC_HOLD expression '{expression}' evaluated to TRUE"


@pytest.mark.parametrize(
    ("reason", "code", "said", "unsaid"),
    [
        (f"{NOT_LOCAL} {LAYERS}", 35, "image exists", "name and tag"),
        (f"{NOT_LOCAL} {LAYERS}l complete bad sprocket", 35, '"bad sprocket"', "name and tag"),
        (f"{NOT_LOCAL} manifest unknown", 35, "name and tag", "image exists"),
        (f"{NOT_LOCAL} dial tcp: i/o timeout", 35, "no answer from the registry", "and tag"),
        (NOT_LOCAL, 35, "Pull the image by hand", "cannot be fetched"),
        (f"{NODE}Failed to create LV for the job", 1024, "LVM volumes", "EXECUTE"),
        (f"{NODE}the sprocket is bent", 1024, '"the sprocket is bent"', "cannot make the LVM"),
        (f"{NODE}too many sprockets", 34, "more of a resource", "used more memory"),
        (policy("NumShadowExceptions > 5"), 26, "shadow exceptions", "which clause"),
        (policy("NumShadowExceptions > 5 || Odd"), 26, "which clause", "kept ending"),
        (policy("MemoryUsage > 2 * RequestMemory"), 26, "Raise request_memory", "which clause"),
        (
            f"{NODE}The job wrapper failed to execute the job: Wrapper script /g/w.sh failed (1): "
            "Unable to access the Singularity image: /cvmfs/images.example.net/tool",
            6,
            "CVMFS: /cvmfs/images.example.net/tool",
            "USER_JOB_WRAPPER",
        ),
        (
            f"{NODE}STARTER at 10.0.0.4 failed to send file(s) to <10.0.0.1:9618>: "
            "error reading from /x/out: (errno 13) Permission denied",
            13,
            "cannot be read on the node",
            "did not write",
        ),
    ],
)
def test_a_hold_is_told_by_what_its_reason_shows(tmp_path, reason, code, said, unsaid):
    first = told(tmp_path, hold(reason, code))[0]
    assert said in first
    assert unsaid not in first


def test_a_shadow_exception_does_not_hide_the_wrapper_inside_it(tmp_path):
    text = event(0, f"Shadow exception!\n\t{NOT_LOCAL} {LAYERS}", 7)
    assert "image exists" in told(tmp_path, text)[0]


def test_one_failure_counts_once_and_its_bytes_are_no_time(tmp_path):
    evicted = f"Job was evicted.\n\t1500000000  -  Run Bytes Received By Job\n\t{TOO_BIG}"
    assert "(once; job 7.0)" in told(tmp_path, event(0, evicted) + hold(TOO_BIG, 34))[0]


def test_only_a_job_that_is_still_held_is_to_be_released(tmp_path):
    removed = event(9, "Job was aborted.\n\tvia condor_rm (by user ann)", 9)
    evicted = event(0, f"Job was evicted. Code 34 Subcode 102\n\tReason: {TOO_BIG}")
    assert "release" in told(tmp_path, hold(TOO_BIG, 34))[0]
    for text in (hold(TOO_BIG, 34) + removed, evicted):
        assert told(tmp_path, text)[0].count("submit the jobs again") == 1
        assert "release" not in told(tmp_path, text)[0]


def test_a_jobs_last_failure_leads_over_a_mishap_that_it_got_over(tmp_path):
    lost = event(1, STARTED, 1) + event(5, f"Shadow exception!\n\t{NODE}the sprocket is bent", 7)
    assert findings(saved(tmp_path, pasted=lost))
    text = lost + event(7, STARTED, 1) + hold(TOO_BIG, 34, minute=30)
    assert not findings(saved(tmp_path, pasted=text))
    assert "more memory" in told(tmp_path, text)[0]


def test_dagmans_remarks_count_only_until_it_has_submitted_a_job(tmp_path):
    start = (0, BANNER), (0, "TOKEN: No token found."), (30, "Warning: the sprocket is loose")
    failure = (90, "PRE Script of node b failed with status 1"), (95, DAG_FAILED)
    assert findings(saved(tmp_path, pasted=log(*start)))
    said = told(tmp_path, log(*start, (60, SUBMITTED), *failure))
    assert "PRE script: b" in said[0]
    assert not any("token" in text or "sprocket" in text or "POST" in text for text in said)


def test_a_nodes_hold_leads_over_its_post_script(tmp_path):
    text = log(
        (0, BANNER),
        (10, f"Hold reason: {TOO_BIG}"),
        (90, "POST Script of node a failed with status 1"),
        (95, DAG_FAILED),
    )
    first, second, *_ = told(tmp_path, text)
    assert "Raise request_memory, then submit the DAG again" in first
    assert "POST script: a" in second


def test_dagmans_stack_dump_is_its_own_and_has_its_date(tmp_path):
    dump = (
        "Caught signal 6: si_code=4294967290, si_pid=41, si_uid=7, si_addr=0x29\n"
        "Stack dump for process 41 at timestamp 1700000000 (2 frames)\n"
        "/lib/libcondor_utils_23_0_1.so(_Z18dprintf_dump_stackv+0x1)[0x7f01]\n"
        "condor_scheduniv_exec.5.0(_ZN3Dag6RescueEv+0x2)[0x5502]\n"
    )
    (found,) = findings(saved(tmp_path, pasted=dump))
    assert found.summary.startswith("DAGMan crashed")
    assert "hung" not in found.summary + found.advice
    assert datetime.fromtimestamp(found.since, UTC).year == 2023
