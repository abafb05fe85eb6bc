"""Before a daemon is blamed for not answering, other hosts are asked, as controls.

If none of them answers either, the fault is far more likely on this host than on all of them.
"""

from collections.abc import Iterator, Mapping

from healer.analysis import ports
from healer.condor import probes
from healer.model.ad import Ad
from healer.model.findings import Note, Party, Unread
from healer.model.probes import Ask, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import some
from healer.parties.pace import is_overdue
from healer.parties.timeline import CUT_OFF, is_cut_off

_CONTROLS = 3  # hosts, beside one that has failed

Outcomes = Mapping[str, set[Failure | None]]  # by machine; None is an answer


def checked(snapshot: Snapshot, timeout: float) -> Snapshot:
    """With a doubt about healer's own host, if every other host that is tried fails alike."""
    failed = any(answer.failure for answer in snapshot.answers.values())
    if is_cut_off(snapshot) or not (failed or len(snapshot.queues) < len(snapshot.schedds)):
        return snapshot
    remote = _remote(snapshot)
    if not _all_alike(outcomes := _outcomes(snapshot, remote), snapshot):
        return snapshot
    controls = _controls(snapshot, remote, outcomes)
    asked = (probe for probe in map(_question, controls) if probe not in snapshot.answers)
    snapshot = snapshot.but(answers={**snapshot.answers, **probes.answer_all(asked, timeout)})
    outcomes = _outcomes(snapshot, remote)
    # One host alone proves nothing, unless it is the only one, and is known to be alive.
    enough = len(outcomes) > 1 or not all(is_overdue(snapshot, ad, "master") for ad in controls)
    if not (enough and _all_alike(outcomes, snapshot)):
        return snapshot
    # A host that accepts a plain connection can be reached, even if its daemons hang.
    hung = [ad for ad in controls if outcomes.get(ad.machine) == {Failure.TIMEOUT}]
    tried = (probe for probe in map(ports.question, hung) if probe not in snapshot.answers)
    snapshot = snapshot.but(answers={**snapshot.answers, **probes.answer_all(tried, timeout)})
    reached = any(snapshot.record(ports.question(ad)).count("Accepted") for ad in hung)
    return snapshot if reached else _doubted(snapshot, outcomes)


def home(snapshot: Snapshot) -> set[str]:
    """The machines that are no controls: a firewall may well let the collector alone through."""
    return {snapshot.host, *(ad.machine for ad in snapshot.collectors)}


def _remote(snapshot: Snapshot) -> dict[str, Ad]:
    """The daemons that can show whether this host reaches others, by address; masters first.

    One behind CCB connects back instead, and so shows nothing.
    """
    near = home(snapshot)
    return {
        ad.address: ad
        for kind in ("master", "startd", "schedd", "negotiator")
        for ad in snapshot.daemons(kind)
        if ad.machine not in near and not ad.foreign and not ad.flag("Offline")
        if ad.address and "CCBID=" not in ad.address
    }


def _outcomes(snapshot: Snapshot, remote: Mapping[str, Ad]) -> Outcomes:
    outcomes: dict[str, set[Failure | None]] = {}
    for address, failure in _attempts(snapshot):
        if address in remote:
            outcomes.setdefault(remote[address].machine, set()).add(failure)
    return outcomes


def _attempts(snapshot: Snapshot) -> Iterator[tuple[str, Failure | None]]:
    unread = {each.source: each.reason for each in snapshot.unread}
    for ad in snapshot.schedds:
        yield ad.address, unread.get(f"schedd:{ad.label}")
    for probe, answer in snapshot.answers.items():
        yield probe.address, answer.failure


def _all_alike(outcomes: Outcomes, snapshot: Snapshot) -> bool:
    """Nothing gets through, or everything is refused. A refusal shows that the network works."""
    seen = set[Failure | None]().union(*outcomes.values())
    if Failure.DENIED in seen:
        # Nodes that lack the signing key refuse any token, so it takes a schedd to suspect that.
        return len(seen) == 1 and any(ad.machine in outcomes for ad in snapshot.schedds)
    return bool(seen) and None not in seen


def _controls(snapshot: Snapshot, remote: Mapping[str, Ad], outcomes: Outcomes) -> list[Ad]:
    """The master of a host that has failed, and a daemon on each of the hosts last heard from."""
    first: dict[str, Ad] = {}
    for ad in remote.values():
        first.setdefault(ad.machine, ad)
    hosts = sorted(first.values(), key=lambda ad: -ad.count("LastHeardFrom"))
    beside = [ad for ad in hosts if ad.machine in outcomes and ad.machine in snapshot.master]
    others = [ad for ad in hosts if ad.machine not in outcomes]
    return [*beside[:1], *others[:_CONTROLS]]


def _question(ad: Ad) -> Probe:
    return Probe(Ask.KNOBS, ad.address, names=("COLLECTOR_HOST",))


def _doubted(snapshot: Snapshot, outcomes: Outcomes) -> Snapshot:
    hosts, here = some(sorted(outcomes)), snapshot.host
    seen = {failure for failures in outcomes.values() for failure in failures if failure}
    if Failure.DENIED in seen:
        text = (
            f"Every other host that healer tried refuses healer: {hosts}. So first check its "
            f"token on {here}: whether it has expired, and which key signed it."
        )
    else:
        text = (
            f"healer gets no answer from any other host that it tried: {hosts}. So first check "
            f"its own host, {here}: the outbound firewall rules, the routes, DNS, and the limits "
            "on open files and ports."
        )
    doubt = Note(CUT_OFF, Party("host", here), f"{text} Nothing is acted on meanwhile.")
    return snapshot.but(
        unread=(Unread(f"host:{here}", max(seen), text), *snapshot.unread),
        doubts=(*snapshot.doubts, doubt),
    )
