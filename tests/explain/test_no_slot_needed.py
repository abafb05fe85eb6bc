"""Real daemons: jobs that wait for the schedd or the Job Router, and not for a slot."""

from testbed import wait_for
from testbed.staging import edit, script
from tests.explain.asking import explained, noted

ROUTES = """
DAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER
JOB_ROUTER_POLLING_PERIOD = 2
JOB_ROUTER_ROUTE_NAMES = Here
JOB_ROUTER_ROUTE_Here @=end
  UNIVERSE vanilla
  REQUIREMENTS WantRoute is true
  MaxJobs = 1
  SET Requirements true
@end
"""


def submit_dag(pool, name, dagman):
    folder = pool.account.mkdir(pool.dir / "jobs" / name)
    pool.account.write(folder / "node.sub", "executable = /bin/true\nqueue\n")
    dag = pool.account.write(folder / f"{name}.dag", f"JOB A {folder}/node.sub\n")
    said = pool.tool("condor_submit_dag", "-dagman", dagman, str(dag), token="user")
    return said.rpartition("cluster ")[2].partition(".")[0] + ".0"


def test_jobs_that_the_schedd_runs_itself(start_pool):
    policy = {"START_LOCAL_UNIVERSE": 'TARGET.Team =!= "red"'}
    pool = start_pool(config=policy | {"MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER": 1})
    crashing = submit_dag(pool, "crash", script(pool, "condor_dagman", "exit 44"))
    says = ("exited with code 44", "crash.dag.dagman.out")
    answer = explained(pool, crashing, "cool-down", *says)
    assert "free slot" not in str(answer["evidence"])

    barred = pool.submit(universe="local", commands={"MY.Team": '"red"'})
    explained(pool, barred.id, "not-matched", "START_LOCAL_UNIVERSE", 'Team = "red"')
    unwilling = pool.submit(universe="local", requirements="ProcId > 5")
    explained(pool, unwilling.id, "not-matched", "its Requirements", "ProcId = 0")
    pool.submit(universe="scheduler").wait_running()
    second = pool.submit(universe="scheduler")
    explained(pool, second.id, "not-matched", "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = 1")

    report = pool.healer("report").json
    assert (report["cores"]["free"], report["cores"]["waiting"]) == (4, 0)
    assert noted(pool)[crashing] == "cool-down"
    explained(pool, pool.host("ep1").fqdn, "no-demand")


def test_jobs_for_the_job_router(series, start_pool):
    pool = start_pool()
    pool.account.write(pool.host("ap").dir / "config.d/60-routes", ROUTES)
    edit(pool, "ap", "master", "router", {})
    routed = pool.submit(count=2, requirements="false", commands={"MY.WantRoute": True})
    hopeless = pool.submit(requirements="false")
    running = f"ClusterId == {routed.cluster} && JobStatus == 2"
    (first,) = wait_for(lambda: pool.queue(running, ["ProcId", "RoutedToJobId"]), every=1)
    behind = f"{routed.cluster}.{1 - first['ProcId']}"

    answer = explained(pool, behind, "job-router", "route Here", "MaxJobs = 1")
    assert answer["outlook"] == "later"
    assert "condor_qedit" not in answer["advice"]
    copy = f"healer explain {first['RoutedToJobId']}"
    explained(pool, f"{routed.cluster}.{first['ProcId']}", "running", "Job Router", copy)
    explained(pool, hopeless.id, "never-fits")
    assert noted(pool) == {behind: "job-router", hopeless.id: "never-fits"}

    pool.tool("condor_off", "-daemon", "JOB_ROUTER")
    explained(pool, behind, "job-router", "is not running")
