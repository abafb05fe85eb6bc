"""Fills an entry's sentences with the values of a line, and keeps advice short."""

import re
from collections.abc import Iterable, Mapping

MOST_SENTENCES = 3  # of one piece of advice

_FIELD = re.compile(r"\{(\w+)(?:\|([^{}]*))?\}")
_FULL_STOP = re.compile(r"(?<=[.?!])\s+(?=[A-Z`{]|condor_)")
_ADDRESS = re.compile(r"<([^?<>]*:\d+)[^<>]*>")
_LONGEST_VALUE = 300


def split(text: str) -> list[str]:
    return [sentence for sentence in _FULL_STOP.split(text.strip()) if sentence]


def filled(template: str, fields: Mapping[str, str]) -> str:
    """A sentence that needs a value which the line lacks is left out, unless it is the only one."""

    def value(found: re.Match[str]) -> str:
        if text := fields.get(found[1]):
            return _ADDRESS.sub(r"\1", text)[:_LONGEST_VALUE]
        plain = "daemon" if found[1].lower() == "daemon" else f"the {found[1]}"
        return plain if found[2] is None else found[2]

    def has_values(sentence: str) -> bool:
        return all(fields.get(f[1]) or f[2] is not None for f in _FIELD.finditer(sentence))

    if not fields.get("job"):
        template = template.replace("Job {job}", "A job").replace("job {job}", "a job")
    sentences = split(template)
    return _FIELD.sub(value, " ".join(list(filter(has_values, sentences)) or sentences[:1]))


def values_only(template: str, fields: Mapping[str, str]) -> str:
    """With no stand-ins, as for a name."""
    return _FIELD.sub(lambda found: fields.get(found[1], ""), template).strip()


def is_exact(template: str, fields: Mapping[str, str]) -> bool:
    """Whether the line gives every value that the template asks for."""
    return all(fields.get(found[1]) for found in _FIELD.finditer(template))


def one_advice(pieces: Iterable[str]) -> str:
    """The first piece, and as many sentences of the next ones as there is room for, each once."""
    first, *others = [split(piece) for piece in pieces if piece] or [[]]
    said = dict.fromkeys([*first, *(sentence for piece in others for sentence in piece)])
    return " ".join(list(said)[: max(MOST_SENTENCES, len(first))])
