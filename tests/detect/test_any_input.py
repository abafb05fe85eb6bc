"""No mixture of known lines and odd ads makes a detector raise."""

from dataclasses import replace

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from healer.model import attributes
from healer.model.ad import Ad
from healer.model.probes import Answer, Failure
from tests.detect.test_messages import LINES
from tests.support.lines import START, findings, live, log, saved, schedd, slot

FILES = ("NegotiatorLog", "StartLog", "SchedLog", "MasterLog", "StarterLog.slot1", "pasted")
VALUES = st.sampled_from([0, 1, 7, -1, START, True, "", "Matched", "<>", "<[::1]:1>", "a@b", [1]])
bursts = st.tuples(st.sampled_from([text for text, _, _ in LINES]), st.integers(1, 6))


def ads(usual, names):
    odd = st.dictionaries(st.sampled_from(names), VALUES, max_size=25)
    return st.lists(odd.map(lambda values: Ad(usual | values)), max_size=2).map(tuple)


@settings(
    derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
@given(
    logs=st.dictionaries(st.sampled_from(FILES), st.lists(bursts, min_size=3), min_size=1),
    parts=st.fixed_dictionaries(
        {
            "slots": ads(slot(1), attributes.SLOT),
            "schedds": ads(schedd(), attributes.SCHEDD),
            "negotiators": ads(schedd(), attributes.NEGOTIATOR),
            "masters": ads(slot(1), attributes.MASTER),
            "collectors": ads(Ad(), attributes.COLLECTOR),
            "jobs": ads(Ad(), attributes.JOB),
        }
    ),
    answer=ads(Ad(), attributes.JOB).map(Answer)
    | st.sampled_from(Failure).map(lambda f: Answer((), f)),
)
def test_every_finding_can_be_told(tmp_path, logs, parts, answer):
    files = {
        name: log(*((20 * n, text) for text, times in lines for n in range(times)))
        for name, lines in logs.items()
    }
    files = replace(saved(tmp_path, **files), **parts)
    for snapshot in (files, live(files, 110, lambda probe: answer)):
        for finding in findings(snapshot):
            assert finding.summary
            assert finding.advice
            assert finding.evidence
