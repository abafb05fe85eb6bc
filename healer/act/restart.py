"""`restart`: restart one daemon, or start a dead one, through its master.

A master's own Restart takes down every daemon on the host, so healer sends Off and then On. The On
is owed: it is on disk before the Off leaves, and is sent past every guard and crash. It would also
undo a person's `condor_off`, so the master is asked about that first.
"""

import re
import shlex
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from healer.act import masters
from healer.act.base import Refused, look, same, unfit
from healer.act.masters import Child
from healer.act.nudge import live_negotiators
from healer.act.reconfig import broken_files, changed_knobs, drift_of, seen_drift
from healer.act.recovery import DaemonCure
from healer.condor import commands, probes
from healer.condor.workers import CallError
from healer.decide.rules import Aim
from healer.expressions import quote
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Kind, Party
from healer.model.history import Hold
from healer.model.jobs import JobStatus, Universe
from healer.model.probes import Answer, Ask, Probe
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some, span

# A new process reads the files, and these can tell a negotiator or a schedd to end running jobs.
_EVICTING = re.compile(r"PREEMPTION|SYSTEM_PERIODIC|MAX_JOBS_RUNNING")
_UNDER_WAY = (JobStatus.RUNNING, JobStatus.TRANSFERRING_OUTPUT, JobStatus.SUSPENDED)
# A job on a node outlives its schedd for as long as its lease. One on the schedd's host does not.
_DIES_WITH_SCHEDD = (
    f"member(JobStatus, {{{', '.join(map(str, _UNDER_WAY))}}}) && JobUniverse != {Universe.GRID}"
    f" && (member(JobUniverse, {{{Universe.SCHEDULER}, {Universe.LOCAL}}})"
    " || (JobLeaseDuration ?: 0) <= 0)"
)


def _daemon(finding: Finding, situation: Situation) -> Party | Block:
    daemon = finding.subject
    if finding.kind is Kind.IDLE_WITH_MATCHES:
        if finding.cause != "no-negotiation":
            return unfit("the negotiator is working, and a restart would not change its answer")
        negotiators = live_negotiators(situation)
        if len(negotiators) != 1:
            return unfit("the pool has no single negotiator")
        daemon = negotiators[0]
    if daemon.type not in ("negotiator", "schedd", "startd", "collector"):
        return unfit("there is no single daemon to restart")
    if daemon.type == "negotiator" and situation.under_had:
        return unfit("condor_had starts and stops the negotiator")
    return daemon


def _child(move: Move, situation: Situation) -> Child:
    child = masters.child(move.target, situation)
    assert child  # or `aim` would have refused
    return child


def _jobs_at_stake(daemon: Party, finding: Finding) -> Probe | None:
    if finding.not_running or not daemon.ad.address:
        return None
    if daemon.type == "schedd":
        return Probe(Ask.JOBS, daemon.ad.address, _DIES_WITH_SCHEDD)
    return (
        Probe(Ask.SLOTS, daemon.ad.address, "JobId =!= undefined")
        if daemon.type == "startd"
        else None
    )


def _losses(jobs: Answer, now: float) -> Iterator[Block]:
    """`jobs`: a schedd's jobs, or a startd's slots, that a restart would kill."""
    if jobs.failure:
        text = "the daemon does not say which jobs it runs, so a restart might kill some"
        yield Block(Reason.HARM, text, risks=("unknown-jobs",))
    elif jobs.ads:
        ids = [job.text("JobId") or job.job_id for job in jobs.ads]
        began = min(
            job.count("JobStart") or job.count("JobCurrentStartDate") or now for job in jobs.ads
        )
        local = any(
            job.get("JobUniverse") in (Universe.LOCAL, Universe.SCHEDULER) for job in jobs.ads
        )
        which = " (local or scheduler universe)" if local else ""
        text = f"it would kill {amount(len(ids), 'running job')}{which}: {some(ids, 10)}"
        yield Block(
            Reason.HARM, f"{text}; the oldest would lose {span(now - began)}", risks=(*ids,)
        )


def _against_starting(move: Move, child: Child, *, asked: bool) -> Iterator[Block]:
    if child.is_switched_off:
        command = shlex.join(["condor_on", "-daemon", child.name, "-name", move.target.machine])
        text = f"someone has switched it off. To switch it on: `{command}`"
        yield Block(Reason.SWITCHED_OFF, text)
    elif move.finding.not_running and asked:
        # A daemon that is stopped withdraws its ad, and one that dies leaves it behind.
        died = child.word and (child.has_running_sibling or move.target.ad.address)
        if not died:
            text = "nothing shows that the daemon crashed, so someone may have switched it off"
            yield Block(Reason.NEEDS_APPROVAL, text, risks=("perhaps-switched-off",))


def _refuse(blocks: Iterable[Block], move: Move) -> None:
    for block in blocks:
        if not move.is_lifted(block):
            raise Refused(block.reason, block.text, block.risks)


class Restart(DaemonCure):
    name = "restart"
    while_held = "still to be switched on"
    sent_to = ("master",)
    tools = ("condor_who",)

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        daemon = _daemon(finding, situation)
        if isinstance(daemon, Block) or daemon.ad.foreign:
            return
        yield from masters.questions(daemon, situation)
        if at_stake := _jobs_at_stake(daemon, finding):
            yield at_stake
        if situation.host(daemon).local and daemon.ad.address and not finding.not_running:
            yield drift_of(daemon)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        daemon = _daemon(finding, situation)
        if isinstance(daemon, Block):
            return daemon
        if not masters.questions(daemon, situation):
            return unfit(f"the collector knows no master on {daemon.machine}")
        if masters.child(daemon, situation) is None:
            return unfit(f"{daemon.machine} runs several, and no master says which this one is")
        return Aim(daemon, f"{daemon.type} {daemon.name}")

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        daemon, child = move.target, _child(move, situation)
        asked = Probe(Ask.DAEMONS, child.master) in situation.answer
        yield from _against_starting(move, child, asked=asked)
        drift = seen_drift(daemon, situation)
        yield from broken_files(drift)
        if daemon.type != "negotiator" and not move.step.approve:
            yield Block(Reason.NEEDS_APPROVAL, "a restart of this daemon needs an admin's approval")
        yield from changed_knobs([name for name in drift.texts("Knobs") if _EVICTING.search(name)])
        if (at_stake := _jobs_at_stake(daemon, move.finding)) and at_stake in situation.answer:
            yield from _losses(situation.answer[at_stake], situation.time)

    def command(self, move: Move, situation: Situation) -> str:
        daemon, child = move.target, _child(move, situation)
        if child.name != daemon.type.upper():
            tool = ["condor_on"] if move.finding.not_running else ["condor_restart", "-fast"]
            return shlex.join([*tool, "-addr", child.master, "-daemon", child.name])
        if move.finding.not_running:
            return shlex.join(["condor_on", "-name", daemon.machine, "-daemon", daemon.type])
        started = f"DaemonStartTime == {daemon.ad.count('DaemonStartTime'):.0f}"
        which = f"Machine == {quote(daemon.machine)} && {started}"
        return shlex.join(["condor_restart", "-fast", f"-{daemon.type}", "-constraint", which])

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        return [_child(move, situation).master]

    def precheck(self, move: Move, situation: Situation) -> None:
        daemon, drift = move.target, seen_drift(move.target, situation)
        if drift and probes.ask(drift_of(daemon)) != (drift,):
            raise Refused(Reason.CHANGED, "the configuration files have changed again")
        if move.finding.not_running and daemon.ad.address:
            try:
                probes.ask(Probe(Ask.PING, daemon.ad.address))
            except CallError:
                return
            raise Refused(Reason.CHANGED, "it answers again")

    def recheck(self, move: Move, situation: Situation) -> None:
        daemon, child = move.target, _child(move, situation)
        if move.chosen_for != daemon:
            look(move.chosen_for, move, situation, direct=False)
        # What needs a restart may not answer, and a master serves no ad.
        if now := look(daemon, move, situation, direct=False):
            same(daemon.ad, now, "DaemonStartTime")
        if child.word:
            fresh = replace(child, word=probes.ask(Probe(Ask.DAEMONS, child.master))[0])
            _refuse(_against_starting(move, fresh, asked=True), move)
            if fresh.word.get(pid := f"{child.name}_PID") != child.word.get(pid):
                raise Refused(Reason.CHANGED, "its master has started it again")
        at_stake = _jobs_at_stake(daemon, move.finding)
        if at_stake and not situation.answer.get(at_stake, Answer()).failure:
            _refuse(_losses(Answer(probes.ask(at_stake)), situation.time), move)

    def hold(self, move: Move, situation: Situation, incident: str, now: float) -> Hold | None:
        if move.finding.not_running:
            return None
        daemon, child = move.target, _child(move, situation)
        ad = Ad(Machine=daemon.machine, HealerMaster=child.master, HealerDaemon=child.name)
        target = Party(daemon.type, daemon.name, ad)
        return Hold(self.name, target, incident, now, 0, "off", id=uuid.uuid4().hex[:12])

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        child = _child(move, situation)
        switch = commands.switch_on if move.finding.not_running else commands.switch_off
        switch(child.master, child.name)

    def lapsed(self, hold: Hold, snapshot: Snapshot) -> str | None:
        """A master that starts anew starts all of its daemons."""
        if not snapshot.was_read("collector") or snapshot.doubts:
            return None
        here = [ad for ad in snapshot.masters if ad.machine == hold.target.machine]
        if not here and snapshot.time > hold.time + snapshot.interval("CLASSAD_LIFETIME"):
            return "its host has left the pool"
        started = [ad.moment("DaemonStartTime") or 0 for ad in here]
        return "its master has restarted" if here and min(started) > hold.time else None

    def undo(self, hold: Hold, situation: Situation) -> None:
        ad = hold.target.ad
        commands.authorized(ad.text("HealerMaster"))
        commands.switch_on(
            ad.text("HealerMaster"), ad.text("HealerDaemon") or hold.target.type.upper()
        )
