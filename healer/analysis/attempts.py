"""All that a snapshot tells of attempts to run jobs, and the questions that complete it.

The schedds' record has the attempts that have ended. Two things are asked for beside it: the jobs
that still run, since failures end sooner than successes, and the startds' own histories where a
schedd remembers only a job's last attempt.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from healer.analysis import ends
from healer.analysis.contrast import Contrast
from healer.analysis.recurrence import grouped
from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.jobs import IS_RUNNING
from healer.model.outcomes import End, Fault, Outcome
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot

_HISTORY = ("CompletionDate", "StarterExitStatus", "JobDuration", "JobPid", "ExitSignal")
_MOST_RUNNING, _MOST_CLUSTERS = 300, 100  # in one question
_MOST_STARTDS = 20  # in one pass
_BUSY = 5  # starts beyond the jobs that a node holds
_BEFORE = 120  # seconds before a failure in which a like job's start still tells something


def history_probe(startd: Ad) -> Probe:
    return Probe(Ask.STARTD_HISTORY, startd.address, names=_HISTORY, limit=40)


def churning(snapshot: Snapshot) -> list[Ad]:
    """Nodes that start far more jobs than they hold, unless every schedd tells of each attempt.

    If there are too many, each pass takes the next few.
    """
    if not snapshot.live or (snapshot.queues and snapshot.queues.keys() <= snapshot.with_epochs):
        return []
    found = snapshot.view(_churning)
    turn = int(snapshot.time // 60 * _MOST_STARTDS) % len(found) if found else 0
    return (found[turn:] + found[:turn])[:_MOST_STARTDS]


def _churning(slots: tuple[Ad, ...]) -> list[Ad]:
    """And those in quarantine, where a single job's fate counts."""
    starting = (
        s for s in slots if s.count("RecentJobStarts") >= _BUSY or s.flag("HealerQuarantine")
    )
    found = []
    for ads in grouped(starting, lambda slot: slot.node).values():
        whole = [ad for ad in ads if not ad.flag("DynamicSlot")]
        held = sum(ad.count("NumDynamicSlots") + (ad.text("State") == "Claimed") for ad in whole)
        fewest = 0 if ads[0].flag("HealerQuarantine") else held + max(held, _BUSY)
        if whole and whole[0].count("RecentJobStarts") >= fewest:
            found.append(whole[0])
    return found


def running_on(snapshot: Snapshot, nodes: Collection[str]) -> Iterator[Probe]:
    names = {s.name.partition("@")[2] or s.name for n in nodes for s in snapshot.nodes.get(n, ())}
    here = one_of("splitSlotName(RemoteHost)[1]", names)
    for name, queue in snapshot.queues.items() if names else ():
        if queue.running and name in snapshot.schedd:
            address = snapshot.schedd[name].address
            yield Probe(Ask.ATTEMPTS, address, f"{IS_RUNNING} && {here}", limit=_MOST_RUNNING)


def running_like(snapshot: Snapshot, failures: Sequence[Outcome]) -> Iterator[Probe]:
    """Jobs of the same clusters, and the same users' jobs that were submitted one by one."""
    for name, own in grouped(failures, lambda failure: failure.schedd).items():
        if name not in snapshot.queues or name not in snapshot.schedd:
            continue
        schedd = snapshot.schedd[name]
        clusters = sorted({failure.cluster for failure in own})[-_MOST_CLUSTERS:]
        users = one_of("(AcctGroupUser ?: User)", {failure.user for failure in own})
        like = f"member(ClusterId, {{{', '.join(map(str, clusters))}}})"
        like += f" || (TotalSubmitProcs =?= 1 && {users})"
        since = int(min(failure.started for failure in own) + schedd.skew - _BEFORE)
        constraint = f"{IS_RUNNING} && JobCurrentStartDate >= {since} && ({like})"
        yield Probe(Ask.ATTEMPTS, schedd.address, constraint, limit=_MOST_RUNNING)


def _for_contrast(outcomes: Sequence[Outcome]) -> Iterator[Outcome]:
    """A test job is like no other, and what an access point does wrong says nothing of a node."""
    return (each for each in outcomes if not each.tests and each.fault is not Fault.ACCESS_POINT)


def _arranged(outcomes: Sequence[Outcome]) -> Contrast:
    return Contrast(_for_contrast(outcomes))


def _failures(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [each for each in outcomes if each.end is End.FAILED and not each.tests]


def _of_access_points(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [each for each in outcomes if each.fault is Fault.ACCESS_POINT]


def _tests(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return sorted((each for each in outcomes if each.tests), key=lambda each: each.started)


class Attempts:
    """Get it with `snapshot.once(Attempts)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    @cached_property
    def ended(self) -> Contrast:
        return self._snapshot.digest(_arranged).with_more(_for_contrast(self._by_startds))

    @cached_property
    def known(self) -> Contrast:
        """With the running jobs that were asked for."""
        return self.ended.with_more(_for_contrast(self._running))

    @property
    def failures(self) -> list[Outcome]:
        return self._snapshot.digest(_failures) + _failures(self._by_startds)

    @property
    def tests(self) -> list[Outcome]:
        """The attempts of healer's own test jobs, oldest first."""
        return _tests([*self._snapshot.digest(_tests), *self._by_startds])

    @cached_property
    def _running(self) -> list[Outcome]:
        snapshot, found = self._snapshot, {}
        schedds = {ad.address: ad for ad in snapshot.schedds}
        for probe, answer in snapshot.answers.items():
            if probe.ask is Ask.ATTEMPTS and (schedd := schedds.get(probe.address)):
                for job in answer.ads:
                    node = snapshot.node_of(ends.slot_of(job))
                    attempt = ends.outcome(job, schedd.label, node, schedd.skew)
                    found[attempt.key] = attempt
        return [attempt for attempt in found.values() if attempt.end is End.RUNNING]

    @cached_property
    def _by_startds(self) -> list[Outcome]:
        """Those that no schedd has told of. A schedd's word is better: it has the reason."""
        snapshot, found = self._snapshot, []
        labels = {ad.name: ad.label for ad in snapshot.schedds}
        for startd in churning(snapshot):
            here = [
                *snapshot.digest(_arranged).on_node.get(startd.node, ()),
                *snapshot.digest(_tests),
                *snapshot.digest(_of_access_points),  # which the startd takes for successes
            ]
            told = {each.key for each in here if each.end is not End.OTHER}
            for job in snapshot.answer(history_probe(startd)) or ():
                name = job.text("GlobalJobId").partition("#")[0]
                schedd = labels.get(name, name)
                attempt = ends.outcome(job, schedd, startd.node, startd.skew, by_startd=True)
                if attempt.key not in told and schedd not in snapshot.with_epochs:
                    found.append(attempt)
        return found
