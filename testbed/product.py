"""The real `healer` command, as the test bed runs it."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Another release's command shows that a test fails there.
COMMAND = os.environ.get("HEALER_TEST_COMMAND") or str(Path(sys.executable).with_name("healer"))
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


def only_reads(arguments: Sequence[str]) -> bool:
    """Whether this command leaves a pool as it is, whatever its options and settings."""
    return bool(arguments) and arguments[0] in ("report", "explain", "status", "diagnose")


def read_audit(state_dir: Path) -> list[dict[str, Any]]:
    """The complete records of an audit log that may still be growing."""
    file = state_dir / "audit.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [json.loads(line) for line in lines]
