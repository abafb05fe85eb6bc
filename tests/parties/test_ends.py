"""What HTCondor's codes say of whose fault an attempt's end is."""

import pytest

from healer.analysis import ends
from healer.model.ad import Ad
from healer.model.outcomes import End, Fault

RAN = Ad(JobCurrentStartDate=100, JobCurrentStartExecutingDate=101, EpochWriteDate=160, JobStatus=2)
URL = "Transfer input files failure at execution point: https://data.example.org/x"


def ended(code, subcode=0, reason="", **more):
    job = Ad(RAN, VacateReasonCode=code, VacateReasonSubCode=subcode, VacateReason=reason, **more)
    return ends.outcome(job, "ap", "n1", 0)


def test_an_eviction_with_no_reason_is_no_failure():
    assert ended(1005, ExitCode=143).end is End.OTHER


@pytest.mark.parametrize(("code", "ran"), [(9, True), (10, True), (14, False)])
def test_a_disk_error_on_a_file_of_the_access_point(code, ran):
    attempt = ended(code, 28, "No space left on device")
    assert (attempt.fault, attempt.ran) == (Fault.ACCESS_POINT, ran)


@pytest.mark.parametrize(
    ("path", "fault"),
    [("/data/out", Fault.UNKNOWN), ("/var/execute/dir_71/_condor_stdout", Fault.NODE)],
)
def test_a_read_only_output_is_the_nodes_only_in_its_scratch_folder(path, fault):
    assert ended(7, 30, f"Failed to open '{path}' as standard output").fault is fault


@pytest.mark.parametrize(
    ("subcode", "fault", "hold"),
    [
        *((subcode, Fault.NODE, 0) for subcode in (-1001, -1002, -1003, -1004)),
        (-1000, Fault.SERVICE, 0),
        (256, Fault.SERVICE, 13),
    ],
)
def test_a_transfer_that_is_tried_again_is_no_hold(subcode, fault, hold):
    attempt = ended(13, subcode, URL)
    assert (attempt.fault, attempt.hold) == (fault, hold)


@pytest.mark.parametrize(
    ("exit", "reason"),
    [
        ({"ExitCode": 127}, "exit code 127, so an output file was missing"),
        ({"ExitBySignal": True, "ExitSignal": 4}, "signal 4, so an output file was missing"),
        ({"ExitCode": 0}, "no such file"),
    ],
)
def test_a_crash_is_the_reason_for_a_missing_output(exit, reason):
    attempt = ended(12, 2, "no such file", **exit)
    assert (attempt.reason, attempt.hold) == (reason, 12)
