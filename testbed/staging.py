"""Steps that many recipes share."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

from testbed.config import Knobs
from testbed.jobs import Job
from testbed.pool import Pool
from testbed.waiting import wait_for

CLAIMED_IDLE = 'State == "Claimed" && Activity == "Idle"'
CLAIMED_BUSY = 'State == "Claimed" && Activity == "Busy"'
PSLOT = "PartitionableSlot =?= true"

# A startd ends an idle claim that has run a job when its work life is over.
LONG_CLAIMS: Knobs = {"CLAIM_WORKLIFE": -1}
# Daemons under one master share a session, which no DENY_* setting touches.
NO_FAMILY_SESSION: Knobs = {"SEC_USE_FAMILY_SESSION": False}

VACATE = """
import sys, htcondor2
for slot in htcondor2.Collector().query(htcondor2.AdType.Startd, sys.argv[1]):
    htcondor2.Startd(slot).vacateSlot(slot["Name"])
"""


@dataclass(frozen=True)
class Edit:
    """Knobs in a file of their own, which a daemon has read."""

    pool: Pool
    host: str
    daemon: str
    knobs: Knobs
    file: str

    def correct_file(self) -> None:
        self.pool.configure(self.host, dict.fromkeys(self.knobs), self.file)

    def undo(self) -> None:
        self.correct_file()
        self.pool.reconfig(self.host, self.daemon)


def edit(pool: Pool, host: str, daemon: str, name: str, knobs: Knobs) -> Edit:
    pool.configure(host, knobs, f"60-{name}")
    pool.reconfig(host, daemon)
    return Edit(pool, host, daemon, knobs, f"60-{name}")


def freeze(pool: Pool, host: str, daemon: str) -> Callable[[], object]:
    """Stop a daemon, and return the function that lets it go on, if it is still there."""
    process = pool.host(host).process(daemon)
    process.suspend()
    return lambda: process.resume() if process.is_running() else None


def in_turn(*steps: Callable[[], object]) -> Callable[[], object]:
    return lambda: [step() for step in steps]


def script(pool: Pool, name: str, body: str) -> str:
    return str(pool.account.write(pool.dir / name, f"#!/bin/sh\n{body}\n", 0o755))


def slot_names(pool: Pool, on: str, constraint: str = "true") -> list[str]:
    here = f'Machine == "{pool.host(on).fqdn}" && ({constraint})'
    return sorted(ad["Name"] for ad in pool.slots(here, ["Name"]))


def wait_slots(pool: Pool, on: str, constraint: str, count: int = 1) -> list[str]:
    """Wait until the collector shows that many such slots on a node."""

    def enough() -> list[str]:
        names = slot_names(pool, on, constraint)
        return names if len(names) >= count else []

    return wait_for(enough, what=f"{count} slots on {on} with {constraint}", every=1)


def free_cores(pool: Pool, on: str) -> int:
    """Asked of the startd, because the collector lags behind a job that has just started."""
    host = pool.host(on)
    said = pool.tool(
        *("condor_status", "-direct", host.fqdn, "-af", "Cpus"),
        *("-constraint", 'State == "Unclaimed"'),
    )
    return sum(map(int, said.split()))


def log_watch(pool: Pool, host: str, daemon: str, pattern: str) -> Callable[[int], object]:
    """A function that waits for so many such lines, counted from now."""

    def seen() -> int:
        return len(re.findall(pattern, pool.host(host).log(daemon)))

    before = seen()
    return lambda count: wait_for(
        lambda: seen() >= before + count, what=f"{pattern!r} from the {daemon} on {host}"
    )


def submit_and_see_matched(pool: Pool, on: str, ap: str, times: int = 3) -> Job:
    """A job for one node, once the negotiator has matched it that often."""
    matched = log_watch(pool, "cm", "negotiator", rf"matched with \S+@{pool.host(on).fqdn}")
    job = submit_alone(pool, on, ap)
    matched(times)
    return job


def submit_alone(pool: Pool, on: str, ap: str, **more: object) -> Job:
    """A job whose submitter has no other claim, so that only a negotiation can start it."""
    return pool.submit(on=on, ap=ap, commands={"accounting_group_user": f"waits_for_{on}", **more})


def wait_advertised(pool: Pool, job: Job) -> None:
    """Until the collector knows that a schedd has idle jobs, unless this one starts first."""
    here = f'ScheddName == "{pool.host(job.ap).fqdn}" && IdleJobs > 0'
    wait_for(
        lambda: job.started() or pool.ads("submitters", here, ["Name"]),
        what="a submitter's ad",
        every=1,
    )


def wait_cycles(pool: Pool, count: int = 2) -> None:
    log_watch(pool, "cm", "negotiator", "Finished Negotiation Cycle")(count)


def restart_schedd(pool: Pool, ap: str) -> int:
    """Restart a schedd as an admin would, and say when it started. Running jobs reconnect."""

    def born() -> set[int]:
        ads = pool.ads("schedd", f'Name == "{pool.host(ap).fqdn}"', ["DaemonStartTime"])
        return {ad["DaemonStartTime"] for ad in ads}

    before = born()
    pool.tool("condor_restart", "-schedd", host=ap)
    return max(wait_for(lambda: born() - before, what=f"the schedd on {ap} to come back"))


def release_idle_claims(pool: Pool, on: str) -> None:
    """Through the bindings, since 23.x's condor_vacate does not find dynamic slots."""
    here = f'Machine == "{pool.host(on).fqdn}" && {CLAIMED_IDLE}'
    pool.tool(sys.executable, "-c", VACATE, here, host="cm")
    wait_for(lambda: not slot_names(pool, on, CLAIMED_IDLE), what="idle claims to go", every=1)


def second_daemon(pool: Pool, host: str, name: str, daemon: str, knobs: Knobs) -> Edit:
    """Have a master start another collector or negotiator under a local name."""
    spool = pool.account.mkdir(pool.host(host).dir / f"spool-{name}")
    subsystem = daemon.upper()
    return edit(
        *(pool, host, "master", name.lower()),
        {
            name: f"$({subsystem})",
            f"{name}_ARGS": f"-f -local-name {name}",
            f"{name}.{subsystem}_LOG": f"$(LOG)/{name.capitalize()}Log",
            f"{name}.{subsystem}_ADDRESS_FILE": f"$(LOG)/.{name}_address",
            f"{name}.SPOOL": spool,
            "DAEMON_LIST": f"$(DAEMON_LIST) {name}",
            "DC_DAEMON_LIST": f"+ {name}",
            **knobs,
        },
    )


def second_negotiator(pool: Pool, knobs: Knobs) -> Edit:
    started = second_daemon(pool, "cm", "NEG2", "negotiator", knobs)
    cycling = "LastNegotiationCycleEnd0 > 0"
    wait_for(lambda: len(pool.ads("negotiator", cycling, ["Name"])) > 1, what="two negotiators")
    return started
