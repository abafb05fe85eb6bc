"""Each reading of a real schedd's history begins where the last one ended."""

import subprocess
import sys
import time

from testbed import wait_for
from testbed.staging import edit, script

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


def test_a_job_that_was_left_in_the_queue_hides_none_before_it(start_pool):
    pool = start_pool(series="23", config={"STARTD_HISTORY": ""})
    left = pool.submit(0, leave_in_queue=True).wait_finished()
    pool.submit(0, 6, executable="/bin/false").wait_finished()
    wait_for(lambda: [job["JobStatus"] for job in pool.queue()] == [4], what="the others to leave")
    long_ago = str(int(time.time()) - 86400)
    for change in (("EnteredCurrentStatus", long_ago), ("LeaveJobInQueue", "false")):
        pool.tool("condor_qedit", left.id, *change, token="user")
    wait_for(lambda: not pool.queue(), 120, "the job to leave")
    assert "failing-jobs" in pool.healer("report").note_codes()


def test_a_reading_that_failed_is_made_again_and_one_that_was_cut_short_says_so(start_pool):
    pool = start_pool(config={"MAX_EPOCH_HISTORY_LOG": 40_000, "MAX_EPOCH_HISTORY_ROTATIONS": 1})
    broken, real = pool.dir / "broken", pool.binaries.release / "bin/condor_history"
    helper = script(pool, "history", f'[ -e {broken} ] && exit 1; exec {real} "$@"')
    edit(pool, "ap", "schedd", "helper", {"HISTORY_HELPER": helper})

    def notes_after(count, **job):
        """Of the passes after these jobs have ended while the history could not be read."""
        broken.touch()
        pool.submit(0, count, **job).wait_finished()
        time.sleep(12)
        assert "outcomes:" in str(wait_for(lambda: pool.passes()[-1]["unread"]))
        broken.unlink()
        wait_for(lambda: not pool.passes()[-1]["unread"], what="a good reading")
        return {note["code"] for note in pool.passes()[-1]["notes"]}

    pool.submit(0, 2).wait_finished()
    with pool.service("--format", "json", env={"HEALER_INTERVAL": "3s"}):
        wait_for(pool.passes)
        first = notes_after(6, executable="/bin/false")
        second = notes_after(40)
    assert ("failing-jobs" in first, "history-cut-short" in first) == (True, False)
    assert "history-cut-short" in second
