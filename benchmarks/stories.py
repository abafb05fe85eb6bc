"""How long a person waits for `audit`, `explain` and the page, with a full state folder.

`python -m benchmarks.stories` writes 90 days of made-up incidents: a 1 GiB audit log, 9,000
incidents and 500,000 hit jobs. It gives the processor time of each command.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from healer.model.report import Report
from healer.model.scope import Victim
from healer.model.words import DAY
from healer.outlets.routes import Request, serve
from healer.present.live import Board
from healer.store import audit
from healer.store.chronicle import Chronicle
from healer.store.state import Store
from healer.store.stories import Stories

_INCIDENTS, _JOBS, _FILES = 9000, 50, 10
_EVENTS = ("detected", *("intent", "sent", "blocked", "would-act", "blocked") * 15, "cleared")
_EVIDENCE = [{"source": "collector", "text": "x" * 200}] * 5


def _id(number: int) -> str:
    return f"i-{number:010x}"


def _lines(number: int, when: float) -> Iterator[str]:
    node = {"type": "startd", "name": f"node{number % 700:04}.example.org"}
    fields = {"incident": _id(number), "target": node, "subject": node, "evidence": _EVIDENCE}
    told = {"policy": f"p{number % 9}", "action": "quarantine", "kind": "black-hole"}
    made = {e: audit.line(when, e, "healer", text=e, **fields, **told) + "\n" for e in set(_EVENTS)}
    return (made[event] for event in _EVENTS)


def _victims(number: int, count: int) -> list[Victim]:
    user, reason = f"user{number % 40}@example.org", "Error from the starter: " + "x" * 150
    return [Victim("ap", f"{number}.{n}", 1, user, "node0001", 1, 2, reason) for n in range(count)]


def _fill(folder: Path) -> None:
    start, step = time.time() - 89 * DAY, 89 * DAY / _INCIDENTS
    for index in range(_FILES):
        path = folder / (f"audit-{index + 1:06}.jsonl" if index + 1 < _FILES else audit.NAME)
        numbers = range(index * _INCIDENTS // _FILES, (index + 1) * _INCIDENTS // _FILES)
        with path.open("w") as file:
            file.writelines(line for n in numbers for line in _lines(n, start + n * step))
        os.utime(path, (start + numbers[-1] * step,) * 2)
    with contextlib.closing(Stories(folder, writable=True)) as db, db.transaction():
        chronicle, store = Chronicle(db), Store(folder, writable=False)
        _timed("the stories of an earlier release's log, once", partial(chronicle.catch_up, store))
        for number in range(1, _INCIDENTS):
            chronicle.add_victims(_id(number), _victims(number, _JOBS))
        large = partial(chronicle.add_victims, _id(0), _victims(0, 50_000))
        _timed("a pass that finds 50,000 victims", large)
        _timed("a pass that finds them again", large)
    print(
        json.dumps({path.name: path.stat().st_size >> 20 for path in folder.glob("[as]*")}), "MiB"
    )


def _timed(name: str, task: Callable[[], object]) -> None:
    def spent() -> float:
        whose = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in whose)

    before = spent()
    task()
    print(f"{spent() - before:6.2f} s  {name}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        _fill(folder := Path(name))
        for words in (
            *("audit --last 20", "audit --since 1d", f"audit --incident {_id(77)}"),
            *("audit --target node0042", "audit --summary --since 7d", "audit --summary"),
            *("explain", "explain --since 90d", "explain --user user7", f"explain {_id(0)}"),
        ):
            command = [sys.executable, "-m", "healer", *words.split(), "--state-dir", name]
            _timed(words, partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))
        board = Board(Report(time.time()), 60)
        for path in (
            *("/", "/incidents", "/incidents?page=45", "/policies?days=90", "/user/user0"),
            *("/node/node0001.example.org", f"/incident/{_id(0)}", "/job/77.3"),
        ):
            _timed(path, partial(serve, Request(path), board, "", folder, {"problem": ""}))


if __name__ == "__main__":
    main()
