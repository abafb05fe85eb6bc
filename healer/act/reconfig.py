"""`reconfig`: have one daemon read its configuration again.

A broken file kills the daemon that reads it, and a good one may evict jobs. So healer sends it by
itself only where it can see that neither will happen. It cannot see another host's files, so
there it is sent only while the host is idle, and again from time to time: an admin may have
corrected a file since.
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
from healer.decide.situation import is_claimed
from healer.expressions import quote
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Hold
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
_UNSEEN = Block(
    Reason.NEEDS_APPROVAL,
    "it cannot read that host's configuration files, and an error in them could harm running jobs",
    risks=("unseen-files",),
)
_PLACE = re.compile(r"<(\[[^\]]*\]|[^:]*):(\d+)")


def _daemon(finding: Finding, situation: Situation) -> Party | None:
    """The subject's daemon, at an address that is likely to reach it."""
    subject, host = finding.subject, situation.host(finding.subject)
    daemon = host.startd_of(subject) if subject.type == "slot" else subject
    if daemon and not daemon.ad.address:
        daemon = host.startd_of(daemon) or host.daemon(daemon.type)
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


def broken_files(drift: Ad) -> Iterator[Block]:
    if broken := drift.text("Broken"):
        yield Block(Reason.CONFIG_BROKEN, f"the configuration files have an error: {broken}")


def changed_knobs(names: Sequence[str]) -> Iterator[Block]:
    """Knobs that would take effect, and that a person must see first."""
    if names:
        text = f"it would also change {some(names, 10)}"
        yield Block(Reason.NEEDS_APPROVAL, text, risks=tuple(names))


def _against_files(drift: Ad, situation: Situation) -> Iterator[Block]:
    if not drift.texts("Knobs") and "Broken" not in drift:
        yield Block(
            Reason.NOTHING_CHANGED, "the daemon has already read its current configuration files"
        )
    yield from broken_files(drift)
    changed, settle = drift.count("Changed"), situation.limits.config_settle
    if settle and changed > situation.time + HOUR:  # waiting would hold the ladder
        text = "a configuration file is dated in the future"
        yield Block(Reason.NEEDS_APPROVAL, text, risks=("future-date",))
    elif settle and situation.time < changed + settle:
        text = "the configuration files have just changed, and someone may still be editing them"
        yield Block(Reason.CONFIG_SETTLING, text, changed + settle)
    yield from changed_knobs([n for n in drift.texts("Knobs") if not _HARMLESS.fullmatch(n)])


def _other_hosts_first(
    move: Move, situation: Situation, planned: Sequence[Move]
) -> Iterator[Block]:
    """One broken file may be on every host, so each must come back before the next is tried."""
    machine, now = move.target.machine, situation.time
    for attempt in situation.history.attempts:
        other = attempt.target.machine
        if attempt.action != move.step.action or other == machine:
            continue
        if awaits_return(attempt, now) and now < (end := attempt.time + attempt.wait):
            yield Block(
                Reason.ONE_AT_A_TIME, f"it waits until {other} answers after its own reconfig", end
            )
        elif awaits_return(attempt, now):
            text = f"{other} has not answered since its reconfig"
            yield Block(Reason.HOST_LOST, text)
    if any(earlier.target.machine != machine for earlier in planned):
        yield Block(Reason.ONE_AT_A_TIME, f"it does this on {planned[0].target.machine} first")


class Reconfig(DaemonCure):
    name = "reconfig"
    may_kill_daemon = True
    earns_trial = True
    sent_to = DAEMONS
    tools = ("condor_config_val",)

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        daemon = _daemon(finding, situation)
        if daemon and situation.host(daemon).local and not finding.not_running:
            yield drift_of(daemon)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        if finding.not_running:
            return unfit("the daemon is not running")
        daemon = _daemon(finding, situation)
        if daemon is None:
            return unfit("there is no daemon with a known address")
        identity = f"{daemon.type} {daemon.name}"
        if not situation.host(daemon).local:
            return Aim(daemon, identity, blind=True)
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
        return Block(
            Reason.NOTHING_CHANGED,
            "the configuration files have not changed, so that would not help",
        )

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        host = situation.host(move.target)
        if drift := seen_drift(move.target, situation):
            yield from _against_files(drift, situation)
        elif host.local:
            yield replace(_UNSEEN, text="its running values could not be read")
        elif host.busy:
            yield _UNSEEN
        yield from _other_hosts_first(move, situation, planned)

    def command(self, move: Move, situation: Situation) -> str:
        on = f"Machine == {quote(move.target.machine)}"
        if len(situation.host(move.target).every(move.target.type)) > 1:
            on += f" && Name == {quote(move.target.ad.name)}"
        return shlex.join(["condor_reconfig", f"-{move.target.type}", "-constraint", on])

    def precheck(self, move: Move, situation: Situation) -> None:
        drift = seen_drift(move.target, situation)
        if drift and probes.ask(drift_of(move.target)) != (drift,):
            raise Refused(Reason.CHANGED, "the configuration files have changed again")

    def recheck(self, move: Move, situation: Situation) -> None:
        daemon, host = move.target, situation.host(move.target)
        same(daemon.ad, look(daemon, move, situation), "DaemonStartTime")
        if move.chosen_for != daemon:
            look(move.chosen_for, move, situation, direct=False)
        if not seen_drift(daemon, situation) and not move.is_lifted(_UNSEEN):
            # The daemon itself may be missing from the collector, and so from its host.
            for each in dict.fromkeys((daemon, *host.daemons)):
                _refuse_if_busy(each)

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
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
