"""Real, throw-away HTCondor pools, and ways to break them.

    from testbed import CLUSTER, Pool, faults, lookalikes, needs, overlays, wait_for

    with Pool(series="23", hosts=CLUSTER, config=needs(faults.orphaned_claim)) as pool:
        pool.policies(overlays.quick())              # the shipped ladders, with short times
        bystander = pool.submit(on="ep2").wait_running()
        fault = faults.orphaned_claim(pool)          # returns once the state is really there

        report = pool.healer("report")               # .code .stdout .stderr .json .findings()
        assert any(fault.is_named_by(finding) for finding in report.findings())

        pool.healer("run-once", "--apply")
        fault.waiting.wait_running()
        assert bystander.undisturbed()

In tests, take pools from the fixtures in `tests/conftest.py`. `start_pool` shortens the policies'
times; `start_site` keeps the shipped ones.

Hosts
    `ONE_HOST` (the default) is `cm` with every daemon; "ap" and "ep1" are then other names for
    it. `CLUSTER` is cm, ap, ep1 and ep2, each a master of its own. Any list will do: ap2, ep3,
    or cm2, which turns on condor_had. A node has one partitionable slot of 4 cores and 4096 MB.
    `pool.host("ep1")` has `.fqdn`, `.address`, `.dir`, `.log("startd")`, `.process("startd")` and
    `.stop()`; `pool.start("ep1")` brings it back.

Networks and root
    Hosts are on loopback, and their daemons unprivileged. Two options need root, and a test that
    uses one has the mark `root`. `as_root=True` starts the masters as root; jobs still run as
    `pool.account`. `networked=True` gives each host a network namespace and a firewall:

        with pool.host("cm").firewall(f"ip daddr {ep.ip} tcp flags == syn drop", chain="output"):

    A root host has its own mounts: `pool.host("ep1").cover(folder)` puts a small tmpfs there.

    The pool's methods run tools and healer on the right host. Any other command needs
    `pool.host("cm").enter` before it.

Security
    That of HTCondor's packages, so anyone may read; shared port and IDTOKENS only. Each host has
    a UID_DOMAIN of its own, so take a job's `User` from `pool.user()`. `submit(user="alice")` is
    another user; so are bob and carol. `keyless=["ep2"]` withholds the signing key, and
    `auth="FS"` makes a strict FS-only pool. healer runs on cm as healer@pool.test, with the acting
    token (`pool.env`), or with `token="read"` or `"none"`.

Sites
    `profile="tags"` sets the pool up as one kind of real site does; `profiles.py` has them all.
    With "strict", even reading takes a token. With "ce", `pool.submit(ap="ce")` sends a grid job;
    its router serves other users than the pool's account only with `as_root`.

Configuration
    `config` is for every host and `host_config={"ep1": {...}}` for one. Later,
    `pool.configure(host, knobs)` changes the files and `pool.reconfig(host)` has them read.
    `host_series={"ep1": "23"}` mixes the series, and `timers={}` keeps HTCondor's slow defaults.

Looking
    `pool.slots(constraint)`, `pool.ads("schedd")` and `pool.queue()` give dictionaries;
    `pool.tool("condor_q", "-l")` gives text; `pool.audit()` gives healer's records;
    `pool.save(folder)` copies logs and ads. `with pool.service("--apply"):` runs `healer run`.

Faults and look-alikes
    Each takes a pool and returns a `Staged` (see `recipe.py`). `needs(*recipes)` is the
    configuration that the pool must have been started with.

A pool dies with the process that made it, jobs included.
"""

from testbed import faults, lookalikes, overlays
from testbed.jobs import Job
from testbed.pool import CLUSTER, ONE_HOST, Pool
from testbed.recipe import Recipe, Staged, needs
from testbed.waiting import holds_for, wait_for

__all__ = [
    "CLUSTER",
    "ONE_HOST",
    "Job",
    "Pool",
    "Recipe",
    "Staged",
    "faults",
    "holds_for",
    "lookalikes",
    "needs",
    "overlays",
    "wait_for",
]
