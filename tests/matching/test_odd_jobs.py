"""No job that a schedd accepts costs more than itself, and none is passed over in silence."""

import tarfile

import pytest

from testbed import wait_for
from testbed.staging import wait_advertised

# One cycle as the pool starts, and then none. A negotiator would stall on these jobs too.
NO_CYCLES = {"NEGOTIATOR_INTERVAL": 3600, "NEGOTIATOR_MIN_INTERVAL": 3600}
PATIENT = {"HEALER_TIMEOUT": "120s"}  # the limits on a job are in processor time
BACKTRACKING = f'regexp("(a+)+$", strcat("{"a" * 40}!$(Process)", TARGET.Name)) =?= true'
COSTLY = " || ".join(BACKTRACKING.replace("!", f"!{n}") for n in range(40))


def chain(length):
    return {f"MY.A{n}": f"A{n + 1}" for n in range(length)} | {f"MY.A{length}": "true"}


def stuck_job(pool, job):
    """The report, once it has found that no cycle comes for this job."""
    wait_advertised(pool, job)
    overdue = f"ClusterId == {job.cluster} && time() - QDate > 7"
    wait_for(lambda: pool.queue(overdue, ["ProcId"]), what="the job to be overdue", every=2)

    def found():
        report = pool.healer("report", env=PATIENT, timeout=400)
        return report if report.findings("idle-with-matches") else None

    report = wait_for(found, 240, "the finding")
    (finding,) = report.findings("idle-with-matches")
    assert finding["cause"] == "no-negotiation"
    assert {"type": "job", "name": job.id} in finding["affected"]
    return report


def unread(report):
    return {item["source"]: item["text"] for item in report.json["unread"]}


@pytest.mark.timeout(900)
def test_a_costly_job_makes_the_verdict_incomplete_and_hides_no_fault(start_pool, tmp_path):
    pool = start_pool(config=NO_CYCLES)
    source = f"jobs:{pool.host('ap').fqdn}"
    costly = pool.submit(requirements=COSTLY)

    report = pool.healer("report", env=PATIENT)
    assert (report.code, report.json["complete"], list(unread(report))) == (3, False, [source])
    assert f"Job {costly.id} " in unread(report)[source]
    cores = report.json["cores"]
    assert (cores["total"], cores["unjudged"], cores["free"], cores["waiting"]) == (4, 4, 0, 0)
    for form in ("text", "html"):
        said = pool.healer("report", format=form, env=PATIENT).stdout
        assert "not checked" in said
        assert "Nothing is stuck" not in said

    bundle = tmp_path / "bundle.tar.gz"
    assert pool.healer("bundle", "-o", str(bundle), env=PATIENT).code == 3
    with tarfile.open(bundle) as archive:
        assert "aaaaaaaa" not in "".join(
            archive.extractfile(each).read().decode() for each in archive if each.isfile()
        )
    assert pool.healer("diagnose", str(bundle)).code == 3

    pool.submit(requirements=COSTLY, count=100)
    ordinary = pool.submit()
    pool.submit(requirements=COSTLY, count=99)
    report = stuck_job(pool, ordinary)
    assert unread(report)[source].startswith("200 idle jobs could not be judged")
    (finding,) = report.findings("idle-with-matches")
    assert [(d["action"], d["outcome"]) for d in finding["decisions"]] == [("nudge", "would-act")]


@pytest.mark.timeout(900)
def test_jobs_past_the_limit_of_a_queue_push_no_other_cluster_out(start_pool):
    pool = start_pool(config=NO_CYCLES)
    for _ in range(10):
        gone = 'Machine == "gone$(Cluster).$(Process)"'
        pool.submit(count=1005, requirements=gone, log="/dev/null")
    report = stuck_job(pool, pool.submit())
    (text,) = unread(report).values()
    assert "idle jobs could not be judged. Job " in text
    assert "jobs-left-out" in report.note_codes()


def test_large_and_deep_ads_cost_only_themselves(start_pool):
    pool = start_pool(config=NO_CYCLES)
    lists = {f"MY.List{k}": f"{{{','.join(f'{k}{n}' for n in range(50_000))}}}" for k in "abcd"}
    large = pool.submit(commands=lists, request_memory=99_999)
    deep = pool.submit(commands=chain(3000), requirements="A0")
    costly = pool.submit(commands={"MY.KeepClaimIdle": COSTLY.replace("TARGET.Name", "Owner")})
    ordinary = pool.submit()

    (text,) = unread(stuck_job(pool, ordinary)).values()
    assert f"{costly.id} of" in text
    for job in (large, deep):
        answer = pool.healer("explain", job.id, env=PATIENT, timeout=400)
        assert answer.json["verdict"] in ("never-fits", "match-unknown")
        assert answer.json["summary"].startswith(f"Job {job.id} ")
        assert {item["source"].partition(":")[0] for item in answer.json["unread"]} <= {"jobs"}
        pool.remove(job)
    assert pool.healer("explain", ordinary.id, env=PATIENT).json["verdict"] == "no-negotiation"
