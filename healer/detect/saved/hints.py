"""Leads from an excerpt that shows a failure, but too little around it for any detector.

People paste the lines that alarmed them. To answer "nothing stuck" because the line before is
missing would be wrong, so a failure that nothing shows to have ended becomes a lead.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from healer.detect.clues import lost_matches
from healer.detect.clues.parties import UNNAMED, Directory
from healer.detect.clues.signs import (
    after,
    cite,
    grouped,
    how_often,
    is_excerpt,
    occasions,
    story,
    total,
)
from healer.model.events import Event, LogEvent
from healer.model.findings import Finding, Kind, Party
from healer.model.snapshot import Snapshot

_Test = Callable[[LogEvent], object]
_ON_NODE = re.compile(r"Error from (?:starter on )?([^\s:]+)")
_CRASHES = ("4", "6", "7", "8", "11")  # signals
_DAEMONS_ONLY = re.compile(r"DAEMON|NEGOTIATOR|ADVERTISE_\w+")


def _is(*kinds: Event) -> _Test:
    return lambda event: event.event in kinds


def _exit(kind: Event, *statuses: str) -> _Test:
    return lambda event: event.event is kind and event.fields.get("status") in statuses


def _error(event: LogEvent, *daemons: str) -> bool:
    return event.event in (Event.FATAL, Event.CRASHED) and event.daemon in daemons


def _node_fails(event: LogEvent) -> bool:
    if event.event is Event.STARTER_EXITED:
        return event.fields.get("status", "0") != "0" or event.fields.get("signal") in _CRASHES
    if _error(event, "shadow"):
        return bool(_ON_NODE.search(event.text)) or "no longer talk to" in event.text
    return _error(event, "starter") or event.event is Event.STARTER_GAVE_UP


def _plain_match(event: LogEvent) -> bool:
    """The others are made again by design."""
    fields = event.fields
    plain = fields.get("victim") == "none" and "offline" not in fields
    return plain and not fields["user"].startswith("DedicatedScheduler")


def _daemon_denied(event: LogEvent) -> bool:
    fields = event.fields
    if event.event is not Event.DENIED or fields.get("command", "").startswith("DC_NOP"):
        return False  # which is condor_ping's
    by_daemon = fields.get("user", "").startswith(("condor@", "condor_pool@"))
    return by_daemon or bool(_DAEMONS_ONLY.fullmatch(fields.get("level", "")))


@dataclass(frozen=True)
class _Sign:
    kind: Kind
    cause: str
    about: str  # the type of the subject; "" for the daemon that wrote the line
    shown_by: _Test
    times: int
    ended_by: _Test
    summary: str
    advice: str
    lasting: float = 0  # seconds, where a start or a shutdown writes the same for a moment
    same: tuple[str, ...] = ()  # fields in which the lines must agree


_CLAIMED = _is(*lost_matches.CLAIMED)
_RAN = _is(Event.JOB_ASSIGNED, Event.RUN_ACCEPTED)
_NEGOTIATED = _is(Event.MATCHED, Event.REJECTED)
_ANEW = _is(Event.STARTING_UP, Event.RECONFIGURED)
_AT_WORK = _is(Event.CLAIM_ACCEPTED, Event.SHADOW_STARTED, Event.CYCLE_FINISHED)
_ENDED_WELL = (
    _exit(Event.STARTER_EXITED, "0"),
    _exit(Event.JOB_PROCESS_EXITED, "0"),
    _exit(Event.SHADOW_EXITED, "100", "115"),
)

# The first that fits is told.
# fmt: off
_SIGNS = (
    _Sign(Kind.DAEMON_RESTARTING, "crashing", "",
          lambda e: _error(e, "")
          or (e.event is Event.CRASHED and e.daemon not in ("shadow", "starter")),
          1, _AT_WORK, "A daemon died",
          "Collect the MasterLog, and this log from the daemon's start to its end."),
    _Sign(Kind.DAEMON_RESTARTING, "hung", "",
          lambda e: e.event is Event.CHILD_HUNG and e.daemon in ("", "master"),
          1, _is(), "A daemon sent its parent no sign of life, and was killed",
          "Collect the next lines of the MasterLog, which name it, and the end of its own log."),
    _Sign(Kind.DAEMON_RESTARTING, "unknown", "",
          lambda e: e.event is Event.RESTART_PLANNED and float(e.fields["delay"]) > 10,
          2, _is(), "The master put off a restart, as it does when a daemon keeps dying",
          "Collect the lines before these, and that daemon's own log.", same=("path",)),
    _Sign(Kind.AUTH_DENIED, "authorization", "", _daemon_denied,
          2, lambda e: _ANEW(e) or _AT_WORK(e), "What seems to be a daemon was denied",
          "See that level's ALLOW_ and DENY_ lists: `condor_config_val -v -dump ALLOW`."),
    _Sign(Kind.AUTH_DENIED, "authentication", "",
          # Users and their tools fail at a schedd all day.
          lambda e: e.event in (Event.NOT_AUTHENTICATED, Event.AUTHENTICATION_FAILED)
          and e.daemon != "schedd",
          2, lambda e: _ANEW(e) or _AT_WORK(e), "Authentication failed",
          "Collect both sides' logs with D_SECURITY, and compare their "
          "SEC_DEFAULT_AUTHENTICATION_METHODS and credentials. The peer may be a mere tool."),
    _Sign(Kind.NEGOTIATOR_STALLED, "aborting", "", _is(Event.FETCH_FAILED),
          2, _is(Event.CYCLE_FINISHED, Event.NEGOTIATING, Event.MATCHED),
          "The negotiator got no ads, without which a cycle aborts",
          "Collect the CollectorLog of these times; see COLLECTOR_HOST and ALLOW_NEGOTIATOR."),
    _Sign(Kind.DAEMON_DOWN, "unknown", "collector", _is(Event.UPDATE_FAILED),
          2, lambda e: _ANEW(e) or _AT_WORK(e), "An ad could not be sent to the collector",
          "Check that it runs, then COLLECTOR_HOST and the firewall. Collect the CollectorLog.",
          lasting=60),
    _Sign(Kind.NEGOTIATOR_STALLED, "absent", "negotiator", _is(Event.NEGOTIATOR_UNKNOWN),
          2, _AT_WORK, "The schedd found no negotiator's ad",
          "Collect `condor_status -negotiator`, and the central manager's MasterLog.", lasting=60),
    _Sign(Kind.CLAIM_REFUSED, "no-starter", "startd", _is(Event.NO_STARTER, Event.STARTER_INVALID),
          1, _CLAIMED, "The startd lacks a starter, or has discarded an invalid starter",
          "Run `condor_starter -classad` on the node: it must print a ClassAd and no more."),
    _Sign(Kind.CLAIM_REFUSED, "dynamic-slot", "startd", _is(Event.NOT_SPLIT),
          3, _CLAIMED, "The partitionable slot could not be cut to a job's size",
          "Compare the job's request_* with MODIFY_REQUEST_EXPR_* and what the slot has left."),
    _Sign(Kind.CLAIM_REFUSED, "unknown", "startd", _is(Event.RUN_REFUSED),
          2, _RAN, "The startd took the claim, and then refused the job",
          "Collect the StartLog with D_FULLDEBUG; START is judged again when the job arrives."),
    _Sign(Kind.BLACK_HOLE, "starter-fails", "startd", _node_fails,
          2, lambda e: any(well(e) for well in _ENDED_WELL), "The starter failed",
          "Collect the node's StartLog and StarterLog.slot*, and see whether other users' jobs "
          "fail there too."),
    _Sign(Kind.CLAIMED_IDLE, "shadow-fails", "schedd",
          lambda e: _error(e, "shadow") or _exit(Event.SHADOW_EXITED, "4")(e),
          2, lambda e: any(well(e) for well in _ENDED_WELL),
          "The shadow exited with an exception, so its claim ran nothing",
          "Collect the ShadowLog, which names the job and the error, and `condor_status -l`."),
    _Sign(Kind.MATCH_CYCLING, "unreachable", "startd", _is(Event.MATCH_UNDELIVERED),
          2, _CLAIMED, "The negotiator could not tell the startd of its match",
          "Check the node's firewall and address, and look for REQUEST_CLAIM in the SchedLog."),
    _Sign(Kind.MATCH_CYCLING, "unknown", "schedd", _plain_match,
          3, lambda e: _CLAIMED(e) or e.event is Event.MAX_JOBS_RUNNING,
          "One job was matched again and again",
          "Collect the SchedLog and ShadowLog of these times: they show whether it ever started.",
          same=("schedd", "job")),
    _Sign(Kind.SCHEDD_UNRESPONSIVE, "unknown", "schedd", _is(Event.SUBMITTER_IGNORED),
          2, _NEGOTIATED, "The negotiator passed a schedd over",
          "Collect a whole cycle of the NegotiatorLog, and the SchedLog of these times."),
    _Sign(Kind.SCHEDD_UNRESPONSIVE, "unknown", "schedd", _is(Event.QUERY_FAILED),
          1, _is(), "condor_q got no answer from the schedd",
          "Collect the SchedLog and the MasterLog. If the next line speaks of AUTHENTICATE, only "
          "this user's credential may be at fault."),
)
# fmt: on


def hints(snapshot: Snapshot, found: Sequence[Finding]) -> Iterator[Finding]:
    """At most one, and only if the detectors have found no more than that jobs wait."""
    if not is_excerpt(snapshot) or any(f.kind is not Kind.IDLE_WITH_MATCHES for f in found):
        return
    for sign in _SIGNS:
        lines = _standing(snapshot, sign)
        if occasions(lines) >= sign.times and lines[-1].time - lines[0].time >= sign.lasting:
            yield Finding(
                sign.kind,
                sign.cause,
                _subject(Directory(snapshot), sign.about, lines[-1]),
                lines[0].time,
                f"{sign.summary} ({how_often(total(lines))}).",
                sign.advice,
                cite(lines),
                lead=True,
                timeline=story(lines),
            )
            return


def _standing(snapshot: Snapshot, sign: _Sign) -> list[LogEvent]:
    ended = max((event.time for event in snapshot.events if sign.ended_by(event)), default=0)
    lines = sorted(after(filter(sign.shown_by, snapshot.events), ended), key=lambda e: e.time)
    alike = grouped(lines, lambda line: tuple(map(line.fields.get, sign.same)))
    return max(alike.values(), key=occasions, default=[])


def _subject(directory: Directory, about: str, line: LogEvent) -> Party:
    if about == "startd":
        named = _ON_NODE.search(line.text)
        slot = named[1] if named else directory.slot_name(line)
        return directory.startd(directory.node(slot))
    if about == "collector":
        return directory.daemon(about, directory.host_at(line.fields["collector"]))
    if "path" in line.fields:
        return directory.daemon(line.fields["path"].rpartition("condor_")[2], directory.host(line))
    if "schedd" in line.fields:
        return directory.schedd_at(line.fields["schedd"])
    return directory.daemon(about, UNNAMED) if about else directory.writer(line)
