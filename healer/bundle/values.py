"""Which values in ads, log lines and memos are names, HTCondor's own terms, or free text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from healer import catalogue
from healer.analysis import lost_hosts
from healer.bundle import vocabulary
from healer.bundle.standins import NUMBER, StandIns
from healer.catalogue.recognise import find
from healer.expressions import STRING
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent

# Attributes and knobs, by what their values are. A role that is not in capitals is a kind of name.
_TERM, _TEXT, _EXPRESSION = "TERM", "TEXT", "EXPRESSION"
_ATTRIBUTES = {
    "host": r"Machine|Name|ClientMachine|(Remote)?ScheddName|(Last)?RemoteHosts?|NegotiatorName"
    r"|CollectorHost|WorkingCM|GlobalJobId|FlockTo|SubmitterTag|HealerCanary|.*ScheddsOutOfTime\d|(.*\.)?HAD_LIST"
    r"|.*_HOST(S|NAME|_STRING)?|(.*[._])?(ALLOW|DENY)_.*|GLIDEIN_(Site|\w*Name)|AnnexName",
    "user": r"(Remote)?(User|Owner|Group)|AccountingGroup|AcctGroup(User)?|.*Submitters[A-Z]\w*\d",
    "project": r"ProjectName",
    "limit": r"ConcurrencyLimits",
    # What a person wrote may name anybody, by any word.
    "word": r"DrainReason|HealerQuarantineReason|HealerFences|HealerCheck\w*|HealerSpool",
    _TERM: r"State|Activity|SlotType|CondorVersion|JobId|Managed|SurplusPolicy|DAEMON_LIST",
    _TEXT: r".*Reason|.*Address|.*Addr|.*ClaimId",
}
_FIELDS = {
    "host": r"peer|collector|schedd|startd|address",
    "user": r"user|group|victim",
    _TERM: r"old|new|job|pid|status|signal|delay|command|level|what|whose|how|hung|offline|name",
}
_STATES = re.compile(r'"(Claimed|Unclaimed|Matched|Owner|Preempting|Drained|Busy|Idle|Retiring)"')
_OURS = "healer: "  # begins the reason of a drain that healer made


def _role(key: str, roles: dict[str, str]) -> str | None:
    return next((role for role, keys in roles.items() if re.fullmatch(keys, key, re.I)), None)


@cache
def _attribute_role(key: str) -> str:
    """An attribute of the site's own, which a policy or a setting names, may hold anything."""
    return _role(key, _ATTRIBUTES) or (
        _EXPRESSION if key in vocabulary.lookups() or key.isupper() else "word"
    )


@cache
def _own_words(expression: str) -> frozenset[str]:
    """Those that a message's pattern spells out."""
    return frozenset(vocabulary.words(re.sub(r"\?P<\w+>", "", expression)))


class Values:
    """Copies with stand-ins. With `names_only` it learns the names, and the copies are junk."""

    def __init__(self, stand_ins: StandIns, names_only: bool = False) -> None:
        self._stand_ins = stand_ins
        self._names_only = names_only
        self._done: dict[tuple[str, str], str] = {}

    def string(self, text: str, role: str = _TEXT) -> str:
        if (text, role) not in self._done:
            skip = self._names_only and (role.isupper() or role == "word")
            self._done[text, role] = "" if skip else self._string(text, role)
        return self._done[text, role]

    def became(self, text: str) -> str:
        """What this text was replaced by, or the text itself if it was no name or address."""
        found = (self._done.get((text, role)) for role in ("host", "slot", "user", _TEXT))
        return next(filter(None, found), text)

    def _string(self, text: str, role: str) -> str:
        if role == _TEXT:
            return self._stand_ins.text(text)
        if role == _TERM:
            return self._stand_ins.term(text)
        if role == _EXPRESSION:
            return text if NUMBER.fullmatch(text) else "".join(self._expression(text))
        if role == "slot":
            return self._stand_ins.slot(text)
        if role == "word" and text.startswith(_OURS):
            return _OURS + self._stand_ins.name(text.removeprefix(_OURS), role)
        return self._stand_ins.name(text, role)

    def _expression(self, text: str) -> Iterator[str]:
        """Its strings are what it compares names with. A long one may have been cut off."""
        for part in re.split(f'({STRING}|".*)', text):
            if not part.startswith('"'):
                yield self._stand_ins.text(part, vocabulary.OF_EXPRESSIONS)
            elif _STATES.fullmatch(part):
                yield self._stand_ins.text(part)
            else:
                yield self._stand_ins.name(part, "word")

    def ad(self, ad: Ad, named: str = "host") -> Ad:
        """`named` is what the ad's Name is the name of."""
        return Ad(
            (key, self._value(value, named if key == "Name" else _attribute_role(key)))
            for key, value in ad.items()
        )

    def _value(self, value: Any, role: str) -> Any:
        if isinstance(value, str):
            return self.string(value, role)
        if isinstance(value, list):
            return [self._value(item, role) for item in value]
        # A name that is all digits may have been written without quotes.
        return 0 if role in ("user", "project") and type(value) in (int, float) else value

    def event(self, event: LogEvent) -> LogEvent:
        fields = {key: self._field(event, key, value) for key, value in event.fields.items()}
        folder, slash, file = event.log.rpartition("/")
        folder = self.string(folder, _TEXT if folder.startswith("/") else "host")
        log = folder + slash + ".".join(map(self.string, file.split(".")))
        text = "" if self._names_only else "".join(self._line(event))
        host = self.string(event.host, "host")
        entries = tuple(name for name in event.entries if name in catalogue.load())
        if event.event is Event.KNOWN and not entries:  # a site's entry stays at the site
            event = replace(event, event=Event.UNKNOWN)
        return replace(event, host=host, log=log, text=text, fields=fields, entries=entries)

    def _field(self, event: LogEvent, key: str, value: str) -> str:
        if key == "slot" or (key == "name" and event.event is Event.AD_EXPIRED):
            return self.string(value, "slot" if key == "slot" else "host")
        if (key, value) == ("victim", "none"):
            return self.string(value, _TERM)
        return self.string(value, _role(key, _FIELDS) or _TEXT)

    def _line(self, event: LogEvent) -> Iterator[str]:
        """The message's own words stay, and each field in it is replaced as that field is."""
        text, done = event.text, 0
        shipped = catalogue.load()  # the words of a site's own entry may name the site
        entries = [shipped[name] for name in event.entries if name in shipped]
        for entry in sorted(entries, key=lambda entry: entry.event is None):
            if (known := find(entry, text)) and (found := known.match):
                wording = _own_words(found.re.pattern)
                fields = sorted(found.groupdict(), key=lambda k: (found.start(k), -found.end(k)))
                for key in (key for key in fields if found[key]):
                    if found.start(key) >= done:  # one field may lie inside another
                        yield self._stand_ins.text(text[done : found.start(key)], wording)
                        yield self._field(event, key, found[key])
                        done = found.end(key)
                yield self._stand_ins.text(text[done:], wording)
                return
        yield self.string(text)

    def memo(self, data: Any, field: str = "") -> Any:
        """Memos are records with fixed fields, and tables keyed by names."""
        if field == "roster":
            return lost_hosts.pack([self.string(host, "host") for host in lost_hosts.unpack(data)])
        if isinstance(data, list | tuple):
            return [self.memo(item, field) for item in data]
        if isinstance(data, dict):
            if field not in ("lost", "overdue") and self._is_record(data):
                return {key: self.memo(item, key) for key, item in data.items()}
            return {self._memo_key(key): self.memo(item) for key, item in data.items()}
        if not isinstance(data, str):
            return data
        code = field != "whole" and (data in vocabulary.lookups() or NUMBER.fullmatch(data))
        return self.string(data, _TERM if code else "host")

    def _is_record(self, data: dict[str, Any]) -> bool:
        return vocabulary.lookups().issuperset(data) and not self._stand_ins.names.issuperset(data)

    def _memo_key(self, key: str) -> str:
        """A name, which may follow a word for its kind, or be followed by a job's id."""
        if job := re.fullmatch(r"(.*)( \d+\.\d+)", key):
            return self.string(job[1], "host") + job[2]
        kind, _, name = key.partition(" ")
        if name and not name.startswith("at "):
            return f"{self.string(kind, _TERM)} {self.string(name, 'host')}"
        return self.string(key, "host")
