"""What `condor_q -analyze` and `-better-analyze` print, in each version's words.

Each waiting job's analysis becomes one event with a verdict. The catalogue says what that means.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from healer.model.events import Event, LogEvent
from healer.observe.logs.scan import tidy

_JOB = r"(\d{1,12})\.(\d{1,12})"
_HEADING = re.compile(rf"\s*{_JOB}: +Run analysis summary(?:.* Of (\d{{1,9}}) (?:slots|machines))?")
_COUNT = re.compile(r"\s*(\d{1,9}) (?:slots? |machines? )?((?:are|is|match|reject|would)\b.*)")
_MEANINGS = {  # the first that fits
    "unknown": re.compile(r"for unknown"),
    "available": re.compile(r"are (?:available|able|willing) to"),
    "unfit": re.compile(r"rejected by your job"),
    "refusing": re.compile(r"their own requirements"),
    "offline": re.compile(r"offline"),
    "busy": re.compile(r""),
}
_TABLE_ROW = re.compile(
    rf"\s*{_JOB} +(?:\d+/[1-9]\d* +)?(\d{{1,9}}) +(\d{{1,9}}) +[\d/]+ +\d+ +(\d{{1,9}}) \S+\s*$"
)
_UNKNOWN_ALONE = re.compile(
    r"\s*(\d{1,9}) (?:match,? )+but reject the job for unknown reasons\.?\s*$"
)
_STATUS = re.compile(rf"\s*{_JOB}: +(?:Request|Job) is (running|being serviced|held|removed|compl)")
_CONDITIONS = re.compile(rf"\s*The Requirements expression for (?:job {_JOB}|your job) reduces")
_UNMET = re.compile(r"\s*\[\d+\] +0  +(?!\[\d+\] (?:&&|\|\|))(\S.*)")
_NO_MATCH = re.compile(r"\s*No (?:machines|resources) matched .* constraints")
_LAST_FAILURE = re.compile(r"\s*Reason for last match failure: (.*)|\s*Reason: (.*)")
_AT_A_LIMIT = re.compile(r"(?:limit|quota) exceeded|concurrency limit")
_OUTRANKED = re.compile(r"PREEMPTION_|insufficient priority")
_OTHER = re.compile(
    r"\s*(?:The Requirements expression for |\d+\.\d+: +(?:Request|Job) |\[\d+\] +\d+  +\S"
    r"|(?:Last|No) (?:successful|failed) match|WARNING: +(?:Be advised|Analysis is )"
    r"|(?:Job|Request) did not match any)"
)
_ENTRY = ("analysis",)
_NEAR = 3  # lines between a summary's heading and its counts


@dataclass
class _Job:
    number: int  # of its first line
    said: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    slots: int | None = None
    unmet: str = ""  # the first condition that no slot meets
    last_failure: str = ""

    @property
    def is_counted(self) -> bool:
        return self.slots is not None or bool(self.counts)

    @property
    def verdict(self) -> str:
        counts = +self.counts
        if _AT_A_LIMIT.search(self.last_failure):
            in_use = counts.keys() & {"busy", "refusing", "unfit"} or "concurr" in self.last_failure
            return "limited" if in_use else "limited-alone"
        if _OUTRANKED.search(self.last_failure):  # such slots are counted as able to run it
            return "busy"
        # A job that fits only some slots may wait for them in a healthy pool, behind other jobs.
        if "unknown" in counts or counts.keys() == {"available"}:
            return "passed-over"
        for verdict in ("available", "refusing", "busy", "offline", "unfit"):
            if verdict in counts:
                everywhere = verdict == "refusing" and len(counts) == 1
                return "refused-everywhere" if everywhere else verdict
        return "unfit" if self.unmet else "no-slots" if self.slots == 0 else "uncounted"


class Analysis:
    """Fed line by line."""

    def __init__(self) -> None:
        self.held_job = ""  # whose hold reason comes next
        self._jobs: dict[str, _Job] = {}
        self._not_waiting: set[str] = set()  # machines are counted for these jobs too
        self._current: _Job | None = None
        self._last_failure = ""  # it is printed before the summary's heading
        self._after_failed_match = False
        self._distance = 99

    def take(self, text: str, number: int) -> bool:
        """Whether this line is the tool's."""
        self._distance += 1
        if status := _STATUS.match(text):
            self._not_waiting.add(_id(status))
            self.held_job = _id(status) if status[3] == "held" else ""
        elif conditions := _CONDITIONS.match(text):
            name = _id(conditions) if conditions[1] else ""
            self._current = self._jobs.setdefault(name, _Job(number))
        elif _NO_MATCH.match(text):
            (self._current or self._job("", number)).counts["unfit"] += 1
        elif unmet := _UNMET.match(text):
            job = self._current or self._job("", number)
            job.unmet = job.unmet or unmet[1].strip()
        elif (failure := _LAST_FAILURE.match(text)) and (failure[1] or self._after_failed_match):
            self._last_failure = (failure[1] or failure[2]).strip()
            if self._current and self._distance <= _NEAR:  # as old releases print it
                self._current.last_failure, self._last_failure = self._last_failure, ""
        elif self._take_counts(text, number):
            self._distance = 0
        else:
            self._after_failed_match = "Last failed match" in text
            return bool(_OTHER.match(text))
        return True

    def events(self, log: str) -> Iterator[LogEvent]:
        for name, job in self._jobs.items():
            if name in self._not_waiting or (job.verdict == "uncounted" and job.slots is None):
                continue
            fields = {what: str(job.counts[what]) for what in _MEANINGS}
            fields |= {"job": name, "verdict": job.verdict, "condition": tidy(job.unmet)}
            fields["failure"] = tidy(job.last_failure)
            said = [*job.said, *[f"no slot meets {job.unmet}"] * bool(job.unmet)]
            said += [f"last match failure: {job.last_failure}"] * bool(job.last_failure)
            text = tidy(f"Analysis of {f'job {name}' if name else 'a job'}: {'; '.join(said)}")
            yield LogEvent(0, Event.ANALYZED, "", "", log, job.number, text, fields, entries=_ENTRY)

    def _take_counts(self, text: str, number: int) -> bool:
        if heading := _HEADING.match(text):
            job = self._job(_id(heading), number)
            job.slots, job.counts, job.said = int(heading[3] or -1), Counter(), []
            job.last_failure, self._last_failure = self._last_failure, ""
        elif row := _TABLE_ROW.match(text):
            job, (fitting, refusing, free) = self._job(_id(row), number), map(int, row.groups()[2:])
            busy = fitting - refusing - free
            job.counts = Counter(available=free, refusing=refusing, busy=busy, unfit=1)
            job.said = [f"{fitting} fit, {refusing} reject it, {free} available"]
        elif self._distance > _NEAR and (alone := _UNKNOWN_ALONE.match(text)):
            job = self._job("", number)
            job.counts["unknown"], job.said = int(alone[1]), [text]
        elif self._current and self._distance <= _NEAR and (count := _COUNT.match(text)):
            meaning = next(name for name, words in _MEANINGS.items() if words.search(count[2]))
            self._current.counts[meaning] += int(count[1])
            self._current.said += [text[:200]] * bool(int(count[1]) and len(self._current.said) < 9)
        else:
            return False
        return True

    def _job(self, name: str, number: int) -> _Job:
        last = next(reversed(self._jobs), None)
        # The conditions before a summary may be printed for no job, or for another like it.
        if last is not None and name not in self._jobs and not self._jobs[last].is_counted:
            self._jobs[name] = self._jobs.pop(last)
        self._current = self._jobs.setdefault(name, _Job(number))
        return self._current


def _id(found: re.Match[str]) -> str:
    return f"{int(found[1])}.{int(found[2])}"
