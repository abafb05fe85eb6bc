"""The outline of a ClassAd expression, which the bindings parse but do not show.

Only logic, comparisons and references are taken apart. Everything else stays text, for the
ClassAd library to evaluate.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from healer.expressions import STRING

_NAME = r"[A-Za-z_]\w*|'(?:[^'\\]|\\.)*'"
_TOKEN = re.compile(
    rf"{STRING}|{_NAME}|=[?!]=|>>>?|<<|[<>=!]=|&&|\|\||\?:|[][(){{}}?<>|&^]", re.ASCII
)
_REFERENCE = re.compile(rf"(?:(my|target)\.)?({_NAME})", re.ASCII | re.IGNORECASE)
_MENTION = re.compile(
    rf"{STRING}|\d[\w.]*|(?:(my|target)\.)?({_NAME})(\(| = )?", re.ASCII | re.IGNORECASE
)
_KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt"})
# The lowest precedence first.
_LEVELS = (
    {"?"},
    {"||"},
    {"&&"},
    {"|", "^", "&"},
    {"==", "!=", "=?=", "=!=", "is", "isnt"},
    {"<", "<=", ">", ">="},
)
# The library gives up on an expression that is too long or deep, so those are left to it.
_MOST_TOKENS, _MOST_PARENTHESES = 600, 50
_SPELLING = {"=?=": "is", "=!=": "isnt"}


class Form(Enum):
    AND = auto()
    OR = auto()
    COMPARISON = auto()
    REFERENCE = auto()
    OTHER = auto()


class Reference(NamedTuple):
    scope: str  # "my", "target", "" for a bare name, or "()" for a function
    name: str

    @property
    def key(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, slots=True)
class Outline:
    form: Form
    text: str  # without the parentheses around it
    parts: tuple[str, ...] = ()
    operator: str = ""


@lru_cache(maxsize=16384)
def outline(text: str) -> Outline:
    """The outermost operation of an expression, as the ClassAd library printed it."""
    text = text.strip()
    tokens = _outer_tokens(text)
    if len(tokens) > _MOST_TOKENS or text.startswith("(" * _MOST_PARENTHESES):
        return Outline(Form.OTHER, text)
    if [token[0] for token in tokens] == ["(", ")"] and text[0] == "(" and text[-1] == ")":
        return outline(text[1:-1])
    for level in _LEVELS:
        cuts = [token for token in tokens if token[0] in level]
        if not cuts:
            continue
        operator = cuts[-1][0]
        if operator in ("&&", "||"):
            return Outline(Form.AND if operator == "&&" else Form.OR, text, _cut(text, cuts))
        if operator in ("?", "|", "^", "&"):
            return Outline(Form.OTHER, text)
        parts = _cut(text, cuts[-1:])
        return Outline(Form.COMPARISON, text, parts, _SPELLING.get(operator, operator))
    is_reference = _REFERENCE.fullmatch(text) and text.lower() not in _KEYWORDS
    return Outline(Form.REFERENCE if is_reference else Form.OTHER, text)


def mentions(text: str) -> tuple[Reference, ...]:
    """The attributes and functions that an expression, or a whole ad, names."""
    found = (
        Reference("()" if after == "(" else scope.lower(), name.strip("'"))
        for scope, name, after in dict.fromkeys(_MENTION.findall(text))
        if name and after != " = " and name.lower() not in _KEYWORDS
    )
    return tuple(found)


def _outer_tokens(text: str) -> list[re.Match[str]]:
    depth, outer = 0, []
    for token in _TOKEN.finditer(text):
        depth -= token[0] in (")", "]", "}")
        if depth == 0:
            outer.append(token)
        depth += token[0] in ("(", "[", "{")
    return outer


def _cut(text: str, cuts: list[re.Match[str]]) -> tuple[str, ...]:
    starts = [0, *(cut.end() for cut in cuts)]
    ends = [*(cut.start() for cut in cuts), len(text)]
    return tuple(text[start:end].strip() for start, end in zip(starts, ends, strict=True))
