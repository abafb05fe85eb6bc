"""One party's failing jobs are one trouble, and a person is told of it once.

A bad node opens several incidents: its finding changes kind as the evidence grows and ages, and
the jobs that it has put on hold are a finding of their own. The first of them is told. A later one
is told only if it is worse, or if it lasts. The end is told when the last of them has ended.
A fix is told at once, and so is whatever outlasts it.
"""

from dataclasses import dataclass, field, replace

from healer.decide.incidents import trouble
from healer.model.findings import Finding
from healer.model.history import History, Incident
from healer.model.report import Notice
from healer.model.words import HOUR
from healer.store import codec
from healer.store.state import Store

_NAME = "told"
REMINDER = 4 * HOUR  # an incident that was left untold is told after all, if it lasts this long


@dataclass
class _Trouble:
    told: list[str] = field(default_factory=list)  # open incidents of which a person has heard
    kept: dict[str, Notice] = field(default_factory=dict)  # not sent, by open incident
    ends: list[Notice] = field(default_factory=list)  # wait until the whole trouble is over
    weights: dict[str, int] = field(default_factory=dict)  # the most that was told, by event

    @property
    def incidents(self) -> set[str]:
        return {*self.told, *self.kept}


class Told:
    """Queues the notices that are news. Use it, and `save` it, inside one transaction."""

    def __init__(self, store: Store, history: History) -> None:
        self._store, self._stored = store, store.value(_NAME) or {}
        still_open = {incident.id for incident in history.incidents.values()}
        troubles = codec.typed(self._stored, dict[str, _Trouble])
        self._troubles = {key: own for key, own in troubles.items() if own.incidents & still_open}

    def going_on(self, notice: Notice, *, always: bool = False) -> None:
        own = self._of(notice.finding)
        event = "opened" if notice.event == "worsened" else notice.event
        before = own.weights.get(event, -1)
        own.weights[event] = max(before, _weight(notice))
        if always or _weight(notice) > before:
            self._tell(notice, own)
        else:
            own.kept[notice.incident] = notice

    def is_overdue(self, incident: Incident, now: float) -> bool:
        kept = self._of(incident.finding).kept.get(incident.id)
        return kept is not None and now >= kept.time + REMINDER

    def remind(self, notice: Notice) -> None:
        """With the event that was kept back, and today's words."""
        own = self._of(notice.finding)
        event = "escalated" if own.kept[notice.incident].event == "escalated" else notice.event
        self.going_on(replace(notice, event=event), always=True)

    def ended(self, notice: Notice, *, quiet: bool) -> None:
        own, name = self._of(notice.finding), notice.incident
        if not quiet and (name in own.told or name not in own.kept):
            own.ends.append(notice)
        own.kept.pop(name, None)
        own.told = [other for other in own.told if other != name]
        is_fixed = any(end.event == "healed" for end in own.ends)
        if own.incidents and not is_fixed:
            return
        own.kept = {other: replace(kept, time=0) for other, kept in own.kept.items()}  # overdue
        for end in own.ends:
            is_over = end.event == "superseded" and notice.event != "superseded"
            is_over &= not own.incidents
            event = "cleared" if is_over else end.event  # what took its place has ended too
            self._store.add_notice(replace(end, event=event, time=notice.time))
        own.ends, own.weights = [], {}

    def save(self) -> None:
        lasting = {key: codec.plain(own) for key, own in self._troubles.items() if own.incidents}
        if lasting != self._stored:
            self._store.set_value(_NAME, lasting)

    def _tell(self, notice: Notice, own: _Trouble) -> None:
        self._store.add_notice(notice)
        own.kept.pop(notice.incident, None)
        own.told = list(dict.fromkeys((*own.told, notice.incident)))

    def _of(self, finding: Finding) -> _Trouble:
        key = trouble(finding.kind, finding.subject.type, finding.subject.name)
        return self._troubles.setdefault(key, _Trouble())


def _weight(notice: Notice) -> int:
    """Of two that are equally severe, the proven one is worse."""
    return 2 * notice.severity.rank + (not notice.finding.lead)
