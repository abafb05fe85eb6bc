"""A finding and the episodes that belong to it, told as one cause with one piece of advice.

The lines around a failure are mostly its consequences. They are evidence, and add no words. Only
the one entry that names the cause does.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from healer.analysis.directory import UNNAMED, endpoint
from healer.analysis.episodes import LACKING, Episode, State
from healer.analysis.recurrence import cite, how_often, in_order, occasions, story, total
from healer.catalogue import reasons, sentences
from healer.catalogue.lines import job_of, unknown_reason, values
from healer.model.entries import Entry
from healer.model.events import LogEvent
from healer.model.findings import Finding, Kind
from healer.model.secrets import HIDDEN
from healer.model.words import some, span

_STILL = 60  # seconds; what stopped so long before a finding's last line is not its reason
_RETOLD = 2  # seconds
_MOST_CITED = 8  # episodes
_MOST_COMPARED = 200  # lines
QUOTED = 300  # characters
_ADDRESS = re.compile(r"<[^<>]*>")
_SUBMIT_AGAIN = re.compile(r"[Tt]hen submit [\w ]*again")
_WHOLE_REASON = "The reason is cut off; give healer the output of `condor_q -held -af HoldReason`."


@dataclass
class Account:
    first: Finding  # as its detector or its own episode gave it
    own: Episode | None = None  # None for a detector's finding
    takes_any_reason: bool = False  # it only says that a daemon died
    joined: list[Episode] = field(default_factory=list)

    def finding(self) -> Finding:
        first, (more, advice) = self._with_repeats(), self._explanation()
        episodes = [episode for episode in self.joined if not self.quotes(episode)]
        others = [episode.lines for episode in episodes[:_MOST_CITED]]
        return replace(
            first,
            summary=" ".join(dict.fromkeys([first.summary, *more])),
            advice=advice,
            evidence=(*first.evidence, *cite(*others)),
            timeline=story(first.timeline, *others),
        )

    def quotes(self, episode: Episode) -> bool:
        """The episode's last line is one of the finding's own."""
        return episode.lines[-1] in self.first.timeline

    def _with_repeats(self) -> Finding:
        """Its count takes in the episodes of the same entry, such as other jobs' holds."""
        own = self.own
        alike = [episode for episode in self.joined if own and episode.entry is own.entry]
        if not own or not alike:
            return self.first
        lines = in_order(line for episode in (own, *alike) for line in episode.lines)
        whole = finding_of(replace(own, lines=lines), doubted=True)
        return replace(self.first, summary=whole.summary, since=whole.since)

    def _explanation(self) -> tuple[list[str], str]:
        """What to add to the summary, and the advice."""
        if causes := self._causes():
            return _explained_by(causes)
        # A command for a host that the lines do not name could not be run.
        usable = (text for text in sentences.split(self.first.advice) if UNNAMED not in text)
        advice, own = " ".join(usable) or self.first.advice, self.own
        if not own:
            return [], advice
        reason = self._unknown_reason(own) if own.entry.vague else []
        held = own.entry.vague and self.first.kind is Kind.JOBS_HELD
        if held and reasons.is_cut(own.lines[-1].text):
            return reason + own.detail, _WHOLE_REASON
        if reason and own.entry.with_reason:
            advice = own.words(own.entry.with_reason)
        return reason + own.detail, advice_with_sequel([advice], own)

    def _causes(self) -> list[tuple[Episode, Entry]]:
        """The entries that say more than the finding does, the best first."""
        latest = max((line.time for line in self.first.timeline), default=0)
        causes = [
            (episode, entry)
            for episode in (self.own, *self.joined)
            if episode and episode.lines[-1].time >= latest - _STILL
            for entry in episode.entries
            if entry.advice and not (entry.vague or entry.is_joined)
            if self._says_more(episode, entry)
        ]
        return sorted(causes, key=lambda cause: self._weight(*cause), reverse=True)

    def _weight(self, episode: Episode, entry: Entry) -> tuple[bool, ...]:
        """A trouble says more than a detail, and the finding's own lines more than others."""
        has_kind = bool(entry.kind or entry.alone)
        return self._is_trouble(episode, entry), self.quotes(episode), has_kind

    def _says_more(self, episode: Episode, entry: Entry) -> bool:
        first, trouble = self.first, self._is_trouble(episode, entry)
        if self.own is None:  # a detector that has proven a cause knows more than any one line
            differs = entry.kind == first.kind and entry.cause != first.cause
            rival = differs and not self.quotes(episode)
            open_question = first.cause == "unknown" or (first.lead and not rival)
            return self.takes_any_reason or (open_question and trouble)
        own = self.own.entry
        if entry is own or entry.name in own.explains:
            return False
        return own.vague or (own.is_joined and trouble)

    def _unknown_reason(self, own: Episode) -> list[str]:
        """A reason that the catalogue lacks is quoted, and not guessed at."""
        if reasons.innermost(own.lines[-1].text) == HIDDEN:
            return ["The reason is not quoted, since the job's owner may have written it."]
        if reason := unknown_reason(own.lines[-1].text, own.entries)[:QUOTED]:
            return [] if reason in self.first.summary else [f'The reason given: "{reason}"']
        beside = (episode.lines[-1].text for episode in self.joined if episode.entry is LACKING)
        texts = [reasons.innermost(text) or text for text in beside]
        return [f'A line beside it says: "{text[:QUOTED]}"' for text in texts[:1]]

    def _is_trouble(self, episode: Episode, entry: Entry) -> bool:
        return bool(entry.kind or (entry.alone and self.quotes(episode)))


def _explained_by(causes: Sequence[tuple[Episode, Entry]]) -> tuple[list[str], str]:
    """If the best advice lacks a value, such as the folder, its line's next entry may have that."""
    episode, best = causes[0]
    wanted = 1 if sentences.is_exact(best.advice, episode.fields) else 2
    entries = [entry for its_episode, entry in causes if its_episode is episode][:wanted]
    means = [episode.words(entry.means) for entry in entries]
    advice = advice_with_sequel([episode.words(entry.advice) for entry in entries], episode)
    return means + (episode.detail if len(entries) == 1 else []), advice


def advice_with_sequel(pieces: Sequence[str], episode: Episode) -> str:
    """The cause's advice, and then what its wrapper needs afterwards, such as a release."""
    advice = sentences.one_advice(pieces)
    said = "release" in advice.lower() or _SUBMIT_AGAIN.search(advice)
    sequels = (episode.words(entry.afterwards) for entry in episode.reasons if not said)
    return sentences.one_advice([advice, *sequels])


def finding_of(episode: Episode, doubted: bool) -> Finding:
    entry, lines = episode.entry, episode.lines
    means = sentences.filled(entry.means, {**episode.fields, **_differing(entry, lines)})
    means, slot = means.removesuffix("."), episode.fields.get("slot", "")
    where = f", on {slot}" if slot not in means and episode.subject.type != "pool" else ""
    proven = entry.certain and episode.state is State.STANDING and occasions(lines) > 1
    return Finding(
        Kind(entry.kind or entry.alone),
        entry.cause,
        episode.subject,
        lines[0].time,
        f"{means} ({extent(lines)}{where}).",
        episode.words(entry.advice),
        cite(lines),
        lead=doubted or not proven,
        quiet=not proven,
        sources=(f"log:{lines[-1].daemon}",),
        timeline=story(lines),
    )


def _differing(entry: Entry, lines: Sequence[LogEvent]) -> dict[str, str]:
    """All the callers and users of these lines, so that the last is not charged with the count."""
    named = [name for name in ("peer", "user") if f"{{{name}" in entry.means]
    each = [values(entry, line) for line in lines[-_MOST_COMPARED:]] if named else []
    found = {
        name: list(dict.fromkeys(_without_port(own[name]) for own in each if name in own))
        for name in named
    }
    return {name: some(names) for name, names in found.items() if len(names) > 1}


def _without_port(caller: str) -> str:
    """A caller has a new one each time."""
    return _ADDRESS.sub(lambda address: endpoint(address[0]).host, caller)


def extent(lines: Sequence[LogEvent]) -> str:
    """How often, and to whom: "3 times in 5m; jobs 7.0, 7.1 of ann"."""
    jobs = list(dict.fromkeys(filter(None, map(job_of, lines))))
    users = list(dict.fromkeys(line.fields["user"] for line in lines if "user" in line.fields))
    lasted = lines[-1].time - lines[0].time
    text = how_often(total(_once_each(lines))) + (f" in {span(lasted)}" if lasted >= 1 else "")
    text += f"; job{'s' * (len(jobs) > 1)} {some(jobs)}" if jobs else ""
    return text + (f" of {some(users)}" if jobs and users else "")


def _once_each(lines: Sequence[LogEvent]) -> Iterator[LogEvent]:
    """An event log tells one failure up to three times: as an error, an eviction and a hold."""
    last: dict[tuple[str, str], LogEvent] = {}
    for line in lines:
        key = line.log, job_of(line) if line.daemon == "job" else ""
        before, last[key] = last.get(key), line
        retold = before and line.time - before.time <= _RETOLD and line.text != before.text
        if not (key[1] and retold):
            yield line
