"""`healer explain` for the past: what happened lately, and which incidents hit a user or a job."""

import contextlib
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from healer.analysis.recurrence import grouped
from healer.cli import options
from healer.errors import BadInput, HealerError
from healer.explain.answer import Explanation, Outlook
from healer.model.ad import host_in
from healer.model.findings import Evidence, Party
from healer.model.history import History
from healer.model.stories import Fate, Hit, Story, Telling
from healer.model.words import DAY, amount, is_typed_as, some, span, stamp
from healer.present import recap, stories
from healer.present.steps import needs_a_person
from healer.present.text import moment
from healer.settings import Settings
from healer.store import passes
from healer.store.chronicle import up_to_date
from healer.store.state import Store
from healer.store.stories import Stories

_SHOWN, _OPEN_SHOWN, _ENDED_SHOWN, _OF_A_NODE = 8, 20, 3, 3
_SAME_HOLD = 60  # seconds between an attempt's end and the hold that it caused
_VERDICTS = {Fate.FINISHED: "completed", Fate.FAILED: "completed", Fate.REMOVED: "removed"}


def lately(settings: Settings, seconds: float, output_format: str, *, everything: bool) -> None:
    now = time.time()
    with up_to_date(settings.state_dir) as db:
        gaps = list(_gaps(settings, db, now - seconds, now))
        found = db.since(now - seconds)
        jobs, users = db.hit_since(now - seconds)
        troubles = [[story] for story in _in_order(found)] if everything else recap.together(found)
        shown = troubles if everything else _that_matter_most(troubles)
        tellings = [
            Telling(story, fates=db.fates(story.id), still_open=db.open_at_same_place(story))
            for story, *_ in shown
        ]
    counts = [stories.state(story) for story in found]
    ends = ", ".join(f"{counts.count(word):,} {word}" for word in dict.fromkeys(counts))
    period = f"since {moment(now - seconds)} UTC"
    lines = [f"{amount(len(found), 'incident')} {period}{': ' * bool(ends)}{ends}."]
    lines += [f"In all, {amount(jobs, 'job')} of {amount(users, 'user')} were affected."] * bool(
        jobs
    )
    lines += gaps
    history = _history(settings, now) if not all(s.closed for s in found) else History()
    for telling, (_, *others) in zip(tellings, shown, strict=True):
        lines += ["", *recap.trouble_lines(telling, others, history, now)]
    if left_out := len(found) - sum(map(len, shown)):
        lines += ["", f"Add --all to see {amount(left_out, 'more incident')}."]
    if found:
        lines += ["", f"For one incident's jobs and steps: `healer explain {shown[0][0].id}`"]
        lines += [recap.what_to_do(found, tellings)]
    else:
        lines += ["healer recorded no problem. To check the pool now: `healer report`"]
    document = {"since": stamp(now - seconds), "gaps": gaps, "jobs_hit": jobs, "users_hit": users}
    options.answer(
        output_format, document | {"incidents": list(map(stories.as_json, found))}, lines
    )


def _in_order(found: Sequence[Story]) -> list[Story]:
    return [story for trouble in recap.together(found) for story in trouble]


def _that_matter_most(troubles: Sequence[list[Story]]) -> list[list[Story]]:
    still_open = [trouble for trouble in troubles if not trouble[0].closed]
    ended = [trouble for trouble in troubles if trouble[0].closed]
    return [*still_open[:_OPEN_SHOWN], *ended[: max(_ENDED_SHOWN, _SHOWN - len(still_open))]]


def _history(settings: Settings, now: float) -> History:
    """What healer last decided, and has in force, for those who may read that."""
    folder = settings.state_dir
    with contextlib.suppress(HealerError), contextlib.closing(Store(folder, writable=False)) as db:
        return db.history(now)
    return History()


def of_user(
    settings: Settings, typed: str, seconds: float | None, output_format: str, *, everything: bool
) -> None:
    now = time.time()
    since = 0 if seconds is None else now - seconds
    with up_to_date(settings.state_dir) as db:
        gaps = list(_gaps(settings, db, since, now))
        by_name = {name: db.of_user(name, since) for name in db.names("user", typed)}
        start = max(since, db.start or now)
    lines: list[str] = []
    for name, tellings in by_name.items():
        if tellings:
            lines += [*recap.user_lines(name, tellings, now, everything=everything), ""]
    if not lines:
        lines = [
            f"No incident since {moment(start)} UTC is known to have affected a job of {typed}.",
            "No action is needed. If one of this user's jobs waits or fails all the same, run "
            "`healer explain` with that job's id.",
            "",
        ]
    incidents = [
        stories.as_json(telling.story) | {"jobs": list(map(stories.hit_as_json, telling.hits))}
        for tellings in by_name.values()
        for telling in tellings
    ]
    document = {"user": typed, "since": stamp(start), "gaps": gaps, "incidents": incidents}
    options.answer(output_format, document, [*lines, *gaps] if gaps else lines[:-1])


def _gaps(settings: Settings, db: Stories, since: float, now: float) -> Iterator[str]:
    """A quiet record must not be taken for a quiet pool."""
    folder = settings.state_dir
    if db.start is None:
        raise BadInput(
            f"{folder} has no records yet. The service writes them: run `systemctl enable --now "
            "healer` as root. If it uses another folder, give that with --state-dir"
        )
    if 0 < since < db.start:
        yield f"healer's records only begin at {moment(db.start)} UTC."
    if (last := passes.last(folder)) and now - last.ended > last.good_for:
        yield (
            f"healer last looked at the pool {span(now - last.ended)} ago, so nothing later is "
            "recorded. Check that it runs: `systemctl status healer`"
        )
    unseen = passes.unseen(passes.week(folder), since or now - 7 * DAY)
    for start, end in unseen[-3:]:
        yield f"healer did not see the pool from {moment(start)} to {moment(end)} UTC."


def with_nodes_past(settings: Settings, answer: Explanation) -> Explanation:
    """A slot's explanation, with its node's latest incidents for those who may read them."""
    with contextlib.suppress(HealerError), up_to_date(settings.state_dir) as db:
        name, now = answer.subject.name, time.time()
        names = (name, name.partition("@")[2], host_in(name))  # a host may have several startds
        every = _newest_first(story for each in set(names) for story in db.about("node", each))
        past = every[:_OF_A_NODE]
        lines = (f"{stories.period(story, now)}: {stories.heading(story)}" for story in past)
        evidence = (*answer.evidence, *(Evidence("healer", text) for text in lines))
        due = next((each for each in every if needs_a_person(each) and not each.lead), None)
        if due and answer.outlook is not Outlook.STUCK:
            way_back = answer.remedy * (answer.outlook is not Outlook.SOON)
            todo = f"For what to do about the node's problem: `healer explain {due.id}`"
            summary = f"{answer.summary} Its node also has an open problem, listed below."
            answer = replace(answer, summary=summary, remedy=f"{way_back} {todo}".strip())
        return replace(answer, evidence=evidence, incidents=tuple(map(stories.as_json, past)))
    return answer


def _newest_first(found: Iterable[Story]) -> list[Story]:
    return sorted(set(found), key=lambda story: -story.opened)


def of_a_lost_node(settings: Settings, name: str) -> Explanation | None:
    """For a node that the collector no longer knows, if healer has incidents about it."""
    summary = f"{name} is not in the pool now: the collector has no ad of it."
    remedy = "If it should be there, check that it is up, and that HTCondor runs on it."
    answer = Explanation(Party("slot", name), "gone", Outlook.UNKNOWN, summary, remedy)
    answer = with_nodes_past(settings, answer)
    return answer if answer.incidents else None


class JobRecord:
    """The incidents that hit a job with this id, in any schedd."""

    def __init__(self, settings: Settings, job: tuple[int, int]) -> None:
        self._found: list[tuple[Hit, Story]] = []
        self._problem = ""
        self._start: float | None = None
        try:
            with up_to_date(settings.state_dir) as db:
                self._start = db.start
                pairs = ((hit, db.story(hit.incident)) for hit in db.of_job(*job))
                self._found = [(hit, story) for hit, story in pairs if story]
        except HealerError as error:
            self._problem = str(error)

    def added_to(self, answer: Explanation) -> Explanation:
        own = [pair for pair in self._found if pair[0].schedd == answer.schedd]
        failures = grouped(own, lambda pair: (pair[0].node, pair[0].ended)).values()
        lines = [text for alike in failures for text in _hit_by(alike[0][0], [s for _, s in alike])]
        if not own and answer.verdict in ("completed", "removed", "held"):
            if self._problem:
                lines = [f"It is not known whether an incident affected it: {self._problem}."]
            elif self._start:
                lines = [
                    f"No incident since {moment(self._start)} UTC is known to have affected it."
                ]
        return replace(
            answer,
            remedy=_for_a_victim(answer, [pair for pair in own if not pair[1].lead]),
            evidence=(*answer.evidence, *(Evidence("healer", text) for text in lines)),
            incidents=tuple(
                stories.as_json(story) | stories.hit_as_json(hit) for hit, story in own
            ),
        )

    def alone(self, schedd: str) -> Explanation | None:
        """For a job that its schedd no longer knows, or that the pool cannot be asked about."""
        hits = [hit for hit, _ in self._found if not schedd or is_typed_as(hit.schedd, schedd)]
        if len(schedds := sorted({hit.schedd for hit in hits})) > 1:
            raise BadInput(
                f"{some(schedds)} each had a job with this id. Add --schedd with one of these names"
            )
        if not hits:
            return None
        last = max(hits, key=lambda hit: hit.checked)
        fate = Fate(last.fate)
        answer = Explanation(
            Party("job", last.job),
            _VERDICTS.get(fate, "ended" if fate.is_final else "unreadable"),
            Outlook.NOT_WAITING if fate.is_final else Outlook.UNKNOWN,
            f"By healer's record, job {last.job} {stories.fate_of(last)}.",
            schedd=last.schedd,
        )
        return self.added_to(answer)


def _for_a_victim(answer: Explanation, own: Sequence[tuple[Hit, Story]]) -> str:
    """A job that the pool has failed needs no debugging."""
    due = next(filter(needs_a_person, _in_order([story for _, story in own])), None)
    fix = f"An admin must first fix that: `healer explain {due.id}`. " if due else ""
    held = (hit for hit, _ in own if abs(hit.ended - answer.since) < _SAME_HOLD)
    if answer.verdict == "held" and (hit := next(held, None)):
        release = f"`condor_release -name {shlex.quote(hit.schedd)} {hit.job}`"
        blame = "A problem in the pool caused this hold, and not the job itself."
        return f"{blame} {fix or 'That problem is over. '}Then release the job: {release}"
    if not answer.remedy and any(hit.fate in (Fate.FAILED, Fate.REMOVED) for hit, _ in own):
        return f"A problem in the pool affected it. {fix}Submit it again, if you still need it."
    return answer.remedy


def _hit_by(hit: Hit, found: Sequence[Story]) -> Sequence[str]:
    """One failure, which several incidents may count."""
    story, *others = _in_order(found)
    also = f" It also counts in {some([each.id for each in others])}." * bool(others)
    did = "may have affected" if story.lead else "affected"
    return (
        f"Incident {story.id} ({stories.state(story)}) {did} this job. "
        + stories.what_and_where(story),
        stories.what_hit(hit) + also,
        f"For the whole story: `healer explain {story.id}`",
    )
