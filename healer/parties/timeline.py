"""Whether each daemon is working, and when it was not. Detectors ask here, and keep no copies.

Two witnesses speak of a daemon: its ads in the collector, and its answers to healer.

                     answers          does not answer    was not asked
    ads arrive       UP               UNREACHABLE        UP
    ads are overdue  NOT_REPORTING    DOWN               LATE

A daemon is *out* while it is UNREACHABLE or DOWN. Outages are remembered from pass to pass, since
what failed during one, or just after it, proves nothing against anybody else.

A node is *unsettled* while healer changes which jobs it takes: when a quarantine or a fence begins
or ends there, and during a fence's trial. The matches that are lost then are healer's own doing.
"""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from enum import StrEnum, auto
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from healer.analysis.recurrence import grouped, in_turn
from healer.model.ad import Ad
from healer.model.fences import PUBLISHED
from healer.model.findings import Memo, Party
from healer.model.memory import Remembered
from healer.model.probes import NO_ANSWER, Ask, Failure, Probe
from healer.model.snapshot import Snapshot
from healer.parties.pace import cycle_period, is_overdue, overdue_after, update_period
from healer.parties.thresholds import (
    CONTACT_TIMEOUT_SECONDS,
    LOST_MATCH_CYCLES,
    NOT_REPORTING_UPDATES,
    OUTAGE_KEPT_SECONDS,
)

CUT_OFF = "own-host"  # the code of the doubt that healer's own host reaches no other
_PINGS_A_PASS = 15
_OUTAGES_KEPT = 5  # of one daemon


class State(StrEnum):
    UP = auto()
    LATE = auto()
    UNREACHABLE = auto()
    NOT_REPORTING = auto()
    DOWN = auto()
    UNKNOWN = auto()  # it has no ad, and no outage is known


class Outage(NamedTuple):
    began: float
    ended: float  # the last pass that found it out
    is_open: bool  # no pass has found it working since
    # The second pass that got no answer. A question is sent some time after its pass begins, so
    # only an ad from after this time is sure to have been sent during the silence.
    confirmed: float
    was_down: bool  # its ads had stopped too, so a new one ends the outage
    job_starts: float  # of a startd. While this grows, it is silent to healer alone.


_OUTAGES = Remembered("outages", dict[str, list[Outage]])  # by type and name, oldest first
# By node: how many quarantines, fences and trials it has, and when it was last unsettled.
_CLOSURES = Remembered("closures", dict[str, tuple[int, float]])


def is_cut_off(snapshot: Snapshot) -> bool:
    """healer's own host reaches no other, so a lack of answers is no evidence."""
    return any(doubt.code == CUT_OFF for doubt in snapshot.doubts)


class Timeline:
    """Get it with `snapshot.once(Timeline)`. A host is judged by its master."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._before = _OUTAGES.recall(snapshot)
        self._ads: dict[str, Mapping[str, Ad]] = {  # by type, then by name
            "schedd": snapshot.schedd,
            "negotiator": {ad.label: ad for ad in snapshot.negotiators},
            "startd": snapshot.view(_newest_slots),
            "master": snapshot.master,
        }
        self._due = {  # an ad from before this time is late
            kind: snapshot.time - overdue_after(update_period(snapshot, Ad(), kind))
            for kind in self._ads
        }

    def state(self, party: Party) -> State:
        ad, kind = self.ad(party), _kind(party)
        was_out = self._open_before(party)
        if not ad:
            return State.DOWN if was_out else State.UNKNOWN
        answers, late = self.answers(party), self.is_late(party)
        if answers is None and was_out and ad.count("LastHeardFrom") <= was_out.ended:
            answers = False  # nothing has been heard since
        if answers is False:
            return State.DOWN if late else State.UNREACHABLE
        if answers and is_overdue(self._snapshot, ad, kind, NOT_REPORTING_UPDATES):
            return State.NOT_REPORTING
        return State.LATE if late else State.UP

    def is_out(self, party: Party) -> bool:
        return self.state(party) in (State.UNREACHABLE, State.DOWN)

    def is_late(self, party: Party) -> bool:
        return 0 < self.ad(party).count("LastHeardFrom") < self._due.get(_kind(party), 0)

    def answers(self, party: Party) -> bool | None:
        """Whether it has answered healer in this pass; None if it was not asked."""
        replies = self._replies.get(self.ad(party).address)
        return None if replies is None else not replies.issubset(NO_ANSWER)

    def refuses(self, party: Party) -> bool:
        """Its connections fail at once, as a dead daemon's do. A hung one's time out."""
        return self._replies.get(self.ad(party).address) == {Failure.UNREACHABLE}

    def deaf_since(self, party: Party) -> float | None:
        """Since when it has not answered, if it has sent an ad meanwhile and so is alive."""
        before = self._open_before(party)
        heard = self.ad(party).count("LastHeardFrom")
        alive = before and 0 < before.confirmed < heard - 1
        return before.began if before and alive and self.answers(party) is False else None

    def started(self, party: Party) -> float:
        """A daemon may send its first ad long after its start, but its master tells at once."""
        ad = self.ad(party)
        master = self._snapshot.master.get(ad.machine or party.machine, Ad())
        by_master = master.moment(f"{party.type.upper()}_StartTime")
        return max(ad.moment("DaemonStartTime") or 0, by_master or 0)

    def sound_since(self, *parties: Party) -> float:
        """When the last of them started, or was last out; 0 if neither is known."""
        ended = (outage.ended for party in parties for outage in self.outages(party)[-1:])
        return max((*map(self.started, parties), *ended), default=0)

    def is_settling(self, *parties: Party, retry: float = 0) -> bool:
        """One of them has just come back, and its peers have not had their next tries.

        `retry`: the seconds that those tries take, if they are not negotiation cycles.
        """
        retry = retry or LOST_MATCH_CYCLES * cycle_period(self._snapshot)
        allowed = CONTACT_TIMEOUT_SECONDS + retry
        is_recent = self._snapshot.time - self.sound_since(*parties) < allowed
        return is_recent and not any(map(self.is_out, parties))

    def is_just_back(self, party: Party, since: float) -> bool:
        """It has just come back, and a trouble that began at that time is older than its return."""
        is_older = since < self.sound_since(party) - 1
        return self._snapshot.live and is_older and self.is_settling(party)

    def unsettled_until(self, node: str) -> float:
        """0 if that is not known to have happened."""
        return self._closures.get(node, (0, 0))[1]

    def was_out(self, party: Party, time: float) -> bool:
        """It was out at that time, or a connection made while it was out could still fail."""
        settling = CONTACT_TIMEOUT_SECONDS
        return any(each.began <= time <= each.ended + settling for each in self.outages(party))

    def outages(self, party: Party) -> list[Outage]:
        """Oldest first, with the present one."""
        return self._outages.get(_key(party), [])

    def ad(self, party: Party) -> Ad:
        """Its newest ad in the collector, or an empty one."""
        return self._ads.get(_kind(party), {}).get(party.name) or Ad()

    @cached_property
    def late(self) -> list[Party]:
        """The daemons that have missed an update, the freshest first."""
        late = [
            Party(kind, name, ad)
            for kind, due in self._due.items()
            for name, ad in self._ads[kind].items()
            if 0 < ad.count("LastHeardFrom") < due
        ]
        return sorted(late, key=lambda party: -party.ad.count("LastHeardFrom"))

    @cached_property
    def out(self) -> list[Party]:
        return [self._party(key) for key, known in self._outages.items() if known[-1].is_open]

    @cached_property
    def out_on(self) -> dict[str, list[Party]]:
        """The same, by machine."""
        return grouped(self.out, lambda party: party.machine)

    @cached_property
    def slow(self) -> list[str]:
        """The machines on which some question of this pass has timed out."""
        silent = {at for at, replies in self._replies.items() if Failure.TIMEOUT in replies}
        return sorted({party.machine for party in self._at(silent)})

    def masters_without(self, kind: str, heard: Container[str] = ()) -> list[Ad]:
        """Those that run such a daemon, which has had the time to send an ad and has none.

        `heard`: the machines on which this very process is known to have sent one before.
        """
        snapshot, age = self._snapshot, self._snapshot.collector_age
        if not snapshot.is_whole or (age and age < update_period(snapshot, Ad(), kind)):
            return []
        start = f"{kind.upper()}_StartTime"
        present = {ad.machine for ad in self._ads[kind].values()}
        return [
            master
            for machine, master in snapshot.master.items()
            if machine not in present and start in master and master.number(start)
            if not master.foreign
            and (machine in heard or not self.is_settling(Party(kind, machine)))
        ]

    @property
    def has_new_outage(self) -> bool:
        """A daemon has just failed to answer, and a second question would show whether it lasts."""
        return any(
            known[-1].is_open and not known[-1].confirmed for known in self._outages.values()
        )

    def probes(self) -> Iterator[Probe]:
        """A daemon is asked at its first missed update, and again until it is known to be down."""
        was_out = (party for party in map(self._party, self._before) if party.ad)
        again = [p for p in was_out if (last := self._open_before(p)) and not _is_certain(last)]
        new = (party for party in in_turn(self._snapshot, self.late) if not self.is_out(party))
        for party in islice(filter(self._may_ask, chain(again, new)), _PINGS_A_PASS):
            yield from self.pings(party)

    def pings(self, party: Party) -> Iterator[Probe]:
        """To a daemon and its master, whose answer tells a dead daemon from a dead host."""
        ads = (self.ad(party), self.ad(Party("master", self.ad(party).machine)))
        return iter({Probe(Ask.PING, ad.address): None for ad in ads if ad.address})

    def memo(self) -> Memo:
        return _OUTAGES.keep(self._outages)

    def closures_memo(self) -> Memo:
        return _CLOSURES.keep(self._closures)

    @cached_property
    def _closures(self) -> dict[str, tuple[int, float]]:
        snapshot, before, found = self._snapshot, _CLOSURES.recall(self._snapshot), {}
        on_trial = Counter(f.trial.node for f in snapshot.fences if f.trial and f.trial.node)
        counts = snapshot.view(_closure_counts) + on_trial
        for node in sorted({*counts, *before}):
            count, until = before.get(node, (0, 0))
            if node in on_trial or (snapshot.memory and count != counts[node]):
                until = snapshot.time
            if counts[node] or until > snapshot.time - OUTAGE_KEPT_SECONDS:
                found[node] = counts[node], until
        return found

    def _may_ask(self, party: Party) -> bool:
        """Where the master is late too, it answers for its host. Schedds are asked in any case."""
        own = party.type == "startd" and not self.is_late(Party("master", party.machine))
        stays = not party.ad.foreign and not party.ad.flag("Offline")
        return stays and (own or party.type == "master")

    def _open_before(self, party: Party) -> Outage | None:
        """The outage that the last pass found it in, unless its ad shows that this has ended."""
        last, ad = next(reversed(self._before.get(_key(party), ())), None), self.ad(party)
        if not (last and last.is_open and ad.number("JobStarts") in (None, last.job_starts)):
            return None
        return None if last.was_down and ad.count("LastHeardFrom") > last.ended else last

    @cached_property
    def _outages(self) -> dict[str, list[Outage]]:
        now, found = self._snapshot.time, {}
        silent = {at for at, replies in self._replies.items() if replies.issubset(NO_ANSWER)}
        for key in dict.fromkeys((*self._before, *map(_key, self._at(silent)))):
            party, oldest = self._party(key), now - OUTAGE_KEPT_SECONDS
            known = [each._replace(is_open=False) for each in self._before.get(key, ())]
            before, down = self._open_before(party), self.state(party) is State.DOWN
            if self.is_out(party) and before:
                # Without an ad it cannot be asked, so the outage is forgotten in time.
                ended, confirmed = now if party.ad else before.ended, before.confirmed or now
                known[-1] = before._replace(ended=ended, confirmed=confirmed, was_down=down)
            elif self.is_out(party):
                began = party.ad.count("LastHeardFrom") if down else now
                known.append(Outage(began, now, True, 0, down, party.ad.count("JobStarts")))
            if kept := [each for each in known if each.ended > oldest]:
                found[key] = kept[-_OUTAGES_KEPT:]
        return found

    @cached_property
    def _replies(self) -> dict[str, set[Failure | None]]:
        """By address, how each question of this pass has ended. None is an answer."""
        snapshot, replies = self._snapshot, dict[str, set[Failure | None]]()
        unread = {each.source: each.reason for each in snapshot.unread}
        for name, ad in snapshot.schedd.items():
            if name in snapshot.queues or f"schedd:{name}" in unread:
                replies[ad.address] = {unread.get(f"schedd:{name}")}
        for probe, answer in snapshot.answers.items():
            replies.setdefault(probe.address, set()).add(answer.failure)
        for probe, answer in snapshot.answers.items():
            if probe.ask is Ask.PING and answer.failure is Failure.TIMEOUT:
                replies[probe.address] = {answer.failure}  # whatever it answered before
        replies.pop("", None)
        return replies

    def _at(self, silent: set[str]) -> Iterator[Party]:
        """The daemons at these addresses, unless their silence is healer's own fault."""
        for kind, ads in self._ads.items() if silent and not is_cut_off(self._snapshot) else ():
            yield from (Party(kind, name, ad) for name, ad in ads.items() if ad.address in silent)

    def _party(self, key: str) -> Party:
        kind, _, name = key.partition(" ")
        return Party(kind, name, self.ad(Party(kind, name)))


def _is_certain(outage: Outage) -> bool:
    return outage.was_down and bool(outage.confirmed)


def _kind(party: Party) -> str:
    return "master" if party.type == "host" else party.type


def _key(party: Party) -> str:
    return f"{_kind(party)} {party.name}"


def _closure_counts(slots: tuple[Ad, ...]) -> Counter[str]:
    closed = (ad for ad in slots if PUBLISHED in ad or "HealerQuarantine" in ad)
    whole = {ad.node: ad for ad in closed if not ad.flag("DynamicSlot")}.items()
    return Counter(
        {n: len(a.text(PUBLISHED).split()) + a.flag("HealerQuarantine") for n, a in whole}
    )


def _newest_slots(slots: tuple[Ad, ...]) -> dict[str, Ad]:
    """By node. A dynamic slot has none of its startd's counters, so it comes last."""
    newest: dict[str, Ad] = {}
    for ad in slots:
        known = newest.setdefault(node := ad.node, ad)
        if known is not ad and _rank(ad) > _rank(known):
            newest[node] = ad
    return newest


def _rank(slot: Ad) -> tuple[bool, float]:
    return not slot.flag("DynamicSlot"), slot.count("LastHeardFrom")
