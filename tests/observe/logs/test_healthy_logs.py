"""No line that a healthy pool writes is taken for trouble, or for an error that is not known."""

import pytest

from healer.cycle import examine
from healer.observe.saved import read_saved
from testbed import CLUSTER


@pytest.mark.parametrize("level", ["", "D_FULLDEBUG"])
def test_each_log_of_a_healthy_pool_is_clean(start_pool, series, level):
    pool = start_pool(hosts=CLUSTER, config={"ALL_DEBUG": level})
    pool.submit().wait_running()
    pool.submit(request_memory=999_999)
    # A log of a few seconds is like a pasted excerpt, in which a routine line counts as a lead.
    pool.submit(15, count=3).wait_finished(240)
    logs = [log for host in ("cm", "ap", "ep1", "ep2") for log in pool.log_dir(host).glob("*Log*")]
    events = list((pool.dir / "jobs").glob("*/events"))
    trouble = {}
    for paths in (logs + events, *([path] for path in logs + events if path.stat().st_size)):
        report = examine(read_saved(paths), ())
        if report.findings or report.unread:
            quoted = [note.text for note in report.notes if note.code == "not-understood"]
            trouble[paths[0]] = [finding.evidence for finding in report.findings], quoted
    assert len(logs) > 12
    assert trouble == {}
