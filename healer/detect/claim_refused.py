"""A startd that receives claims and turns them down, while its ad invites the next match.

Such a node is also cycling, so `match_cycling` has asked it what there is to ask.
"""

from collections.abc import Iterator, Sequence

from healer.analysis.directory import Directory, fetch_command, parent_slot
from healer.analysis.job_starts import running_since
from healer.analysis.lost_matches import Matches, Streak
from healer.analysis.recurrence import (
    after,
    cite,
    enough,
    going_on,
    grouped,
    in_order,
    occasions,
    story,
)
from healer.detect.kinds import Traits, its_subject
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.fences import carried_by
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.snapshot import Snapshot
from healer.model.timers import DEFAULTS
from healer.model.words import amount, some
from healer.parties.links import scope_of
from healer.parties.pace import cycle_period
from healer.parties.thresholds import LOST_MATCH_CYCLES


def counted(ad: Ad) -> float:
    """The claims that a startd's own counters show it to have refused of late."""
    unanswered = ad.count("RecentClaimRequests") - ad.count("RecentJobStarts")
    return max(ad.count("RecentNewDSlotNotMatch"), unanswered)


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    directory = snapshot.once(Directory)
    refusals = snapshot.happened(Event.CLAIM_REFUSED, Event.CLAIM_NOT_ACCEPTED)
    counting = {m for m, ads in snapshot.nodes.items() if counted(ads[0]) >= LOST_MATCH_CYCLES}
    if not refusals and not counting:
        return
    matches = snapshot.once(Matches)

    def machine_of(event: LogEvent) -> str:
        return directory.node(directory.slot_name(event))

    logged = grouped(refusals, machine_of)
    streaks = grouped(matches.streaks(), lambda streak: streak.machine)
    reasons = grouped(snapshot.happened(Event.UNWILLING, Event.STARTER_INVALID), directory.host)
    # The schedd is also told "no" when its claim is stale or late.
    stale = grouped(snapshot.happened(Event.CLAIM_UNKNOWN), directory.host)
    followed = {snapshot.host} if snapshot.host and "startd" in snapshot.logs else set()
    refusing = {}
    for machine in sorted(logged.keys() | counting):
        carried = carried_by(snapshot.nodes.get(machine, [])[:1]).values()
        if any(fence.trial and fence.ends > snapshot.time for fence in carried):
            continue  # it lets one job through, and refuses the next on purpose
        events = logged.get(machine, [])
        if any(event.event is Event.CLAIM_REFUSED for event in events):
            events = [event for event in events if event.event is Event.CLAIM_REFUSED]
        elif machine in stale:
            continue
        events = _standing(snapshot, matches, events)
        by_ads = machine in counting and machine in streaks and machine not in followed
        if events or (by_ads and not _otherwise_lost(streaks[machine])):
            refusing[machine] = events
    for machine, events in refusing.items():
        yield _finding(
            snapshot,
            directory,
            directory.startd(machine),
            events,
            streaks.get(machine, []),
            reasons.get(machine, []),
            _same_job_elsewhere(machine, {name: streaks.get(name, []) for name in refusing}),
        )


def _standing(snapshot: Snapshot, matches: Matches, refusals: list[LogEvent]) -> list[LogEvent]:
    """The refusals of slots that have not been claimed since, if they amount to a pattern."""
    period, standing = cycle_period(snapshot), []
    # A schedd tries a partitionable slot's leftovers on the off chance, so one refusal is normal.
    needed = LOST_MATCH_CYCLES if matches.claimed else enough(snapshot, LOST_MATCH_CYCLES)
    for slot, events in grouped(refusals, matches.slot_of).items():
        events = after(events, matches.claimed.get(slot, 0))
        events = going_on(snapshot, events, DEFAULTS["MATCH_TIMEOUT"] + 3 * period, period)
        if occasions(events) >= needed:
            standing += events
    return in_order(standing)


def _otherwise_lost(streaks: Sequence[Streak]) -> bool:
    return any(event.event is Event.CLAIM_FAILED for streak in streaks for event in streak.events)


def _same_job_elsewhere(machine: str, streaks: dict[str, list[Streak]]) -> bool:
    """Whether every job that this node refuses is refused by another node too."""

    def jobs(name: str) -> set[tuple[str, str]]:
        events = (e for streak in streaks[name] for e in streak.events if e.event is Event.MATCHED)
        return {(event.fields["schedd"], event.fields["job"].partition(".")[0]) for event in events}

    here = jobs(machine)
    others = [name for name in streaks if name != machine][:50]
    return len(here) == 1 and any(here <= jobs(name) for name in others)


def _finding(
    snapshot: Snapshot,
    directory: Directory,
    node: Party,
    refusals: list[LogEvent],
    streaks: list[Streak],
    reasons: list[LogEvent],
    everywhere: bool,
) -> Finding:
    since = min([*(event.time for event in refusals[:1]), *(streak.since for streak in streaks)])
    invalid = [event for event in reasons if event.event is Event.STARTER_INVALID]
    unwilling = [event for event in after(reasons, since - 1) if event.event is Event.UNWILLING]
    names = [directory.slot_name(event) for event in refusals] or [s.slot.name for s in streaks]
    slots = sorted({parent_slot(name) for name in names})
    dynamic = any(parent_slot(name) != name for name in names) or bool(
        node.ad.count("RecentNewDSlotNotMatch")
    )
    by_job = bool(unwilling) and all(event.fields["whose"] == "Job" for event in unwilling)
    if invalid:
        cause, why = "no-starter", "It has discarded an invalid starter, and so fits no job."
        advice = "Run `condor_starter -classad` on the node: it must print a ClassAd and no more."
    elif by_job:
        cause, why = "job-requirements", "The job's Requirements do not hold for the slot it gets."
        advice = (
            "Compare the job's Requirements and request_* with the slot that is cut for it: "
            "`condor_q -better-analyze` sees only the partitionable slot."
        )
    elif dynamic:
        cause = "dynamic-slot"
        why = "The partitionable slot matches, but the dynamic slot cut from it does not."
        advice = (
            "START and the job's Requirements are judged again on the new slot, which has only "
            "the Cpus, Memory and Disk asked for. See `condor_config_val -v START` and "
            "MODIFY_REQUEST_EXPR_* on the node; its StartLog has the analysis (with "
            "STARTD_DEBUG = D_FULLDEBUG in old releases)."
        )
    else:
        cause, why = "unknown", "What it judges differs from what it advertises."
        advice = "See `condor_config_val -v START` on the node, and the analysis in its StartLog."
    evidence = [*cite(refusals, invalid, unwilling)]
    if not refusals or snapshot.host not in ("", node.machine):
        advice += f" To fetch that: {fetch_command(node, 'STARTD')}."
    if not refusals:
        evidence += [Evidence("collector", f"{node.ad.name} has refused {counted(node.ad):.0f}")]
    evidence += cite([e for s in streaks for e in s.events if e.event is Event.MATCHED])
    for analysis in snapshot.happened(Event.ANALYZED)[-1:]:
        if analysis.fields.get("available", "0") != "0":
            why += " condor_q -analyze calls it available, since it sees only the advertised slot."
    times = occasions(refusals) or max(streak.rounds for streak in streaks)
    # Quarantine follows, so the node must be of no use to anybody.
    useful = max(running_since(snapshot, node.name), default=0) > since + 1
    return Finding(
        Kind.CLAIM_REFUSED,
        cause,
        node,
        since,
        f"{some(slots)} refused {amount(times, 'claim')} that had been matched to it. {why}",
        advice,
        tuple(evidence),
        affected=tuple(map(directory.slot, slots)),
        lead=cause == "job-requirements" or (snapshot.live and (everywhere or useful)),
        timeline=story(refusals, invalid, unwilling, *(streak.events for streak in streaks)),
        scope=scope_of(node),
    )


KIND = Traits(
    Kind.CLAIM_REFUSED,
    causes=("dynamic-slot", "no-starter", "job-requirements"),
    depth=70,
    stops=its_subject,
)
