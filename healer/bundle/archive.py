"""Lays an anonymous snapshot out as files that a person can read, and healer can read back."""

import io
import json
import tarfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import IO

from healer.model import words
from healer.model.ad import Ad, Value
from healer.model.attributes import KINDS
from healer.model.events import LogEvent
from healer.model.report import Report
from healer.model.snapshot import Snapshot
from healer.observe.saved import bundle
from healer.present import json as as_json
from healer.present import text as as_text

_README = """\
A support bundle of an HTCondor pool, made by healer {version} at {time}.

  findings.txt, findings.json  what healer makes of it; `healer diagnose` says the same
  logs/                        the lines that healer understands, with times in UTC
  ads/, knobs.txt              the attributes and settings that healer reads
  snapshot.json                all of that, and the daemons' answers to healer's questions

Hosts, users and addresses are stand-ins, the same throughout; an address keeps its class. Any word
that healer does not know has become word-xN. There are no keys, tokens, arguments or environments.

Versions:
{versions}
"""
_TYPES = {kind.field: kind.my_type for kind in KINDS.values()}


def write(snapshot: Snapshot, report: Report, out: IO[bytes]) -> None:
    """Both must be anonymous already."""
    with tarfile.open(fileobj=out, mode="w|gz") as archive:
        for name, text in _files(snapshot, report):
            data = text.encode(errors="replace")
            member = tarfile.TarInfo(f"healer-bundle/{name}")
            member.size, member.mtime = len(data), int(snapshot.time)
            archive.addfile(member, io.BytesIO(data))


def _files(snapshot: Snapshot, report: Report) -> Iterator[tuple[str, str]]:
    yield "snapshot.json", bundle.dumps(snapshot)
    daemons = (*snapshot.masters, *snapshot.schedds, *snapshot.negotiators, *snapshot.slots)
    versions = "\n".join(sorted({f"  {ad.text('CondorVersion')}" for ad in daemons} - {"  "}))
    made = {"version": version("htcondor-healer"), "time": words.stamp(snapshot.time)}
    yield "README.txt", _README.format(**made, versions=versions)
    yield "findings.txt", as_text.render(report, everything=True)
    yield "findings.json", as_json.render(report)
    yield "knobs.txt", _long([snapshot.knobs])
    for field, kind in _TYPES.items():
        yield f"ads/{field}.txt", _long(Ad(ad, MyType=kind) for ad in getattr(snapshot, field))
    yield "ads/jobs.txt", _long(Ad(shape.job, MyType="Job") for shape in snapshot.shapes)
    logs = defaultdict(list)
    for event in snapshot.events:
        logs[f"logs/{event.host or 'host'}/{event.log.rpartition('/')[2]}"].append(_line(event))
    for name, lines in logs.items():
        yield name, "".join(lines)


def _line(event: LogEvent) -> str:
    stamp = time.strftime("%m/%d/%y %H:%M:%S", time.gmtime(event.time))
    slot, job, pid = (event.fields.get(name, "") for name in ("slot", "job", "pid"))
    prefix = f"{slot}: " if slot and event.daemon == "startd" and slot not in event.text else ""
    prefix = f"({job}) ({pid}): " if event.daemon == "shadow" and job and pid else prefix
    return f"{stamp} {prefix}{words.printable(event.text)}\n"


def _long(ads: Iterable[Ad]) -> str:
    return "\n".join("".join(f"{k} = {_literal(v)}\n" for k, v in sorted(ad.items())) for ad in ads)


def _literal(value: Value) -> str:
    if isinstance(value, list):
        return f"{{ {', '.join(map(_literal, value))} }}"
    return "undefined" if value is None else json.dumps(value)
