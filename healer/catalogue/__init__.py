"""What HTCondor's messages and codes mean. The knowledge is in the TOML files; this loads them.

A site's own folder is read after the shipped files, and its entries replace those of the same
name. docs/catalogue.md describes the keys.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

import tomli  # four times as fast as tomllib, and each start reads every entry

from healer.catalogue import formats
from healer.config.files import known_keys, read_toml, suggest, toml_files
from healer.errors import BadInput
from healer.model.entries import Entry
from healer.model.events import Event
from healer.model.findings import Kind

SHIPPED = Path(__file__).parent
SHORTEST_LITERAL = 6  # characters; anything shorter is found in too many lines
SUBJECTS = (
    *("startd", "schedd", "negotiator", "collector", "master", "shared_port", "procd", "credd"),
    *("credmon", "job_router", "gridmanager", "dagman", "host", "pool", "user"),
)
COURSES = ("job", "start", "dag", "setup", "handshake")
_BLANK = Entry("")
_KEYS = [key.name for key in fields(Entry) if key.name != "name"]
_CODE = re.compile(
    r"[A-Z][A-Z_]+:\d+|(?:errno|signal|daemon|shadow|starter|job|hold|http):\d+(?:/\d+)?"
)


def load(site: Path | None = None) -> Mapping[str, Entry]:
    """The shipped entries and a site's, by name. The tests check the first, and this the second."""
    return _shipped() | checked(site, _shipped()) if site else _shipped()


@cache
def _shipped() -> dict[str, Entry]:
    return {
        name: _entry(name, table)
        for path in sorted(SHIPPED.glob("*.toml"))
        for name, table in _tables(tomli.loads(path.read_text(encoding="utf-8")))
    }


def checked(folder: Path, known: Mapping[str, Entry]) -> dict[str, Entry]:
    """A folder's entries, which may refer to the `known`. Raises BadInput at the first mistake."""
    entries, places = {}, dict[str, str]()
    for path in toml_files(folder, "catalogue entries"):
        for name, table in _tables(read_toml(path)):
            place = f"{path}: [{name}]"
            if name in places:
                raise BadInput(f"{place}: the name is taken, by {places[name]}")
            entries[name], places[name] = _checked_entry(name, table, place), place
    for name, entry in entries.items():
        if known and (entry.event or (name in known and known[name].event)):
            raise BadInput(f"{places[name]}: only a shipped entry may be one that detectors join")
        for other in entry.references:
            if other not in entries and other not in known:
                hint = suggest(other, [*entries, *known])[:200]
                raise BadInput(f"{places[name]}: there is no entry `{other}`. {hint}")
    return entries


def _tables(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """These two keys at the top of a file hold for each entry that does not give them."""
    at_top = (key for key in ("daemon", "any_program") if isinstance(document.get(key), str | bool))
    shared = {key: document.pop(key) for key in list(at_top)}
    for name, table in document.items():
        yield name, shared | table if isinstance(table, dict) else table


def _entry(name: str, table: Mapping[str, Any]) -> Entry:
    values = dict(table)
    for key, value in table.items():
        if getattr(_BLANK, key) == ():
            values[key] = (value,) if isinstance(value, str) else tuple(value)
    if "event" in values:
        values["event"] = Event(values["event"])
    return Entry(name, **values)


def _checked_entry(name: str, table: Any, place: str) -> Entry:
    if not isinstance(table, dict):
        raise BadInput(f"{place}: not an entry. Each begins with its name in brackets: [my-entry]")
    table = known_keys(table, _KEYS, place)
    for key, value in table.items():
        if wanted := _wrong_type(key, value):
            raise BadInput(f"{place}: `{key}` must be {wanted}")
    choices: dict[str, Sequence[str]] = {
        "event": list(Event),
        "kind": list(Kind),
        "alone": list(Kind),
        "subject": SUBJECTS,
        "ends": COURSES,
    }
    for key, valid in choices.items():
        if (word := table.get(key, "").partition(" ")[0]) and word not in valid:
            raise BadInput(f"{place}: `{key}`: `{word}` is not known. {suggest(word, valid)}")
    entry = _entry(name, table)
    for mistake in (*_mistakes_of_form(entry), *_mistakes_of_meaning(entry)):
        raise BadInput(f"{place}: {mistake}")
    return entry


def _wrong_type(key: str, value: Any) -> str:
    """What the value should have been, or "" if it is that."""
    blank = getattr(_BLANK, key)
    if isinstance(blank, bool):
        return "" if isinstance(value, bool) else "true or false"
    if isinstance(blank, int):
        return "" if type(value) is int and value >= 0 else "a whole number, without quotes"
    texts, wanted = [value], "text in quotes"
    if isinstance(blank, tuple):
        texts, wanted = value if isinstance(value, list) else texts, "text in quotes, or a list"
    elif isinstance(blank, dict):
        texts = list(value.values()) if isinstance(value, dict) else [None]
        wanted = 'a table such as { status = "4|44" }'
    return "" if all(isinstance(text, str) for text in texts) else wanted


def _mistakes_of_form(entry: Entry) -> Iterator[str]:
    if not (entry.wordings or entry.code or entry.refines):
        yield "it needs a `format` or a `code`"
    for code in entry.code:
        if not _CODE.fullmatch(code):
            yield f'`code`: write `{code}` like "SECMAN:2003", "errno:28" or "hold:13"'
    for wording in () if entry.pattern else entry.wordings:
        if len(formats.literal(wording)) < SHORTEST_LITERAL:
            yield f"`{wording}` needs at least {SHORTEST_LITERAL} fixed characters in a row"
    for text in (*map(formats.expression, entry.wordings), *entry.pattern, *entry.when.values()):
        try:
            re.compile(text)
        except re.error as error:
            yield f"`{text}` cannot be matched: {error}"


def _mistakes_of_meaning(entry: Entry) -> Iterator[str]:
    if entry.kind and entry.harmless:
        yield "it cannot have a `kind` and be `harmless`"
    if (entry.kind or entry.alone) and not (entry.means and entry.advice):
        yield "an entry with `kind` or `alone` needs `means` and `advice`"
    if not re.fullmatch(r"[a-z][a-z0-9-]*", entry.cause):
        yield '`cause` must be a word such as "disk" or "bad-knob"'
