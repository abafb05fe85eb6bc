"""What happened on one site, as it is kept on disk, so that a run can be judged again."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import cattrs

from testbed.soak.schedule import Fault
from testbed.soak.work import Batch


class Arm(StrEnum):
    HEALER = "healer"
    ONE_TRY = "one-try"  # the same, without the second try
    ALONE = "alone"  # the same faults, under HTCondor alone
    CALM = "calm"  # healer, and no faults


@dataclass(frozen=True)
class Look:
    """The collector's slots at one time. closed: the nodes that advertise a quarantine."""

    time: float
    cores: int
    busy: int
    closed: tuple[str, ...]


@dataclass
class Record:
    """departures: each glidein's leaving, as a fault that is part of the site's daily life.

    addresses: each host's IP address. passes and audit: healer's reports and its audit log.
    """

    seed: int
    arm: Arm
    batches: list[Batch]
    addresses: dict[str, str] = field(default_factory=dict)
    start: float = 0
    end: float = 0
    faults: list[Fault] = field(default_factory=list)
    departures: list[Fault] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    passes: list[dict[str, Any]] = field(default_factory=list)
    audit: list[dict[str, Any]] = field(default_factory=list)

    def folder(self, evidence: Path) -> Path:
        """Holds `record.json`, the daemons' logs, and in `events` each event log and dagman.out."""
        return evidence / f"seed{self.seed}-{self.arm}"

    def write(self, evidence: Path) -> None:
        (self.folder(evidence) / "record.json").write_text(json.dumps(cattrs.unstructure(self)))


def read_all(evidence: Path) -> list[Record]:
    files = sorted(evidence.glob("*/record.json"))
    return [cattrs.structure(json.loads(file.read_text()), Record) for file in files]
