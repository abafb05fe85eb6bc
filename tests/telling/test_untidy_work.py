"""Untidy work on a healthy pool gives no finding: not in a tool's output, a job's or a DAG's log,
nor in any 30 lines that somebody might paste from a daemon's log."""

from healer.cycle import examine
from healer.errors import BadInput
from healer.observe.saved import read_saved
from testbed import CLUSTER, wait_for
from testbed.jobs import Code

CONFIG = {"MachineMaxVacateTime": 2, "DAGMAN_USE_STRICT": 0, "DAGMAN_USER_LOG_SCAN_INTERVAL": 1}
# HTCondor's default. With the test bed's 3 s, a cycle may meet the schedd's first call to the
# negotiator. Then each waits 20 s for the other and logs real errors, and the pool is not healthy.
CONFIG |= {"NEGOTIATOR_INTERVAL": 60}
FILES = {"should_transfer_files": "YES", "output": "out", "error": "err"}
SECOND_TIME = "#!/bin/sh\ntest -e tried && exit 0\n: > tried\nexit 1\n"


def submit_dag(pool):
    """Its node's PRE script fails once, and is tried again. Returns its dagman.out."""
    folder, write = pool.dir / "jobs", pool.account.write
    write(folder / "pre", SECOND_TIME, 0o755)
    write(folder / "node.sub", "executable = /bin/true\nqueue\n")
    write(folder / "work.dag", "JOB a node.sub\nSCRIPT PRE a pre\nRETRY a 1\n")
    pool.tool("condor_submit_dag", "work.dag", token="user")
    return folder / "work.dag.dagman.out"


def untidy_work(pool):
    """Returns what the tools printed meanwhile, and the DAG's log."""
    evicted = pool.submit().wait_running(240)
    for node in ("ep1", "ep2"):
        pool.tool("condor_vacate", host=node)
    wait_for(lambda: evicted.events(Code.EVICTED), 120, "the eviction")
    dag_log = submit_dag(pool)
    pool.submit(request_memory=999_999)
    held = [
        pool.submit(0, transfer_output_files="never-written", **FILES),
        pool.submit(transfer_input_files="/no/such/input", **FILES),
    ]
    wait_for(lambda: all(job.events(Code.HELD) for job in held), 240, "the faulty jobs' holds")
    wait_for(lambda: dag_log.exists() and "EXITING" in dag_log.read_text(), 240, "the DAG's end")
    options = ("-nobatch", "-hold", "-better-analyze")
    printed = [pool.tool("condor_q", "-allusers", option) for option in options]
    pool.remove(evicted, *held)
    return [*printed, pool.tool("condor_status")], dag_log


def runs_of_30_lines(log):
    lines = log.read_text().splitlines(keepends=True)
    return ("".join(lines[start : start + 30]) for start in range(0, len(lines), 7))


def test_untidy_work_gives_no_finding(start_pool, series, tmp_path):
    pool = start_pool(hosts=CLUSTER, config=CONFIG)
    printed, dag_log = untidy_work(pool)
    logs = [log for host in CLUSTER for log in pool.log_dir(host).glob("*Log*")]
    whole = [path.read_text() for path in (dag_log, *(pool.dir / "jobs").glob("*/events"))]
    runs = [text for log in (*logs, dag_log) for text in runs_of_30_lines(log)]

    found, noted = {}, set()
    for text in (*printed, *whole, *runs):
        (tmp_path / "pasted").write_text(text)
        try:
            report = examine(read_saved([tmp_path / "pasted"]), ())
        except BadInput:
            assert text in runs  # a few lines may show no sign of HTCondor
            continue
        found |= {finding.summary: text for finding in report.findings}
        noted |= {note.code for note in report.notes}
    assert found == {}
    assert {"own-fault", "evicted", "passed"} <= noted
    assert "All jobs Completed" in dag_log.read_text()
