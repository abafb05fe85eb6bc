"""Jobs, judged from their event logs: the queue's counters lag by up to 15 minutes."""

import re
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from pathlib import Path

from testbed.waiting import wait_for

HEADER = re.compile(r"(\d{3}) \((\d+)\.(\d+)\.\d+\) (\S+) (\S+) ")


class Code(IntEnum):
    SUBMIT = 0
    EXECUTE = 1
    EVICTED = 4
    TERMINATED = 5
    SHADOW_EXCEPTION = 7
    ABORTED = 9
    HELD = 12
    RELEASED = 13
    DISCONNECTED = 22
    RECONNECTED = 23
    RECONNECT_FAILED = 24


HARM = (Code.EVICTED, Code.SHADOW_EXCEPTION, Code.HELD, Code.RECONNECT_FAILED)


@dataclass(frozen=True)
class Event:
    code: int
    cluster: int
    proc: int
    time: float
    text: str

    @property
    def slot(self) -> str | None:
        """The slot that an execute event names."""
        found = re.search(r"SlotName: (\S+)", self.text)
        return found[1] if found else None


def read_events(log: Path) -> list[Event]:
    """The complete events of a job event log."""
    events = []
    for text in log.read_text(errors="replace").split("...\n")[:-1]:
        if header := HEADER.match(text):
            time = datetime.fromisoformat(f"{header[4]} {header[5]}").timestamp()
            events.append(Event(int(header[1]), int(header[2]), int(header[3]), time, text))
    return events


@dataclass(frozen=True)
class Job:
    """One submission: a cluster of `count` jobs on the access point `ap`."""

    cluster: int
    count: int
    ap: str
    log: Path
    user: str = "user"  # the name of its owner's token

    @property
    def id(self) -> str:
        """The first job's id."""
        return f"{self.cluster}.0"

    def events(self, *codes: Code) -> list[Event]:
        """The events with these codes, or all."""
        return [event for event in read_events(self.log) if not codes or event.code in codes]

    def started(self) -> int:
        """How many of the jobs have ever begun to execute."""
        return len({event.proc for event in self.events(Code.EXECUTE)})

    def finished(self) -> int:
        """How many of the jobs have run to their end, whatever their exit code."""
        return len({event.proc for event in self.events(Code.TERMINATED)})

    def slot(self) -> str | None:
        """Where the latest start was."""
        starts = self.events(Code.EXECUTE)
        return starts[-1].slot if starts else None

    def cores(self) -> int:
        """How many the latest start was given."""
        return int(re.findall(r"\bCpus = (\d+)", self.events(Code.EXECUTE)[-1].text)[0])

    def undisturbed(self) -> bool:
        """Each job has executed exactly once, and none was evicted, held or lost."""
        once = len(self.events(Code.EXECUTE)) == self.started() == self.count
        return once and not self.events(*HARM)

    def wait_running(self, timeout: float = 90, count: int | None = None) -> "Job":
        """Wait until all of the jobs, or `count` of them, have started."""
        wanted = count or self.count
        wait_for(lambda: self.started() >= wanted, timeout, f"job {self.id} to start", 0.2)
        return self

    def wait_finished(self, timeout: float = 90, count: int | None = None) -> "Job":
        wanted = count or self.count
        wait_for(lambda: self.finished() >= wanted, timeout, f"job {self.id} to finish", 0.2)
        return self
