"""Each reading of a real schedd's epochs begins where the last one ended."""

import subprocess
import sys

from testbed import wait_for

READ = """
import sys, time
from healer.condor import attempts
ads = attempts.epochs(sys.argv[1], time.time() - 600, 100)
for known in (None, ads[-1], ads[0]):
    print(*(ad.job_id for ad in attempts.epochs(sys.argv[1], time.time() - 600, 100, known)))
"""


def test_a_reading_stops_at_the_newest_record_of_the_last(start_pool):
    pool = start_pool()
    first, second, third = (pool.submit(1).wait_finished().id for _ in range(3))
    address = pool.ads("schedd")[0]["MyAddress"]

    def read():
        command = [sys.executable, "-c", READ, address]
        return subprocess.check_output(command, env=pool.env, text=True).splitlines()

    wait_for(lambda: third in read()[0], what="the last record")
    assert read() == [f"{third} {second} {first}", f"{third} {second}", ""]
