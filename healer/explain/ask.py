"""The reading behind an explanation: a report's two rounds, and the whole ads in question."""

import difflib
import shlex
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import classad2

from healer import detect
from healer.condor import isolation, jobs, workers
from healer.condor.bindings import htcondor, read
from healer.condor.emptied import WHOLE_SLOTS, query_whole
from healer.condor.queue import read_job
from healer.condor.routes import has_router, read_routes
from healer.errors import BadInput, HealerError
from healer.explain import fit, holds, job, slot, slotless
from healer.explain.answer import Explanation, Outlook
from healer.expressions import quote
from healer.matching import Demand, knobs
from healer.matching.bits import bits
from healer.matching.fences import without_its_fences
from healer.matching.routes import route_of
from healer.matching.shapes import likeness
from healer.matching.slot import reduce_slot
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Party, Unread
from healer.model.jobs import JobStatus, takes_no_slot
from healer.model.probes import Failure, Probe
from healer.model.snapshot import FENCED, NEVER, Shape
from healer.model.words import is_typed_as, some
from healer.observe.pool import Observer
from healer.settings import Settings
from healer.store.state import Store

T = TypeVar("T")

_DETAILS = (*job.ATTRIBUTES, *slotless.ATTRIBUTES)  # which a survey does not read
_JOBS_TRIED = 3  # on a slot that nothing fits
_DETAIL = 5  # seconds of processor time for taking one job apart, beside those for matching it
_IN_TIME = 0.9  # of a worker's timeout, by which those that it has started must have ended


class Unreadable(Exception):
    def __init__(self, unread: Iterable[Unread]) -> None:
        self.unread = tuple(unread)


class NoSuchJob(BadInput):
    """Neither in a queue, nor in the last day of a history."""


class Inquiry:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._observer = Observer(settings.catalogue)
        self._failures: tuple[Unread, ...] = ()  # what the detectors could not judge
        snapshot = self._observer.survey(settings, (), time.time())
        self._snapshot = snapshot.but(memory=_memory(settings, snapshot.pool))

    def about_job(self, job_id: tuple[int, int], schedd: str, slot_name: str) -> Explanation:
        subject = Party("job", f"{job_id[0]}.{job_id[1]}")
        try:
            demand = self._find(job_id, schedd)
            return replace(self._finished(self._job(demand, slot_name)), schedd=demand.shape.schedd)
        except Unreadable as error:
            return self._unknown(subject, error.unread)

    def about_slot(self, name: str) -> Explanation:
        try:
            return self._finished(self._slot(name))
        except Unreadable as error:
            return self._unknown(Party("slot", name), error.unread)

    def _job(self, demand: Demand, slot_name: str) -> Explanation:
        if demand.shape.unknown:
            return self._unjudged(demand.shape, demand.shape.unknown)
        ad = self._values_of(demand)
        if isinstance(ad, workers.Failed):
            return self._unjudged(demand.shape, isolation.COSTLY.text)
        schedd_ad = self._snapshot.schedd[demand.shape.schedd]
        if ad.count("JobStatus") != JobStatus.IDLE:
            findings = self._findings(job.claim_probe(ad, self._snapshot))
            answer = job.not_idle(ad, schedd_ad, self._snapshot, findings)
            if answer.verdict == "held" and (known := holds.meaning(ad, self._observer.known)):
                return replace(answer, remedy=f"{known} {answer.remedy}")
            return answer
        if takes_no_slot(ad):
            return self._slotless(demand, ad, schedd_ad)
        among = _named(slot_name) if slot_name else WHOLE_SLOTS
        fitting = self._run(partial(self._fitting, demand, among))
        if fitting is None:
            return self._unjudged(demand.shape, isolation.COSTLY.text)
        if slot_name and not fitting.slots:
            raise _no_such("slot", slot_name, self._snapshot.slot)
        fitting = replace(fitting, route="") if slot_name else fitting
        shape = self._shape_of(replace(demand.shape, job=ad), fitting, alone=bool(slot_name))
        if shape not in self._snapshot.shapes:
            self._snapshot = self._snapshot.but(shapes=(*self._snapshot.shapes, shape))
        findings = self._findings()
        return job.idle(ad, shape, fitting, self._snapshot, findings, slot_name)

    def _slotless(self, demand: Demand, ad: Ad, schedd: Ad) -> Explanation:
        refused = None
        if slotless.runs_on_schedd(ad):
            refused = self._run(partial(self._refusal, demand, schedd))
        asked = slotless.probes(ad, schedd)
        self._snapshot = self._observer.probe(self._snapshot, asked, self._settings)
        nowhere = fit.Fitting(0, (), (), None, "", timed=False)
        answer = job.idle(ad, replace(demand.shape, job=ad), nowhere, self._snapshot, (), "")
        return slotless.detailed(answer, ad, schedd, self._snapshot, refused)

    def _refusal(self, demand: Demand, schedd: Ad) -> Evidence | None:
        stop, collector = self._stop(), htcondor().Collector(self._snapshot.answering[0])
        named = f"Name == {quote(schedd.name)}"
        for whole in read(lambda: collector.query(htcondor().AdType.Schedd, named)):
            task = partial(lambda it: slotless.refusal(classad2.ClassAd(demand.classad), it), whole)
            found = isolation.alone(task, _DETAIL, stop)
            return None if isinstance(found, workers.Failed) else found
        return None

    def _slot(self, name: str) -> Explanation:
        self._need_collector()
        snapshot = self._snapshot
        matched = (shape for shape in snapshot.shapes if shape.maybe or not shape.unknown)
        matched = (shape for shape in matched if not takes_no_slot(shape.job))
        shapes = sorted(matched, key=lambda shape: -shape.count)[:_JOBS_TRIED]
        timeout = self._settings.timeout
        tasks = {
            index: partial(read_job, snapshot.schedd[shape.schedd], _id_of(shape.job), timeout)
            for index, shape in enumerate(shapes)
        }
        results = workers.run_all(tasks, timeout).values()
        demand = [found for found in results if isinstance(found, Demand) and found.classad]
        ad, mismatches = self._run(partial(self._mismatches, name, demand))
        if ad is None:
            raise _no_such("slot or machine", name, [*snapshot.slot, *snapshot.nodes])
        findings = self._findings()
        return slot.unused(snapshot.slot.get(ad.name, ad), self._snapshot, findings, mismatches)

    def _find(self, job_id: tuple[int, int], name: str) -> Demand:
        """In the schedd that is named, or this host's, or the only one that has such a job."""
        self._need_collector()
        snapshot, known = self._snapshot, self._snapshot.schedds
        named = [ad for ad in known if name.lower() in (ad.name.lower(), ad.label.lower())]
        named = named or [ad for ad in known if is_typed_as(ad.name, name)]
        if name and not named:
            raise _no_such("schedd", name, snapshot.schedd)
        schedds = named or [ad for ad in known if ad.machine == snapshot.host] or known
        sources = {f"schedd:{ad.label}" for ad in schedds}
        unread = [item for item in snapshot.unread if item.source in sources]
        for history in (False, True):
            tasks = {
                ad.label: partial(read_job, ad, job_id, self._settings.timeout, history=history)
                for ad in schedds
                if ad.label in snapshot.queues
            }
            found = {}
            for schedd, result in workers.run_all(tasks, self._settings.timeout).items():
                if isinstance(result, workers.Failed):
                    unread.append(Unread(f"schedd:{schedd}", result.failure, result.text))
                elif result:
                    found[schedd] = result
            if len(found) > 1:
                raise BadInput(
                    f"{some(sorted(found))} each have a job with this id. Add --schedd with "
                    "one of these names"
                )
            if found:
                return found.popitem()[1]
            if unread:
                raise Unreadable(unread)
        if snapshot.refilling and not schedds:
            raise Unreadable(snapshot.unread)
        where = some([ad.name for ad in schedds]) or "this pool, which has no schedd"
        others = "; --schedd NAME asks another schedd" * (len(schedds) < len(known))
        raise NoSuchJob(
            f"there is no job {job_id[0]}.{job_id[1]} in {where}{others}. For a job that ended "
            f"more than a day ago, try `condor_history {job_id[0]}.{job_id[1]}`"
        )

    def _shape_of(self, own: Shape, fitting: fit.Fitting, *, alone: bool) -> Shape:
        """The survey's shape, since only one job of an autocluster is told why it waits."""
        fits, maybe = self._bits(fitting.now), self._bits(fitting.maybe)
        mine = likeness(Ad(item for item in own.job.items() if item[0] not in _DETAILS))
        alike = [
            shape
            for shape in self._snapshot.shapes
            if shape.schedd == own.schedd
            and likeness(shape.job) == mine
            and bool(shape.maybe) == bool(maybe)
            and (fits & ~shape.fenced) == (shape.fits & fits if alone else shape.fits)
        ]
        alike.sort(key=lambda shape: (shape.job.job_id != own.job.job_id, -shape.count))
        unknown = "" if fitting.emptied or fitting.mismatch else fitting.unknown
        shape = alike[0] if alike else own
        fits &= ~shape.fenced
        shape = replace(shape, fits=fits, unknown=unknown, timed=fitting.timed, maybe=maybe)
        never = fitting.hopeless and not alone
        prospect = FENCED if shape.prospect == FENCED else NEVER if never else ""
        return replace(shape, prospect=prospect, route=fitting.route)

    def _bits(self, names: Iterable[str]) -> int:
        wanted = set(names)
        return bits(index for index, ad in enumerate(self._snapshot.slots) if ad.name in wanted)

    def _values_of(self, demand: Demand) -> Ad | workers.Failed:
        def values() -> Ad:
            names = (*attributes.JOB, *_DETAILS, *knobs.read_by(htcondor().param, "JOB"))
            return jobs.reduce_jobs([classad2.ClassAd(demand.classad)], names, stop)[0]

        stop = self._stop()
        return workers.run(values, self._settings.timeout)

    def _stop(self) -> float:
        return time.monotonic() + _IN_TIME * self._settings.timeout

    def _fitting(self, demand: Demand, constraint: str) -> fit.Fitting | None:
        """None if the job is too much for the ClassAd library."""
        stop = self._stop()
        classads = self._whole_slots(constraint, [demand])
        slots = [reduce_slot(classad, attributes.SLOT) for classad in classads]
        for classad, reduced in zip(classads, slots, strict=True):
            without_its_fences(classad, reduced)
        schedd = self._snapshot.schedd[demand.shape.schedd]
        routes = read_routes(schedd) if has_router(schedd, self._snapshot.masters) else ()

        def fitting() -> fit.Fitting:
            classad = classad2.ClassAd(demand.classad)
            found = fit.fitting(classad, classads, slots)
            return found if found.now else replace(found, route=route_of(classad, routes))

        seconds = _DETAIL + isolation.THOROUGH * jobs.allowance(len(slots))
        found = isolation.alone(fitting, seconds, stop)
        return None if isinstance(found, workers.Failed) else found

    def _mismatches(
        self, name: str, demand: Sequence[Demand]
    ) -> tuple[Ad | None, dict[str, fit.Mismatch]]:
        stop = self._stop()
        classads = self._whole_slots(_named(name), demand)
        slots = [(reduce_slot(classad, attributes.SLOT), classad) for classad in classads]
        if not slots:
            return None, {}
        # Of a machine's slots, one that is unused.
        ad, classad = min(slots, key=lambda p: (p[0].text("Activity") != "Idle", p[0].name))
        found = isolation.each(
            lambda item: fit.nearest(classad2.ClassAd(item.classad), {0: classad}, "slot"),
            demand,
            lambda item: item.path,
            stop,
        )
        return ad, {
            item.shape.job.job_id: mismatch
            for item, mismatch in zip(demand, found, strict=True)
            if isinstance(mismatch, fit.Mismatch)
        }

    def _whole_slots(self, constraint: str, demand: Sequence[Demand]) -> list[Any]:
        constraint = f"({constraint}) && ({self._settings.slot_constraint})"
        return query_whole(self._snapshot.answering[0], constraint, demand)

    def _run(self, task: Callable[[], T]) -> T:
        result = workers.run(task, self._settings.timeout)
        if isinstance(result, workers.Failed):
            raise Unreadable([Unread("collector", result.failure, result.text)])
        return result

    def _need_collector(self) -> None:
        failed = [item for item in self._snapshot.unread if item.source == "collector"]
        if any(item.reason is not Failure.STALE for item in failed) or not self._snapshot.pool:
            raise Unreadable(failed)

    def _findings(self, also: Probe | None = None) -> tuple[Finding, ...]:
        probes = filter(None, (*detect.probes(self._snapshot), also))
        self._snapshot = self._observer.probe(self._snapshot, probes, self._settings)
        follow_ups = detect.follow_ups(self._snapshot)
        self._snapshot = self._observer.probe(self._snapshot, follow_ups, self._settings)
        detected = detect.run(self._snapshot)
        self._failures = detected.failures
        return detected.findings

    def _finished(self, answer: Explanation) -> Explanation:
        return replace(answer, unread=(*answer.unread, *self._snapshot.unread, *self._failures))

    def _unjudged(self, shape: Shape, why: str) -> Explanation:
        """It is the job that cannot be read, and not a daemon."""
        name, schedd = shape.job.job_id, self._snapshot.schedd[shape.schedd].name
        return Explanation(
            Party("job", name),
            "match-unknown",
            Outlook.UNKNOWN,
            f"Job {name} could not be checked: {why}.",
            f"Look at its attributes: `condor_q -name {shlex.quote(schedd)} -long {name}`.",
            unread=(Unread(f"jobs:{shape.schedd}", Failure.ERROR, f"Job {name}: {why}."),),
        )

    def _unknown(self, subject: Party, unread: tuple[Unread, ...]) -> Explanation:
        summary = f"healer cannot explain {subject.name}: {unread[0].source} could not be read."
        return Explanation(subject, "unreadable", Outlook.UNKNOWN, summary, unread=unread)


def _memory(settings: Settings, pool: str) -> Mapping[str, Any]:
    """What the service remembers, for those who may read it. A report uses it too."""
    store = Store(settings.state_dir, writable=False)
    try:
        past = store.recall()
        store.check_pool(past, pool)
    except (HealerError, OSError):
        return {}
    finally:
        store.close()
    return past.memory


def _id_of(ad: Ad) -> tuple[int, int]:
    return int(ad.count("ClusterId")), int(ad.count("ProcId"))


def _named(name: str) -> str:
    """A slot, a machine or one of its startds. A person types it with or without the domain."""
    start = f"{name}."
    return " || ".join(
        f"{attribute} == {quote(name)} || substr({attribute}, 0, {len(start)}) == {quote(start)}"
        for attribute in ("Name", "Machine", "splitSlotName(Name)[1]")
    )


def _no_such(what: str, name: str, known: Iterable[str]) -> BadInput:
    nearest = difflib.get_close_matches(name, list(known)[:5000], n=1, cutoff=0.3)
    hint = f". Did you mean {nearest[0]}?" if nearest else ""
    return BadInput(f"the collector knows no {what} named {name}{hint}")
