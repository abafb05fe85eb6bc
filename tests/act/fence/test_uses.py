"""Each use of a fence, by the service with the shipped policies and interval.

The jobs that fail stop arriving, all others go on starting, no running job notices, and the fence
lifts after the repair. Only the time to the first trial is cut, except in the first test.
"""

import contextlib
import http.server
import signal
import threading

import pytest

from testbed import CLUSTER, containers, holds_for, roles, wait_for
from testbed.jobs import Code
from testbed.staging import edit, script
from tests.act.fence.site import fence, starts, with_roles
from tests.act.fence.watching import (
    failed_trials,
    fenced,
    go_on,
    lifts,
    sooner,
    standing,
    stop_arriving,
    stop_matching,
    watched,
)
from tests.support.site import closed, happened, of_two_users, wait_recorded

pytestmark = pytest.mark.root

PILOT = {"GLIDEIN_Site": '"Far"', "STARTD_ATTRS": "$(STARTD_ATTRS) GLIDEIN_Site"}
ROOMY = {"ep4": {"NUM_CPUS": 6}}
# Each user's jobs reach every node, so that there are jobs to compare with.
BY_TURNS = {"CLAIM_WORKLIFE": 0, "NEGOTIATOR_PRE_JOB_RANK": "random(100)"}


def names(pool, *hosts):
    return [pool.host(host).fqdn for host in hosts]


def a_job(pool, **options):
    """As the `others` of `stop_arriving`."""
    return lambda: pool.submit(1, **options).wait_finished()


def needing_a_mount(pool, *nodes):
    """A program that fails on these nodes, and what mends them."""
    folder = pool.account.mkdir(pool.dir / "data")
    pool.account.write(folder / "file", "")
    mends = [pool.host(node).cover(folder) for node in nodes]
    program = script(pool, "analyse", f"[ -e {folder}/file ] && exec sleep $1")
    return {"executable": program}, lambda: [mend() for mend in mends]


def failing_on(pool, bad, good, work):
    """Two users' jobs, once each has failed on every bad node and has run on the good one.

    This comes before the service, which would rightly fence each user and node as it came to fail.
    """
    jobs = of_two_users(pool, 6, 600, **work)

    def has_evidence(own):
        unstarted = len(own.events(Code.HELD, Code.EVICTED))
        has_failed = all(len(starts([own], node)) + unstarted > 5 for node in bad)
        return has_failed and len(starts([own], good)) > 4

    wait_for(lambda: all(map(has_evidence, jobs)), 240, "both users' jobs on each node", 1)
    return jobs


def test_one_users_jobs_on_one_node(start_site, series):
    """With 25.x all is as shipped. With 23.x the node carries the fence."""
    pool = with_roles(start_site())
    work, mend = needing_a_mount(pool if series == "25" else sooner(pool), "ep1")
    with watched(pool):
        jobs = [pool.submit(15, 600, user="alice", **work)]
        fenced(pool, users=[pool.user("alice")], nodes=names(pool, "ep1"))
        stop_arriving(pool, jobs, ["ep1"], a_job(pool, on="ep1", user="bob"))
        assert [f["kind"] for f in pool.healer("report").findings()] == ["bad-match"]
        mend()
        lifts(pool, jobs, ["ep1"], 300)


def test_container_jobs_and_a_trial_that_fails(start_site):
    pool = start_site(config=BY_TURNS)
    containers.install(pool)
    pool.start("ep1", "ep2")
    roles.apply(sooner(pool), "ap", "access-point")  # a node's own check would find it first
    work = containers.job(pool)
    pool.submit(1, on="ep1", **work).wait_finished()
    mend = containers.break_on(pool.host("ep1"))
    jobs = failing_on(pool, ["ep1"], "ep2", work)
    with watched(pool):
        fenced(pool, needs="container", nodes=names(pool, "ep1"))
        stop_arriving(pool, jobs, ["ep1"], a_job(pool, on="ep1", user="alice"))
        wait_for(lambda: failed_trials(pool), 120, "a failed trial", 1)
        assert standing(pool)
        mend()
        lifts(pool, jobs, ["ep1"])


def test_gpu_jobs_on_one_node(start_site):
    pool = start_site(config=BY_TURNS | {"MACHINE_RESOURCE_GPUs": "GPU0 GPU1 GPU2"})
    roles.apply(sooner(pool), "ap", "access-point")
    work, mend = needing_a_mount(pool, "ep1")
    jobs = failing_on(pool, ["ep1"], "ep2", work | {"request_gpus": 1})
    with watched(pool):
        fenced(pool, needs="GPU", nodes=names(pool, "ep1"))
        stop_arriving(pool, jobs, ["ep1"], a_job(pool, on="ep1", user="alice"))
        mend()
        lifts(pool, jobs, ["ep1"])


@pytest.mark.parametrize("fault", ["one glidein", "a site", "a push"])
def test_all_jobs_on_some_nodes(start_site, fault):
    bad = ["ep1"] if fault == "one glidein" else ["ep1", "ep2", "ep3"]
    glideins = {"one glidein": ["ep1", "ep4"], "a site": bad, "a push": []}[fault]
    config = {node: PILOT | ROOMY.get(node, {}) for node in glideins}
    pool = start_site(("cm", *bad, "ep4"), BY_TURNS | {"NUM_CPUS": 2}, host_config=ROOMY | config)
    work, mend = needing_a_mount(sooner(with_roles(pool)), *bad)
    jobs = failing_on(pool, bad, "ep4", work)
    with watched(pool):
        fenced(pool, **{"site": "Far"} if fault == "a site" else {"nodes": names(pool, *bad)})
        stop_arriving(pool, jobs, bad, lambda: go_on(jobs, "ep4"))
        mend()
        lifts(pool, jobs, bad)


def test_with_the_second_try_a_node_that_fails_every_job_costs_none(start_site):
    pool = with_roles(start_site(config={"NUM_CPUS": 8, "DAGMAN_USE_STRICT": 0}), second_try=True)
    edit(pool, "ep1", "startd", "rot", {"USER_JOB_WRAPPER": script(pool, "rot", "exit 1")})
    folder = pool.account.mkdir(pool.dir / "dag", 0o777)
    node = "executable = /bin/true\ntransfer_executable = false\nrequest_disk = 1024\nqueue\n"
    pool.account.write(folder / "node.sub", node)
    dag = "".join(f"JOB n{number} {folder}/node.sub\n" for number in range(20))
    with pool.service("--apply"):
        pool.tool("condor_submit_dag", str(pool.account.write(folder / "dag", dag)), token="user")
        jobs = of_two_users(pool, 0.2, 90)
        for each in jobs:
            each.wait_finished(200)
        wait_for(lambda: not pool.queue("JobUniverse == 7"), 120, "the DAG's end", 2)
        wait_recorded(pool, "sent", "quarantine", 90)

    assert all("return value 0" in event.text for event in happened(jobs, Code.TERMINATED))
    assert "EXITING WITH STATUS 0" in (folder / "dag.dagman.out").read_text()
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
        fenced(pool, 240, server=url.split("/")[2])
        others = a_job(pool, user="alice", transfer_input_files=other, commands=fetching)
        stop_arriving(pool, jobs, ["ep1", "ep2"], others)
        broken.clear()
        lifts(pool, jobs, ["ep1", "ep2"])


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
        fenced(pool, schedds=names(pool, "ap"))
        stop_arriving(pool, jobs, ["ep1", "ep2"], a_job(pool, ap="ap2"))
        assert pool.healer("report").findings("jobs-fenced")
        mend()
        lifts(pool, jobs, ["ep1", "ep2"])


def test_a_path_between_an_access_point_and_a_node(start_site):
    brisk = {"STARTD_CONTACT_TIMEOUT": 8, "CLAIM_WORKLIFE": 0}
    pool = sooner(with_roles(start_site((*CLUSTER, "ap2"), brisk, networked=True)))
    pool.policies("[match-cycling]\nfor = 0\n[bad-address]\nfor = 0\n", "90-hurry.toml")
    with watched(pool, ap="ap2"):
        with pool.host("ep1").firewall(f"ip saddr {pool.host('ap').ip} drop"):
            jobs = of_two_users(pool, 10, 100)
            pool.submit(2, 6, ap="ap2", on="ep1")
            fenced(pool, 240, schedds=names(pool, "ap"), nodes=names(pool, "ep1"))
            stop_matching(pool, "ep1", a_job(pool, ap="ap2", on="ep1"))
        lifts(pool, jobs, ["ep1"])


@contextlib.contextmanager
def hung(pool, node):
    pool.signal(node, "startd", signal.SIGSTOP)
    try:
        yield
    finally:
        pool.signal(node, "startd", signal.SIGCONT)


def unreachable(pool, node):
    """The node still reports, and its running job keeps its connection."""
    return pool.host(node).firewall('iifname "eth0" tcp flags == syn drop')


@pytest.mark.parametrize("fault", [hung, unreachable])
def test_a_node_that_does_not_answer(start_site, fault):
    pool = start_site(config={"STARTD_CONTACT_TIMEOUT": 8}, networked=fault is unreachable)
    with watched(sooner(with_roles(pool))):
        with fault(pool, "ep1"):
            jobs = of_two_users(pool, 10, 100)
            fenced(pool, 240, nodes=names(pool, "ep1"))
            stop_matching(pool, "ep1", lambda: go_on(jobs, "ep2"))
        lifts(pool, jobs, ["ep1"])
