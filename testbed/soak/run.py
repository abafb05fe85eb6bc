"""Play one arm of one seed on a site of its own, and record what happened."""

import contextlib
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from testbed.soak import arming, users
from testbed.soak.faults import KINDS
from testbed.soak.record import Arm, Look, Record
from testbed.soak.schedule import Fault, Visit
from testbed.soak.site import GLIDEINS, Site, profile_of
from testbed.soak.work import Batch
from testbed.waiting import BedError

_LOOK_EVERY, _ASK_EVERY = 15, 2
_starting = threading.Lock()  # sites that boot side by side starve each other


def play(
    record: Record,
    seconds: float,
    faults: Sequence[Fault],
    visits: Sequence[Visit],
    package: Path,
    evidence: Path,
) -> None:
    """Fill in the record, and write it to `evidence`. `package` holds healer's files."""
    with contextlib.ExitStack() as stack:
        with _starting:
            site = Site(profile_of(record.seed))
            if record.arm is not Arm.ALONE:
                arming.grant(site, package, second_try=record.arm is not Arm.ONE_TRY)
            stack.enter_context(site.running())
        stack.callback(_keep, site, record, evidence)
        if record.arm is not Arm.ALONE:
            stack.enter_context(arming.service(site, package))
        day = _Day(site, record)
        tasks: list[Callable[[], None]] = [day.watch]
        tasks += [partial(day.submit, batch) for batch in record.batches]
        tasks += [partial(day.strike, fault) for fault in faults]
        tasks += [partial(day.host, visit) for visit in visits]
        day.play(tasks, seconds)


class _Day:
    """Everything that happens to a site. Each task waits for its time in a thread of its own."""

    def __init__(self, site: Site, record: Record) -> None:
        self._site, self._record = site, record
        self._over = threading.Event()

    def play(self, tasks: Sequence[Callable[[], None]], seconds: float) -> None:
        self._record.start = time.time()
        with ThreadPoolExecutor(len(tasks)) as threads:
            running = [threads.submit(task) for task in tasks]
            try:
                self._until(seconds)
            finally:
                self._record.end = time.time()
                self._over.set()
        for task in running:
            task.result()

    def submit(self, batch: Batch) -> None:
        if not self._until(batch.at):
            return
        users.prepare(self._site, batch)
        self._keep_trying(partial(users.submit, self._site, batch))
        if batch.style in users.SECOND_THOUGHTS and not self._over.wait(90):
            self._keep_trying(partial(users.think_again, self._site, batch))

    def strike(self, fault: Fault) -> None:
        if not self._until(fault.start):
            return
        site, hosts = self._site, [self._site.pool.host(name) for name in fault.hosts]
        # A host that healer is rebooting just now cannot be struck.
        while not all(host.find("master") or host.name in GLIDEINS for host in hosts):
            if self._over.wait(_ASK_EVERY):
                return
        start, end, mended = time.time(), self._record.start + fault.end, False
        with contextlib.ExitStack() as stack:
            tests = [stack.enter_context(KINDS[fault.kind].strike(site, host)) for host in hosts]
            while not mended and (left := end - time.time()) > 0:
                if self._over.wait(min(left, _ASK_EVERY)):
                    break
                mended = all(is_over and is_over() for is_over in tests)
        self._record.faults.append(replace(fault, start=start, end=time.time(), mended=mended))

    def host(self, visit: Visit) -> None:
        """Like a real glidein, it has a new name each time."""
        glidein, name = self._site.pool.host(visit.host), f"glidein_{visit.start:.0f}"
        if not self._until(visit.start):
            return
        glidein.configure({"STARTD_NAME": name, "MASTER_NAME": name}, "60-visit")
        glidein.start()
        if not self._until(visit.end):
            return
        left = time.time()
        if not visit.killed:
            glidein.process("master").terminate()
            self._over.wait(45)
        glidein.stop()
        kind = "glidein-killed" if visit.killed else "glidein-left"
        self._record.departures.append(Fault(kind, visit.host, left, time.time()))

    def watch(self) -> None:
        wanted = ["Machine", "Cpus", "Activity", "HealerQuarantine"]
        while not self._over.wait(_LOOK_EVERY):
            with contextlib.suppress(BedError, subprocess.TimeoutExpired):
                slots = self._site.pool.slots(attributes=wanted)
                closed = {s["Machine"].partition(".")[0] for s in slots if s.get(wanted[-1])}
                cores = sum(slot["Cpus"] for slot in slots)
                busy = sum(slot["Cpus"] for slot in slots if slot["Activity"] != "Idle")
                self._record.looks.append(Look(time.time(), cores, busy, tuple(sorted(closed))))

    def _until(self, second: float) -> bool:
        """Wait for that second of the run. False if the run ends first."""
        return not self._over.wait(max(0, self._record.start + second - time.time()))

    def _keep_trying(self, attempt: Callable[[], bool]) -> None:
        while not attempt() and not self._over.wait(60):
            pass


def _keep(site: Site, record: Record, evidence: Path) -> None:
    pool, folder = site.pool, record.folder(evidence)
    shutil.rmtree(folder, ignore_errors=True)
    (pool.save(folder) / "events").mkdir()
    for batch in record.batches:
        if (log := users.folder_of(site, batch) / "events").exists():
            shutil.copy(log, folder / "events" / batch.name)
        if (log := users.folder_of(site, batch) / "dag.dagman.out").exists():
            shutil.copy(log, folder / "events" / f"{batch.name}.dagman.out")
    record.addresses = {name: host.ip for name, host in pool.hosts.items()}
    if (printed := pool.dir / "healer-cm.log").exists():
        shutil.copy(printed, folder)
        record.passes, record.audit = pool.passes(), pool.audit()
        shutil.copytree(pool.state_dir, folder / "state")
    record.write(evidence)
