"""What an IDTOKEN says of itself. Its signature, which is the secret, is never read."""

import base64
import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from healer.model.ad import Ad

_TOKEN = re.compile(r"^\s*[\w-]+\.([\w-]+)\.[\w-]+\s*$", re.MULTILINE)


class Token(NamedTuple):
    file: Path
    claims: Ad


def claims_in(text: str) -> Iterator[dict[str, Any]]:
    """Of each token in a file's text. Like HTCondor, this passes over a line that is none."""
    for payload in _TOKEN.findall(text):
        try:
            claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
        except ValueError:
            continue
        if isinstance(claims, dict):
            yield claims


def files(knobs: Ad) -> list[Path]:
    """Where healer's own tokens are, in the order in which HTCondor tries them."""
    usual = Path("~/.condor/tokens.d").expanduser()
    usual = Path(knobs.text("SEC_TOKEN_SYSTEM_DIRECTORY")) if os.geteuid() == 0 else usual
    folder = Path(knobs.text("SEC_TOKEN_DIRECTORY") or usual)
    left_out = knobs.text("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP") or "^$"
    try:
        found = (file for file in folder.iterdir() if not re.search(left_out, file.name))
        return sorted(filter(Path.is_file, found))
    except (OSError, re.error):
        return []


def is_ignored(file: Path) -> bool:
    """HTCondor reads only a file that is its user's own, and theirs alone."""
    status = file.stat()
    return status.st_uid != os.getuid() or bool(status.st_mode & 0o077)


def own(knobs: Ad) -> list[Token]:
    """HTCondor offers the first token of the pool's issuer, and does not look at its expiry."""
    tokens: list[Token] = []
    for file in files(knobs):
        with contextlib.suppress(OSError):
            text = "" if is_ignored(file) else file.read_text(errors="replace")
            tokens += (Token(file, Ad(claims)) for claims in claims_in(text))
    issuer = knobs.text("TRUST_DOMAIN").split(",")[0]
    return [token for token in tokens if token.claims.text("iss") == issuer] or tokens
