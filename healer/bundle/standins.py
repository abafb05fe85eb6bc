"""Consistent stand-ins for names, and for every word that is not known to be safe.

A name can look like anything: 20231234567, `mark`, `idle`, `vm2`. So its place decides, not its
looks. Where a name is due, everything is replaced; where HTCondor writes a word of its own, none
is; and in free text a name that has been met is replaced, unless it is part of a known phrase.

Names are replaced label by label, so that a short name stays the first part of its full one, and a
group stays the prefix of its users.
"""

import re
from collections import Counter
from collections.abc import Set
from typing import NamedTuple

from healer.bundle import vocabulary
from healer.bundle.addresses import Addresses
from healer.model.secrets import redact

_V4 = r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)"
# In an address's `addrs=`, IPv6 is written with dashes.
_V6 = r"(?<=\[)[0-9a-f]*-[0-9a-f-]+(?=\])|(?<![\w:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}(?![\w.])"
_NAME = re.compile(r"\w[\w-]*(?:\.\w[\w-]*)*")
# HTCondor's own identities, which are so only as a whole.
_OWN = (
    r"unauthenticated(?:@unmapped| user)|(?:execute|submit|negotiator)-side@matchsession"
    r"|condor@(?:family|parent|child)|(?<=<)none(?=>)|localhost(?:\.localdomain)?|(?<=@)unmapped"
)
_PIECE = re.compile(
    rf"(?P<own>(?:{_OWN})(?![\w.-])|%[0-9a-f]{{2}})|(?P<ip>{_V4}|{_V6})|{_NAME.pattern}",
    re.IGNORECASE,
)
_ACCOUNT = re.compile(r"condor|condor_pool|DedicatedScheduler|NEGOTIATOR")  # before an @
_SLOT = re.compile(r"(?:slot|vm|data|backfill|glidein_)\d+(?:_\d+)?")
NUMBER = re.compile(r"\d{1,12}(?:\.\d{1,9}){0,2}s?|\d{4}-\d\d-\d\d(?:T\d\d)?|\d\dZ")
_LONG_NUMBER = re.compile(r"\d{6,}")  # in free text, as likely an account as an amount
_HTCONDORS = re.compile(
    r"slot\d+(?:_\d+)?|(?i:x86_64|ipv[46])"
    r"|(?:master|startd?|starter|schedd|shadow|negotiator|collector|had|\d+)_\d+_[0-9a-f]{4}(?:_\d+)?"
)
_NOT_A_HOST = re.compile(r"(?i:my|target|negotiator)\.\w+|\w+\.(?:cpp|old|std|pvm)|\w+Log\.\w+")
# What stands just before a word, and shows what it is.
_PORT = re.compile(r"[\d\]][:-]$|#$")  # or a part of a claim's or a job's id
_OPTION = re.compile(r"\?[^\s>]*$")  # of a daemon's address
_PATH = re.compile(r"(?:^|[^\w/])[/~][\w./-]*$")
_CUE = re.compile(r"(?i)\b(?:user|owner|group|project|account|submitter|host|node)[ =:'\"]+$")
_CONTEXT = 300  # characters


class _Place(NamedTuple):
    """A word, and the text on either side of it."""

    before: str
    word: str
    after: str

    @property
    def in_phrase(self) -> bool:
        earlier = re.search(r"([a-z]*) $|$", self.before[-30:].lower())
        later = re.match(r" ([a-z]*)|", self.after.lower())
        assert earlier and later  # both patterns match any text
        word = self.word.lower()
        return not vocabulary.phrases().isdisjoint({(earlier[1], word), (word, later[1])})


class StandIns:
    def __init__(self) -> None:
        self.names: set[str] = set()  # the labels that have been met as names, in lower case
        self._users: set[str] = set()  # whole, with their domains
        self._capitals: set[str] = set()  # the names that were in capitals, as a level or a knob is
        self._labels: dict[str, str] = {}
        self._issued: Counter[str] = Counter()
        self._addresses = Addresses()

    def name(self, text: str, role: str = "host") -> str:
        """Text that holds nothing but names, whatever they look like. Do these first.

        `role` begins their stand-ins. Those of the role "word" are not looked for in other texts.
        """
        if role == "user":
            self._users.add(text)
        return self._replaced(text, role, frozenset())

    def text(self, text: str, wording: Set[str] = frozenset()) -> str:
        """Free text. `wording` is the words that its author wrote, even if they are names too."""
        return self._replaced(text, "", wording)

    def term(self, text: str) -> str:
        """Text in which HTCondor writes no name: a state, a version, a command, a job's id."""
        return _NAME.sub(lambda w: w[0] if _is_safe(w[0]) else self._label(w[0], "word"), text)

    def slot(self, text: str) -> str:
        """A slot's name. A log may give it without its host, or give the host alone."""
        return text if _SLOT.fullmatch(text) and not self._is_host(text) else self.name(text)

    def _is_host(self, label: str) -> bool:
        return self._labels.get(label.lower(), "").startswith("host")

    def _replaced(self, text: str, role: str, wording: Set[str]) -> str:
        def stand_in(piece: re.Match[str]) -> str:
            start, end = piece.span()
            if piece["own"]:
                return piece[0]
            if piece["ip"]:
                return self._addresses.stand_in(piece[0]) or self.term(piece[0])
            place = _Place(
                text[max(0, start - _CONTEXT) : start], piece[0], text[end : end + _CONTEXT]
            )
            return self._by_punctuation(place, role) or (
                self._in_name(place, role) if role else self._in_text(place, wording)
            )

        text = redact(text)
        return _PIECE.sub(stand_in, text)

    def _by_punctuation(self, place: _Place, role: str) -> str | None:
        """The stand-in of a part of user@domain, slot@host or <address?option=value>."""
        before, word, after = place
        if after.startswith("@"):
            domain = _NAME.match(after, 1)
            is_user = f"{word}@{domain[0] if domain else ''}" in self._users
            keep = _ACCOUNT.fullmatch(word) or (_SLOT.fullmatch(word) and not is_user)
            return word if keep else self._dotted(word, "user")
        if before.endswith("@"):
            return self._dotted(word, "domain" if role == "user" else "host")
        if before.endswith(("alias=", "PrivNet=")) or (before.endswith("<") and after[:1] in ":>"):
            return self._dotted(word, "host")
        if NUMBER.fullmatch(word) and _PORT.search(before[-2:]):
            return word
        if _OPTION.search(before):
            return self._dotted(word, "host") if "." in word else self.term(word)
        return None

    def _in_name(self, place: _Place, role: str) -> str:
        before, word, after = place
        port = before.endswith(":") and NUMBER.fullmatch(word)  # or a concurrency limit's weight
        between = word == "at" and before.endswith(" ") and after.startswith(" ")  # `Ad.label`
        return word if port or between or word == "NEGOTIATOR" else self._dotted(word, role)

    def _in_text(self, place: _Place, wording: Set[str]) -> str:
        word = place.word
        if "." not in word:
            return self._label(word, "word") if self._may_be_name(place, wording) else word
        if NUMBER.fullmatch(word) and word.lower() not in self.names:
            return word
        if not _NOT_A_HOST.fullmatch(word):
            return self._dotted(word, "host")
        return ".".join(self._in_text(_Place("", part, ""), wording) for part in word.split("."))

    def _may_be_name(self, place: _Place, wording: Set[str]) -> bool:
        word, lower = place.word, place.word.lower()
        if not _is_safe(word) or _LONG_NUMBER.fullmatch(word):
            return True
        if _PATH.search(place.before):
            own = lower in vocabulary.FOLDERS or lower.startswith("condor_") or word.endswith("Log")
            return lower in self.names or not own
        if lower in wording or (word.isupper() and lower not in self._capitals):
            return False
        return (
            lower in self.names or bool(_CUE.search(place.before[-20:]))
        ) and not place.in_phrase

    def _dotted(self, name: str, role: str) -> str:
        labels = name.split(".")
        roles = [role] + ["domain" if role == "host" else role] * (len(labels) - 1)
        for label, its_role in zip(labels, roles, strict=True):
            if its_role not in ("domain", "word"):
                self.names.add(label.lower())
                if label.isupper():
                    self._capitals.add(label.lower())
        return ".".join(map(self._label, labels, roles))

    def _label(self, label: str, role: str) -> str:
        if label.lower() not in self._labels and (dashed := self._addresses.as_label(label)):
            self._labels[label.lower()] = dashed
        if label.lower() not in self._labels:
            self._issued[role] += 1
            # The dash keeps a stand-in from being some real "host1" or "user2".
            self._labels[label.lower()] = f"{role}-x{self._issued[role]}"
        return self._labels[label.lower()]


def _is_safe(word: str) -> bool:
    """Whether HTCondor or healer could have written it."""
    lower, known = word.lower(), vocabulary.known()
    command = word.isupper() and "_" in word and known.issuperset(lower.split("_"))
    return lower in known or command or bool(NUMBER.fullmatch(word) or _HTCONDORS.fullmatch(word))
