"""Episodes -> findings and notes, for whatever the detectors have left untold.

A failure seldom writes one line: its reason comes just before it, and its consequences just after.
So an episode that borders on a finding adds its words to that one, and only the rest stand alone.
No error line is dropped: what nothing explains is reported as such.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from healer.analysis.episodes import LACKING, Episode, State, episodes
from healer.detect import kinds, unexplained_errors
from healer.detect.clues.signs import cite, grouped, how_often, in_order, pace, story, stream, total
from healer.model.events import WORK, LogEvent
from healer.model.findings import OWN_FAULT, Finding, Kind, Note, Unread
from healer.model.snapshot import Snapshot
from healer.model.words import HOUR, amount, some, span

_BEFORE, _AFTER = 10, 3  # seconds around a finding's lines
_MOST_SENTENCES = 4
_MOST_NOTES = 5  # of one sort
_MOST_NEIGHBOURS = 300  # findings that an episode is compared with
_OLD, _LONG_OVER = HOUR, 6 * HOUR


def tell(
    snapshot: Snapshot, found: Sequence[Finding], notes: Sequence[Note]
) -> Iterator[Finding | Note | Unread]:
    """The detectors' findings with what the catalogue adds to them, and all else in the logs."""
    accounts = [_Account(finding) for finding in found]
    spoken = {finding.kind for finding in found}
    noted = " ".join(note.text for note in notes)
    untold: list[Episode] = []
    for episode in sorted(episodes(snapshot), key=_strongest_first):
        entry = episode.entry
        if entry.harmless or entry.note:
            untold.append(episode)
        elif account := _account_for(episode, accounts):
            account.episodes.append(episode)
        elif (entry.is_joined and entry.kind in spoken) or f"{episode.lines[-1].source})" in noted:
            continue  # a detector has weighed these lines
        elif _is_trouble(episode):
            accounts.append(_Account(_finding(snapshot, episode), [episode]))
        else:
            untold.append(episode)
    unexplained = [episode for episode in untold if _is_unexplained(episode, untold)]
    said = [*(a.finding() for a in accounts), *unexplained_errors.tell(snapshot, unexplained)]
    yield from (_aged(snapshot, item) if isinstance(item, Finding) else item for item in said)
    if not snapshot.live:
        yield from _notes(untold)


@dataclass
class _Account:
    """A finding, and the episodes that belong to it."""

    first: Finding
    episodes: list[Episode] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.own = self.episodes[0] if self.episodes else None

    def finding(self) -> Finding:
        first = self.first
        # A joined message says no more than its detector has said, or than a particular reason.
        telling = [e for e in self.episodes if e is self.own or not e.entry.is_joined]
        telling.sort(key=lambda e: (e is not self.own, not e.entry.kind, not e.entry.advice))
        entries = [(e, e.entry) for e in telling]
        entries += [
            (e, reason) for e in self.episodes for reason in e.reasons if not reason.is_joined
        ]
        worded = list(
            {entry.name: (e, entry) for e, entry in entries[::-1] if entry.means}.values()
        )
        worded = worded[::-1][:_MOST_SENTENCES]
        means = [
            e.words(entry.means) for e, entry in worded if e is not self.own or entry != e.entry
        ]
        advice = [e.words(entry.advice) for e, entry in worded]
        # What is known of the cause comes before a detector's general advice.
        advice = [*advice, first.advice] if not self.own or self.own.entry.is_joined else advice
        quoted = {(line.log, line.line) for line in first.timeline}
        others = [
            e.lines for e in self.episodes if (e.lines[-1].log, e.lines[-1].line) not in quoted
        ]
        return replace(
            first,
            summary=" ".join(dict.fromkeys([first.summary, *means])),
            advice=" ".join(dict.fromkeys(filter(None, advice))),
            evidence=(*first.evidence, *cite(*others[:8])),
            timeline=story(first.timeline, *others[:8]),
        )


def _strongest_first(episode: Episode) -> tuple[object, ...]:
    entry = episode.entry
    weak = not _is_trouble(episode), not entry.explains, entry.is_joined, not entry.certain
    return *weak, kinds.depth(entry.kind), episode.state is not State.STANDING


def _is_trouble(episode: Episode) -> bool:
    """Trouble of the pool's: what a user's own job does wrong is a note."""
    going = episode.state in (State.STANDING, State.LONE)
    return going and bool(episode.entry.kind) and episode.subject.type != "user"


def _is_unexplained(episode: Episode, untold: Sequence[Episode]) -> bool:
    entry = episode.entry
    if entry.harmless or entry.note or episode.subject.type == "user":
        return False
    if entry.kind:
        return episode.state is State.BRIEF
    # The details of a trouble that has passed, or that was a user's, need no word of their own.
    told = (other for other in untold[:_MOST_NEIGHBOURS] if other.entry.kind)
    if any(_borders(episode.lines, other.lines) for other in told):
        return False
    return entry is LACKING or episode.state is not State.PASSED


def _account_for(episode: Episode, accounts: Sequence[_Account]) -> _Account | None:
    entry, trouble = episode.entry, _is_trouble(episode)
    for account in accounts if trouble else ():
        if (account.first.kind, account.first.subject) == (entry.kind, episode.subject):
            return account
    places = {(line.log, line.line) for line in episode.lines}
    for account in accounts[:_MOST_NEIGHBOURS]:
        finding = account.first
        if account.own and entry.name in account.own.entry.explains:
            return account
        if any((line.log, line.line) in places for line in finding.timeline) and (
            not trouble or entry.is_joined or kinds.is_explained_in_place(finding.kind, entry.kind)
        ):
            return account
        if trouble and entry.kind == finding.kind and account.own and not entry.is_joined:
            if entry is account.own.entry:
                continue  # the same trouble, of another party
        elif trouble and not entry.is_joined:
            if not kinds.is_explained_in_place(finding.kind, entry.kind):
                continue
        if _borders(episode.lines, finding.timeline, finding.subject.type):
            return account
    return None


def _borders(lines: Sequence[LogEvent], others: Sequence[LogEvent], about: str = "") -> bool:
    """Whether most of the latest lines stand beside others: in their log, or in their subject's."""
    lines = lines[-6:]
    times = sorted(
        other.time for other in others if other.log == lines[-1].log or lines[-1].daemon == about
    )
    near = sum(
        bisect_left(times, line.time - _AFTER) < bisect_left(times, line.time + _BEFORE)
        for line in lines
    )
    return 2 * near >= len(lines)


def _finding(snapshot: Snapshot, episode: Episode) -> Finding:
    entry, lines = episode.entry, episode.lines
    proven = entry.certain and episode.state is State.STANDING
    return Finding(
        Kind(entry.kind),
        entry.cause,
        episode.subject,
        lines[0].time,
        f"{episode.words(entry.means).removesuffix('.')} ({_extent(lines)}).",
        episode.words(entry.advice),
        cite(lines),
        lead=snapshot.live or not proven,
        quiet=not proven,
        sources=(f"log:{lines[-1].daemon}",),
        timeline=story(lines),
    )


def _extent(lines: Sequence[LogEvent]) -> str:
    """How often, and to whom: "3 times in 5m; jobs 7.0, 7.1 of ann"."""

    def all_of(name: str) -> list[str]:
        return list(dict.fromkeys(line.fields[name] for line in lines if name in line.fields))

    lasted, jobs, users = lines[-1].time - lines[0].time, all_of("job"), all_of("user")
    text = how_often(total(lines)) + (f" in {span(lasted)}" if lasted >= 1 else "")
    text += f"; job{'s' * (len(jobs) > 1)} {some(jobs)}" if jobs else ""
    return text + (f" of {some(users)}" if jobs and users else "")


def _aged(snapshot: Snapshot, finding: Finding) -> Finding | Note:
    """Silence alone ends nothing in saved logs, but what was last seen long ago is less certain."""
    if snapshot.live or not finding.timeline or finding.subject.ad.address:
        return finding
    last, rhythm = finding.timeline[-1], 2.5 * pace(finding.timeline)
    ago = snapshot.time - last.time
    if ago <= max(_OLD, rhythm):
        return finding
    summary = f"{finding.summary} It was last seen {span(ago)} before the files end."
    worked = [event.time for event in snapshot.happened(*WORK) if stream(event) == stream(last)]
    if worked and worked[-1] - last.time > max(_LONG_OVER, rhythm):
        return Note("passed", finding.subject, f"{summary} ({last.source})")
    return replace(finding, summary=summary, lead=True)


def _notes(untold: Iterable[Episode]) -> Iterator[Note]:
    by_code: dict[str, list[Note]] = defaultdict(list)
    for alike in grouped(untold, lambda episode: (episode.entry.name, episode.subject)).values():
        episode, lines = alike[-1], in_order(line for each in alike for line in each.lines)
        entry, last = episode.entry, lines[-1]
        quote = f'"{last.text[:160]}" ({last.source}, {amount(total(lines), "line")}).'
        parts = [entry, *episode.reasons[:2]]
        means = " ".join(episode.words(part.means) for part in parts)
        advice = episode.words(entry.advice)
        if entry.harmless:
            code, text = "harmless", f"Harmless: {quote} {episode.words(entry.harmless)}"
        elif entry.note:
            code, text = entry.note, f"{episode.words(entry.means)} {quote} {advice}"
        elif episode.subject.type == "user":
            code, text = OWN_FAULT, f"{entry.kind} ({_extent(lines)}): {means} {quote} {advice}"
        elif (
            entry.kind
            and episode.state is State.PASSED
            and not (entry.only_repeated or entry.routine)
        ):
            code, text = "passed", f"It has passed: {means} {quote}"
        else:
            continue
        by_code[code].append(Note(code, episode.subject, text.strip()))
    for code in sorted(by_code, key=lambda code: code != OWN_FAULT):
        yield from by_code[code][-_MOST_NOTES:]
