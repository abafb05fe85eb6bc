"""The second try, on real schedds: who gets it, and that nothing else changes."""

import pytest

from testbed import roles, wait_for
from testbed.jobs import Code
from testbed.staging import script

NODES = ("cm", "ep1", "ep2")
BRIEF = {"HEALER_SECOND_TRY_WAIT": 20, "HEALER_SECOND_TRY_WITHIN": 15}


def with_second_try(start_pool, **options):
    pool = start_pool(**options)
    roles.apply(pool, "ap", "access-point", "--second-try")
    return pool


def shell(pool, text, **more):
    return pool.submit(executable="/bin/sh", arguments=f"\"-c '{text}'\"", **more)


def machines(job, proc=0):
    return [e.slot.rpartition("@")[2] for e in job.events(Code.EXECUTE) if e.proc == proc]


def test_a_job_that_fails_runs_twice_unless_it_has_rules_of_its_own(start_pool, series):
    pool = with_second_try(start_pool, hosts=NODES, config=BRIEF | {"NUM_CPUS": 16})
    factory = {"max_materialize": 1, "count": 2}
    cases = {
        "fails": (2, "exit 3", {}),
        "killed": (2, "kill -9 $$", {}),
        "succeeds": (1, "exit 0", {}),
        "fails late": (1, "sleep 18; exit 3", {}),
        "tied": (2, "exit 3", {"on": "ep1"}),
        "own machine attrs": (2, "exit 3", {"job_machine_attrs": "Arch"}),
        "macro in its text": (2, "exit 3", {"requirements": 'Name != "$(DOLLAR)INT(x)"'}),
        "factory": (2, "exit 3", factory),
        "opted out": (1, "exit 3", {"commands": {"MY.HealerSecondTry": False}}),
        "no retries": (1, "exit 3", {"max_retries": 0}),
        "two retries": (3, "exit 3", {"max_retries": 2}),
        "success code": (1, "exit 3", {"success_exit_code": 3}),
        "bare success code": (1, "exit 3", {"commands": {"MY.JobSuccessExitCode": 3}}),
        "own policy": (1, "exit 3", {"on_exit_remove": "ExitCode == 3"}),
        "runs only once": (1, "exit 3", {"requirements": "NumJobStarts == 0"}),
        "has a start time": (1, "exit 3", {"deferral_time": 1, "deferral_window": 2 * 10**9}),
        "never ran before": (1, "exit 3", {"requirements": "isUndefined(MY.LastRemoteHost)"}),
        "removes a return": (1, "exit 3", {"periodic_remove": "JobStatus < LastJobStatus"}),
        "removes a rerun": (1, "exit 3", {"periodic_remove": "JobStatus == 1 && JobRunCount > 0"}),
    }
    jobs = {name: shell(pool, text, **more) for name, (_, text, more) in cases.items()}
    holds = shell(pool, "exit 3", on_exit_hold="ExitCode != 0")
    for job in jobs.values():
        job.wait_finished(180)

    runs = {name: len(machines(job, job.count - 1)) for name, job in jobs.items()}
    assert runs == {name: case[0] for name, case in cases.items()}
    for name in ("fails", "killed", "own machine attrs", "macro in its text", "factory"):
        first, second = jobs[name].events(Code.EXECUTE)[:2]
        elsewhere = len(set(machines(jobs[name]))) == 2
        assert elsewhere or second.time - first.time >= 19, name
    assert all(len(job.events(Code.TERMINATED)) == job.count for job in jobs.values())
    assert "return value 3" in jobs["fails"].events(Code.TERMINATED)[0].text
    assert "signal 9" in jobs["killed"].events(Code.TERMINATED)[0].text
    assert (len(machines(holds)), len(holds.events(Code.HELD))) == (1, 1)

    def arch():
        return pool.tool("condor_history", jobs["own machine attrs"].id, "-af", "MachineAttrArch0")

    assert wait_for(arch).strip() == pool.slots()[0]["Arch"]


SITE_RULES = [
    ("SYSTEM_PERIODIC_REMOVE", "JobStatus == 5 && time() - EnteredCurrentStatus > 1800", True),
    ("SYSTEM_PERIODIC_REMOVE", "MY.JobStatus == 1 && MY.NumJobStarts > 0", False),
    ("SYSTEM_PERIODIC_REMOVE", "RequestMemory == 128 && NumJobStarts > 0", False),
    ("SYSTEM_PERIODIC_REMOVE", "MY.RequestMemory == 128 && NumJobStarts > 0", False),
    ("SYSTEM_PERIODIC_REMOVE", "RequestMemory =!= 128 && NumJobStarts > 0", True),
    ("SYSTEM_PERIODIC_REMOVE", "JobStatus == 1 && LastJobStatus == 2", False),
    ("SYSTEM_PERIODIC_REMOVE_B", "JobRunCount > 1", False),
    ("SYSTEM_PERIODIC_HOLD", "NumShadowStarts > 1", False),
    ("SYSTEM_PERIODIC_HOLD", "NumShadowStarts > 10 || NoSuchThing", True),
    ("SYSTEM_PERIODIC_HOLD", "this is no ( expression", False),
]


def test_no_second_try_where_the_site_would_remove_the_job_for_it(start_pool, series):
    names = {"SYSTEM_PERIODIC_REMOVE_NAMES": "A, B", "SYSTEM_PERIODIC_REMOVE_A": "false"}
    pool = with_second_try(start_pool, config=names | {"START": False})
    for knob, rule, gets_it in SITE_RULES:
        pool.configure("ap", {name: None for name, *_ in SITE_RULES} | {knob: rule})
        pool.reconfig("ap", "schedd")
        job = pool.submit()
        assert pool.queue(f"ClusterId == {job.cluster}")[0]["HealerSecondTry"] is gets_it, rule


def test_a_job_with_a_schedule_gets_none(start_pool, series):
    pool = with_second_try(start_pool, config={"START": False})
    jobs = [pool.submit(cron_day_of_week=3), pool.submit()]
    ads = [pool.queue(f"ClusterId == {job.cluster}")[0] for job in jobs]
    assert [ad.get("HealerSecondTry") for ad in ads] == [None, True]


def test_waiting_jobs_stay_in_one_autocluster_and_each_keeps_its_requirements(start_pool, series):
    pool = with_second_try(start_pool, config={"START": False})
    alike = [pool.submit(count=2)]
    wait_for(lambda: pool.queue("AutoClusterId > 0 && time() > QDate + 1"), what="a negotiation")
    alike.append(pool.submit(count=2))
    wait_for(lambda: len(pool.queue("AutoClusterId > 0")) == 4, what="the next negotiation")
    assert len({job["AutoClusterId"] for job in pool.queue()}) == 1

    pool.remove(*alike)
    job = pool.submit(count=2, requirements="TARGET.Rack == $(Process)")
    text = pool.queue(f"ClusterId == {job.cluster} && ProcId == 1")[0]["Requirements"]
    assert ("Rack == 1" in text, text.count("LastRemoteHost")) == (True, 1)


def test_dagman_sees_one_result_and_a_bad_node_costs_no_job(start_pool, series):
    pool = with_second_try(start_pool, hosts=NODES, config={"DAGMAN_USE_STRICT": 0})
    pool.configure("ep1", {"USER_JOB_WRAPPER": script(pool, "broken", "exit 1")})
    pool.reconfig("ep1", "startd")
    folder = pool.account.mkdir(pool.dir / "jobs/dag")
    lines = ["executable = $(program)", "transfer_executable = false", "request_memory = 128"]
    pool.account.write(folder / "job.sub", "\n".join([*lines, "request_disk = 1024", "queue\n"]))
    programs = {f"good{n}": "true" for n in range(12)} | {"bad": "false"}
    dag = [f'JOB {n} job.sub\nVARS {n} program="/bin/{p}"\n' for n, p in programs.items()]
    pool.account.write(folder / "all.dag", "".join(dag))
    pool.tool("condor_submit_dag", "-usedagdir", str(folder / "all.dag"), token="user")

    rescue = folder / "all.dag.rescue001"
    said = wait_for(lambda: rescue.exists() and rescue.read_text(), 150, "the DAG's end")
    assert (said.count("\nDONE good"), "Nodes that failed: 1" in said) == (12, True)
    events = (folder / "all.dag.nodes.log").read_text()
    assert events.count("Job terminated.") == 13
    assert events.count("Job executing") > 14


@pytest.mark.root
def test_a_job_from_a_ce_runs_once_and_does_not_disappear(start_site, series):
    pool = start_site(profile="ce")
    for host in ("ap", "ce"):
        roles.apply(pool, host, "access-point", "--second-try")
    routed, local = shell(pool, "sleep 6; exit 3", ap="ce", user="bob"), shell(pool, "exit 3")
    for job in (routed, local):
        job.wait_finished(150)
    assert "return value 3" in routed.events(Code.TERMINATED)[0].text
    assert not routed.events(Code.ABORTED, Code.EVICTED)
    assert len(machines(local)) == 2
