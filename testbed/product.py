"""The real `healer` command, as the test bed runs it."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from testbed import preloaded

OURS = str(Path(sys.executable).with_name("healer"))

# Another release's command shows that a test fails there.
COMMAND = os.environ.get("HEALER_TEST_COMMAND") or OURS
DROP_IN = Path(__file__).parents[1] / "deploy/condor/99-healer-quarantine.conf"


@dataclass(frozen=True)
class Result:
    """What one command said."""

    code: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        try:
            return json.loads(self.stdout)
        except ValueError:
            raise AssertionError(f"no JSON on stdout: {self}") from None

    def findings(self, kind: str | None = None) -> list[dict[str, Any]]:
        """The findings of one kind, or all."""
        return [found for found in self.json["findings"] if kind in (None, found["kind"])]

    def note_codes(self) -> set[str]:
        return {note["code"] for note in self.json["notes"]}


def run(
    command: Sequence[str], env: Mapping[str, str] = os.environ, timeout: float = 120
) -> Result:
    """Run a healer's command line to its end."""
    if command[0] == OURS and _at_start_up(env) == _at_start_up(os.environ):
        done = preloaded.run(command, env, timeout)
    else:
        done = subprocess.run(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
    return Result(done.returncode, done.stdout, done.stderr)


def _at_start_up(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that a process reads too early for a preloaded one to take them up."""
    return {k: v for k, v in env.items() if k.startswith(("PYTHON", "LD_", "LC_", "LANG"))}


def only_reads(arguments: Sequence[str]) -> bool:
    """Whether this command leaves a pool as it is, whatever its options and settings."""
    return bool(arguments) and arguments[0] in ("report", "explain", "status", "diagnose", "nodes")


def when(entry: dict[str, Any]) -> float:
    """The time of a report or an audit record."""
    return datetime.fromisoformat(entry["time"]).timestamp()


def read_audit(state_dir: Path) -> list[dict[str, Any]]:
    """The complete records of an audit log that may still be growing."""
    file = state_dir / "audit.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [json.loads(line) for line in lines]
