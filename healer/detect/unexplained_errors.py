"""Error lines that nothing explains. Unknown is not healthy, so they are quoted and counted."""

from collections.abc import Iterator, Sequence

from healer.analysis.episodes import LACKING, Episode, State
from healer.analysis.recurrence import cite, grouped, how_often, story, total
from healer.detect.kinds import Traits, nothing
from healer.model.findings import NOT_UNDERSTOOD, Finding, Kind, Note, Party, Unread
from healer.model.probes import Failure
from healer.model.snapshot import Snapshot
from healer.model.words import amount

_MOST_QUOTED = 5
_ADVICE = (
    "In that log, read the lines before this error. If they say too little, add D_FULLDEBUG to "
    "the daemon's debug setting. If the pool works well, the error may be harmless. To teach "
    "healer what it means, add an entry to the folder that the setting `catalogue` names."
)


def tell(snapshot: Snapshot, episodes: Sequence[Episode]) -> Iterator[Finding | Note | Unread]:
    """A lead for each daemon in which one recurs. The rest leave saved files without a verdict."""
    episodes = sorted(episodes, key=lambda episode: -total(episode.lines))
    recurring = [episode for episode in episodes if _recurs(episode)]
    for writer, own in grouped(recurring, lambda episode: episode.subject).items():
        yield _lead(writer, own)
    rest = [episode for episode in episodes if not _recurs(episode)]
    if rest and not snapshot.live:
        count = sum(total(episode.lines) for episode in rest)
        text = f"{amount(count, 'error line')} {'was' if count == 1 else 'were'} not understood"
        yield Unread(NOT_UNDERSTOOD, Failure.ERROR, text)
        for episode in rest[:_MOST_QUOTED]:
            line = episode.lines[-1]
            text = f'"{line.text[:300]}" ({line.source}) {_known(episode)} {_advised(episode)}'
            yield Note(NOT_UNDERSTOOD, episode.subject, text.strip())


def _recurs(episode: Episode) -> bool:
    return episode.state is State.STANDING and total(episode.lines) > 1


def _known(episode: Episode) -> str:
    """What the catalogue can say of it, such as the meaning of its errno."""
    return " ".join(episode.words(e.means) for e in episode.entries[:3] if e is not LACKING)


def _advised(episode: Episode) -> str:
    return next((episode.words(entry.advice) for entry in episode.entries if entry.advice), "")


def _lead(writer: Party, episodes: Sequence[Episode]) -> Finding:
    """`episodes` has the commonest first."""
    first, quoted = episodes[0], [episode.lines for episode in episodes[:_MOST_QUOTED]]
    who = "A daemon" if writer.type == "host" else f"The {writer.type}"
    others = f" {len(episodes)} such errors recur." if episodes[1:] else ""
    summary = (
        f'{who} logs an error whose cause healer cannot tell: "{first.lines[-1].text[:200]}". '
        f"It comes {how_often(total(first.lines))}.{others} {_known(first)}"
    )
    return Finding(
        Kind.UNEXPLAINED_ERRORS,
        "unknown",
        writer,
        min(episode.lines[0].time for episode in episodes),
        summary.strip(),
        _advised(first) or _ADVICE,
        cite(*quoted),
        lead=True,
        quiet=True,
        sources=(f"log:{first.lines[-1].daemon}",),
        timeline=story(*quoted),
    )


KIND = Traits(
    Kind.UNEXPLAINED_ERRORS,
    needs=nothing,  # an error that nobody knows may be anything
)
