"""Nothing that a healthy pool logs, at the default level or in full, passes for trouble."""

import pytest
from click.testing import CliRunner

from healer.cli import healer
from testbed import wait_for
from testbed.jobs import Code

LEVELS = {"default": {}, "full": {"ALL_DEBUG": "D_FULLDEBUG"}}
# On 23.x the starter of a job that was held for its output lingers, and would delay the restart.
IMPATIENT = {"MachineMaxVacateTime": 2}


def ordinary_day(pool):
    """Jobs that succeed, move files, fail by their own fault and are removed; then upkeep."""
    data = pool.account.write(pool.dir / "jobs/data", "some input\n")
    files = {"should_transfer_files": "YES", "output": "out", "error": "err"}
    copies = pool.submit(
        count=2,
        executable="/bin/cp",
        arguments="data copy$(Process)",
        transfer_input_files=data,
        **files,
    )
    fails = pool.submit(executable="/bin/false")
    crashes = pool.submit(executable="/bin/sh", arguments="\"-c 'kill -SEGV $$'\"")
    held = [
        pool.submit(executable="/no/such/program"),
        pool.submit(0, transfer_output_files="never-written", **files),
        pool.submit(transfer_input_files="/no/such/input", **files),
    ]
    removed = pool.submit().wait_running(240)
    for job in (copies, fails, crashes):
        job.wait_finished(240)
    wait_for(lambda: all(job.events(Code.HELD) for job in held), 240, "the faulty jobs' holds")

    pool.reconfig("cm")
    pool.remove(removed, *held)
    wait_for(lambda: not pool.queue(), 120, "the queue to empty")
    restart(pool)
    pool.submit(0).wait_finished(240)


def restart(pool):
    host = pool.host("cm")
    pool.tool("condor_restart", host="cm")
    wait_for(
        lambda: all(host.log(daemon).count("STARTING UP") > 1 for daemon in host.daemons),
        240,
        "every daemon to start again",
    )
    wait_for(lambda: pool.tool("condor_q", check=False), 120, "the schedd to answer")


def diagnose(path):
    """The exit code and output. In this process, since it is run on some fifteen files."""
    options = {"standalone_mode": False, "catch_exceptions": False}
    result = CliRunner().invoke(healer, ["diagnose", str(path)], **options)
    return result.return_value, result.output


@pytest.mark.parametrize("level", LEVELS)
def test_a_healthy_pools_logs_show_nothing_stuck(start_pool, series, level, tmp_path):
    pool = start_pool(config=IMPATIENT | LEVELS[level])
    ordinary_day(pool)
    folder = pool.save(tmp_path / "saved") / "cm"
    logs = sorted(log for log in folder.glob("*Log*") if log.stat().st_size)
    assert {"MasterLog", "SchedLog", "ShadowLog", "StartLog"} <= {log.name for log in logs}

    # Together, and each alone: a log on its own lacks the lines that end another's trouble.
    results = {path.name: diagnose(path) for path in (folder, *logs)}
    assert {name: said for name, (code, said) in results.items() if code != 0} == {}

    # The same reading does notice an error among these lines.
    log = folder / "SchedLog"
    stamp = " ".join(log.read_text().splitlines()[-1].split()[:2])
    log.write_text(log.read_text() + f"{stamp} Failed to polish the queue\n")
    assert diagnose(log)[0] == 3
