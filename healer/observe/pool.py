"""A live pool -> Snapshot: a broad survey, then the probes that suspects call for."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from healer import expressions
from healer.condor import config, probes, workers
from healer.condor.collector import Daemons
from healer.condor.queue import Demand, read_queue
from healer.condor.slots import read_slots
from healer.model.ad import Ad
from healer.model.findings import Kind, Note, Party, Unread
from healer.model.policies import Policy
from healer.model.probes import Answer, Ask, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.observe import collectors, leader
from healer.observe.logs.fetch import Fetcher
from healer.observe.logs.follow import Follower
from healer.settings import Settings

_NO_POOL = (
    "no HTCondor configuration names a collector. Set CONDOR_CONFIG to the pool's "
    "condor_config, or give --pool HOST[:PORT]"
)


class Observer:
    """Lives as long as the process, so that logs are followed and not read again."""

    def __init__(self) -> None:
        self._follower = Follower()
        self._fetcher = Fetcher()

    def survey(
        self,
        settings: Settings,
        policies: Sequence[Policy],
        now: float,
        memory: Mapping[str, Any] | None = None,
    ) -> Snapshot:
        knobs = config.load(settings.timeout)
        if isinstance(knobs, workers.Failed):
            return Snapshot(now, unread=(Unread("collector", knobs.failure, knobs.text),))
        own = collectors.addresses(knobs.text("COLLECTOR_HOST"))
        addresses = collectors.addresses(settings.pool) if settings.pool else own
        if not addresses:
            return Snapshot(now, unread=(Unread("collector", Failure.ERROR, _NO_POOL),))
        snapshot = Snapshot(
            now,
            pool=",".join(addresses),
            host=knobs.text("FULL_HOSTNAME"),
            knobs=knobs,
            memory=memory or {},
        )
        snapshot = _with_ads(snapshot, addresses, settings, policies)
        if set(addresses) & set(own) or any(
            ad.machine == snapshot.host for ad in snapshot.collectors
        ):
            snapshot = self._with_logs(snapshot)
        judged = snapshot.slots or snapshot.schedds
        if judged and "negotiator" not in snapshot.logs and snapshot.was_read("log:negotiator"):
            text = "The negotiator's log is not on this host, so the ads alone were judged."
            note = Note("no-logs", Party("pool", snapshot.pool), text)
            snapshot = snapshot.but(notes=(*snapshot.notes, note))
        return snapshot

    def _with_logs(self, snapshot: Snapshot) -> Snapshot:
        named = {
            name: snapshot.knobs.text(f"{name.upper()}_LOG") for name in config.LOGGING_DAEMONS
        }
        paths = {daemon: Path(path) for daemon, path in named.items() if path.startswith("/")}
        followed = self._follower.read(paths, snapshot.host, snapshot.time)
        unread = snapshot.unread + followed.unread
        return snapshot.but(events=followed.events, logs=followed.logs, unread=unread)

    def probe(self, snapshot: Snapshot, asked: Iterable[Probe], settings: Settings) -> Snapshot:
        """The snapshot with these questions answered, or named as unread."""
        new = [probe for probe in dict.fromkeys(asked) if probe not in snapshot.answers]
        if not new:
            return snapshot
        owners = _owners(snapshot)
        # A hung daemon costs one deadline a pass.
        hung = {unread.source for unread in snapshot.unread if unread.reason is Failure.TIMEOUT}
        silent = {address for address, (source, _) in owners.items() if source in hung}
        silent |= {
            p.address for p, got in snapshot.answers.items() if got.failure is Failure.TIMEOUT
        }
        asking = [probe for probe in new if probe.address not in silent]
        # A negotiator waits for a hung schedd too, and answers nobody meanwhile.
        waits = any(source.startswith("schedd:") for source in hung)
        held_up = {ad.address for ad in snapshot.negotiators if waits}
        direct = [probe for probe in asking if probe.ask is not Ask.LOG]
        answers = probes.answer_all(
            (p for p in direct if p.address in held_up), settings.timeout / 10
        )
        answers |= probes.answer_all(
            (p for p in direct if p.address not in held_up), settings.timeout
        )
        unread = {
            (source := f"{owners.get(probe.address, (probe.address,))[0]}:{probe.ask}"): Unread(
                source, answer.failure, answer.text
            )
            for probe, answer in answers.items()
            if answer.failure and probe.ask is not Ask.PING  # silence is a ping's answer
        }
        for probe in new:
            if probe.address in silent:
                answers[probe] = Answer((), Failure.TIMEOUT, "no answer earlier in this pass")
        events = snapshot.events
        unfetched: tuple[Unread, ...] = ()
        followed = snapshot.host if snapshot.logs else None
        machines = {address: machine for address, (_, machine) in owners.items()}
        logs = [p for p in asking if p.ask is Ask.LOG and machines.get(p.address, "") != followed]
        if logs and settings.fetch_logs:
            fetched, unfetched = self._fetcher.fetch(
                logs, machines, settings.timeout, snapshot.time, settings.pool or ""
            )
            events += fetched
        return snapshot.but(
            answers={**snapshot.answers, **answers},
            events=events,
            unread=(*snapshot.unread, *unread.values(), *unfetched),
        )


def _with_ads(
    snapshot: Snapshot, addresses: Sequence[str], settings: Settings, policies: Sequence[Policy]
) -> Snapshot:
    extra = expressions.named_by(policies)
    view = collectors.read(addresses, extra, settings, snapshot)
    snapshot = snapshot.but(unread=view.unread, doubts=view.doubts)
    if view.address is None:
        return snapshot
    snapshot, demand = _with_queues(snapshot, view.daemons, settings.timeout)
    selectors = {
        policy.name: policy.where
        for policy in policies
        if policy.kind is Kind.CUSTOM and policy.enabled and policy.where
    }
    task = partial(read_slots, view.address, demand, selectors, extra, settings.slot_constraint)
    slots = workers.run(task, settings.timeout)
    if isinstance(slots, workers.Failed):
        unread = Unread("collector", slots.failure, f"{view.address}: slots: {slots.text}")
        return snapshot.but(unread=(*snapshot.unread, unread))
    snapshot = snapshot.but(slots=slots.slots, shapes=slots.shapes, selected=slots.selected)
    daemons = (snapshot.schedds, snapshot.negotiators, snapshot.masters, snapshot.collectors)
    collectors.on_our_clock(
        chain(*daemons, snapshot.submitters, snapshot.accounting, slots.slots), view
    )
    snapshot = collectors.check_refilled(snapshot, view.age)
    return snapshot.but(doubts=snapshot.doubts + standby(snapshot, settings.timeout))


def standby(snapshot: Snapshot, timeout: float) -> tuple[Note, ...]:
    return leader.doubts(
        snapshot.knobs, snapshot.host, snapshot.negotiators, snapshot.time, timeout
    )


def _with_queues(
    snapshot: Snapshot, daemons: Daemons, timeout: float
) -> tuple[Snapshot, list[Demand]]:
    tasks = {ad.name: partial(read_queue, ad) for ad in daemons.schedds}
    queues, unread = {}, list(snapshot.unread)
    demand: list[Demand] = []
    for name, reading in workers.run_all(tasks, timeout).items():
        if isinstance(reading, workers.Failed):
            unread.append(Unread(f"schedd:{name}", reading.failure, reading.text))
        else:
            queues[name] = reading.queue
            demand += reading.demand
    return snapshot.but(
        schedds=daemons.schedds,
        negotiators=daemons.negotiators,
        masters=daemons.masters,
        collectors=daemons.collectors,
        submitters=daemons.submitters,
        accounting=daemons.accounting,
        queues=queues,
        unread=tuple(unread),
    ), demand


def _owners(snapshot: Snapshot) -> dict[str, tuple[str, str]]:
    """For each address, its name as a source and its machine."""
    groups: dict[str, Iterable[Ad]] = {
        "startd": snapshot.slots,
        "master": snapshot.masters,
        "collector": snapshot.collectors,
        "negotiator": snapshot.negotiators,
        "schedd": snapshot.schedds,
    }
    return {
        ad.address: (f"{kind}:{ad.machine if kind == 'startd' else ad.name}", ad.machine)
        for kind, ads in groups.items()
        for ad in ads
    }
