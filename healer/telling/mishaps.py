"""Findings from saved logs that show no more than the bad luck of any pool. They become notes.

Glideins end in the middle of a job, a slot is not ready in time, a caller has no token. Each writes
the same lines as a real fault. Only their number tells the two apart, and what stands around them.
The note keeps the cause and the advice, for the reader who asks about just that failure.
"""

from collections import Counter
from collections.abc import Sequence

from healer.analysis.episodes import LACKING, Episode
from healer.analysis.recurrence import in_order, occasions, total
from healer.catalogue import mishaps
from healer.catalogue.lines import job_of
from healer.catalogue.reasons import shortened
from healer.model.entries import Entry
from healer.model.events import LogEvent
from healer.model.findings import PASSED, Kind, Note
from healer.model.snapshot import Snapshot
from healer.telling.accounts import QUOTED, Account
from healer.telling.notes import USUAL

CLEAN_UP = 30  # seconds that a node may take to clean up after a job
_FEW = 2  # jobs, runs of one job, or bursts of lines
_ONE_NODES_JOBS = 4  # a node that goes takes all of its jobs with it
_FEW_GLIDEINS = 5
_BURST, _BURST_LINES = 60, 30  # seconds, and lines
_GLIDEINS_END = (
    "A glidein may end at any time, and its jobs then start again elsewhere. "
    "If many glideins or the same jobs are hit again and again:"
)
_NOW_AND_THEN = (
    "A healthy pool writes this now and then. If it recurs, or is the failure that you look for:"
)


def superseded(account: Account, excuses: Sequence[Episode]) -> Note | None:
    """A job that got over a mishap, and later failed by itself: that failure is the news."""
    lines = account.first.timeline
    jobs = set(map(job_of, lines))
    if not account.own or len(jobs) > _FEW or any(line.daemon != "job" for line in lines):
        return None
    failures = (each for each in excuses if each.goes_on and _is_a_failed_run(each))
    last, since = lines[-1], lines[-1].time + CLEAN_UP
    later = {job_of(line) for each in failures for line in each.lines if line.time > since}
    if "" in jobs or not jobs <= later:
        return None
    finding = account.finding()
    text = f"{finding.summary} A later run failed for another reason. ({last.source})"
    return Note(PASSED, finding.subject, text)


def _is_a_failed_run(episode: Episode) -> bool:
    """A policy on restarts, or a hold by hand, may well answer the earlier trouble."""
    return episode.subject.type == "user" and episode.entry.cause in ("job", "memory", "disk")


def usual(snapshot: Snapshot, account: Account) -> Note | None:
    """The note to give in place of a finding that a healthy pool would get too."""
    if snapshot.live or account.first.subject.ad.address or not account.first.timeline:
        return None
    told = [each for each in (account.own, *account.joined) if each and each.subject.type != "user"]
    known = [each for each in told if each.entry.kind or each.entry.alone]
    lines = in_order([*account.first.timeline, *(line for each in known for line in each.lines)])
    lines = [line for line in lines if mishaps.troubles_in(line, snapshot.catalogue)]
    entries = [e for line in lines for e in mishaps.troubles_in(line, snapshot.catalogue)]
    entries += (entry for each in known for entry in each.entries)
    why = _why_usual(snapshot, account, lines, entries) if lines else ""
    if not why:
        return None
    finding, last = account.finding(), (account.own.lines if account.own else lines)[-1]
    quoted = [last, *[each.lines[-1] for each in told if each.entry is LACKING][:_FEW]]
    quotes = " ".join(f'"{shortened(line.text, QUOTED)}" ({line.source}).' for line in quoted)
    return Note(USUAL, finding.subject, f"{finding.summary} {quotes} {why} {finding.advice}")


def _why_usual(
    snapshot: Snapshot, account: Account, lines: Sequence[LogEvent], entries: Sequence[Entry]
) -> str:
    """Empty if the lines show more than a mishap."""
    names = {entry.name for entry in entries}
    if names & mishaps.DRAINING and account.own and _are_few(lines):
        return _NOW_AND_THEN
    if not mishaps.show_no_other_trouble(entries) or _hit_one_job_often(lines):
        return ""
    if account.first.kind is Kind.BLACK_HOLE and len(set(map(job_of, lines))) > _FEW:
        return ""
    lost = bool(names & mishaps.LOST_NODE) or (bool(account.own) and "connection-failed" in names)
    if lost and not names & mishaps.TURNED_DOWN and _are_of_few_glideins(snapshot, lines):
        return _GLIDEINS_END
    if "authentication-failed" in names and lines[-1].time - lines[0].time >= _BURST:
        return ""  # the caller has come back, and was turned down again
    # A detector has weighed the lines together, so it takes less to believe it.
    weak = bool(account.own) or (names <= mishaps.NAMED and occasions(lines) <= _FEW)
    amid_work = all(mishaps.AMID_WORK in line.fields for line in lines)
    is_mishap = any(map(mishaps.is_mishap, entries))
    return _NOW_AND_THEN if weak and amid_work and is_mishap and _are_few(lines) else ""


def _are_of_few_glideins(snapshot: Snapshot, lines: Sequence[LogEvent]) -> bool:
    """A shadow calls a lost node until the lease ends, so here the number of lines says nothing."""
    on_glideins = snapshot.once(_runs_on_glideins)
    rest = [e for e in lines if not (mishaps.glidein_in(e) or _run(e) in on_glideins)]
    signs = (mishaps.glidein_in, mishaps.number_at_broker)
    count = max(len(set(map(sign, lines)) - {""}) for sign in signs)
    return len(rest) < len(lines) and count <= _FEW_GLIDEINS and _are_few(rest)


def _runs_on_glideins(snapshot: Snapshot) -> set[tuple[str, str, str]]:
    shadows = (line for line in snapshot.events if line.daemon != "job" and job_of(line))
    return {_run(e) for e in shadows if mishaps.glidein_in(e) or mishaps.number_at_broker(e)}


def _run(line: LogEvent) -> tuple[str, str, str]:
    """Equal for the lines that one shadow writes about one job."""
    return line.log, job_of(line), line.fields.get("pid", "")


def _hit_one_job_often(lines: Sequence[LogEvent]) -> bool:
    """An event log has one event of a sort for each failed run, and a ShadowLog one process."""
    events = Counter((*_run(line), line.entries[0]) for line in lines if line.daemon == "job")
    shadows = Counter(run[:2] for run in set(map(_run, lines)) if run[1])
    return max([*events.values(), *shadows.values()], default=0) > _FEW


def _are_few(lines: Sequence[LogEvent]) -> bool:
    """The jobs of about one node. Of lines that name no job, one or two short bursts."""
    others = [line for line in lines if not job_of(line)]
    bursts, began = 0, float("-inf")
    for line in others:
        if line.time - began >= _BURST:
            bursts, began = bursts + 1, line.time
    jobs = {_run(line) for line in lines if job_of(line)}
    return len(jobs) <= _ONE_NODES_JOBS and bursts <= _FEW and total(others) <= _BURST_LINES
