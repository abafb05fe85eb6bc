"""All that a snapshot tells of attempts to run jobs, and the questions that complete it.

The schedds' record has the attempts that have ended. Two things are asked for beside it: the jobs
that still run, since failures end sooner than successes, and the startds' own histories where a
schedd remembers only a job's last attempt.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from healer.analysis import ends
from healer.analysis.contrast import Contrast
from healer.analysis.recurrence import grouped
from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.findings import Party
from healer.model.jobs import IS_RUNNING
from healer.model.outcomes import End, Fault, Outcome, failed
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.parties.job_thresholds import SAME_PERIOD_SECONDS
from healer.parties.timeline import Timeline

_HISTORY = ("CompletionDate", "StarterExitStatus", "JobDuration", "JobPid", "ExitSignal")
_MOST_RUNNING, _MOST_CLUSTERS = 300, 100  # in one question
_MOST_STARTDS = 20  # in one pass
_BUSY = 5  # starts beyond the jobs that a node holds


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
    """And those in quarantine or with a fence, where a single job's fate counts."""
    starting = (s for s in slots if s.count("RecentJobStarts") >= _BUSY or _is_watched(s))
    found = []
    for ads in grouped(starting, lambda slot: slot.node).values():
        whole = [ad for ad in ads if not ad.flag("DynamicSlot")]
        held = sum(ad.count("NumDynamicSlots") + (ad.text("State") == "Claimed") for ad in whole)
        fewest = 0 if _is_watched(ads[0]) else held + max(held, _BUSY)
        if whole and whole[0].count("RecentJobStarts") >= fewest:
            found.append(whole[0])
    return found


def _is_watched(slot: Ad) -> bool:
    return slot.flag("HealerQuarantine") or bool(slot.text("HealerFences"))


def running_on(snapshot: Snapshot, nodes: Collection[str]) -> Iterator[Probe]:
    names = {s.name.partition("@")[2] or s.name for n in nodes for s in snapshot.nodes.get(n, ())}
    here = one_of("splitSlotName(RemoteHost)[1]", names)
    for name, queue in snapshot.queues.items() if names else ():
        if queue.running and name in snapshot.schedd:
            address = snapshot.schedd[name].address
            yield Probe(Ask.ATTEMPTS, address, f"{IS_RUNNING} && {here}", limit=_MOST_RUNNING)


def like_jobs(attempts: Sequence[Outcome]) -> str:
    """A constraint: jobs of the same clusters, and the same users' that were submitted singly."""
    clusters = sorted({attempt.cluster for attempt in attempts})[-_MOST_CLUSTERS:]
    single = f"TotalSubmitProcs =?= 1 && {one_of('User', {each.user for each in attempts})}"
    return f"(member(ClusterId, {{{', '.join(map(str, clusters))}}}) || ({single}))"


def running_like(snapshot: Snapshot, failures: Sequence[Outcome]) -> Iterator[Probe]:
    for name, own in grouped(failures, lambda failure: failure.schedd).items():
        if name in snapshot.queues and (schedd := snapshot.schedd.get(name)):
            since = int(min(each.started for each in own) + schedd.skew - SAME_PERIOD_SECONDS)
            constraint = f"{IS_RUNNING} && JobCurrentStartDate >= {since} && {like_jobs(own)}"
            yield Probe(Ask.ATTEMPTS, schedd.address, constraint, limit=_MOST_RUNNING)


def for_contrast(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """A test job is like no other. What an access point does wrong is no failure of a node, but
    the job may have run well there until then."""
    for each in outcomes:
        if not each.tests:
            yield each._replace(end=End.OTHER) if each.fault is Fault.ACCESS_POINT else each


def _failures(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [each for each in failed(outcomes) if not each.tests]


class _Ended:
    """The schedds' record, arranged. Get it with `snapshot.digest(_Ended)`."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self.contrast, self.failures = Contrast(for_contrast(outcomes)), _failures(outcomes)
        self.tests = [each for each in outcomes if each.tests]
        # To a startd, what an access point does wrong looks like a success, or like its own fault.
        self.misread = {each.work for each in self.failures if each.fault is Fault.ACCESS_POINT}

    def with_more(self, outcomes: Sequence[Outcome]) -> "_Ended":
        more = _Ended(outcomes)
        more.contrast = self.contrast.with_more(for_contrast(outcomes))
        more.failures, more.tests = self.failures + more.failures, self.tests + more.tests
        more.misread |= self.misread
        return more


class Attempts:
    """Get it with `snapshot.once(Attempts)`. It keeps no snapshot, so that one is freed at once."""

    def __init__(self, snapshot: Snapshot) -> None:
        more = list(_by_startds(snapshot))
        record = snapshot.digest(_Ended).with_more(more)
        self.failures, self.ended = record.failures, record.contrast
        if excused := _during_outages(snapshot, self.failures):
            self.failures = [each for each in self.failures if each not in excused]
            rest = [each for each in (*snapshot.outcomes, *more) if each not in excused]
            self.ended = Contrast(for_contrast(rest))
        self.running = _running(snapshot)  # those that were asked for
        self.known = self.ended.with_more(for_contrast(self.running))
        self.tests = sorted(record.tests, key=lambda each: each.started)  # healer's own jobs


def _during_outages(snapshot: Snapshot, failures: Sequence[Outcome]) -> set[Outcome]:
    """A connection that is lost while one of its ends is out says nothing of the other."""
    timeline = snapshot.once(Timeline)
    return {
        each
        for each in failures
        if each.fault is Fault.NETWORK
        for party in (Party("schedd", each.schedd), Party("startd", each.node))
        if timeline.was_out(party, each.ended)
    }


def _running(snapshot: Snapshot) -> list[Outcome]:
    schedds, found = {ad.address: ad for ad in snapshot.schedds}, {}
    for probe, answer in snapshot.answers.items():
        if probe.ask is Ask.ATTEMPTS and (schedd := schedds.get(probe.address)):
            for job in answer.ads:
                node = snapshot.node_of(ends.slot_of(job))
                attempt = ends.outcome(job, schedd.label, node, schedd.skew)
                found[attempt.key] = attempt._replace(site=site_of(snapshot, node))
    return [attempt for attempt in found.values() if attempt.end is End.RUNNING]


def site_of(snapshot: Snapshot, node: str) -> str:
    return snapshot.nodes[node][0].text("GLIDEIN_Site") if node in snapshot.nodes else ""


def _by_startds(snapshot: Snapshot) -> Iterator[Outcome]:
    """Those that no schedd has told of. A schedd's word is better: it has the reason."""
    labels = {ad.name: ad.label for ad in snapshot.schedds}
    record = snapshot.digest(_Ended)
    misread = record.misread
    for startd in churning(snapshot):
        here = [*record.contrast.on_node.get(startd.node, ()), *record.tests]
        told = {each.key for each in here if each.end is not End.OTHER}
        for job in snapshot.answer(history_probe(startd)) or ():
            name = job.text("GlobalJobId").partition("#")[0]
            schedd = labels.get(name, name)
            attempt = ends.outcome(job, schedd, startd.node, startd.skew, startd=startd)
            if not (
                attempt.key in told or attempt.work in misread or schedd in snapshot.with_epochs
            ):
                yield attempt._replace(site=startd.text("GLIDEIN_Site"))
