"""Episodes -> findings and notes, for whatever the detectors have left untold.

A failure seldom writes one line: its reason comes just before it, and its consequences just after.
So an episode that belongs with a finding joins that one, and only the rest stand alone.
No error line is dropped: what nothing explains is reported as such.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.analysis.directory import UNNAMED
from healer.analysis.episodes import LACKING, Episode, State, episodes
from healer.analysis.recurrence import pace, stream
from healer.catalogue.courses import borders, is_removal
from healer.catalogue.lines import job_of
from healer.detect import kinds, unexplained_errors
from healer.model.events import WORK
from healer.model.findings import PASSED, Finding, Kind, Note, Unread
from healer.model.snapshot import Snapshot
from healer.model.words import HOUR, span
from healer.telling.accounts import Account, finding_of
from healer.telling.mishaps import CLEAN_UP, superseded, usual
from healer.telling.notes import notes as notes_on

_MOST_NEIGHBOURS = 300  # findings that an episode is compared with
_OLD = 6 * HOUR


def tell(
    snapshot: Snapshot, found: Sequence[Finding], notes: Sequence[Note]
) -> Iterator[Finding | Note | Unread]:
    """The detectors' findings with what the catalogue adds to them, and all else in the logs."""
    accounts = [Account(f, None, kinds.declared()[f.kind].absorbs_adjacent_lines) for f in found]
    # On a live pool, and beside a detector's proof, lines alone are no more than a lead.
    doubted = snapshot.live or any(not finding.lead for finding in found)
    spoken = {finding.kind for finding in found}
    noted = " ".join(note.text for note in notes)
    told = _causes_first(episodes(snapshot, kinds.depth_in_logs))
    excuses = [episode for episode in told if _is_no_fault_of_the_pool(episode)][:_MOST_NEIGHBOURS]
    stops = [each for each in excuses if each.entry.kind == Kind.JOBS_HELD]
    stops += [each for each in told if is_removal(each.lines[-1])][:_MOST_NEIGHBOURS]
    untold: list[Episode] = []
    for episode in told:
        entry = episode.entry
        if _is_quoted_as_reason(episode, excuses) or _is_part_of_a_stop(episode, stops):
            continue
        if entry.harmless or (entry.note and not _is_trouble(episode)):
            untold.append(episode)
        elif account := _account_for(episode, accounts, snapshot.live):
            account.joined.append(episode)
        elif (entry.is_joined and entry.kind in spoken) or f"{episode.lines[-1].source})" in noted:
            continue  # a detector has weighed these lines
        elif _is_general(episode) and any(_follows_from(episode, other) for other in excuses):
            continue
        elif _is_trouble(episode) or _stands_alone(episode, untold):
            accounts.append(Account(finding_of(episode, doubted), episode))
        else:
            untold.append(episode)
    unexplained = [episode for episode in untold if _is_unexplained(episode, untold)]
    jobs_fail = any(each.goes_on and each.subject.type == "user" for each in excuses)
    aged = [
        superseded(each, excuses)
        or usual(snapshot, each)
        or _aged(
            snapshot, each.finding(), overtaken=jobs_fail and bool(each.own and each.own.moved_on)
        )
        for each in accounts
    ]
    yield from (item for item in aged if isinstance(item, Finding))
    for item in unexplained_errors.tell(snapshot, unexplained):
        yield _aged(snapshot, item) if isinstance(item, Finding) else item
    if not snapshot.live:
        unknown = [each for each in untold if each.entry is LACKING][:_MOST_NEIGHBOURS]
        rest = (each for each in untold if not _is_beside_trouble(each, accounts))
        yield from notes_on(_with_unknown_reason(each, unknown) for each in rest)
    yield from (item for item in aged if isinstance(item, Note))  # after what still stands


def _causes_first(found: Sequence[Episode]) -> list[Episode]:
    explained = {name for each in found if _is_trouble(each) for name in each.entry.explains}
    return sorted(found, key=lambda each: _strongest_first(each, each.entry.name in explained))


def _strongest_first(episode: Episode, explained: bool) -> tuple[object, ...]:
    entry = episode.entry
    weak = not _is_trouble(episode), not entry.kind, explained or not entry.explains, entry.vague
    general = entry.is_joined, not entry.certain, kinds.depth_in_logs(entry.kind or entry.alone)
    return *weak, *general, episode.state is not State.STANDING, episode.subject.name == UNNAMED


def _is_trouble(episode: Episode) -> bool:
    """Trouble of the pool's: what a user's own job does wrong is a note."""
    return episode.goes_on and bool(episode.entry.kind) and episode.subject.type != "user"


def _is_general(episode: Episode) -> bool:
    """It says that something failed, and leaves the reason to other lines."""
    return episode.entry.vague or not (episode.entry.kind or episode.entry is LACKING)


def _is_no_fault_of_the_pool(episode: Episode) -> bool:
    """A user's own mistake, or an eviction that is by design."""
    entry = episode.entry
    by_design = entry.cause == "evictions" and bool(entry.note) and not episode.goes_on
    return by_design or (episode.subject.type == "user" and not entry.vague and bool(entry.kind))


def _follows_from(episode: Episode, cause: Episode) -> bool:
    return borders(episode.lines, cause.lines) and not _are_two_rows(episode, cause)


def _is_part_of_a_stop(eviction: Episode, stops: Sequence[Episode]) -> bool:
    """A running job that is held or removed is evicted first. It does not start again by itself."""
    if not (eviction.entry.note and eviction.entry.vague):
        return False
    jobs = [(line.log, job_of(line)) for line in eviction.lines if job_of(line)]
    only_once = len(set(jobs)) == len(jobs)  # or the first eviction was a real one
    return only_once and any(
        borders(eviction.lines, stop.lines) or _is_followed_by(eviction, stop) for stop in stops
    )


def _is_followed_by(eviction: Episode, stop: Episode) -> bool:
    """The stop is logged only when the node has cleaned up after the job."""
    last = eviction.lines[-1]
    alone = len(eviction.lines) == 1 and bool(job_of(last))
    return alone and any(
        job_of(line) == job_of(last) and 0 <= line.time - last.time <= CLEAN_UP
        for line in stop.lines[-_MOST_NEIGHBOURS:]
    )


def _are_two_rows(one: Episode, other: Episode) -> bool:
    """Each message holds a reason of its own, and nothing shows that they are of one job."""
    listed = not any(job_of(each.lines[-1]) or each.lines[-1].daemon for each in (one, other))
    return listed and "reason" in one.fields and one.says != other.says


def _stands_alone(detail: Episode, untold: Sequence[Episode]) -> bool:
    """A detail that no trouble accounts for is a trouble itself, if its entry names a kind."""
    return detail.goes_on and bool(detail.entry.alone) and _is_unexplained(detail, untold)


def _is_beside_trouble(episode: Episode, accounts: Sequence[Account]) -> bool:
    """A line that is harmless in a healthy log may be part of the failure next to it."""
    timelines = (account.first.timeline for account in accounts[:_MOST_NEIGHBOURS])
    return bool(episode.entry.harmless) and any(borders(episode.lines, t) for t in timelines)


def _with_unknown_reason(episode: Episode, unknown: Sequence[Episode]) -> Episode:
    """Where a user's failure does not say why, an error beside it that healer lacks may."""
    if not (episode.entry.vague and episode.subject.type == "user"):
        return episode
    beside = [other.lines[-1].text for other in unknown if borders(other.lines, episode.lines)]
    return replace(episode, fields={**episode.fields, "beside": beside[0]}) if beside else episode


def _is_quoted_as_reason(episode: Episode, causes: Sequence[Episode]) -> bool:
    """A line that a failure gives as its reason is not harmless there, and is told only once."""
    quoting = (cause for cause in causes if cause.goes_on and "{before" in cause.entry.means)
    reasons = {cause.fields.get("before") for cause in quoting}
    return bool(reasons) and any(line.text in reasons for line in episode.lines)


def _is_unexplained(episode: Episode, untold: Sequence[Episode]) -> bool:
    entry = episode.entry
    if entry.harmless or entry.note or episode.subject.type == "user":
        return False
    if entry.kind:
        return episode.state is State.BRIEF
    # The details of a trouble that has passed, or that was a user's, need no word of their own.
    told = (other for other in untold[:_MOST_NEIGHBOURS] if other.entry.kind)
    if any(borders(episode.lines, other.lines) for other in told):
        return False
    quiet = (State.MOOT,) if entry is LACKING else (State.MOOT, State.PASSED, State.USUAL)
    return episode.state not in quiet


def _account_for(episode: Episode, accounts: Sequence[Account], live: bool) -> Account | None:
    """The one that it repeats, or else the first that it belongs with."""
    for account in accounts if _is_trouble(episode) else ():
        if _repeats(episode, account, live):
            return account
    near = accounts[:_MOST_NEIGHBOURS]
    if episode.state is State.MOOT:  # it can only explain a code in a finding's own lines
        quoting = (account for account in near if account.quotes(episode))
        return None if episode.entry.kind else next(quoting, None)
    places = {(line.log, line.line) for line in episode.lines}

    def shares_a_line(account: Account) -> bool:
        return any((line.log, line.line) in places for line in account.first.timeline)

    def closeness(account: Account) -> tuple[bool, bool]:
        return shares_a_line(account), account.first.subject == episode.subject

    ranked = sorted(near, key=closeness, reverse=True)
    return next((each for each in ranked if _belongs(episode, each, shares_a_line(each))), None)


def _repeats(episode: Episode, account: Account, live: bool) -> bool:
    """Troubles of one kind at one party are one, unless other jobs fail for another reason."""
    own = account.own
    same = (account.first.kind, account.first.subject) == (episode.entry.kind, episode.subject)
    if not own:
        return same
    unnamed = episode.subject.name == UNNAMED and own.entry is episode.entry
    another_reason = not live and episode.says != own.says and _of_other_jobs(episode, own)
    return (same or unnamed) and not another_reason


def _belongs(episode: Episode, account: Account, shares_a_line: bool) -> bool:
    entry, finding, own, trouble = episode.entry, account.first, account.own, _is_trouble(episode)
    if own and entry.name in own.entry.explains and not _of_other_jobs(episode, own):
        return True
    # A trouble of a deeper kind is no sequel of this finding, but a finding of its own.
    deeper = trouble and not (entry.is_joined or kinds.explains_neighbour(finding.kind, entry.kind))
    if shares_a_line and not deeper:
        return True
    if own and (entry is own.entry or _is_no_fault_of_the_pool(episode)):
        return False  # the same trouble, of another party; or a user's, which has its own note
    if own and trouble and "reason" in own.fields and _are_two_rows(episode, own):
        return False
    if deeper and not (entry.vague and own):
        return False
    # What a detector has proven shows in the log of the other side too.
    other_side = entry.kind == finding.kind and not (own or finding.lead)
    about = episode.lines[-1].daemon if other_side else finding.subject.type
    return borders(episode.lines, finding.timeline, about)


def _of_other_jobs(episode: Episode, other: Episode) -> bool:
    jobs, others = ({job_of(line) for line in each.lines} - {""} for each in (episode, other))
    return bool(jobs and others) and jobs.isdisjoint(others)


def _aged(snapshot: Snapshot, finding: Finding, *, overtaken: bool = False) -> Finding | Note:
    """Silence alone ends nothing in saved logs, but what was last seen long ago is less certain.

    `overtaken`: its jobs got over it, while others have ended badly. That is then the news.
    """
    if snapshot.live or not finding.timeline or finding.subject.ad.address:
        return finding
    last, rhythm = finding.timeline[-1], 2.5 * pace(finding.timeline)
    ago = snapshot.time - last.time
    if ago <= max(_OLD, rhythm):
        return finding
    summary = f"{finding.summary} It was last seen {span(ago)} before the files end."
    worked = [event.time for event in snapshot.happened(*WORK) if stream(event) == stream(last)]
    if overtaken or (worked and worked[-1] - last.time > max(_OLD, rhythm)):
        return Note(PASSED, finding.subject, f"{summary} ({last.source})")
    return replace(finding, summary=summary, lead=True)
