"""Why jobs wait, from saved logs and analyses alone: limits are notes, and the rest are leads."""

from collections.abc import Iterator

from healer.detect.clues.parties import UNNAMED, Directory
from healer.detect.clues.signs import cite, grouped, how_often, story, total
from healer.model.events import Event, LogEvent
from healer.model.findings import Finding, Kind, Note, Party
from healer.model.snapshot import Snapshot
from healer.model.words import amount

_LIMITS = {
    Event.CEILING_REACHED: ("ceiling", "The user is at a ceiling: `condor_userprio -all`."),
    Event.QUOTA_REACHED: ("group-quota", "The group is at its quota: `condor_userprio -quotas`."),
    Event.OUT_OF_TIME: ("out-of-time", "See NEGOTIATOR_MAX_TIME_PER_SUBMITTER and _CYCLE."),
    Event.MAX_JOBS_RUNNING: ("max-jobs-running", "The schedd runs all that it is allowed to."),
    Event.SWAP_EXHAUSTED: ("swap-exhausted", "The schedd starts no shadow: see RESERVED_SWAP."),
}
_REASONS = {
    "concurrency limit": ("concurrency-limit", "The limit is <NAME>_LIMIT, on the negotiator."),
    "group quota": (
        "group-quota",
        "If the group is below its quota (`condor_userprio -quotas`), compare the slots' "
        "SlotWeight with what it was allotted in this cycle.",
    ),
    "submitter limit": ("fair-share", "The user has had a fair share: `condor_userprio`."),
    "insufficient priority": ("fair-share", "Users with a better priority hold the slots."),
    "PREEMPTION_": ("fair-share", "The slots that fit are busy, and may not be preempted."),
}
_MOST_NOTES = 5  # of one sort
_COLLECT = (
    "Collect `condor_q -l JOB` and `condor_status -l` while it waits, and give them to `healer "
    "diagnose`, with one whole cycle of the NegotiatorLog, MatchLog and SchedLog at D_FULLDEBUG."
)


def detect(snapshot: Snapshot) -> Iterator[Finding | Note]:
    if snapshot.live or (snapshot.shapes and snapshot.slots):  # the ads are judged themselves
        return
    directory = Directory(snapshot)
    limits = list(_limits(snapshot, directory))
    yield from limits
    refused = snapshot.happened(Event.NEGOTIATION_REFUSED)
    rejected = [e for e in snapshot.happened(Event.REJECTED) if "no match" in e.fields["reason"]]
    empty = snapshot.happened(Event.MATCH_LIST_EMPTY)
    analyses = [
        event
        for event in snapshot.happened(Event.ANALYZED)
        if any(event.fields.get(count, "0") != "0" for count in ("available", "unknown"))
    ]
    schedd = directory.daemon("schedd", UNNAMED)
    # Every full pool rejects jobs from an empty list. It means something in a chosen excerpt.
    excerpt = total(snapshot.happened(Event.CYCLE_STARTED)) <= 2
    if empty and (excerpt or analyses):
        if rejected and rejected[-1].fields["schedd"].startswith("<"):
            schedd = directory.schedd_at(rejected[-1].fields["schedd"])
        yield _lead(
            schedd,
            "cached-match-list",
            f"Jobs were rejected from an empty cached MatchList ({how_often(total(empty))}): the "
            "negotiator took them for the like of one that fits no free slot, and did not look at "
            "the machines. That is wrong if they differ in what the autocluster leaves out.",
            f"{_COLLECT} NEGOTIATOR_MATCHLIST_CACHING = False shows whether the cache is to blame; "
            "if so, add that attribute to ADD_SIGNIFICANT_ATTRIBUTES.",
            [*empty, *rejected, *analyses],
        )
    elif refused and (excerpt or total(refused) > 2):
        yield _lead(
            directory.writer(refused[-1]),
            "unknown",
            "The schedd broke off negotiation, so some of its jobs were not offered.",
            "Check that it can resolve the negotiator's name, and that the two versions agree. "
            f"{_COLLECT}",
            refused,
        )
    elif analyses and not limits:
        yield _lead(
            schedd,
            "unknown",
            f"condor_q -analyze finds machines that would run job {analyses[-1].fields['job']}. "
            "It sees neither limits, nor failed negotiation, nor refused claims.",
            _COLLECT,
            [*analyses, *rejected],
        )
    elif rejected and excerpt:
        text = f'{amount(total(rejected), "job")} got "no match found": no free slot fitted. '
        yield Note("no-match", Party("job", rejected[-1].fields["job"]), text + _COLLECT)


def _limits(snapshot: Snapshot, directory: Directory) -> Iterator[Note]:
    for kind, (code, advice) in _LIMITS.items():
        by_party = grouped(snapshot.happened(kind), lambda event: _limited(directory, event))
        for party, events in list(by_party.items())[-_MOST_NOTES:]:
            yield _note(code, party, events, advice)
    reasons = grouped(snapshot.happened(Event.REJECTED), lambda event: event.fields["reason"])
    for words, (code, advice) in _REASONS.items():
        for events in [lines for reason, lines in reasons.items() if words in reason][
            -_MOST_NOTES:
        ]:
            yield _note(code, Party("job", events[-1].fields["job"]), events, advice)


def _limited(directory: Directory, event: LogEvent) -> Party:
    name = event.fields.get("user") or event.fields.get("group")
    return Party("user", name) if name else directory.writer(event)


def _note(code: str, party: Party, events: list[LogEvent], advice: str) -> Note:
    last = events[-1]
    said = last.fields.get("reason", last.text)
    lines = amount(total(events), "line")
    return Note(code, party, f'Jobs wait by design: "{said}" ({last.source}, {lines}). {advice}')


def _lead(schedd: Party, cause: str, summary: str, advice: str, events: list[LogEvent]) -> Finding:
    return Finding(
        Kind.IDLE_WITH_MATCHES,
        cause,
        schedd,
        min(event.time for event in events),
        summary,
        advice,
        cite(events),
        lead=True,
        timeline=story(events),
    )
