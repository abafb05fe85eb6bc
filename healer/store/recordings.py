"""What `decide` was given and what it decided, pass by pass, for `healer replay`."""

import gzip
import json
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from healer.errors import BadInput
from healer.model.decisions import Decision, Outcome, Reason
from healer.model.findings import Finding
from healer.model.situation import Situation
from healer.store import codec, migrations
from healer.store.folder import Folder

FORMAT = 3
_FOLDER = "recordings"


@dataclass(frozen=True, order=True)
class Decided:
    finding: str  # its key
    cause: str
    policy: str
    action: str
    target: str
    outcome: Outcome
    reason: Reason

    @classmethod
    def of(cls, decision: Decision) -> "Decided":
        finding = decision.finding
        return cls(
            finding.key,
            finding.cause,
            decision.policy or "",
            decision.action or "",
            decision.target.name,
            decision.outcome,
            decision.reason,
        )


@dataclass(frozen=True)
class Recording:
    format: int
    situation: Situation
    decided: tuple[Decided, ...]
    attributes: tuple[str, ...]  # read beside the usual ones, because a policy named them
    selectors: tuple[str, ...]  # the `where` of each custom policy


def _lean(finding: Finding) -> Finding:
    """Without what is there for people alone."""
    symptoms = tuple(map(_lean, finding.symptoms))
    return replace(
        finding,
        summary="",
        advice="",
        evidence=(),
        affected=(),
        timeline=(),
        victims=(),
        symptoms=symptoms,
    )


def write(folder: Folder, recording: Recording, limit: int) -> list[str]:
    """Returns the names of the files that had to go to stay within `limit`."""
    situation, history = recording.situation, recording.situation.history
    keys = {finding.key for finding in situation.findings}
    incidents = {
        key: replace(
            incident,
            finding=_lean(incident.finding),
            verdicts=tuple(
                replace(verdict, text="", command="", objections=(), promise="")
                for verdict in incident.verdicts
                if verdict.outcome in (Outcome.FAILED, Outcome.BLOCKED) or verdict.refused
            ),
        )
        for key, incident in history.incidents.items()
    }
    episodes = {key: count for key, count in history.episodes.items() if key in keys}
    situation = replace(
        situation,
        findings=tuple(map(_lean, situation.findings)),
        history=replace(history, incidents=incidents, episodes=episodes),
    )
    line = codec.dumps(replace(recording, situation=situation)) + "\n"
    data = gzip.compress(line.encode(), 6)
    files = _files(folder.path)
    hour = time.strftime("%Y%m%dT%H", time.gmtime(situation.time))
    if files and files[-1].name.startswith(hour) and files[-1].stat().st_size < limit / 20:
        name = files[-1].name
    else:
        name = time.strftime("%Y%m%dT%H%M%S.jsonl.gz", time.gmtime(situation.time))
    folder.append(f"{_FOLDER}/{name}", data)
    files, dropped = _files(folder.path), []
    size = sum(path.stat().st_size for path in files)
    with folder.writing():
        while size > limit:
            oldest = files.pop(0)
            size -= oldest.stat().st_size
            oldest.unlink()
            dropped.append(oldest.name)
    return dropped


def _upgraded(recording: Recording) -> Recording:
    return replace(recording, situation=migrations.situation(recording.situation, recording.format))


def _files(folder: Path) -> list[Path]:
    return sorted((folder / _FOLDER).glob("*.jsonl.gz"))


def read(folder: Path, since: float = 0) -> Iterator[Recording | str]:
    """Oldest first. Where a file is damaged, a sentence that says so."""
    for path in _files(folder):
        try:
            with gzip.open(path, "rt") as file:
                for line in file:
                    data = json.loads(line)
                    if data["format"] > FORMAT:
                        raise BadInput(f"{path} has format {data['format']}, from a newer healer")
                    if data["situation"]["time"] >= since:
                        yield _upgraded(codec.typed(data, Recording))
        except (OSError, EOFError, ValueError, LookupError, zlib.error, ExceptionGroup) as error:
            yield f"{path.name} could not be read to its end: {error}"
