"""What an IDTOKEN says of itself. Its signature, which is the secret, is never read."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

_TOKEN = re.compile(r"^\s*[\w-]+\.([\w-]+)\.[\w-]+\s*$", re.MULTILINE)


def claims_in(text: str) -> Iterator[dict[str, Any]]:
    """Of each token in a file's text. Like HTCondor, this passes over a line that is none."""
    for payload in _TOKEN.findall(text):
        try:
            claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
        except ValueError:
            continue
        if isinstance(claims, dict):
            yield claims
