"""TOML as people save and type it, and errors that name the file, the key and the cause."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from healer.errors import BadInput

MAX_BYTES = 1 << 20
# Given every encoding to choose from, the library takes some valid UTF-8 for another.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def read_lines(path: Path) -> list[str]:
    import charset_normalizer  # here, since a start without such files has no use for it

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path}: larger than the limit of 1 MiB")
    decoded = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS).best()
    if decoded is None:
        raise BadInput(f"{path}: not a text file")
    return str(decoded).splitlines()


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    lines = read_lines(path)
    try:
        return tomllib.loads("\n".join(lines))
    except RecursionError as error:
        raise BadInput(f"{path}: nested too deeply") from error
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path}: not valid TOML: {error}{_hint(str(error), lines)}") from error


def toml_files(folder: Path, holding: str) -> list[Path]:
    """Editors' and packages' leftovers end in something else, or begin with a dot or a hash."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        problem = f"cannot read this folder of {holding}: {error.strerror}"
        raise BadInput(f"{folder}: {problem}") from error
    paths = [path for path in paths if path.name[0] not in ".#"]
    for path in paths:
        if path.suffix.lower() in ("", ".txt", ".conf", ".tml") and _looks_meant(path):
            raise BadInput(f"{path}: the name of a file of {holding} must end in .toml")
    return [path for path in paths if path.suffix.lower() == ".toml"]


def _looks_meant(path: Path) -> bool:
    """Silently skipping a file could leave healer doing what its admin forbade."""
    if path.name.endswith("~"):
        return False
    try:
        return any(isinstance(table, dict) for table in read_toml(path).values())
    except BadInput:
        return False


def _hint(error: str, lines: list[str]) -> str:
    """The line itself, and the slips that TOML's own message does not name."""
    place = error.rpartition("at line ")[2].partition(",")[0]
    line = lines[int(place) - 1] if place.isdecimal() else lines[-1]
    key = line.partition("=")[0].strip()[:60]
    where = f", at `{key}`" if key else ""  # not the value: a webhook's address may be a secret
    if any(quote in line for quote in "\u201c\u201d\u2018\u2019"):
        return f'{where}. Use straight quotes ("), not curly ones'
    if "\u00a0" in line:
        return f"{where}. The line holds a no-break space"
    if "=" in line and '"' not in line:
        return f'{where}. Text and durations need quotes ("5m"); true and false are lower case'
    return where


def spelled(name: str) -> str:
    """A key as healer spells it."""
    return name.strip().lower().replace("-", "_")


def known_keys(table: Mapping[str, Any], valid: Iterable[str], place: str) -> dict[str, Any]:
    valid = list(valid)
    result = {}
    for written, value in table.items():
        key = spelled(written)
        if key not in valid:
            raise BadInput(f"{place}: unknown key `{written}`. {suggest(key, valid)}")
        if key in result:
            raise BadInput(f"{place}: `{key}` is given twice")
        result[key] = value
    return result


def suggest(name: str, valid: Iterable[str]) -> str:
    valid = sorted(valid)
    if nearest := difflib.get_close_matches(name, valid, n=1, cutoff=0.5):
        return f"Did you mean `{nearest[0]}`?"
    return f"Valid names: {', '.join(valid)}"


def first_problem(error: ValidationError) -> tuple[str, str]:
    """The key, and what is wrong with its value."""
    problem = error.errors()[0]
    key = next((part for part in problem["loc"] if isinstance(part, str)), "")
    if problem["type"] in ("int_parsing", "int_from_float", "int_type"):
        return key, "the value must be a whole number, such as 10"
    said = problem["msg"].removeprefix("Value error, ")
    return key, said.replace("Input should", "the value must")
