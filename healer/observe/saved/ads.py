"""ClassAds as `-long` and `-json` print them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

import classad2

from healer import expressions
from healer.errors import BadInput
from healer.matching import job_ads
from healer.matching.ads import TOO_LARGE, is_literal
from healer.matching.demand import LONGEST_ATTRIBUTE
from healer.matching.slot import reduce_slot
from healer.model import attributes
from healer.model.ad import Ad

DEEPEST_NESTING = 200
ASSIGNMENT = re.compile(r"\s*([A-Za-z_]\w*) =(?: +(.*[^;\s])|\s*$)")
_JSON_NEXT = re.compile(r"\s*,?\s*(\{)")
_JSON_START = re.compile(r'^[ \t\[,]*(\{)\s*"\w+"\s*:', re.MULTILINE)

_KINDS = {
    **{kind.my_type.lower(): (kind.field, kind.names) for kind in attributes.KINDS.values()},
    "slot": ("slots", attributes.SLOT),
    "job": ("jobs", attributes.JOB),
}
# A projection, such as that of -attributes, leaves MyType out.
_TELLTALES = (
    ("machine", {"state", "activity"}),
    ("job", {"clusterid", "jobstatus"}),
    ("scheduler", {"name", "totalidlejobs"}),
    ("negotiator", {"lastnegotiationcycletime0"}),
)
_OLDER_NAMES = {
    "myaddress": ("startdipaddr", "scheddipaddr", "masteripaddr"),
    "mycurrenttime": ("lastheardfrom",),
    "name": ("machine",),
    "user": ("owner",),
}
_STRING = re.compile(expressions.STRING)


class Printed:
    """An ad's expressions, as text, by the attribute's name in lower case."""

    def __init__(self, place: str, texts: Mapping[str, str]) -> None:
        self.place, self.texts = place, dict(texts)

    @property
    def type(self) -> str:
        told = (kind for kind, names in _TELLTALES if names <= self.texts.keys())
        return self.texts.get("mytype", "").strip('"').lower() or next(told, "")

    @property
    def field(self) -> str:
        """The Snapshot's field for it; empty if it is of no kind that healer reads, or nameless."""
        named = not self.texts.keys().isdisjoint(("name", "machine", "clusterid"))
        return _KINDS[self.type][0] if named and self.type in _KINDS else ""

    def reduced(self) -> Ad:
        """The attributes that healer reads. This evaluates them, so call it in a worker."""
        field, names = _KINDS[self.type]
        for name, older in _OLDER_NAMES.items():
            if text := next((self.texts[old] for old in older if old in self.texts), None):
                self.texts.setdefault(name, text)
        classad = self.classad((*names, "IsOwner", "Requirements") if field == "slots" else names)
        if field == "jobs":
            return job_ads.evaluated(classad, names, job_ads.Source.ELSEWHERE)
        return (reduce_slot if field == "slots" else expressions.reduce)(classad, names)

    def check_nesting(self) -> None:
        """Raises BadInput past the limit, for an ad that will not be evaluated."""
        for name, text in self.texts.items() if self.type in _KINDS else ():
            if _is_too_deep(text):
                raise _too_deep(f"{self.place}: {name}")

    def literal(self) -> Ad:
        """Those of them that need no evaluation."""
        wanted = (*map(str.lower, _KINDS[self.type][1]), *chain(*_OLDER_NAMES.values()))
        texts = {name: text for name in wanted if is_literal(text := self.texts.get(name, ""))}
        return Printed(self.place, texts | {"mytype": f'"{self.type}"'}).reduced()

    def classad(self, names: tuple[str, ...] | None = None) -> Any:
        """These attributes and those that they refer to; by default, all."""
        classad, seen, is_job = classad2.ClassAd(), set(), self.type == "job"
        wanted = list(self.texts if names is None else map(str.lower, names))
        while wanted:
            name = wanted.pop()
            if name in seen or not (text := self.texts.get(name)):
                continue
            seen.add(name)
            if text.isdecimal() and len(text) < 19:
                classad[name] = int(text)
                continue
            if is_job and (len(text) > LONGEST_ATTRIBUTE or _is_too_deep(text)):
                text = TOO_LARGE  # a schedd takes such a job, so it must not cost the whole file
            elif _is_too_deep(text):
                raise _too_deep(f"{self.place}: {name}")
            try:
                classad[name] = classad2.ExprTree(text)
            except (classad2.ClassAdException, ValueError):
                continue
            if text[0] != '"':
                wanted += re.findall(r"[a-z_]\w*", text.lower())
        return classad


def _is_too_deep(text: str) -> bool:
    if len(text) <= DEEPEST_NESTING:
        return False
    brackets = re.findall(r"[][(){}]", _STRING.sub("", text))
    depths = accumulate(1 if bracket in "[({" else -1 for bracket in brackets)
    return any(depth > DEEPEST_NESTING for depth in depths)


def unfinished(text: str) -> bool:
    """An expression that a mail program has broken off."""
    bare = _STRING.sub("0", text) or "="
    unclosed = sum(map(bare.count, "([{")) > sum(map(bare.count, ")]}"))
    return unclosed or '"' in bare or bare.rstrip().endswith(tuple("&|=<>+-*/?:,"))


def from_json(text: str, log: str, numbers: Sequence[int]) -> Iterator[tuple[range, Printed]]:
    """The objects in a text whose lines have these numbers, each with the indexes of its lines."""
    decoder, position, line, counted = json.JSONDecoder(strict=False), 0, 0, 0
    start = _JSON_START.search(text)
    while start:
        line += text.count("\n", counted, start.start(1))
        counted = start.start(1)
        place = f"{log}:{numbers[line]}"
        try:
            record, position = decoder.raw_decode(text, counted)
            texts = {name.lower(): _attribute(record, value) for name, value in record.items()}
        except RecursionError:
            raise _too_deep(f"{place}: the JSON") from None
        except ValueError as error:
            if '"MyType"' in text and text.lstrip().startswith(("[", "{")):
                place = f"{log}:{numbers[getattr(error, 'lineno', line + 1) - 1]}"
                cause = getattr(error, "msg", error)
                raise BadInput(f"{place}: the JSON is damaged or cut short: {cause}.") from None
            position = max(start.end(), getattr(error, "pos", 0) - 1)
        else:
            yield range(line, line + text.count("\n", counted, position) + 1), Printed(place, texts)
        start = _JSON_NEXT.match(text, position) or _JSON_START.search(text, position)


def _attribute(record: Mapping[str, object], value: object) -> str:
    try:
        return _expression(value, 0)
    except RecursionError:
        if "ClusterId" in record:
            return TOO_LARGE
        raise


def _expression(value: object, depth: int) -> str:
    if depth > DEEPEST_NESTING:
        raise RecursionError
    if isinstance(value, str):
        if value.startswith("/Expr(") and value.endswith(")/"):
            return value[6:-2] or "undefined"
        return json.dumps(value.replace("\0", ""), ensure_ascii=False)
    if isinstance(value, list):
        return "{" + ", ".join(_expression(item, depth + 1) for item in value) + "}"
    if isinstance(value, dict):
        pairs = (f"{name} = {_expression(item, depth + 1)}" for name, item in value.items())
        return "[" + "; ".join(pairs) + "]"
    return "undefined" if value is None else json.dumps(value)


def _too_deep(what: str) -> BadInput:
    return BadInput(f"{what} is nested deeper than the limit of {DEEPEST_NESTING} levels.")
