"""A live pool -> Snapshot: the broad survey, with which every pass begins."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from healer import catalogue, expressions
from healer.analysis.missing_log import is_a_file, why_no_log
from healer.catalogue.recognise import Recogniser
from healer.condor import config, tokens, workers
from healer.condor.collector import Daemons
from healer.condor.queue import read_queue
from healer.condor.routes import has_router
from healer.condor.slots import read_slots
from healer.detect.kinds import extra_attributes
from healer.matching import Demand
from healer.model.findings import Note, Party, Unread
from healer.model.policies import Policy, conditions, selectors
from healer.model.probes import Ask, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.observe import collectors, controls, foreign, leader, namesakes, probing
from healer.observe.logs.fetch import Fetcher
from healer.observe.logs.follow import Follower
from healer.observe.outcomes import Record
from healer.settings import Settings

_NO_POOL = (
    "no HTCondor configuration names a collector. Set CONDOR_CONFIG to the pool's "
    "condor_config, or give --pool HOST[:PORT]"
)


class Observer:
    """Lives as long as the process, so that logs are followed and not read again."""

    def __init__(self, site_entries: Path | None = None) -> None:
        """A site's catalogue is read now, so that a mistake in it is not left to some pass."""
        self._follower = Follower()
        self._fetcher = Fetcher()
        self._record = Record()
        self._slow: set[str] = set()
        self._site_catalogue = catalogue.load(site_entries) if site_entries else None

    @cached_property
    def known(self) -> Recogniser:
        """Made when a log is first read: a pass that reads none does not pay for it."""
        return Recogniser(self._site_catalogue or catalogue.load())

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
            test_job=settings.canary_schedd and ("site" if settings.canary_submit else "healer"),
            test_schedd=settings.canary_schedd,
        )
        for token in tokens.own(config.token_knobs())[:1]:
            expires = token.claims.count("exp")
            snapshot = snapshot.but(token_expires=expires, token_file=str(token.file))
        snapshot = _with_ads(snapshot, addresses, settings, policies)
        if set(addresses) & set(own) or any(
            ad.machine == snapshot.host for ad in snapshot.collectors
        ):
            snapshot = self.with_logs(snapshot)
        judged = snapshot.slots or snapshot.schedds
        if judged and "negotiator" not in snapshot.logs and snapshot.was_read("log:negotiator"):
            text = f"{why_no_log(snapshot)[0]}, so the ads alone were judged."
            note = Note("no-logs", Party("pool", snapshot.pool), text)
            snapshot = snapshot.but(notes=(*snapshot.notes, note))
        return snapshot

    def with_logs(self, snapshot: Snapshot) -> Snapshot:
        """With the recent lines of this host's logs, read up to now."""
        named = {
            name: snapshot.knobs.text(f"{name.upper()}_LOG") for name in config.LOGGING_DAEMONS
        }
        paths = {daemon: Path(path) for daemon, path in named.items() if is_a_file(path)}
        known = self.known
        followed = self._follower.read(paths, snapshot.host, snapshot.time, known)
        unread = snapshot.unread + followed.unread
        return snapshot.but(
            events=followed.events, logs=followed.logs, unread=unread, catalogue=known.entries
        )

    def with_outcomes(self, snapshot: Snapshot, timeout: float, *, holds: bool = True) -> Snapshot:
        return self._record.update(snapshot, timeout, holds=holds)

    def probe(
        self, snapshot: Snapshot, asked: Iterable[Probe | Unread], settings: Settings
    ) -> Snapshot:
        """The snapshot with these questions answered, or named as unread."""
        asked = list(asked)
        if failed := [item for item in asked if isinstance(item, Unread)]:
            snapshot = snapshot.but(unread=(*snapshot.unread, *failed))
        probes = [item for item in asked if isinstance(item, Probe)]
        if settings.fetch_logs is not False and any(probe.ask is Ask.LOG for probe in probes):
            self._fetcher.known = self.known
            snapshot = snapshot.but(catalogue=self.known.entries)
        return probing.answer(snapshot, probes, settings, self._fetcher, self._slow)


def _with_ads(
    snapshot: Snapshot, addresses: Sequence[str], settings: Settings, policies: Sequence[Policy]
) -> Snapshot:
    extra = (*expressions.named_by(policies), *foreign.attributes(settings), *extra_attributes())
    view = collectors.read(addresses, extra, settings, snapshot)
    snapshot = snapshot.but(unread=view.unread, doubts=view.doubts)
    if view.address is None:
        return snapshot
    snapshot, demand = _with_queues(snapshot, view.daemons, settings.timeout)
    wheres, among = selectors(policies), settings.slot_constraint
    slots = read_slots(
        view.address, demand, wheres, extra, among, settings.timeout, snapshot.schedds
    )
    if isinstance(slots, workers.Failed):
        unread = Unread("collector", slots.failure, f"{view.address}: slots: {slots.text}")
        return snapshot.but(unread=(*snapshot.unread, unread))
    namesakes.mark_startds(slots.slots)
    snapshot = snapshot.but(slots=slots.slots, shapes=slots.shapes, selected=slots.selected)
    snapshot = snapshot.but(conditions=conditions(policies))
    snapshot = foreign.marked(foreign.within_constraint(snapshot, view.address, settings), settings)
    daemons = (snapshot.schedds, snapshot.negotiators, snapshot.masters, snapshot.collectors)
    collectors.on_our_clock(
        chain(*daemons, snapshot.submitters, snapshot.accounting, slots.slots), view
    )
    collectors.redate_idle_slots(snapshot)
    snapshot = controls.checked(collectors.check_refilled(snapshot), settings.timeout)
    return snapshot.but(doubts=snapshot.doubts + standby(snapshot, settings.timeout))


def standby(snapshot: Snapshot, timeout: float) -> tuple[Note, ...]:
    return leader.doubts(
        snapshot.knobs, snapshot.host, snapshot.negotiators, snapshot.time, timeout
    )


def _with_queues(
    snapshot: Snapshot, daemons: Daemons, timeout: float
) -> tuple[Snapshot, list[Demand]]:
    schedds = namesakes.mark_schedds(daemons.schedds)
    tasks = {
        ad.label: partial(read_queue, ad, timeout, routed=has_router(ad, daemons.masters))
        for ad in schedds
    }
    queues, unread = {}, list(snapshot.unread)
    demand: list[Demand] = []
    for name, reading in workers.run_all(tasks, timeout).items():
        if isinstance(reading, workers.Failed):
            unread.append(Unread(f"schedd:{name}", reading.failure, reading.text))
        else:
            queues[name] = reading.queue
            demand += reading.demand
    return snapshot.but(
        schedds=schedds,
        negotiators=daemons.negotiators,
        masters=daemons.masters,
        collectors=daemons.collectors,
        submitters=daemons.submitters,
        accounting=daemons.accounting,
        collector_age=collectors.collector_age(daemons),
        queues=queues,
        unread=tuple(unread),
    ), demand
