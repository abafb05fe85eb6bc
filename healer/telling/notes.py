"""The episodes that are no finding: a user's own faults, waits, what has passed, and noise."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from healer.analysis.episodes import Episode, State
from healer.analysis.recurrence import grouped, in_order, total
from healer.catalogue.reasons import shortened
from healer.model.findings import OWN_FAULT, PASSED, Note
from healer.model.words import amount, some
from healer.telling.accounts import QUOTED, advice_with_sequel, extent

USUAL = "usual"  # the code of a note on an error line that healthy pools write too

_MOST_OWN_FAULTS, _MOST_OTHERS = 10, 5  # notes of one code


def notes(episodes: Iterable[Episode]) -> Iterator[Note]:
    """One for each entry, party and detail, a user's own faults first and the harmless last."""
    by_code: dict[str, list[Episode]] = defaultdict(list)
    alike = grouped(episodes, lambda e: (_code(e), e.subject, e.entry.name, tuple(e.detail)))
    for (code, *_), same in alike.items():
        if code:
            by_code[code].append(_merged(same))
    own = sorted(by_code.pop(OWN_FAULT, []), key=_last_cause_first)[:_MOST_OWN_FAULTS]
    yield from (_note(OWN_FAULT, each) for each in own)
    for code in sorted(by_code, key=lambda code: code == "harmless"):
        # Beside a failure, harmless lines must not crowd out its other notes.
        most = 1 if own and code == "harmless" else _MOST_OTHERS
        yield from (_note(code, each) for each in by_code[code][-most:])


def _last_cause_first(episode: Episode) -> tuple[bool, bool, float]:
    return episode.entry.vague, episode.entry.secondary, -episode.lines[-1].time


def _merged(episodes: Sequence[Episode]) -> Episode:
    """One that has the lines of all, and lists the values in which they differ."""
    last = episodes[-1]
    fields = dict(last.fields)
    for name in set(last.entry.same) - {"job"}:
        values = (episode.fields[name] for episode in episodes if name in episode.fields)
        fields[name] = some(list(dict.fromkeys(values)))
    lines = in_order(line for episode in episodes for line in episode.lines)
    return replace(last, lines=lines, fields=fields)


def _code(episode: Episode) -> str:
    """Empty if it needs no word."""
    entry = episode.entry
    if entry.harmless or entry.note:
        return "harmless" if entry.harmless else entry.note
    if episode.state is State.USUAL:
        return USUAL
    if entry.kind and episode.state is State.PASSED:
        return PASSED
    return OWN_FAULT if episode.subject.type == "user" and episode.state is not State.MOOT else ""


def _note(code: str, episode: Episode) -> Note:
    entry, last = episode.entry, episode.lines[-1]
    place = f"{last.source}, {amount(total(episode.lines), 'line')}"
    quote = f'"{shortened(last.text, QUOTED)}" ({place})'
    means = " ".join([episode.words(entry.means), *episode.detail])
    if beside := episode.fields.get("beside"):
        means += f' A line beside it says: "{shortened(beside, QUOTED)}".'
    advice = advice_with_sequel([episode.words(entry.advice)], episode)
    if code == OWN_FAULT:
        seen = extent(episode.lines)
        rows = (("Seen", seen), ("Evidence", quote), ("Advice", advice))
        text = f"{entry.kind} ({seen}): {means} {quote}. {advice}".strip()
        return Note(code, episode.subject, text, means, rows)
    texts = {
        "harmless": f"Harmless: {quote}. {episode.words(entry.harmless)}",
        USUAL: f"{means} {quote}. A healthy pool writes this now and then. If it recurs: {advice}",
        PASSED: f"This happened earlier, and seems to be over: {means} {quote}.",
    }
    return Note(code, episode.subject, texts.get(code, f"{means} {quote}. {advice}").strip())
