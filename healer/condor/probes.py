"""Answering probes: one worker for each daemon, so that a hung one delays no other."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import classad2

from healer.condor import (
    attempts,
    collector,
    commands,
    drift,
    jobs,
    node_policy,
    offers,
    port,
    queue_rights,
    releases,
    repairs,
    who,
    workers,
)
from healer.condor.bindings import explained, htcondor, location, read, usable
from healer.expressions import reduce
from healer.matching.job_ads import Source
from healer.matching.knobs import sites_own
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.probes import Answer, Ask, Failure, Probe


def answer_all(probes: Iterable[Probe], timeout: float) -> dict[Probe, Answer]:
    by_daemon = defaultdict(list)
    # Reading a history is the slowest, and must not cost the other answers their time.
    for probe in sorted(dict.fromkeys(probes), key=lambda probe: "history" in probe.ask):
        by_daemon[probe.address].append(probe)
    streams = workers.stream_all(
        {address: partial(_answers, asked) for address, asked in by_daemon.items()}, timeout
    )
    answers = {}
    for address, asked in by_daemon.items():
        stream = streams[address]
        for index, probe in enumerate(asked):
            item = stream[min(index, len(stream) - 1)]
            if isinstance(item, workers.Failed):
                item = Answer((), item.failure, item.text)
            answers[probe] = item
    return answers


def _answers(probes: Sequence[Probe]) -> Iterator[Answer]:
    for probe in probes:
        try:
            yield Answer(ask(probe))
        except Exception as error:
            failed = workers.failed(error)
            yield Answer((), failed.failure, failed.text)


def ask(probe: Probe) -> tuple[Ad, ...]:
    """Call from a worker."""
    if probe.ask not in (*_OF_COLLECTORS, Ask.PORT):  # which are known by HOST:PORT
        usable(probe.address)
    return _READERS[probe.ask](probe)


def _ads(call: Callable[[list[str]], Iterable[Any]], names: Iterable[str]) -> tuple[Ad, ...]:
    wanted = list(dict.fromkeys(names))
    return tuple(reduce(ad, wanted) for ad in read(lambda: call(wanted)))


def _job_ads(
    call: Callable[[list[str]], Iterable[Any]], probe: Probe, origin: Source
) -> tuple[Ad, ...]:
    """Users write these, so each is evaluated apart from the others."""
    wanted = list(dict.fromkeys(attributes.JOB + probe.names))
    found = list(read(lambda: call(wanted)))
    stop = time.monotonic() + min(5, workers.time_left() / 2)
    return jobs.reduce_jobs(found, wanted, stop, origin)


def _schedd(probe: Probe) -> Any:
    return htcondor().Schedd(location(probe.address))


def _claims(probe: Probe) -> tuple[Ad, ...]:
    return _ads(partial(_schedd(probe).get_claims, probe.constraint), ("Name", *probe.names))


def _jobs(probe: Probe) -> tuple[Ad, ...]:
    # Whole ads: for a projection the schedd follows every reference, which may never end.
    call = partial(_schedd(probe).query, probe.constraint, limit=probe.limit)
    return _job_ads(lambda _: call(), probe, Source.QUEUE)


def _history(daemon: Any, probe: Probe) -> tuple[Ad, ...]:
    since = classad2.ExprTree(f"EnteredCurrentStatus < {int(probe.since)}") if probe.since else None
    call = partial(daemon.history, probe.constraint, match=probe.limit, since=since)
    return _job_ads(call, probe, Source.HISTORY)


def _users(probe: Probe) -> tuple[Ad, ...]:
    call = partial(_schedd(probe).queryUserAds, probe.constraint)
    return _ads(call, ("User", "MaxJobsRunning", "Enabled", *probe.names))


def _projects(probe: Probe) -> tuple[Ad, ...]:
    """Ask only a schedd whose jobs name a project: an older one does not know the command."""
    call = partial(_schedd(probe).queryProjectAds, probe.constraint)
    return _ads(call, ("Name", "MaxJobsRunning", "NumRunning", *probe.names))


def _slots(probe: Probe) -> tuple[Ad, ...]:
    return collector.query(probe.address, "Startd", attributes.SLOT + probe.names, probe.constraint)


def _knobs(probe: Probe) -> tuple[Ad, ...]:
    def values() -> Ad:
        running = htcondor().RemoteParam(location(probe.address))
        spelling = {name.upper(): name for name in running}
        known = (name for name in probe.names if name.upper() in spelling)
        found = ((name, running[spelling[name.upper()]]) for name in known)
        return Ad((name, sites_own(name, text)) for name, text in found if text != "Not defined")

    return (read(values),)


def _ping(probe: Probe) -> tuple[Ad, ...]:
    try:
        explained(lambda: htcondor().ping(probe.address))
    except workers.CallError as error:
        if error.failure is not Failure.DENIED:  # who refuses is there
            raise
    return ()


def _right(probe: Probe) -> tuple[Ad, ...]:
    """A refusal is an answer: a right that was never granted leaves nothing unread."""
    try:
        commands.authorized(collector.own_address(probe.address), probe.names[0])
    except workers.CallError as error:
        if error.failure is not Failure.DENIED:
            raise
        return (Ad(Granted=False),)
    return (Ad(Granted=True),)


_OF_COLLECTORS = (Ask.SOLE_OFFER, Ask.WHOLE_SLOTS, Ask.BREAKAGES, Ask.RIGHT)
_READERS: dict[Ask, Callable[[Probe], tuple[Ad, ...]]] = {
    Ask.CLAIMS: _claims,
    Ask.JOBS: _jobs,
    Ask.HISTORY: lambda probe: _history(_schedd(probe), probe),
    Ask.USERS: _users,
    Ask.PROJECTS: _projects,
    Ask.ATTEMPTS: lambda probe: (*attempts.queued(probe.address, probe.constraint, probe.limit),),
    Ask.RELEASABLE: lambda probe: (
        *releases.releasable(probe.address, probe.constraint, probe.limit),
    ),
    Ask.STARTD_HISTORY: lambda probe: (*attempts.on_node(probe.address, probe.limit),),
    Ask.QUEUE_RIGHTS: lambda probe: (queue_rights.read(probe.address),),
    Ask.SLOTS: _slots,
    Ask.KNOBS: _knobs,
    Ask.PING: _ping,
    Ask.PORT: lambda probe: (port.try_port(probe.address),),
    Ask.RIGHT: _right,
    Ask.WHOLE_SLOTS: lambda probe: collector.whole_slots(probe.address, probe.constraint),
    Ask.BREAKAGES: lambda probe: collector.breakages(probe.address),
    Ask.NODE_POLICY: lambda probe: (node_policy.read(probe.address),),
    Ask.SOLE_OFFER: lambda probe: offers.needed_by(probe.address, probe.names[0]),
    Ask.REPAIRS: lambda probe: (repairs.state_of(probe.address),),
    Ask.DAEMONS: lambda probe: (who.daemons_of(probe.address),),
    Ask.DRIFT: lambda probe: (drift.compare(probe.address, probe.names[0]),),
}
