"""The snapshot inside a support bundle. It holds what logs and ads cannot: the daemons' answers."""

import json
import re
from dataclasses import replace
from typing import Any

from healer.errors import BadInput
from healer.model.probes import Answer, Probe
from healer.model.snapshot import Snapshot
from healer.store import codec, migrations

SCHEMA = 2
_OPENING = re.compile(r'\{\s*"healer_bundle"')


def dumps(snapshot: Snapshot) -> str:
    data = codec.plain(replace(snapshot, answers={}, catalogue={}))
    data["answers"] = [list(map(codec.plain, pair)) for pair in snapshot.answers.items()]
    for shape in data.get("shapes", ()):  # a bit for each slot is too long for a JSON number
        shape["fits"] = hex(shape.get("fits", 0))
        shape["maybe"] = hex(shape.get("maybe", 0))
    return json.dumps({"healer_bundle": SCHEMA, "snapshot": data}, indent=0)


def begins(text: str) -> bool:
    return bool(_OPENING.match(text))


def loads(text: str, name: str) -> Snapshot:
    try:
        document = json.loads(text)
        if document["healer_bundle"] > SCHEMA:
            raise BadInput(
                f"{name}: this bundle is from a newer healer. Upgrade healer to read it."
            )
        return migrations.snapshot(_snapshot(document["snapshot"]))
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        ExceptionGroup,
    ) as error:
        raise BadInput(f"{name}: the bundle is damaged: {error}.") from error


def _snapshot(data: Any) -> Snapshot:
    answers = {
        codec.typed(probe, Probe): codec.typed(answer, Answer)
        for probe, answer in data.pop("answers")
    }
    for shape in data.get("shapes", ()):
        shape["fits"] = int(shape["fits"], 16)
        shape["maybe"] = int(shape.get("maybe", "0"), 16)
    return replace(codec.typed(data, Snapshot), answers=answers)
