"""The one question that the page asks the pool: `healer explain JOB`, when a visitor looks one up.

A pass keeps no single job, so only its schedd can say why it waits. One look-up runs at a time,
and they are spaced out, so that no number of visitors puts a load on the pool.
"""

import json
import shlex
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from healer.condor.tools import run_program
from healer.condor.workers import CallError

_KEPT_ANSWERS = 200
_FRESH_FOR = 30  # seconds
_TIMEOUT = 120


class JobLookup:
    def __init__(self, pasteable: Callable[[str], str]) -> None:
        self._pasteable = pasteable
        self._turn = threading.Lock()
        self._rest_until = 0.0
        self._answers: dict[str, dict[str, Any]] = {}

    def answer(self, job: str, *, may_ask: bool) -> dict[str, Any]:
        """As `explain --format json` gives it, with `asked`; or with `problem` in its place."""
        known = self._answers.get(job)
        if known and (not may_ask or time.time() - known["asked"] < _FRESH_FOR):
            return known
        if not may_ask or not self._turn.acquire(timeout=_FRESH_FOR):
            return {"problem": "The schedd has not been asked. Reload this page to try again."}
        try:
            time.sleep(max(0, self._rest_until - time.monotonic()))
            began = time.monotonic()
            answer = self._ask(job) | {"asked": time.time()}
            self._rest_until = 2 * time.monotonic() - began  # for as long as it took
            self._answers = dict(list(self._answers.items())[-_KEPT_ANSWERS:]) | {job: answer}
            return answer
        finally:
            self._turn.release()

    def _ask(self, job: str) -> dict[str, Any]:
        options = shlex.split(self._pasteable("`healer explain`")[1:-1])[2:]
        command = [sys.executable, "-m", "healer", "explain", job, "--format", "json", *options]
        try:
            return dict(json.loads(run_program(command, _TIMEOUT)))
        except CallError as error:
            said = str(error).partition("healer: ")[2]
            return {"problem": said or "The pool could not be asked about this job."}
