"""A finding and the episodes that belong to it, told as one cause with one piece of advice.

The lines around a failure are mostly its consequences. They are evidence, and add no words. Only
the one entry that names the cause does.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from healer.analysis.directory import UNNAMED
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
_MOST_CITED = 8  # episodes
_MOST_COMPARED = 200  # lines
_QUOTED = 300  # characters
_PORT = re.compile(r"<|:\d+[^<>]*>")  # with its brackets; a caller has a new one each time
_WHOLE_REASON = "The reason is cut off; give healer the output of `condor_q -held -af HoldReason`."


class _Said(NamedTuple):
    """An entry in the last line of an episode."""

    episode: Episode
    entry: Entry
    quoted: bool  # the line is one of the finding's own

    @property
    def rank(self) -> tuple[bool, ...]:
        """A trouble says more than a detail, and the finding's own lines more than others."""
        trouble = bool(self.entry.kind or (self.quoted and self.entry.alone))
        return not trouble, not self.quoted, not (self.entry.kind or self.entry.alone)

    @property
    def means(self) -> str:
        return self.episode.words(self.entry.means)

    @property
    def advice(self) -> str:
        return self.episode.words(self.entry.advice)


@dataclass
class Account:
    first: Finding  # as its detector or its own episode gave it
    own: Episode | None = None  # None for a detector's finding
    takes_any_reason: bool = False  # it only says that a daemon died
    joined: list[Episode] = field(default_factory=list)

    def finding(self) -> Finding:
        first, causes = self._with_repeats(), self._causes()
        more = [cause.means for cause in causes] or self._unknown_reason()
        episodes = [episode for episode in self.joined if not self._is_quoted(episode)]
        others = [episode.lines for episode in episodes[:_MOST_CITED]]
        return replace(
            first,
            summary=" ".join(dict.fromkeys([first.summary, *more, *self._details(causes)])),
            advice=self._advice(causes),
            evidence=(*first.evidence, *cite(*others)),
            timeline=story(first.timeline, *others),
        )

    def _with_repeats(self) -> Finding:
        """Its count takes in the episodes of the same entry, such as other jobs' holds."""
        own = self.own
        alike = [episode for episode in self.joined if own and episode.entry is own.entry]
        if not own or not alike:
            return self.first
        lines = in_order(line for episode in (own, *alike) for line in episode.lines)
        whole = finding_of(replace(own, lines=lines), doubted=True)
        return replace(self.first, summary=whole.summary, since=whole.since)

    def _causes(self) -> list[_Said]:
        """The entry that says more than the finding does, if there is one.

        If its advice lacks a value, such as the folder, the next entry of its line may have that.
        """
        ranked = sorted(filter(self._says_more, self._said()), key=lambda said: said.rank)
        if not ranked or sentences.is_exact(ranked[0].entry.advice, ranked[0].episode.fields):
            return ranked[:1]
        return [said for said in ranked if said.episode is ranked[0].episode][:2]

    def _said(self) -> Iterator[_Said]:
        latest = max((line.time for line in self.first.timeline), default=0)
        for episode in filter(None, (self.own, *self.joined)):
            for entry in (episode.entry, *episode.reasons):
                particular = entry.advice and not (entry.vague or entry.is_joined)
                if particular and episode.lines[-1].time >= latest - _STILL:
                    yield _Said(episode, entry, self._is_quoted(episode))

    def _says_more(self, said: _Said) -> bool:
        if self.own is None:  # a detector that has proven a cause knows more than any one line
            first, entry = self.first, said.entry
            rival = entry.kind == first.kind and entry.cause != first.cause and not said.quoted
            open_question = first.cause == "unknown" or (first.lead and not rival)
            return self.takes_any_reason or (open_question and not said.rank[0])
        own = self.own.entry
        if said.entry is own or said.entry.name in own.explains:
            return False
        return own.vague or (own.is_joined and not said.rank[0])

    def _details(self, causes: Sequence[_Said]) -> list[str]:
        """What the system said in the cause's own line, such as the meaning of its errno."""
        episode = causes[0].episode if causes else self.own
        told = episode.reasons if episode and len(causes) < 2 else ()
        plain = [entry for entry in told if entry.code and not (entry.kind or entry.vague)]
        return [episode.words(entry.means) for entry in plain[-1:] if episode]

    def _unknown_reason(self) -> list[str]:
        """A reason that the catalogue lacks is quoted, and not guessed at."""
        if not self.own or not self.own.entry.vague:
            return []
        entries, quoted = (self.own.entry, *self.own.reasons), self.own.lines[-1].text
        if reasons.innermost(quoted) == HIDDEN:
            return ["The reason is not quoted, since the job's owner may have written it."]
        if reason := unknown_reason(quoted, entries)[:_QUOTED]:
            return [] if reason in self.first.summary else [f'The reason given: "{reason}"']
        beside = (episode.lines[-1].text for episode in self.joined if episode.entry is LACKING)
        texts = [reasons.innermost(text) or text for text in beside]
        return [f'A line beside it says: "{text[:_QUOTED]}"' for text in texts[:1]]

    def _advice(self, causes: Sequence[_Said]) -> str:
        # A command for a host that the lines do not name could not be run.
        own = " ".join(text for text in sentences.split(self.first.advice) if UNNAMED not in text)
        pieces = [cause.advice for cause in causes] or [own or self.first.advice]
        episode = causes[0].episode if causes else self.own
        if episode and not causes and episode.entry.with_reason and self._unknown_reason():
            pieces = [episode.words(episode.entry.with_reason)]
        held = episode and episode.entry.vague and self.first.kind is Kind.JOBS_HELD
        if episode and held and not causes and reasons.is_cut(episode.lines[-1].text):
            return _WHOLE_REASON
        return advice_with_sequel(pieces, episode) if episode else pieces[0]

    def _is_quoted(self, episode: Episode) -> bool:
        return episode.lines[-1] in self.first.timeline


def advice_with_sequel(pieces: Sequence[str], episode: Episode) -> str:
    """The cause's advice, and then what its wrapper needs afterwards, such as a release."""
    advice = sentences.one_advice(pieces)
    sequels = (entry.afterwards for entry in episode.reasons if "release" not in advice.lower())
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
        name: list(dict.fromkeys(_PORT.sub("", own[name]) for own in each if name in own))
        for name in named
    }
    return {name: some(names) for name, names in found.items() if len(names) > 1}


def extent(lines: Sequence[LogEvent]) -> str:
    """How often, and to whom: "3 times in 5m; jobs 7.0, 7.1 of ann"."""
    jobs = list(dict.fromkeys(filter(None, map(job_of, lines))))
    users = list(dict.fromkeys(line.fields["user"] for line in lines if "user" in line.fields))
    lasted = lines[-1].time - lines[0].time
    text = how_often(total(lines)) + (f" in {span(lasted)}" if lasted >= 1 else "")
    text += f"; job{'s' * (len(jobs) > 1)} {some(jobs)}" if jobs else ""
    return text + (f" of {some(users)}" if jobs and users else "")
