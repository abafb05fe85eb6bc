"""Episodes -> findings and notes, for whatever the detectors have left untold.

A failure seldom writes one line: its reason comes just before it, and its consequences just after.
So an episode that borders on a finding adds its words to that one, and only the rest stand alone.
No error line is dropped: what nothing explains is reported as such.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from healer.analysis.directory import UNNAMED
from healer.analysis.episodes import LACKING, Episode, State, episodes
from healer.analysis.recurrence import (
    cite,
    grouped,
    how_often,
    in_order,
    occasions,
    pace,
    story,
    stream,
    total,
)
from healer.detect import kinds, unexplained_errors
from healer.model.entries import Entry
from healer.model.events import WORK, LogEvent
from healer.model.findings import OWN_FAULT, PASSED, Finding, Kind, Note, Unread
from healer.model.snapshot import Snapshot
from healer.model.words import HOUR, amount, some, span

_BEFORE, _AFTER = 10, 3  # seconds around a finding's lines
_STILL = 60  # seconds; what stopped so long before a finding's last line is not its reason
_MOST_SENTENCES = 3
_MOST_NOTES = 5  # of one sort
_MOST_NEIGHBOURS = 300  # findings that an episode is compared with
_OLD = 6 * HOUR


def tell(
    snapshot: Snapshot, found: Sequence[Finding], notes: Sequence[Note]
) -> Iterator[Finding | Note | Unread]:
    """The detectors' findings with what the catalogue adds to them, and all else in the logs."""
    accounts = [_Account(finding) for finding in found]
    # On a live pool, and beside a detector's proof, lines alone are no more than a lead.
    doubted = snapshot.live or any(not finding.lead for finding in found)
    spoken = {finding.kind for finding in found}
    noted = " ".join(note.text for note in notes)
    untold: list[Episode] = []
    for episode in sorted(episodes(snapshot, kinds.depth_in_logs), key=_strongest_first):
        entry = episode.entry
        if entry.harmless or (entry.note and not _is_trouble(episode)):
            untold.append(episode)
        elif account := _account_for(episode, accounts):
            account.episodes.append(episode)
        elif (entry.is_joined and entry.kind in spoken) or f"{episode.lines[-1].source})" in noted:
            continue  # a detector has weighed these lines
        elif _is_trouble(episode) or _stands_alone(episode, untold):
            accounts.append(_Account(_finding(episode, doubted), [episode]))
        else:
            untold.append(episode)
    unexplained = [episode for episode in untold if _is_unexplained(episode, untold)]
    said = [*(a.finding() for a in accounts), *unexplained_errors.tell(snapshot, unexplained)]
    yield from (_aged(snapshot, item) if isinstance(item, Finding) else item for item in said)
    if not snapshot.live:
        yield from _notes(e for e in untold if not _is_beside_trouble(e, accounts))


@dataclass
class _Account:
    """A finding, and the episodes that belong to it."""

    first: Finding
    episodes: list[Episode] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.own = self.episodes[0] if self.episodes else None

    def finding(self) -> Finding:
        first, said = self._with_repeats(), self._sentences()
        means = [e.words(entry.means) for e, entry in said if not self._is_own(e, entry)]
        advice = [episode.words(entry.advice) for episode, entry in said if entry.advice]
        advice = [text for text in advice if text != first.advice]
        # Advice on a death or a joined message is general, so that on its reason comes first.
        general = (
            self.own.entry.is_joined if self.own else kinds.declared()[first.kind].takes_neighbours
        )
        advice.insert(len(advice) if general else 0, first.advice)
        others = [episode.lines for episode in self.episodes if not self._is_quoted(episode)][:8]
        return replace(
            first,
            summary=" ".join(dict.fromkeys([first.summary, *means])),
            advice=" ".join(dict.fromkeys(advice)),
            evidence=(*first.evidence, *cite(*others)),
            timeline=story(first.timeline, *others),
        )

    def _with_repeats(self) -> Finding:
        """Its count takes in the episodes of the same entry, such as other jobs' holds."""
        own = self.own
        alike = [e for e in self.episodes if own and e.entry is own.entry]
        if not own or len(alike) < 2:
            return self.first
        lines = in_order(line for episode in alike for line in episode.lines)
        whole = _finding(replace(own, lines=lines), doubted=True)
        return replace(self.first, summary=whole.summary, since=whole.since)

    def _sentences(self) -> list[tuple[Episode, Entry]]:
        """The entries that say most: those in its own lines, then the troubles beside them."""
        ranked = sorted(self.episodes, key=lambda e: (not self._is_quoted(e), not e.entry.kind))
        said: dict[str, tuple[Episode, Entry]] = {}
        latest = max((line.time for line in self.first.timeline), default=0)
        for episode in (e for e in ranked if e.lines[-1].time >= latest - _STILL):
            quoted = self._is_quoted(episode)
            for entry in (episode.entry, *(episode.reasons if quoted else episode.reasons[:1])):
                # A joined message says no more than its detector, or than a particular reason.
                if entry.means and (self._is_own(episode, entry) or not entry.is_joined):
                    said.setdefault(entry.name, (episode, entry))
        telling = [pair for pair in said.values() if not pair[1].vague or self._is_own(*pair)]
        return (telling or list(said.values()))[:_MOST_SENTENCES]

    def _is_own(self, episode: Episode, entry: Entry) -> bool:
        return episode is self.own and entry is episode.entry

    def _is_quoted(self, episode: Episode) -> bool:
        return episode.lines[-1] in self.first.timeline


def _strongest_first(episode: Episode) -> tuple[object, ...]:
    entry = episode.entry
    weak = not _is_trouble(episode), not entry.kind, not entry.explains, entry.vague
    general = entry.is_joined, not entry.certain, kinds.depth_in_logs(entry.kind or entry.alone)
    return *weak, *general, episode.state is not State.STANDING, episode.subject.name == UNNAMED


def _is_trouble(episode: Episode) -> bool:
    """Trouble of the pool's: what a user's own job does wrong is a note."""
    going = episode.state in (State.STANDING, State.LONE)
    return going and bool(episode.entry.kind) and episode.subject.type != "user"


def _stands_alone(detail: Episode, untold: Sequence[Episode]) -> bool:
    """A detail that no trouble accounts for is a trouble itself, if its entry names a kind."""
    going = detail.state in (State.STANDING, State.LONE)
    return going and bool(detail.entry.alone) and _is_unexplained(detail, untold)


def _is_beside_trouble(episode: Episode, accounts: Sequence[_Account]) -> bool:
    """A line that is harmless in a healthy log may be part of the failure next to it."""
    timelines = (account.first.timeline for account in accounts[:_MOST_NEIGHBOURS])
    return bool(episode.entry.harmless) and any(_borders(episode.lines, t) for t in timelines)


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
    return entry is LACKING or episode.state not in (State.PASSED, State.MOOT)


def _account_for(episode: Episode, accounts: Sequence[_Account]) -> _Account | None:
    entry, trouble = episode.entry, _is_trouble(episode)
    for account in accounts if trouble else ():
        unnamed = episode.subject.name == UNNAMED and account.own and account.own.entry is entry
        if unnamed or (account.first.kind, account.first.subject) == (entry.kind, episode.subject):
            return account
    places = {(line.log, line.line) for line in episode.lines}
    if episode.state is State.MOOT:  # it can only explain a code in a finding's own lines
        quoting = (a for a in accounts[:_MOST_NEIGHBOURS] if episode.lines[-1] in a.first.timeline)
        return None if entry.kind else next(quoting, None)

    def quotes_it(account: _Account) -> bool:
        return any((line.log, line.line) in places for line in account.first.timeline)

    for account in sorted(accounts[:_MOST_NEIGHBOURS], key=quotes_it, reverse=True):
        finding = account.first
        if account.own and entry.name in account.own.entry.explains:
            return account
        if quotes_it(account) and (
            not trouble or entry.is_joined or kinds.explains_neighbour(finding.kind, entry.kind)
        ):
            return account
        if account.own and entry is account.own.entry:
            continue  # the same trouble, of another party
        deeper = not kinds.explains_neighbour(finding.kind, entry.kind)
        if trouble and deeper and not entry.is_joined:
            continue
        # What a detector has proven shows in the log of the other side too.
        other_side = entry.kind == finding.kind and not (account.own or finding.lead)
        about = episode.lines[-1].daemon if other_side else finding.subject.type
        if _borders(episode.lines, finding.timeline, about):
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


def _finding(episode: Episode, doubted: bool) -> Finding:
    entry, lines = episode.entry, episode.lines
    where = f", on {episode.fields['slot']}" if "slot" in episode.fields else ""
    proven = entry.certain and episode.state is State.STANDING and occasions(lines) > 1
    return Finding(
        Kind(entry.kind or entry.alone),
        entry.cause,
        episode.subject,
        lines[0].time,
        f"{episode.words(entry.means).removesuffix('.')} ({_extent(lines)}{where}).",
        episode.words(entry.advice),
        cite(lines),
        lead=doubted or not proven,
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
    if worked and worked[-1] - last.time > max(_OLD, rhythm):
        return Note(PASSED, finding.subject, f"{summary} ({last.source})")
    return replace(finding, summary=summary, lead=True)


def _notes(untold: Iterable[Episode]) -> Iterator[Note]:
    by_code: dict[str, list[Note]] = defaultdict(list)
    for alike in grouped(untold, lambda episode: (episode.entry.name, episode.subject)).values():
        episode, lines = alike[-1], in_order(line for each in alike for line in each.lines)
        entry, last = episode.entry, lines[-1]
        quote = f'"{last.text[:300]}" ({last.source}, {amount(total(lines), "line")}).'
        parts = [entry, *[r for r in episode.reasons if not (r.is_joined or r.vague)][:2]]
        means = " ".join(episode.words(part.means) for part in parts)
        advice = episode.words(entry.advice)
        if entry.harmless:
            code, text = "harmless", f"Harmless: {quote} {episode.words(entry.harmless)}"
        elif entry.note:
            code, text = entry.note, f"{episode.words(entry.means)} {quote} {advice}"
        elif episode.subject.type == "user" and episode.state is not State.MOOT:
            code, text = OWN_FAULT, f"{entry.kind} ({_extent(lines)}): {means} {quote} {advice}"
        elif entry.kind and episode.state is State.PASSED:
            code, text = PASSED, f"It has passed: {means} {quote}"
        else:
            continue
        by_code[code].append(Note(code, episode.subject, text.strip()))
    for code in sorted(by_code, key=lambda code: code != OWN_FAULT):
        yield from by_code[code][-_MOST_NOTES:]
