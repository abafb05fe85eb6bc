"""Each use of a fence, by the service with the shipped policies and interval.

The jobs that fail stop arriving, all others go on starting there, no running job notices, and the
fence lifts after the repair. Only the time to the first trial is cut, except in the first test.
"""

import contextlib
import http.server
import signal
import threading
import time
from functools import partial

import pytest

from testbed import CLUSTER, containers, holds_for, overlays, roles, wait_for
from testbed.jobs import Code
from testbed.staging import edit, script
from tests.act.fence.site import fence, starts, with_roles
from tests.support.site import closed, happened, of_two_users, recorded, wait_recorded

pytestmark = pytest.mark.root

TO_ARRIVE = 12  # seconds, for the fence and for the jobs that were on their way
FIRST_TRIAL = 45
ROOMY = {"ep4": {"NUM_CPUS": 8}}  # each user has jobs on the good node to compare with


def sooner(pool):
    for file in overlays.SHIPPED.glob("*.toml"):
        text = file.read_text().replace('"fence", wait = "2m"', f'"fence", wait = {FIRST_TRIAL}')
        pool.policies(text, file.name)
    return pool


@contextlib.contextmanager
def watched(pool, node="ep1", **options):
    """The service runs, beside a job on that node which nothing may disturb."""
    bystander = pool.submit(on=node, user="carol", **options).wait_running()
    with pool.service("--apply"):
        yield
    assert bystander.undisturbed()
    assert closed(pool) == []


def fenced(pool, timeout=150):
    """Waits until the fence is in force. Returns its scope."""
    wait_recorded(pool, "sent", "fence", timeout)
    time.sleep(TO_ARRIVE)
    return recorded(pool, "intent", "fence")[0]["hold"]["fence"]["scope"]


def stays_off(count, others):
    """While the other jobs run, the count of the fenced jobs' attempts stands still."""
    before, began = count(), time.time()
    others().wait_finished()
    time.sleep(max(0, began + 8 - time.time()))
    assert count() == before


def until_none_starts(jobs, nodes):
    """Each user, or each node, may get a fence of its own."""

    def last_start():
        return max(each for node in nodes for each in [0, *starts(jobs, node)])

    wait_for(lambda: last_start() < time.time() - 12, 90, "the failures to stop")
    assert sum(job.started() for job in jobs) < sum(job.count for job in jobs)


def lifts(pool, timeout=240):
    """A fence that a wider one replaces is undone too, but without a trial."""

    def has_passed():
        passed = {r["hold"]["id"] for r in recorded(pool, "amended", "fence") if r.get("verified")}
        return passed & {r["hold"]["id"] for r in recorded(pool, "undo", "fence")}

    wait_for(has_passed, timeout, "a fence to pass its trial", 1)


def needing_a_mount(pool, *nodes):
    """A program that fails on these nodes, and what mends them."""
    folder = pool.account.mkdir(pool.dir / "data")
    pool.account.write(folder / "file", "")
    mends = [pool.host(node).cover(folder) for node in nodes]
    program = script(pool, "analyse", f"[ -e {folder}/file ] && exec sleep $1")
    return {"executable": program}, lambda: [mend() for mend in mends]


def also_on_the_good_node(pool, work):
    for control in of_two_users(pool, 2, 1, on="ep4", **work):
        control.wait_finished()
    return of_two_users(pool, 10, 300, **work)


def test_one_users_jobs_on_one_node(start_site, series):
    pool = with_roles(start_site())
    work, mend = needing_a_mount(pool, "ep1")
    with watched(pool):
        jobs = [pool.submit(10, 600, user="alice", **work)]
        assert fenced(pool) == {"users": [pool.user("alice")], "nodes": [pool.host("ep1").fqdn]}
        stays_off(lambda: starts(jobs, "ep1"), partial(pool.submit, 1, 4, on="ep1", user="bob"))
        assert [f["kind"] for f in pool.healer("report").findings()] == ["bad-match"]
        mend()
        lifts(pool)
        lifted = time.time()
        wait_for(lambda: len(starts(jobs, "ep1", lifted)) > 2, 90, "her jobs' return")


def test_container_jobs_and_a_trial_that_fails(start_site):
    pool = start_site()
    containers.install(pool)
    pool.start("ep1", "ep2")
    roles.apply(sooner(pool), "ap", "access-point")  # a node's own check would find it first
    pool.submit(1, on="ep1", **containers.job(pool)).wait_finished()
    with watched(pool):
        mend = containers.break_on(pool.host("ep1"))
        jobs = [pool.submit(10, 200, user="alice", **containers.job(pool))]

        def last_failure():
            return max(event.time for event in happened(jobs, Code.HELD, Code.EVICTED))

        assert fenced(pool)["nodes"] == [pool.host("ep1").fqdn]
        wait_for(lambda: last_failure() < time.time() - 10, 90, "the failures to stop")
        pool.submit(1, 3, on="ep1", user="carol").wait_finished()

        def failed_trials():
            return [r for r in recorded(pool, "amended", "fence") if r.get("passed") is False]

        wait_for(failed_trials, 120, "a failed trial", 1)
        assert not recorded(pool, "undo", "fence")
        mend()
        lifts(pool)


def test_with_the_second_try_a_node_that_fails_every_job_costs_none(start_site):
    pool = with_roles(start_site(config={"NUM_CPUS": 8, "DAGMAN_USE_STRICT": 0}), second_try=True)
    edit(pool, "ep1", "startd", "rot", {"USER_JOB_WRAPPER": script(pool, "rot", "exit 1")})
    folder = pool.account.mkdir(pool.dir / "dag", 0o777)
    node = "executable = /bin/true\ntransfer_executable = false\nrequest_disk = 1024\nqueue\n"
    pool.account.write(folder / "node.sub", node)
    dag = "".join(f"JOB n{number} {folder}/node.sub\n" for number in range(20))
    with pool.service("--apply"):
        pool.tool("condor_submit_dag", str(pool.account.write(folder / "dag", dag)), token="user")
        jobs = of_two_users(pool, 0.2, 490)
        for each in jobs:
            each.wait_finished(400)
        wait_for(lambda: not pool.queue("JobUniverse == 7"), 120, "the DAG's end", 2)

    assert all("return value 0" in event.text for event in happened(jobs, Code.TERMINATED))
    assert "EXITING WITH STATUS 0" in (folder / "dag.dagman.out").read_text()
    failures = starts(jobs, "ep1")
    print(
        f"{len(failures)} failed there, the last {failures[-1] - failures[4]:.0f} s after the 5th"
    )
    assert closed(pool) == [pool.host("ep1").fqdn]


def test_a_routed_job_waits_behind_a_fence_and_does_not_disappear(start_site):
    pool = with_roles(start_site(profile="ce"), second_try=True)
    running = pool.submit(ap="ce", user="alice")
    wait_for(lambda: pool.queue("JobStatus == 2"), 120, "a routed job to start")
    said = fence(pool, "--jobs", "RoutedJob =?= true")

    waiting = pool.submit(1, 3, ap="ce", user="bob")
    wait_for(lambda: len(pool.queue("JobStatus == 1")) == 3, 120, "their routed copies")
    assert holds_for(lambda: len(pool.queue("JobStatus == 1")) == 3, 20)
    assert pool.healer("undo", said["id"]).code == 0

    waiting.wait_finished(150)
    assert not happened([running, waiting], Code.ABORTED, Code.HELD, Code.EVICTED)


def test_a_site_of_glideins(start_site):
    pilot = {"GLIDEIN_Site": '"Far"', "STARTD_ATTRS": "$(STARTD_ATTRS) GLIDEIN_Site"}
    glideins = ("ep1", "ep2", "ep3")
    hosts, config = ("cm", *glideins, "ep4"), dict.fromkeys(glideins, pilot) | ROOMY
    pool = sooner(with_roles(start_site(hosts, {"NUM_CPUS": 2}, host_config=config)))
    work, mend = needing_a_mount(pool, *glideins)
    with watched(pool):
        jobs = also_on_the_good_node(pool, work)

        assert fenced(pool)["site"] == "Far"
        until_none_starts(jobs, glideins)
        mend()
        lifts(pool)


def test_a_push_that_breaks_most_nodes(start_site):
    bad = ("ep1", "ep2", "ep3")
    pool = sooner(with_roles(start_site(("cm", *bad, "ep4"), {"NUM_CPUS": 2}, host_config=ROOMY)))
    work, mend = needing_a_mount(pool, *bad)
    bystander = pool.submit(on="ep1", user="carol").wait_running()
    with pool.service("--apply"):
        jobs = also_on_the_good_node(pool, work)

        wait_recorded(pool, "sent", "fence", 150)
        until_none_starts(jobs, bad)
        mend()
        lifts(pool)
    assert bystander.undisturbed()


@contextlib.contextmanager
def server(address):
    """Yields its URL, and a list; while that is not empty, the server fails."""
    broken = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(503 if broken else 200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer((address, 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        try:
            yield f"http://{address}:{httpd.server_port}/input", broken
        finally:
            httpd.shutdown()


def test_jobs_that_need_a_broken_server(start_site):
    urls = {"ENABLE_URL_TRANSFERS": True, "FILETRANSFER_PLUGINS": "$(LIBEXEC)/curl_plugin"}
    pool = sooner(with_roles(start_site(config=urls)))
    with server("127.0.0.1") as (url, broken), server("127.0.0.2") as (other, _), watched(pool):
        broken.append(True)
        fetching = {"should_transfer_files": "YES", "MY.MaxTransferRetries": 0}
        jobs = of_two_users(pool, 1, 150, transfer_input_files=url, commands=fetching)
        assert fenced(pool, 240)["server"].startswith("127.0.0.1")
        wait_for(lambda: len(pool.queue("JobStatus == 2")) == 1, 90, "the last transfers")
        stays_off(
            lambda: len(happened(jobs, Code.HELD)),
            partial(pool.submit, 1, 4, user="alice", transfer_input_files=other, commands=fetching),
        )
        broken.clear()
        lifts(pool)


def test_an_access_point_that_cannot_store_results(start_site):
    pool = sooner(with_roles(start_site((*CLUSTER, "ap2"))))
    results = pool.account.mkdir(pool.dir / "results", 0o777)
    mend = pool.host("ap").make_read_only(results)
    work = {
        "executable": script(pool, "work", "sleep $1; date > result"),
        "should_transfer_files": "YES",
        "transfer_output_remaps": f'"result = {results}/$(Cluster).$(Process)"',
    }
    with watched(pool):
        jobs = of_two_users(pool, 3, 100, **work)
        assert fenced(pool)["schedds"] == [pool.host("ap").fqdn]
        until_none_starts(jobs, ("ep1", "ep2"))
        stays_off(lambda: happened(jobs, Code.EXECUTE), partial(pool.submit, 1, 4, ap="ap2"))
        assert pool.healer("report").findings("jobs-fenced")
        mend()
        lifts(pool)


def test_a_path_between_an_access_point_and_a_node(start_site):
    brisk = {"STARTD_CONTACT_TIMEOUT": 8, "CLAIM_WORKLIFE": 0}
    pool = sooner(with_roles(start_site((*CLUSTER, "ap2"), brisk, networked=True)))
    pool.policies("[match-cycling]\nfor = 0\n[bad-address]\nfor = 0\n", "90-hurry.toml")
    with watched(pool, ap="ap2"):
        with pool.host("ep1").firewall(f"ip saddr {pool.host('ap').ip} drop"):
            jobs = of_two_users(pool, 6, 100)
            pool.submit(2, 6, ap="ap2", on="ep1")
            scope = fenced(pool, 240)
            assert scope == {"schedds": [pool.host("ap").fqdn], "nodes": [pool.host("ep1").fqdn]}
            pool.submit(1, 4, ap="ap2", on="ep1").wait_finished()
        lifts(pool)
        assert starts(jobs, "ep1")


def test_a_node_that_hangs(start_site):
    pool = sooner(with_roles(start_site(config={"STARTD_CONTACT_TIMEOUT": 8})))
    with watched(pool):
        pool.signal("ep1", "startd", signal.SIGSTOP)
        try:
            jobs = of_two_users(pool, 6, 100)
            assert fenced(pool, 240) == {"nodes": [pool.host("ep1").fqdn]}
        finally:
            pool.signal("ep1", "startd", signal.SIGCONT)
        lifts(pool)
        assert starts(jobs, "ep1")
