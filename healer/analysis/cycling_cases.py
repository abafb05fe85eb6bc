"""A case of `match-cycling`, and its words: how sure it is, why it happens and what to check."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from healer.analysis.directory import fetch_command
from healer.analysis.job_starts import running_since
from healer.analysis.lost_matches import Streak
from healer.analysis.recurrence import cite, how_often, in_order, story
from healer.model.events import LogEvent
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.probes import Ask
from healer.model.snapshot import Snapshot
from healer.model.words import some
from healer.parties.links import scope_of
from healer.parties.timeline import Timeline


@dataclass(frozen=True)
class Cause:
    code: str
    own: bool = False  # it lies in the node, whichever schedd asks
    events: Sequence[LogEvent] = ()
    evidence: tuple[Evidence, ...] = ()


@dataclass(frozen=True)
class CyclingCase:
    """What becomes one finding."""

    subject: Party
    cause: Cause
    streaks: list[Streak]
    figures: str = ""  # of matches and claims, where the schedds have told of theirs
    doubtful: bool = False  # whether the subject is the right one

    @property
    def schedds(self) -> list[Party]:
        return sorted({s for streak in self.streaks for s in streak.schedds}, key=lambda s: s.name)


def finding(snapshot: Snapshot, case: CyclingCase) -> Finding:
    subject, cause, streaks = case.subject, case.cause, case.streaks
    slots = [streak.slot.name for streak in streaks]
    events = in_order(event for streak in streaks for event in streak.events)
    proven = any(streak.proven for streak in streaks) or bool(cause.events)
    since = min(streak.since for streak in streaks)
    older = cause.code == "unknown" and _is_for_an_older_schedd(case)
    rounds = how_often(max(streak.rounds for streak in streaks))
    outcome = f"matched {rounds}, and {'never claimed' if proven else 'no claim is seen'}"
    schedds = [schedd for schedd in case.schedds if case.figures and schedd != subject]
    lead = not proven or older or case.doubtful or _is_doubtful(snapshot, case, since)
    return Finding(
        Kind.MATCH_CYCLING,
        cause.code,
        subject,
        since,
        f"{some(slots)}: {case.figures or outcome}. {_why(case)}",
        _OLDER_SCHEDD * older + _advice(case),
        (*streaks[0].evidence, *cite(events, cause.events), *cause.evidence),
        affected=(*(streak.slot for streak in streaks), *schedds),
        lead=lead,
        sources=(
            "collector",
            *(["log:negotiator"] if events else []),
            *(source for schedd in case.schedds if case.figures for source in _sources(schedd)),
        ),
        timeline=story(events, cause.events),
        scope=scope_of(subject),
        # The negotiator's log shows the lost matches, and the node itself shows why.
        corroborated=bool(events and cause.own and cause.evidence) and not lead,
    )


def _is_doubtful(snapshot: Snapshot, case: CyclingCase, since: float) -> bool:
    """A confirmed case may end in a quarantine, so whatever speaks for the node makes a lead."""
    subject, cause = case.subject, case.cause
    if cause.code == "refused":  # `claim-refused` weighs whose fault that is
        return True
    if not cause.own and all(_is_from_before_a_return(snapshot, streak) for streak in case.streaks):
        return True
    if subject.type != "startd":
        return False
    has_taken_other_jobs = max(running_since(snapshot, subject.name), default=0) > since + 1
    return cause.code == "late-claim" or (cause.code == "unknown" and has_taken_other_jobs)


def _is_from_before_a_return(snapshot: Snapshot, streak: Streak) -> bool:
    """The matches that a node lost while it was away prove nothing against it as it is now."""
    timeline, node = snapshot.once(Timeline), Party("startd", streak.machine)
    settling = snapshot.live and timeline.is_settling(node)
    return settling and streak.since < timeline.sound_since(node) - 1


def _is_for_an_older_schedd(case: CyclingCase) -> bool:
    slots = [streak.slot.ad for streak in case.streaks]
    return bool(case.schedds) and all(
        (0,) < schedd.ad.version[:1] < slot.version[:1] for slot in slots for schedd in case.schedds
    )


def _sources(schedd: Party) -> list[str]:
    return [f"schedd:{schedd.name}{part}" for part in ("", f":{Ask.JOBS}", f":{Ask.HISTORY}")]


def _why(case: CyclingCase) -> str:
    schedds, node = some([schedd.name for schedd in case.schedds]), case.streaks[0].machine
    if case.subject.type == "path":
        return (
            f"{schedds} cannot claim {node}, while another access point can: the fault lies "
            "between these two."
        )
    if case.figures and case.cause.code in ("unknown", "unreachable"):
        if case.subject.type == "schedd":
            return f"The access point {schedds} can claim no node."
        verb = "reach" if case.cause.code == "unreachable" else "claim"
        return f"{schedds} cannot {verb} the startd, and no other access point has claimed it."
    return {
        "denied": "The startd denies the schedd's REQUEST_CLAIM.",
        "unreachable": "The schedd cannot reach the startd.",
        "refused": "The claims arrive, and the startd turns them down.",
        "late-claim": "The schedd is behind with its claims; the nodes are fine.",
        "unknown": "What these nodes have in common is the schedd."
        if case.subject.type == "schedd"
        else "The reason is in the startd's or the schedd's log.",
    }[case.cause.code]


def _advice(case: CyclingCase) -> str:
    node = Party("startd", case.streaks[0].machine)
    read_logs = (
        f"Read {fetch_command(node, 'STARTD')} at the time of a match, and look for "
        "REQUEST_CLAIM in the SchedLog."
    )
    schedds = some([schedd.name for schedd in case.schedds]) if case.figures else "the access point"
    check = {
        "path": "the firewall rules and routes between the two, in both directions",
        "schedd": "that host's firewall rules, in both directions, and its routes",
    }.get(
        case.subject.type if case.figures else "",
        "that the startd runs, the firewall between the two, and the node's NETWORK_INTERFACE, "
        "TCP_FORWARDING_HOST and CCB_ADDRESS",
    )
    ping = f"`condor_ping -type startd -name {shlex.quote(node.name)} DAEMON`"
    connect = f"From {schedds}, try {ping}. Check {check}."
    return {
        "denied": "The schedd's identity needs DAEMON access to the startd. On "
        f"{node.name}, see `condor_config_val -v -dump _DAEMON`; correct ALLOW_DAEMON or "
        "DENY_DAEMON, or the schedd's credential, then `condor_reconfig`.",
        "unreachable": connect,
        "late-claim": LATE_ADVICE,
        "unknown": f"{connect} {read_logs}" if case.figures else read_logs,
    }.get(case.cause.code, read_logs)


_OLDER_SCHEDD = (
    "A schedd of an older series may drop matches with newer nodes and log nothing, "
    "so upgrade it first. "
)
LATE_ADVICE = (
    "Find what holds the schedd up: its load (RecentDaemonCoreDutyCycle), a slow disk or name "
    "server, or a hung startd that takes up MAX_PENDING_STARTD_CONTACTS. Raising MATCH_TIMEOUT "
    "only hides it."
)
