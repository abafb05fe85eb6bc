"""The test bed's own promises: its judge of jobs can say no, and its pools leave nothing."""

import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from testbed import wait_for

OWNER = """
import sys, time
from testbed import Pool, wait_for
with Pool(**dict.fromkeys(sys.argv[1:], True)) as pool:
    pool.submit()
    wait_for(lambda: pool.host("cm").named("sleep"))
    print(pool.dir, flush=True)
    time.sleep(300)
"""


def test_an_evicted_job_is_not_undisturbed(series, cluster):
    job = cluster.submit(on="ep2").wait_running()
    assert job.slot() == "slot1_1@ep2.pool.test"
    assert job.undisturbed()

    cluster.tool("condor_vacate_job", job.id, token="user")

    assert wait_for(lambda: not job.undisturbed())


@pytest.mark.pool
@pytest.mark.parametrize(
    "options",
    [
        pytest.param((), id="loopback"),
        pytest.param(("networked", "as_root"), id="networked", marks=pytest.mark.root),
    ],
)
def test_a_pool_and_its_jobs_die_with_their_owner(options):
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", OWNER, *options]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as owner:
        folder = owner.stdout.readline().strip()
        started = psutil.Process(owner.pid).children(recursive=True)
        names = {process.name() for process in started}
        owner.kill()
    assert {"condor_master", "condor_starter", "sleep"} <= names

    assert wait_for(lambda: not any(map(is_alive, started)), 30)
    shutil.rmtree(folder)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
