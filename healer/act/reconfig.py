"""`reconfig`: have one daemon read its configuration again.

A broken file kills the daemon that reads it, and a good one may evict jobs. So healer sends it by
itself only where it can see that neither will happen.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.act.base import Refused, look, same, unfit
from healer.act.recovery import DaemonCure
from healer.condor import commands, probes
from healer.decide.review import awaits_return
from healer.decide.rules import Aim
from healer.decide.situate import is_claimed
from healer.expressions import quote
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.jobs import JobStatus
from healer.model.probes import Answer, Ask, Failure, Probe
from healer.model.situation import Situation
from healer.model.snapshot import DAEMONS
from healer.model.words import HOUR, some

# Security, addresses and collectors. None of them can make a startd evict a job.
_HARMLESS = re.compile(
    r"(?:\w+\.)*(?:(?:HOST)?(?:ALLOW|DENY)_(?:READ|WRITE|DAEMON|NEGOTIATOR|ADMINISTRATOR|OWNER"
    r"|CONFIG|CLIENT|ADVERTISE)\w*|(?:SEC|AUTH_SSL|KERBEROS|CCB)_\w+|CERTIFICATE_MAPFILE"
    r"|TRUST_DOMAIN|TCP_FORWARDING_HOST|NETWORK_INTERFACE|BIND_ALL_INTERFACES|HOST_ALIAS"
    r"|PRIVATE_NETWORK_(?:NAME|INTERFACE)|(?:PREFER|ADVERTISE)_\w*IPV4\w*"
    r"|COLLECTOR_HOST|CONDOR_HOST|UPDATE_COLLECTOR_WITH_TCP)"
)
_PLACE = re.compile(r"<(\[[^\]]*\]|[^:]*):(\d+)")


def _daemon(finding: Finding, situation: Situation) -> Party | None:
    """The subject's daemon, at an address that is likely to reach it."""
    subject, host = finding.subject, situation.host(finding.subject)
    daemon = host.daemon("startd") if subject.type == "slot" else subject
    if daemon and not daemon.ad.address:
        daemon = host.daemon(daemon.type)
    if daemon is None or daemon.type not in DAEMONS:
        return None
    master = host.daemon("master")
    own, good = _PLACE.match(daemon.ad.address), master and _PLACE.match(master.ad.address)
    if not own or not good or own[1] == good[1]:
        return daemon
    # It advertises another host than its master does, but it listens where its master does.
    socket = re.search(r"[?&](sock=[\w.-]+)", daemon.ad.address)
    address = f"<{good[1]}:{own[2]}{'?' + socket[1] if socket else ''}>"
    return replace(daemon, ad=Ad(daemon.ad, MyAddress=address))


def drift_of(daemon: Party) -> Probe:
    return Probe(Ask.DRIFT, daemon.ad.address, names=(daemon.type.upper(),))


def seen_drift(daemon: Party, situation: Situation) -> Ad:
    """Empty for a daemon on another host, or one that did not answer."""
    return situation.record(drift_of(daemon))


def _judge_files(drift: Ad, move: Move, situation: Situation) -> Block | None:
    if broken := drift.text("Broken"):
        return Block(Reason.CONFIG_BROKEN, f"the files do not parse: {broken}")
    if move.approved:
        return None
    settled = drift.count("Changed") + situation.limits.config_settle
    if situation.limits.config_settle and situation.time < settled:
        if drift.count("Changed") > situation.time + HOUR:  # waiting would hold the ladder
            return Block(Reason.NEEDS_APPROVAL, "a configuration file is dated in the future")
        return Block(Reason.CONFIG_SETTLING, "someone may still be editing the files", settled)
    if others := [name for name in drift.texts("Knobs") if not _HARMLESS.fullmatch(name)]:
        return Block(Reason.NEEDS_APPROVAL, f"it would also change {some(others, 5)}")
    return None


class Reconfig(DaemonCure):
    name = "reconfig"

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        daemon = _daemon(finding, situation)
        if daemon and situation.host(daemon).local and not finding.not_running:
            yield drift_of(daemon)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        if finding.not_running:
            return unfit("the daemon is not running")
        daemon = _daemon(finding, situation)
        if daemon is None:
            return unfit("the subject is no daemon with a known address")
        identity = f"{daemon.type} {daemon.name}"
        if not situation.host(daemon).local:
            return Aim(daemon, identity)
        answer = situation.answer.get(drift_of(daemon), Answer(failure=Failure.STALE))
        if answer.failure is Failure.TIMEOUT:
            return unfit("the daemon does not answer")
        if answer.failure:
            return Aim(daemon, identity)
        drift = answer.record
        # A newer file is a new target, which re-arms the step once.
        identity += f" {drift.count('Changed'):.3f}"
        sent = situation.history.attempts_on(self.name, identity)
        if drift.texts("Knobs") or "Broken" in drift or sent:
            return Aim(daemon, identity)
        return Block(Reason.NOTHING_CHANGED, "the files say what the daemon already runs with")

    def guard(self, move: Move, situation: Situation, planned: Sequence[Move]) -> Block | None:
        machine, host = move.target.machine, situation.host(move.target)
        if drift := seen_drift(move.target, situation):
            if not drift.texts("Knobs") and "Broken" not in drift:
                return Block(Reason.NOTHING_CHANGED, "the daemon has already read these files")
            block = _judge_files(drift, move, situation)
        elif host.local and not move.approved:
            block = Block(Reason.NEEDS_APPROVAL, "its running values could not be read")
        elif host.busy and not move.approved:
            text = "healer cannot see that host's files, and it has jobs that a bad one could harm"
            block = Block(Reason.NEEDS_APPROVAL, text)
        else:
            block = None
        if block:
            return block
        for attempt in situation.history.attempts:
            other = attempt.target.machine
            if not awaits_return(attempt, situation.time) or other == machine:
                continue
            if situation.time < attempt.time + attempt.wait:
                text = f"waiting for {other} to come back from its own"
                return Block(Reason.ONE_AT_A_TIME, text, attempt.time + attempt.wait)
            if not move.approved:
                return Block(Reason.HOST_LOST, f"{other} has not answered since its reconfig")
        if any(earlier.target.machine != machine for earlier in planned):
            return Block(Reason.ONE_AT_A_TIME, f"{planned[0].target.machine} goes first")
        return None

    def command(self, move: Move, situation: Situation) -> str:
        on = f"Machine == {quote(move.target.machine)}"
        return shlex.join(["condor_reconfig", f"-{move.target.type}", "-constraint", on])

    def precheck(self, move: Move, situation: Situation) -> None:
        drift = seen_drift(move.target, situation)
        if drift and probes.ask(drift_of(move.target)) != (drift,):
            raise Refused(Reason.CHANGED, "the files have changed again")

    def recheck(self, move: Move, situation: Situation) -> None:
        daemon, host = move.target, situation.host(move.target)
        same(daemon.ad, look(daemon, move, situation), "DaemonStartTime")
        if move.chosen_for != daemon:
            look(move.chosen_for, move, situation, direct=False)
        if not move.approved and not seen_drift(daemon, situation):
            # The daemon itself may be missing from the collector, and so from its host.
            for each in dict.fromkeys((daemon, *host.daemons)):
                _refuse_if_busy(each)

    def send(self, move: Move, situation: Situation) -> None:
        commands.reconfig(move.target.ad.address)


def _refuse_if_busy(daemon: Party) -> None:
    if daemon.type == "startd":
        busy = any(map(is_claimed, probes.ask(Probe(Ask.SLOTS, daemon.ad.address))))
    elif daemon.type == "schedd":
        states = (JobStatus.RUNNING, JobStatus.TRANSFERRING_OUTPUT, JobStatus.SUSPENDED)
        running = " || ".join(f"JobStatus == {state}" for state in states)
        busy = bool(probes.ask(Probe(Ask.JOBS, daemon.ad.address, running, limit=1)))
    else:
        return
    if busy:
        raise Refused(Reason.CHANGED, "the host has started a job")
