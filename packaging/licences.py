"""The packages' copyright file: that healer has no licence yet, and each bundled library's own."""

import json
import re
from collections.abc import Iterator, Sequence
from importlib.metadata import Distribution
from pathlib import Path

HEALER = "No licence has been chosen for healer, and this package grants none.\n"
_LICENCE_FILE = re.compile(r"(?i)licen[cs]e|copying|notice|authors")
_COMMON = Path("/usr/share/common-licenses")


def copyright_file(libraries: Sequence[Distribution]) -> str:
    lines = [
        HEALER,
        "The package also holds these libraries, in /usr/lib/healer, as their makers published",
        "them. Each is under its own licence, which follows.",
        "",
        *(f"  {each.name} {each.version}: {_declared(each)}" for each in libraries),
    ]
    for library in libraries:
        lines += ["", "=" * 79, f"{library.name} {library.version}", "=" * 79]
        lines += [*_texts(library), *_native_parts(library)]
    return "\n".join(lines) + "\n"


def _declared(library: Distribution) -> str:
    fields = library.metadata
    names = [
        *fields.get_all("License-Expression", []),
        *(text for text in fields.get_all("License", []) if text and "\n" not in text),
        *(
            text.rpartition(" :: ")[2]
            for text in fields.get_all("Classifier", [])
            if text.startswith("License ::")
        ),
    ]
    return str(names[0]) if names else "see below"


def _metadata_files(library: Distribution) -> list[Path]:
    own = (file for file in library.files or () if file.parts[0].endswith(".dist-info"))
    return sorted(Path(str(file.locate())) for file in own)


def _texts(library: Distribution) -> Iterator[str]:
    """A wheel with no licence file must at least name a licence whose text is known."""
    files = [
        file
        for file in _metadata_files(library)
        if _LICENCE_FILE.match(file.name) or file.parent.name == "licenses"
    ]
    if not files:
        files = [_COMMON / _declared(library)]
        if not files[0].is_file():
            raise SystemExit(f"{library.name} comes with no licence, so it cannot be bundled")
        yield from ("", f"Its wheel has no licence file, and names {_declared(library)}.")
    for file in files:
        yield from ("", file.read_text("utf-8", "replace").rstrip())


def _native_parts(library: Distribution) -> Iterator[str]:
    """The system libraries that auditwheel copied into a wheel. It leaves their licences behind."""
    for file in _metadata_files(library):
        if file.name == "auditwheel.cdx.json":
            parts = {part["purl"] for part in json.loads(file.read_bytes())["components"]}
            yield ""
            yield "The wheel includes shared libraries from these packages, each under the licence"
            yield "that comes with that package and its source:"
            yield from (f"  {part}" for part in sorted(parts) if not part.startswith("pkg:pypi/"))
