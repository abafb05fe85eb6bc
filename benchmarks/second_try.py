"""How many jobs a node that fails every job costs, with the second try. Needs root.

    python -m benchmarks.second_try [--series 23] [--no-healer]

800 plain jobs of two users and a DAG of 200 nodes meet two good nodes and a bad one. With
`--no-healer` nothing fences the bad node, and the good ones take only jobs that have run before. So
every job meets the bad node.
"""

import argparse
import contextlib
import time
from datetime import datetime

from testbed import Pool, roles, wait_for
from testbed.jobs import Code, read_events
from testbed.staging import script

PLAIN, DAG_NODES = 800, 200
JOB = {"executable": "/bin/true", "transfer_executable": "false", "request_memory": "128"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", default="25")
    parser.add_argument("--no-healer", action="store_true")
    options = parser.parse_args()
    knobs = {"DAGMAN_USE_STRICT": 0}
    with Pool(options.series, ("cm", "ep1", "ep2", "ep3"), knobs, as_root=True) as pool:
        pool.configure("ep1", {"USER_JOB_WRAPPER": script(pool, "broken", "exit 1")})
        for good in ("ep2", "ep3") if options.no_healer else ():
            pool.configure(good, {"START": "TARGET.NumJobCompletions > 0"})
        roles.everywhere(pool, second_try=True)
        with contextlib.nullcontext() if options.no_healer else pool.service("--apply"):
            measure(pool)


def measure(pool: Pool) -> None:
    folder = pool.account.mkdir(pool.dir / "jobs/dag")
    description = "".join(f"{name} = {value}\n" for name, value in JOB.items())
    pool.account.write(folder / "job", f"{description}request_disk = 1024\nqueue\n")
    pool.account.write(folder / "dag", "".join(f"JOB n{n} job\n" for n in range(DAG_NODES)))
    began = time.monotonic()
    pool.tool("condor_submit_dag", "-usedagdir", str(folder / "dag"), token="user")
    jobs = [pool.submit(0, PLAIN // 2, user=user) for user in ("alice", "bob")]
    wait_for(lambda: not pool.queue(attributes=["ProcId"]), 1800, "the queue to empty", every=5)

    logs = [folder / "dag.nodes.log", *(job.log for job in jobs)]
    events = [event for log in logs for event in read_events(log)]
    bad = pool.host("ep1").fqdn
    met = {(e.cluster, e.proc) for e in events if e.code == Code.EXECUTE and bad in str(e.slot)}
    good = sum(e.code == Code.TERMINATED and "return value 0" in e.text for e in events)
    print(
        f"{PLAIN + DAG_NODES} jobs in {time.monotonic() - began:.0f} s: {len(met)} started on the "
        f"bad node, and {PLAIN + DAG_NODES - good} were lost."
    )
    failures = sorted(e.time for e in events if e.code == Code.EXECUTE and bad in str(e.slot))
    steps = [r for r in pool.audit() if r["event"] in ("detected", "sent")]
    for step in steps:
        after = datetime.fromisoformat(step["time"]).timestamp() - failures[4]
        print(f"{after:4.0f} s after the fifth failure: {step['event']} {step['kind']}")
    print(f"{failures[-1] - failures[4]:4.0f} s after the fifth failure: the last one")


if __name__ == "__main__":
    main()
