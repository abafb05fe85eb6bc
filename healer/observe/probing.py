"""The later rounds of a pass: questions to single daemons.

Every question passes through here. A foreign node is asked none, and a hung daemon no second one.
"""

from collections.abc import Iterable, Mapping, Sequence

from healer.analysis.directory import endpoint
from healer.analysis.recurrence import grouped
from healer.condor import probes
from healer.model.ad import FOREIGN
from healer.model.findings import Note, Party, Unread
from healer.model.probes import Answer, Ask, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.observe import controls
from healer.observe.logs.fetch import Fetcher
from healer.parties.timeline import Timeline
from healer.settings import Settings

_SHORTEST_TIMEOUT = 5  # seconds
_OF_NODES = ("startd", "master")
_NOT_ASKED = Answer((), Failure.DENIED, "a foreign node is not asked")


def answer(
    snapshot: Snapshot, asked: Iterable[Probe], settings: Settings, fetcher: Fetcher, slow: set[str]
) -> Snapshot:
    """`slow`: the addresses of nodes whose last question timed out. This keeps it up to date."""
    new = [probe for probe in dict.fromkeys(asked) if probe not in snapshot.answers]
    foreign = _foreign(snapshot, {probe.address for probe in new}) if new else set()
    if unasked := {probe: _NOT_ASKED for probe in new if probe.address in foreign}:
        snapshot = snapshot.but(answers={**snapshot.answers, **unasked})
    if not (new := [probe for probe in new if probe not in unasked]):
        return snapshot
    owners = _owners(snapshot, {probe.address for probe in new})
    silent = _silent(snapshot, owners)
    asking = [probe for probe in new if probe.address not in silent]
    answers = _ask(snapshot, [p for p in asking if p.ask is not Ask.LOG], settings.timeout, slow)
    slow -= {probe.address for probe in answers}
    slow |= _timed_out(answers) & {at for at, owner in owners.items() if owner.type in _OF_NODES}
    unread = (*snapshot.unread, *_unread(answers, owners))
    for probe in new:
        if probe.address in silent:
            answers[probe] = Answer((), Failure.TIMEOUT, "no answer earlier in this pass")
    snapshot = snapshot.but(answers={**snapshot.answers, **answers}, unread=unread)

    followed = snapshot.host if snapshot.logs else None
    logs = [probe for probe in asking if probe.ask is Ask.LOG and settings.fetch_logs is not False]
    machines = {p.address: owners[p.address].machine for p in logs if p.address in owners}
    # A log is fetched from the master that has the machine's name.
    closed = {ad.name for ad in snapshot.masters if ad.foreign} if logs else set()
    closed |= {party.name for party in _out(snapshot) if party.type == "master"} if logs else set()
    logs = [probe for probe in logs if machines.get(probe.address) not in closed]
    if logs := [probe for probe in logs if machines.get(probe.address, "") != followed]:
        events, unfetched = fetcher.fetch(
            logs, machines, settings.timeout, snapshot.time, settings.pool or ""
        )
        # A log only adds reasons, and healer need not have the right to fetch it.
        notes = (Note("log-not-fetched", Party("pool", snapshot.pool), u.text) for u in unfetched)
        known = {(event.log, event.line) for event in snapshot.events}
        events = tuple(event for event in events if (event.log, event.line) not in known)
        snapshot = snapshot.but(events=snapshot.events + events, notes=(*snapshot.notes, *notes))
    return controls.checked(snapshot, settings.timeout)


def _foreign(snapshot: Snapshot, addresses: set[str]) -> set[str]:
    """Those at which a foreign daemon listens. A job's ad may spell one otherwise than its own."""
    theirs = {ad.address for ad in (*snapshot.slots, *snapshot.masters) if FOREIGN in ad}
    places = set(map(endpoint, theirs))
    return {address for address in addresses if theirs and endpoint(address) in places}


def _owners(snapshot: Snapshot, addresses: set[str]) -> dict[str, Party]:
    """By address."""
    return {
        ad.address: Party.daemon(kind, ad)
        for kind in ("startd", "master", "collector", "negotiator", "schedd")
        for ad in (snapshot.slots if kind == "startd" else snapshot.daemons(kind))
        if ad.address in addresses
    }


def _source(daemon: Party) -> str:
    return f"{daemon.type}:{daemon.name}"


def _hung(snapshot: Snapshot) -> set[str]:
    return {unread.source for unread in snapshot.unread if unread.reason is Failure.TIMEOUT}


def _timed_out(answers: Mapping[Probe, Answer]) -> set[str]:
    return {probe.address for probe, got in answers.items() if got.failure is Failure.TIMEOUT}


def _silent(snapshot: Snapshot, owners: Mapping[str, Party]) -> set[str]:
    """The addresses that have cost this pass their one deadline."""
    hung = _hung(snapshot)
    # Where this host's connections all time out, each further one would cost a deadline too.
    cut_off = f"host:{snapshot.host}" in hung
    return {
        *_timed_out(snapshot.answers),
        *(address for address, owner in owners.items() if _source(owner) in hung),
        *(address for address, owner in owners.items() if cut_off and _is_remote(snapshot, owner)),
    }


def _is_remote(snapshot: Snapshot, daemon: Party) -> bool:
    return daemon.machine not in controls.home(snapshot)


def _out(snapshot: Snapshot) -> list[Party]:
    return snapshot.once(Timeline).out


def _ask(
    snapshot: Snapshot, asked: Sequence[Probe], timeout: float, slow: set[str]
) -> dict[Probe, Answer]:
    """Daemons that are likely to stay silent get less time, since the whole pass waits for them."""
    # A negotiator waits for a hung schedd too, and answers nobody meanwhile.
    waits = any(source.startswith("schedd:") for source in _hung(snapshot))
    limits = {ad.address: timeout / 10 for ad in snapshot.negotiators if waits}
    again = min(timeout, max(timeout / 4, _SHORTEST_TIMEOUT))
    limits |= {party.ad.address: again for party in _out(snapshot) if party.type != "negotiator"}
    limits |= dict.fromkeys(slow, again)
    answers: dict[Probe, Answer] = {}
    for limit, group in grouped(asked, lambda probe: limits.get(probe.address, timeout)).items():
        answers |= probes.answer_all(group, limit)
    return answers


def _unread(answers: Mapping[Probe, Answer], owners: Mapping[str, Party]) -> Iterable[Unread]:
    unread = {}
    for probe, got in answers.items():
        if got.failure and probe.ask is not Ask.PING:  # silence is a ping's answer
            owner = owners.get(probe.address)
            source = f"{_source(owner) if owner else probe.address}:{probe.ask}"
            unread[source] = Unread(source, got.failure, got.text)
    return unread.values()
