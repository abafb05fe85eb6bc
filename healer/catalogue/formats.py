"""HTCondor's printf formats, as text to search for and as regular expressions."""

import re
from functools import cache

_CONVERSION = re.compile(
    r"%(?:\((?P<name>[a-z_]+)\))?[-+ #0]*[\d*]*(?:\.[\d*]+)?(?:hh?|ll?|[zjtL])?"
    r"(?P<type>[diuoxXfFeEgGscp%])"
)
_NUMBER = r"-?\d+"
_VALUES = {
    **dict.fromkeys("diuo", _NUMBER),
    **dict.fromkeys("xXp", r"(?:0x)?[0-9a-fA-F]+"),
    **dict.fromkeys("fFeEgG", r"-?(?:[\d.]+(?:[eE][-+]?\d+)?|inf|nan)"),
    "c": ".?",
}
_BREAK = re.compile(r"\s\s+|\n|\t")


def fields(wording: str) -> list[str]:
    """The names that a format gives to its values."""
    return [found["name"] for found in _CONVERSION.finditer(wording) if found["name"]]


def fixed_parts(wording: str) -> list[str]:
    """The text before, between and after the values, with each run of white space as one blank."""
    return _CONVERSION.split(" ".join(wording.split()))[::3]


def literal(wording: str) -> str:
    """The longest text that every such line holds, however its words are spaced."""
    runs = _BREAK.split(_CONVERSION.sub("\n", wording.replace("\xa0", " ")))
    return max([run.strip().removesuffix(".") for run in runs], key=len)


@cache
def expression(wording: str) -> str:
    """Matches the message once each run of white space in it has become one blank."""
    wording = " ".join(wording.split()).removesuffix(".")
    parts, position = [], 0
    for found in _CONVERSION.finditer(wording):
        parts.append(_fixed(wording[position : found.start()], after_value=position > 0))
        position = found.end()
        if found["type"] == "%":
            parts.append("%")
            continue
        text = ".*" if position == len(wording) else "(?:.{1,600}?|)"
        value = _VALUES.get(found["type"], text)
        value = f"(?P<{found['name']}>{value})" if found["name"] else value
        parts.append(value if found["type"] == "s" else f" ?{value}")
    return "".join(parts) + _fixed(wording[position:], after_value=position > 0)


def _fixed(text: str, *, after_value: bool) -> str:
    """A mail program may drop a blank. But the one after a value ends it, unless that is empty."""
    ends_value = "(?: |(?<= )|$)" if after_value and text.startswith(" ") else ""
    return ends_value + " ?".join(map(re.escape, text.split(" ")))
