"""A snapshot built anew, part by part, with nothing in it that names the site."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from healer import detect
from healer.bundle.standins import StandIns
from healer.bundle.values import Values
from healer.detect import foreign
from healer.expressions import STRING
from healer.model.ad import Ad
from healer.model.findings import Note, Party, Unread
from healer.model.outcomes import Outcome
from healer.model.probes import Answer, Ask, Probe
from healer.model.snapshot import Shape, Snapshot

_OUTCOMES = 20_000  # the latest
_DAEMONS = ("masters", "schedds", "negotiators", "collectors", "slots")


def anonymous(snapshot: Snapshot) -> Snapshot:
    stand_ins = StandIns()
    # A name that is also a word must be known as a name before it is met in a sentence.
    _Copier(Values(stand_ins, names_only=True)).snapshot(snapshot)
    met = -1
    while met < (met := len(stand_ins.names)):  # sentences bring names too: mark@example.org
        values = Values(stand_ins)
        copier = _Copier(values)
        copy = copier.snapshot(snapshot)
    # Questions quote names in sorted order, so they are asked again of the copy.
    answers = {
        _gist(replace(probe, address=values.string(probe.address)), values): answer
        for probe, answer in snapshot.answers.items()
    }
    for questions in (detect.probes, detect.follow_ups):
        asked = ((probe, answers.get(_gist(probe))) for probe in questions(copy))
        copied = {probe: copier.answer(got) for probe, got in asked if got}
        copy = replace(copy, answers={**copy.answers, **copied})
    return copy


def _gist(probe: Probe, values: Values | None = None) -> Hashable:
    parts = re.findall(rf"{STRING}|\w+", probe.constraint)
    if values:
        parts = [f'"{values.became(part[1:-1])}"' if part[0] == '"' else part for part in parts]
    return replace(probe, constraint=" ".join(sorted(parts)))


class _Copier:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._name = partial(values.string, role="host")
        self._text = values.string
        self._ad = values.ad

    def snapshot(self, real: Snapshot) -> Snapshot:
        """Field by field, so that one added to Snapshot stays out until it is added here."""
        name = self._name
        host = name(real.host)
        daemons: dict[str, Any] = {kind: self._ads(getattr(real, kind)) for kind in _DAEMONS}
        for answer in real.answers.values():
            self.answer(answer)
        # The ads bear the marks that this memo gave them.
        memos = {key: memo for key, memo in real.memory.items() if key != foreign.MASTERS}
        return Snapshot(
            time=real.time,
            pool=name(real.pool),
            host=host,
            **daemons,
            submitters=self._ads(real.submitters, "user"),
            accounting=self._ads(real.accounting, "user"),
            queues={name(schedd): queue for schedd, queue in real.queues.items()},
            outcomes=tuple(map(self._outcome, real.outcomes[-_OUTCOMES:])),
            with_epochs=frozenset(map(name, real.with_epochs)),
            holds=self._ads(real.holds),
            shapes=tuple(map(self._shape, real.shapes)),
            selected={key: frozenset(map(name, slots)) for key, slots in real.selected.items()},
            conditions={k: replace(each, where="") for k, each in real.conditions.items()},
            events=tuple(map(self._values.event, real.events)),
            catalogue=real.catalogue,
            logs=real.logs,
            knobs=self._ad(real.knobs),
            memory={key: self._values.memo(memo) for key, memo in memos.items()},
            unread=tuple(map(self._unread, real.unread)),
            notes=tuple(map(self._note, real.notes)),
            doubts=tuple(map(self._note, real.doubts)),
        )

    def answer(self, answer: Answer) -> Answer:
        return Answer(self._ads(answer.ads), answer.failure, self._text(answer.text))

    def _ads(self, ads: Iterable[Ad], named: str = "host") -> tuple[Ad, ...]:
        return tuple(self._ad(ad, named) for ad in ads)

    def _outcome(self, real: Outcome) -> Outcome:
        return real._replace(
            schedd=self._name(real.schedd),
            node=self._name(real.node),
            user=self._values.string(real.user, "user"),
            reason=self._text(real.reason),
            tests=self._name(real.tests),
            site=self._name(real.site),
        )

    def _shape(self, shape: Shape) -> Shape:
        schedd, job = self._name(shape.schedd), self._ad(shape.job)
        unknown, route = self._text(shape.unknown), self._text(shape.route)
        return replace(shape, schedd=schedd, job=job, unknown=unknown, route=route)

    def _unread(self, unread: Unread) -> Unread:
        kind, colon, rest = unread.source.partition(":")
        name, _, ask = rest.rpartition(":")
        if kind.startswith("<"):
            source = self._text(unread.source)
        elif kind in ("log", "detector"):
            which, colon, machine = rest.partition(":")
            source = f"{kind}:{which}{colon}{self._name(machine)}"
        elif name and ask in tuple(Ask):
            source = f"{kind}:{self._name(name)}:{ask}"
        else:
            source = kind + colon + self._name(rest)
        return Unread(source, unread.reason, self._text(unread.text))

    def _note(self, note: Note) -> Note:
        subject = Party(note.subject.type, self._name(note.subject.name))
        return Note(note.code, subject, self._text(note.text))
