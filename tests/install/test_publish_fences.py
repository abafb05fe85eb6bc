"""The schedd's cron job that publishes the fences, on a queue's log of our own."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import psutil

from testbed import wait_for

SCRIPT = Path(__file__).parents[2] / "deploy/condor/access-point/publish-fences"
FENCE = '103 0.7 User "healer-fences@healer.invalid"\n103 0.7 HealerFence_a true\n'


def test_it_goes_on_after_a_full_disk_has_cut_the_log_short(tmp_path):
    """The next schedd starts its cron jobs first, and then replaces that log."""
    log, new, out = tmp_path / "job_queue.log", tmp_path / "new", tmp_path / "out"
    log.write_text(f"107 1\n{FENCE}103 1.0 JobSta")
    with out.open("w") as said:
        job = subprocess.Popen(["sh", SCRIPT, log], stdout=said, start_new_session=True)
    try:
        children = psutil.Process(job.pid).children
        wait_for(lambda: any(_is_sleep(each) for each in children(recursive=True)), every=0.05)
        new.write_text(f"107 2\n{FENCE}")
        new.replace(log)
        wait_for(lambda: "HealerFence1 = true" in out.read_text(), 30, "the fence")
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        job.wait()


def _is_sleep(process):
    with contextlib.suppress(psutil.Error):
        return process.name() == "sleep"
