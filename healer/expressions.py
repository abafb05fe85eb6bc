"""ClassAd expressions and values. Undefined and Error are truthy in Python; here, never."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import classad2

from healer.model.ad import Ad, Value
from healer.model.policies import Policy

STRING = r'"(?:[^"\\]|\\.)*"'  # a literal, as a regular expression
_PLAIN = (str, int, bool)
_LEVELS_KEPT = 50  # for the expressions that healer puts around an admin's
_CLOCK = re.compile(rf"({STRING})|\btime\(\)|\b(?:MY\.)?CurrentTime\b", re.IGNORECASE)


def quote(text: str) -> str:
    """Pool text as a string literal."""
    return str(classad2.quote(text))


def one_of(attribute: str, names: Iterable[str]) -> str:
    """A test for any number of names: 400 terms joined by || silently match nothing."""

    def tree(part: list[str]) -> str:
        if len(part) <= 16:
            return f"member({attribute}, {{{', '.join(part)}}})"
        half = len(part) // 2
        return f"({attribute} < {part[half]} ? {tree(part[:half])} : {tree(part[half:])})"

    # `member` walks its whole list for every ad. Like it, `<` ignores the case of ASCII letters.
    folded = {name.encode(errors="replace").lower(): name for name in sorted(names)}
    return tree([quote(folded[key]) for key in sorted(folded)])


def any_of(tests: Sequence[str]) -> str:
    """True if one of them is. They are joined in halves, so that there may be any number."""
    if len(tests) <= 1:
        return f"({tests[0]})" if tests else "false"
    half = len(tests) // 2
    return f"({any_of(tests[:half])} || {any_of(tests[half:])})"


def is_too_deep(expression: str) -> bool:
    """HTCondor gives up at about 400 levels, and then silently takes the result for false."""
    try:
        parse(f"({expression}){' || false' * _LEVELS_KEPT}").eval(classad2.ClassAd())
    except classad2.ClassAdException:
        return True
    return False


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


def named_by(policies: Iterable[Policy]) -> tuple[str, ...]:
    """The attributes that these policies' expressions read."""
    texts = [text for policy in policies for text in (policy.where, policy.unless) if text]
    return tuple(sorted({name for text in texts for name in references(text)}))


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


def whole_number(knob: str) -> int:
    """Of a setting such as "100/5"; 0 if it is no number."""
    try:
        value = parse(f"int({knob})").eval()
    except (classad2.ClassAdException, ValueError):
        return 0
    return value if type(value) is int else 0


def is_expression(value: Any) -> bool:
    """Whether a ClassAd's value may read others, as a list or a nested ad may too."""
    return isinstance(value, classad2.ExprTree | classad2.ClassAd | list)


def reduce(classad: Any, attributes: Iterable[str]) -> Ad:
    """The values of these attributes. One that cannot be read costs that attribute alone."""
    ad = Ad()
    for name in attributes:
        try:
            value = classad[name]
            if type(value) not in _PLAIN:
                is_expression = isinstance(value, classad2.ExprTree)
                value = _plain(classad.eval(name) if is_expression else value)
        except (KeyError, classad2.ClassAdException, ValueError, SystemError):
            continue  # it is missing, or has bytes that are not UTF-8
        if value is not None:
            ad[name] = value
    return ad


def _plain(value: Any) -> Value:
    if type(value) in _PLAIN or (type(value) is float and math.isfinite(value)):
        return value  # type: ignore[no-any-return]
    return [_plain(item) for item in value] if isinstance(value, list) else None
