"""ClassAd expressions and values. Undefined and Error are truthy in Python; here, never."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import classad2

from healer.model.ad import Ad, Value

_PLAIN = (str, int, bool)
_CLOCK = re.compile(r'("(?:[^"\\]|\\.)*")|\btime\(\)|\b(?:MY\.)?CurrentTime\b', re.IGNORECASE)


def quote(text: str) -> str:
    """Pool text as a string literal."""
    return str(classad2.quote(text))


def one_of(attribute: str, names: Iterable[str]) -> str:
    """A test for any number of names: 400 terms joined by || silently match nothing."""
    return f"member({attribute}, {{{', '.join(quote(name) for name in sorted(set(names)))}}})"


@lru_cache(maxsize=256)
def parse(expression: str) -> Any:
    """Raises ValueError unless the whole text is one expression."""
    try:
        return classad2.ExprTree(expression)
    except (classad2.ClassAdException, ValueError, TypeError) as error:
        raise ValueError("not a ClassAd expression") from error


@lru_cache(maxsize=256)
def references(expression: str) -> tuple[str, ...]:
    """The attributes that an expression reads."""
    names = classad2.ClassAd().externalRefs(parse(expression))
    scoped = (re.sub(r"(?i)^(my|target)\.", "", name).partition(".")[0] for name in names)
    return tuple(sorted({name for name in scoped if name.lower() != "currenttime"}))


def evaluate(expression: str, ad: Ad, now: float) -> bool | None:
    """True, false, or None for anything else. `time()` is `now`, so that a replay agrees."""
    timed = _CLOCK.sub(lambda found: found[1] or str(int(now)), str(parse(expression)))
    wanted = {name.lower() for name in references(expression)}
    scope = classad2.ClassAd({name: value for name, value in ad.items() if name.lower() in wanted})
    try:
        result = parse(timed).eval(scope)
    except (classad2.ClassAdException, ValueError):
        return None
    return result if isinstance(result, bool) else None


def reduce(classad: Any, attributes: Iterable[str]) -> Ad:
    """The values of these attributes. One that cannot be read costs that attribute alone."""
    ad = Ad()
    for name in attributes:
        try:
            value = classad.get(name)
            if value is None:
                continue
            if type(value) not in _PLAIN:
                is_expression = isinstance(value, classad2.ExprTree)
                value = _plain(classad.eval(name) if is_expression else value)
        except (classad2.ClassAdException, ValueError, SystemError):  # bytes that are not UTF-8
            continue
        if value is not None:
            ad[name] = value
    return ad


def _plain(value: Any) -> Value:
    if type(value) in _PLAIN or (type(value) is float and math.isfinite(value)):
        return value  # type: ignore[no-any-return]
    return [_plain(item) for item in value] if isinstance(value, list) else None
