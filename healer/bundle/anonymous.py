"""A snapshot built anew, part by part, with nothing in it that names the site."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

from healer import detect
from healer.bundle.standins import StandIns
from healer.detect.clues import lost_hosts
from healer.expressions import STRING
from healer.model.ad import Ad
from healer.model.events import LogEvent
from healer.model.findings import Note, Party, Unread
from healer.model.probes import Answer, Ask, Probe
from healer.model.snapshot import Snapshot

# Attributes, knobs and the fields of events whose values are names.
_ROLES = {
    **dict.fromkeys(("Machine", "Name", "ClientMachine", "RemoteScheddName", "ScheddName"), "host"),
    **dict.fromkeys(("RemoteHost", "LastRemoteHost", "RemoteHosts", "NegotiatorName"), "host"),
    **dict.fromkeys(("CollectorHost", "COLLECTOR_HOST_STRING", "COLLECTOR_HOST"), "host"),
    **dict.fromkeys(("FULL_HOSTNAME", "HAD_LIST", "WorkingCM", "GLIDEIN_Site"), "host"),
    **dict.fromkeys(("slot", "peer"), "host"),
    **dict.fromkeys(("User", "RemoteUser", "AccountingGroup", "user", "group"), "user"),
}
_DAEMONS = ("masters", "schedds", "negotiators", "collectors", "slots")


def anonymous(snapshot: Snapshot) -> Snapshot:
    stand_ins = StandIns()
    # A name that is also a word must be known as a name before it is met in a sentence.
    _Copier(stand_ins, names_only=True).snapshot(snapshot)
    copier = _Copier(stand_ins)
    copy = copier.snapshot(snapshot)
    # Questions quote names in sorted order, so they are asked again of the copy.
    answers = {
        _gist(replace(probe, address=stand_ins.text(probe.address)), stand_ins): answer
        for probe, answer in snapshot.answers.items()
    }
    asked = ((probe, answers.get(_gist(probe))) for probe in detect.probes(copy))
    return replace(copy, answers={probe: copier.answer(got) for probe, got in asked if got})


def _gist(probe: Probe, stand_ins: StandIns | None = None) -> Hashable:
    parts = re.findall(rf"{STRING}|\w+", probe.constraint)
    if stand_ins:
        parts = [stand_ins.text(part) if part[0] == '"' else part for part in parts]
    return replace(probe, constraint=" ".join(sorted(parts)))


class _Copier:
    def __init__(self, stand_ins: StandIns, names_only: bool = False) -> None:
        self._name = stand_ins.name
        self._text = (lambda text: "") if names_only else stand_ins.text

    def snapshot(self, real: Snapshot) -> Snapshot:
        """Field by field, so that one added to Snapshot stays out until it is added here."""
        name, text = self._name, self._text
        host = name(real.host)
        daemons: dict[str, Any] = {kind: self._ads(getattr(real, kind)) for kind in _DAEMONS}
        for answer in real.answers.values():
            self.answer(answer)
        return Snapshot(
            time=real.time,
            pool=name(real.pool),
            host=host,
            **daemons,
            submitters=self._ads(real.submitters, "user"),
            accounting=self._ads(real.accounting, "user"),
            queues={name(schedd): queue for schedd, queue in real.queues.items()},
            shapes=tuple(
                replace(s, schedd=name(s.schedd), job=self._ad(s.job), unknown=text(s.unknown))
                for s in real.shapes
            ),
            selected={key: frozenset(map(name, slots)) for key, slots in real.selected.items()},
            events=tuple(map(self._event, real.events)),
            catalogue=real.catalogue,
            logs=real.logs,
            knobs=self._ad(real.knobs),
            memory={key: self._value(memo) for key, memo in real.memory.items()},
            unread=tuple(map(self._unread, real.unread)),
            notes=tuple(map(self._note, real.notes)),
            doubts=tuple(map(self._note, real.doubts)),
        )

    def answer(self, answer: Answer) -> Answer:
        return Answer(self._ads(answer.ads), answer.failure, self._text(answer.text))

    def _ads(self, ads: Iterable[Ad], named: str = "host") -> tuple[Ad, ...]:
        return tuple(self._ad(ad, named) for ad in ads)

    def _ad(self, ad: Ad, named: str = "host") -> Ad:
        roles = _ROLES if named == "host" else _ROLES | {"Name": named}
        return Ad((key, self._value(value, roles.get(key, ""))) for key, value in ad.items())

    def _value(self, value: Any, role: str = "") -> Any:
        if isinstance(value, str):
            return self._name(value, role) if role else self._text(value)
        if isinstance(value, list | tuple):
            return [self._value(item, role) for item in value]
        if isinstance(value, dict):
            return {
                self._text(key): self._roster(item) if key == "roster" else self._value(item)
                for key, item in value.items()
            }
        return value

    def _roster(self, packed: str) -> str:
        return lost_hosts.pack([self._name(host) for host in lost_hosts.unpack(packed)])

    def _event(self, event: LogEvent) -> LogEvent:
        fields = {k: self._value(v, _ROLES.get(k, "")) for k, v in event.fields.items()}
        folder, slash, file = event.log.rpartition("/")
        log = self._name(folder) + slash + ".".join(map(self._text, file.split(".")))
        host, text = self._name(event.host), self._text(event.text)
        return replace(event, host=host, log=log, text=text, fields=fields)

    def _unread(self, unread: Unread) -> Unread:
        kind, colon, rest = unread.source.partition(":")
        name, _, ask = rest.rpartition(":")
        if kind == "log" or kind.startswith("<"):
            source = self._text(unread.source)
        elif name and ask in tuple(Ask):
            source = f"{kind}:{self._name(name)}:{ask}"
        else:
            source = kind + colon + self._name(rest)
        return Unread(source, unread.reason, self._text(unread.text))

    def _note(self, note: Note) -> Note:
        subject = Party(note.subject.type, self._name(note.subject.name))
        return Note(note.code, subject, self._text(note.text))
