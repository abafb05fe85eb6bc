"""A startd that receives claims and refuses them, while its ad invites the next match.

Such a node also loses its matches, so `match_cycling` has asked it what there is to ask.
"""

from collections.abc import Iterator, Mapping

from healer.analysis.directory import UNNAMED, Directory, fetch_command, parent_slot
from healer.analysis.job_starts import running_since
from healer.analysis.matches.causes import REFUSALS, refused_claims
from healer.analysis.matches.log import Loss, Matches
from healer.analysis.recurrence import after, cite, enough, grouped, in_order, occasions, story
from healer.detect.kinds import Traits, its_subject
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some
from healer.parties.links import scope_of
from healer.parties.thresholds import LOST_MATCH_CYCLES

_WORDS = {  # why, and what to do
    "no-starter": (
        "Its condor_starter program does not work, so it cannot run any job.",
        "On {host}, run `condor_starter -classad`: it must print a ClassAd and nothing else. Fix "
        "the error that it shows, then restart the startd.",
    ),
    "job-requirements": (
        "The job's Requirements are false for the dynamic slot that is made for it.",
        "Compare the job's Requirements and request_* with that dynamic slot, and correct the job. "
        "`condor_q -better-analyze` does not show this: it sees only the partitionable slot.",
    ),
    "dynamic-slot": (
        "The job matches the partitionable slot, but not the smaller dynamic slot made for it.",
        "On {host}, run `condor_config_val -startd -v START`. Look for a condition on Cpus, Memory "
        "or Disk that is false for a slot of the job's own size. Correct it, then run "
        "`condor_reconfig`. MODIFY_REQUEST_EXPR_* can change that size. The StartLog shows the "
        "false condition (old releases need STARTD_DEBUG = D_FULLDEBUG).",
    ),
    "unknown": (
        "Its ad says that it accepts these jobs, but it says no when the claim arrives.",
        "On {host}, run `condor_config_val -startd -v START`. Correct the condition that refuses "
        "the jobs, then run `condor_reconfig`. The StartLog shows which condition is false.",
    ),
}


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    startds = snapshot.daemons("startd")
    counting = {ad.node for ad in startds if refused_claims(ad) >= LOST_MATCH_CYCLES}
    if not counting and not snapshot.happened(*REFUSALS):
        return
    logged = _logged(snapshot)
    losses = grouped(snapshot.once(Matches).losses(), lambda loss: loss.node)
    counting -= {snapshot.host} if "startd" in snapshot.logs else set()  # its log would show them
    by_ads = {n for n in counting & losses.keys() if not _lines(losses[n], Event.CLAIM_FAILED)}
    refusing = {node: losses.get(node, []) for node in sorted(logged.keys() | by_ads)}
    for node in refusing:
        yield _finding(snapshot, node, logged.get(node, []), refusing)


def _logged(snapshot: Snapshot) -> dict[str, list[LogEvent]]:
    """By node, the refusals of slots that have not been claimed since, if they recur."""
    matches = snapshot.once(Matches)
    # The startd's own log tells more. A schedd is also told "no" when its claim is stale or late.
    told = set(map(matches.node_of, snapshot.happened(Event.CLAIM_REFUSED, Event.CLAIM_UNKNOWN)))
    by_schedds = matches.failures(Event.CLAIM_NOT_ACCEPTED).values()
    runs = [run for run in by_schedds if run and matches.node_of(run[0]) not in told]
    runs += matches.failures(Event.CLAIM_REFUSED).values()
    # A schedd tries a partitionable slot's leftovers on the off chance, so one refusal is normal.
    needed = LOST_MATCH_CYCLES if matches.claimed else enough(snapshot, LOST_MATCH_CYCLES)
    lines = in_order(line for run in runs if occasions(run) >= needed for line in run)
    return grouped(lines, matches.node_of)


def _lines(losses: list[Loss], kind: Event) -> list[LogEvent]:
    return [line for loss in losses for line in loss.lines if line.event is kind]


def _is_refused_elsewhere(node: str, refusing: Mapping[str, list[Loss]]) -> bool:
    """This node refuses the jobs of one cluster alone, and another node refuses them too."""

    def clusters(name: str) -> set[tuple[str, str]]:
        matches = _lines(refusing[name], Event.MATCHED)
        return {(m.fields["schedd"], m.fields["job"].partition(".")[0]) for m in matches}

    here, others = clusters(node), [name for name in refusing if name != node][:50]
    return len(here) == 1 and any(here <= clusters(name) for name in others)


def _finding(
    snapshot: Snapshot, name: str, refusals: list[LogEvent], refusing: Mapping[str, list[Loss]]
) -> Finding:
    directory, losses = snapshot.once(Directory), refusing[name]
    node, counted = directory.startd(name), refused_claims(directory.startd(name).ad)
    since = min([*(line.time for line in refusals[:1]), *(loss.since for loss in losses)])
    invalid, unwilling = (
        [line for line in snapshot.happened(kind) if directory.host(line) == name]
        for kind in (Event.STARTER_INVALID, Event.UNWILLING)
    )
    unwilling = after(unwilling, since - 1)
    names = {directory.slot_name(line) for line in refusals} or {loss.slot for loss in losses}
    slots = sorted(set(map(parent_slot, names)))
    signs = {
        "no-starter": bool(invalid),
        "job-requirements": {line.fields["whose"] for line in unwilling} == {"Job"},
        "dynamic-slot": names != set(slots) or bool(node.ad.count("RecentNewDSlotNotMatch")),
    }
    cause = next((cause for cause, is_shown in signs.items() if is_shown), "unknown")
    host = "the node" if node.machine == UNNAMED else node.machine
    why, advice = _WORDS[cause][0], _WORDS[cause][1].format(host=host)
    if not refusals or snapshot.host not in ("", node.machine):
        advice += f" To read the StartLog, run {fetch_command(node, 'STARTD')}."
    if any(a.fields.get("available", "0") != "0" for a in snapshot.happened(Event.ANALYZED)[-1:]):
        why += " condor_q -analyze still shows the slot as available, because it sees only the ad."
    counter = [Evidence("collector", f"{node.ad.name} has refused {amount(counted, 'claim')}")]
    times = occasions(refusals) or max(loss.cycles for loss in losses)
    # A quarantine follows, so the node must be of no use to anybody.
    is_useful = max(running_since(snapshot, name), default=0) > since + 1
    is_doubtful = snapshot.live and (is_useful or _is_refused_elsewhere(name, refusing))
    return Finding(
        Kind.CLAIM_REFUSED,
        cause,
        node,
        since,
        f"{some(slots)} refused {amount(times, 'claim')} for jobs that were matched to it. {why}",
        advice,
        (*(cite(refusals) or counter), *cite(invalid, unwilling, _lines(losses, Event.MATCHED))),
        affected=tuple(map(directory.slot, slots)),
        lead=cause == "job-requirements" or is_doubtful,
        timeline=story(refusals, invalid, unwilling, *(loss.lines for loss in losses)),
        scope=scope_of(node),
    )


KIND = Traits(
    Kind.CLAIM_REFUSED,
    causes=("dynamic-slot", "no-starter", "job-requirements"),
    depth=70,
    stops=its_subject,
)
