"""Checks of the pool as healer sees it: sources, clocks, versions, the leader, the drop-in."""

import os
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from healer.act import ACTIONS
from healer.analysis.missing_log import why_no_log
from healer.analysis.waits.visitors import visiting
from healer.condor import collector, workers
from healer.doctor.check import Check, Status
from healer.doctor.tokens import Credential
from healer.model.ad import Ad
from healer.model.findings import Unread
from healer.model.probes import Failure
from healer.model.situation import Limits
from healer.model.snapshot import DAEMONS, Snapshot
from healer.model.words import amount, some, span
from healer.observe.leader import under_had

SKEW = 30
OLDEST_TRIED = 23
# An action does not know healer's token, so the domain is filled in here.
_SETUP = re.compile(r"healer setup --role (\S+)(?: --domain DOMAIN)? --arm")
_FIXES = {
    Failure.DENIED: (
        "Give healer a token: run `healer setup` as root. ALLOW_READ must list that token's "
        "identity."
    ),
    Failure.STALE: "Try again once every daemon has reported.",
}


def sources(snapshot: Snapshot) -> Iterator[Check]:
    groups: dict[tuple[str, Failure], list[Unread]] = defaultdict(list)
    for unread in snapshot.unread:
        groups[unread.source.partition(":")[0], unread.reason].append(unread)
    for (kind, reason), group in groups.items():
        names = tuple(unread.source for unread in group)
        where = "" if names[0] == kind else f"{some(names)}: "
        fix = _FIXES.get(
            reason,
            "On its host, run `condor_who -quick` to check that the daemon runs. Then check its "
            "name, and the firewall.",
        )
        if kind == "log":
            fix = _readable(snapshot, names)
        elif kind == "schedd" and {name.partition(":")[2] for name in names} <= visiting(snapshot):
            fix = (
                "That schedd flocks here from another pool. Ask its admin to let healer read, or "
                "leave it out with the setting `schedd_constraint`."
            )
        elif kind == "host":
            fix = "Fix this host first. It may be the cause of all the other failures."
        yield Check(kind, Status.FAIL, f"{where}{group[0].text}", fix, names)
    if snapshot.was_read("collector"):
        nodes, schedds = (
            amount(len(snapshot.nodes), "node"),
            amount(len(snapshot.schedds), "schedd"),
        )
        yield Check("collector", Status.OK, f"{snapshot.pool} knows {nodes} and {schedds}.")
        if not snapshot.schedds:
            text = "The pool has no schedd, so nothing that needs one was checked."
            yield Check("schedd", Status.WARN, text, "If it is restarting, try again in a minute.")
    if foreign := tuple(node for node, slots in snapshot.nodes.items() if slots[0].foreign):
        text = (
            f"These are not the pool's own nodes, so healer only reads their ads: {some(foreign)}."
        )
        yield Check("foreign", Status.OK, text, names=foreign)
    if snapshot.queues:
        text = f"{len(snapshot.queues)} of {amount(len(snapshot.schedds), 'queue')} can be read."
        yield Check("schedd", Status.OK, text)
    if "negotiator" in snapshot.logs:
        yield Check(
            "log", Status.OK, f"healer can read these logs: {', '.join(sorted(snapshot.logs))}."
        )
    elif snapshot.pool and snapshot.was_read("log:negotiator"):
        why, fix = why_no_log(snapshot)
        yield Check("log", Status.WARN, f"{why}, so some causes will stay unknown.", fix)


def _readable(snapshot: Snapshot, sources: Sequence[str]) -> str:
    """The folder's default entry covers the files that rotation makes."""
    logs = [snapshot.knobs.text(f"{name.partition(':')[2].upper()}_LOG") for name in sources]
    if not (logs := list(filter(None, logs))):
        return "Let healer's account read it."
    folders = sorted({str(Path(log).parent) for log in logs})
    command = ["setfacl", "-R", "-m", f"u:{os.geteuid()}:rX,d:u:{os.geteuid()}:r", *folders]
    return f"Let this account read it. As root: `{shlex.join(command)}`."


def _daemons(snapshot: Snapshot) -> list[Ad]:
    return [ad for kind in DAEMONS if kind != "collector" for ad in snapshot.daemons(kind)]


def clocks(snapshot: Snapshot, timeout: float) -> Check:
    tasks = {address: partial(_differs, address) for address in snapshot.answering}
    answers = workers.run_all(tasks, timeout)
    if apart := tuple(address for address, differs in answers.items() if differs is True):
        text = f"This host's clock is more than {SKEW} s from that of {some(apart)}."
        return Check("clock", Status.FAIL, text, "Run chrony or another NTP client on both.", apart)
    if skewed := {ad.machine: ad.skew for ad in _daemons(snapshot) if abs(ad.skew) > SKEW}:
        shown = [
            f"{host} ({span(abs(skew))} {'ahead' if skew > 0 else 'behind'})"
            for host, skew in skewed.items()
        ]
        text = f"Clocks differ from the collector's: {some(shown)}. Their logs will not line up."
        fix = "Run chrony or another NTP client there."
        return Check("clock", Status.WARN, text, fix, tuple(skewed))
    if False not in answers.values():
        return Check("clock", Status.WARN, "The collector's clock could not be read.", "Try again.")
    return Check("clock", Status.OK, f"All clocks agree to within {SKEW} s.")


def _differs(address: str) -> bool:
    """No ad says what time it is now, but a constraint is judged on the collector's clock."""
    now = int(time.time())
    constraint = f"time() < {now - SKEW} || time() > {now + SKEW}"
    return bool(collector.query(address, "Collector", ("Name",), constraint))


def versions(snapshot: Snapshot) -> Check:
    hosts = defaultdict(set)
    for ad in _daemons(snapshot):
        if number := ad.version:
            hosts[number].add(ad.machine)
    shown = [
        f"{'.'.join(map(str, number))} on {amount(len(hosts[number]), 'host')}"
        for number in sorted(hosts, reverse=True)
    ]
    text = f"HTCondor {some(shown, 5)}; bindings {version('htcondor')}."
    if old := sorted(h for number in hosts if number[0] < OLDEST_TRIED for h in hosts[number]):
        text += (
            f" healer's actions have not been tested on versions before {OLDEST_TRIED}.x, which "
            f"run on {some(old)}."
        )
        fix = "Upgrade them, or set HealerOptOut = true in their ads."
        return Check("version", Status.WARN, text, fix, tuple(old))
    return Check("version", Status.OK, text)


def leadership(snapshot: Snapshot) -> Iterator[Check]:
    for doubt in snapshot.doubts:
        if doubt.code == "standby":
            fix = "Nothing is needed, if the other central manager is the active one."
            yield Check("leader", Status.WARN, doubt.text, fix)
        elif doubt.code == "collectors-disagree":
            fix = "List every collector in each host's COLLECTOR_HOST."
            yield Check("collector", Status.WARN, doubt.text, fix)
    if under_had(snapshot.knobs):
        if snapshot.was_read("collector") and all(d.code != "standby" for d in snapshot.doubts):
            yield Check(
                "leader", Status.OK, "This host is the active central manager (condor_had)."
            )
    elif len(snapshot.pool.split(",")) > 1:
        text = "The pool has several collectors, but this host does not use condor_had."
        yield Check("leader", Status.WARN, text, "Let only one healer act on this pool.")


def readiness(
    snapshot: Snapshot, actions: set[str], limits: Limits, credential: Credential, timeout: float
) -> Iterator[Check]:
    """What each action needs of the pool, beside rights."""
    tasks = {name: partial(ACTIONS[name].readiness, snapshot, limits) for name in sorted(actions)}
    # A 23.x schedd gets to know healer by its test job, and only then lets it release jobs.
    first = {name: tasks.pop(name) for name in list(tasks) if ACTIONS[name].only_tests}
    answers = workers.run_all(first, timeout) | workers.run_all(tasks, timeout)
    for name, results in answers.items():
        if isinstance(results, workers.Failed):
            yield Check(name, Status.WARN, f"It could not be checked: {results.text}", "Try again.")
            continue
        for each in results:
            if credential.only_reads and not each.fix:
                yield Check(
                    name,
                    Status.OFF,
                    "The pool is ready for this action, but healer's token only lets it watch.",
                    credential.to_act,
                )
                continue
            status = Status.WARN if each.broken else Status.OFF if each.fix else Status.OK
            fix = _SETUP.sub(lambda found: credential.setup(found[1]), each.fix)
            yield Check(name, status, each.text, fix, each.hosts)
