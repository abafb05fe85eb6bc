"""Play one round on a fresh cluster, with healer or with HTCondor alone."""

import contextlib
import dataclasses
import json
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from testbed.config import Knobs
from testbed.drill import timers
from testbed.drill.catalogue import ENTRIES, HEALTHY_NODE, End
from testbed.drill.facts import Facts, Statement, Truth
from testbed.drill.schedule import Injection, Round
from testbed.drill.watch import Watch
from testbed.jobs import HARM, Job
from testbed.pool import Pool
from testbed.product import DROP_IN, when
from testbed.waiting import BedError, wait_for

# Two long jobs and two streams of seven-core ones leave six cores, more than any other node has.
HEALTHY_CORES = 22
# The central manager takes no other of a recipe's needs, since every injection shares it.
CENTRAL_KNOBS = ("NEGOTIATOR_INFORM_STARTD", "SEC_USE_FAMILY_SESSION")
# No recipe gets quicker timers, or more statistics than HTCondor publishes by default.
LEFT_ALONE = (*timers.CONDOR, "STATISTICS_TO_PUBLISH_LIST")


def play(round: Round, with_healer: bool, evidence: Path) -> Facts:
    """`evidence` gets a folder with the facts, every log and ad, and healer's audit."""
    folder = evidence / f"{round.number:02}-{'healer' if with_healer else 'alone'}"
    with _cluster(round) as pool, contextlib.ExitStack() as stack:
        stack.callback(_keep_evidence, pool, folder)
        jobs = _steady_mix(pool)
        if with_healer:
            service = stack.enter_context(
                pool.service("--apply", "--format", "json", env=timers.HEALER)
            )
            wait_for(lambda: pool.state_dir.exists(), what="healer to start")
            time.sleep(2 * timers.MINUTE)
        truths, watches = _inject(pool, round)
        for watch in watches:
            watch.close()
            jobs += [] if watch.entry.kills_jobs else watch.staged.jobs
        if with_healer and service.poll() is not None:
            raise BedError(f"healer exited with {service.returncode}; see {folder}")
        facts = Facts(
            round.number,
            with_healer,
            truths,
            healthy_jobs=sum(job.started() for job in jobs),
            evictions=[event.text for job in jobs for event in job.events(*HARM)],
            statements=list(_statements(pool)),
        )
    (folder / "facts.json").write_text(json.dumps(dataclasses.asdict(facts), indent=1))
    return facts


def _cluster(round: Round) -> Pool:
    config: dict[str, Knobs] = {"cm": {}, "ap": {}, HEALTHY_NODE: {"NUM_CPUS": HEALTHY_CORES}}
    for each in round.injections:
        entry = ENTRIES[each.name]
        needs = {k: v for k, v in entry.recipe.needs.items() if k not in LEFT_ALONE}
        config["cm"] = {**config["cm"], **{k: needs[k] for k in CENTRAL_KNOBS if k in needs}}
        config[each.on] = {**needs, **entry.node_config}
        if entry.own_ap:
            config[each.ap] = needs
    pool = Pool(round.series, list(config), timers.CONDOR, config)
    for node in pool.running("startd"):
        pool.account.write(node.dir / "config.d" / DROP_IN.name, DROP_IN.read_text())
    for name, text in timers.policy_files().items():
        pool.policies(text, name)
    return pool


def _steady_mix(pool: Pool) -> list[Job]:
    return [
        # These first, or a third seven-core job could take their place.
        pool.submit(86400, 2, HEALTHY_NODE, accounting_group_user="long").wait_running(),
        pool.submit(7, 80, HEALTHY_NODE, request_cpus=7, accounting_group_user="brief"),
        pool.submit(25, 30, HEALTHY_NODE, request_cpus=7, accounting_group_user="medium"),
    ]


def _inject(pool: Pool, round: Round) -> tuple[list[Truth], list[Watch]]:
    """Stage everything at its time, and watch until each has had its time."""
    truths: list[Truth] = []
    watches: list[Watch] = []
    others_staged = threading.Semaphore(0)

    def follow(injection: Injection) -> None:
        entry = ENTRIES[injection.name]
        time.sleep(injection.at)
        # The others need a working negotiator to be staged.
        for _ in round.injections[1:] if entry.central else ():
            others_staged.acquire()
        own = [pool.host(name).fqdn for name in (injection.on, injection.ap) if name != "ap"]
        truths.append(truth := Truth(injection.name, own, time.time()))
        try:
            watches.append(watch := Watch(pool, injection, truth, round.horizon))
        except (BedError, subprocess.TimeoutExpired) as error:
            truth.error = str(error)
            return
        finally:
            others_staged.release()
        while _someone_has_time(truths, round.injections):
            watch.correct()
            watch.look()
            watch.feed()
            time.sleep(0.5 if entry.end is End.CLAIM_GONE else 2)

    with ThreadPoolExecutor(len(round.injections)) as threads:
        list(threads.map(follow, round.injections))
    return truths, watches


def _someone_has_time(truths: Sequence[Truth], injections: Sequence[Injection]) -> bool:
    over = [truth for truth in truths if truth.error or 0 < truth.until < time.time()]
    return len(over) < len(injections)


def _statements(pool: Pool) -> Iterator[Statement]:
    """All that is read from healer: what it named, and what it called healed."""
    first: dict[tuple[str, str, str, bool], float] = {}
    for report in pool.passes():
        for found in report["findings"]:
            said = (found["kind"], _host(found), found["cause"], found["certainty"] == "confirmed")
            first.setdefault(said, when(report))
    yield from (Statement("detected", time, *said) for said, time in first.items())
    for record in pool.audit():
        if record["event"] == "healed":
            yield Statement("healed", when(record), record["kind"], _host(record))


def _host(entry: dict[str, Any]) -> str:
    return str(entry["subject"]["name"]).rpartition("@")[2]


def _keep_evidence(pool: Pool, folder: Path) -> None:
    pool.save(folder)
    for file in (*pool.dir.glob("healer-*.log"), *pool.state_dir.glob("audit.jsonl")):
        shutil.copy(file, folder)
    logs = sorted(pool.dir.glob("jobs/*/events"))
    (folder / "job-events.log").write_text("".join(log.read_text() for log in logs))
