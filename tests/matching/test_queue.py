"""A queue too long to match job by job is grouped by the schedd, and loses no kind of job."""

import json
import subprocess
import sys

from testbed.staging import wait_advertised, wait_cycles

READ = """
import json, sys
from healer.condor import collector, groups, queue
from healer.model import attributes
groups.COMPARED_JOBS = int(sys.argv[2])
(schedd,) = collector.query(sys.argv[1], "Schedd", attributes.SCHEDD)
demand = queue.read_queue(schedd, 60).demand
print(json.dumps({d.shape.job.job_id: d.shape.count for d in demand}))
"""


def groups(pool, compared=20_000):
    command = [sys.executable, "-c", READ, pool.host("cm").address, str(compared)]
    return json.loads(subprocess.check_output(command, env=pool.env, timeout=60))


def test_grouping_before_and_after_negotiation(series, start_pool):
    pool = start_pool(config={"START": False})
    negotiator = pool.host("cm").process("negotiator")
    negotiator.suspend()
    first = pool.submit(
        count=420, batch="$(Process) / 400", requirements="TARGET.Memory > $INT(batch)"
    )
    pool.submit(count=30, accounting_group_user="other")
    pool.submit(count=5, hold=True)
    pool.tool("condor_hold", "2.0", token="user")
    expected = {"1.0": 400, "1.400": 20, "2.1": 29}
    assert groups(pool) == expected
    assert groups(pool, compared=0) == expected  # by a sample of each cluster

    negotiator.resume()
    wait_advertised(pool, first)
    wait_cycles(pool, 2)
    negotiator.suspend()
    pool.submit(count=3, request_memory=999)
    found = groups(pool)
    assert sum(found.values()) == 452
    assert found["4.0"] == 3
    assert found.keys() >= expected.keys()
    assert len(found) <= 7  # a job that carries the negotiator's reason stands alone
