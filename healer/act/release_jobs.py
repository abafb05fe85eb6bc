"""`release-jobs`: free the jobs that a proven fault has put on hold.

The command carries its own guard. The schedd releases only a job whose last attempt is the one that
healer saw, and that is held with the code that HTCondor gave it then. So no look can be too old.
`condor/releases.py` leaves out the jobs that their site or their owner wants to stay held.
"""

import shlex
import zlib
from collections.abc import Iterator, Sequence

from healer.act.base import Action, Readiness, Refused, look, unfit
from healer.analysis.recurrence import grouped
from healer.analysis.victims import AT_ONCE, job_in, still_held
from healer.condor import probes, queue_rights, releases
from healer.condor.canary import JobRefused
from healer.decide.rules import Aim
from healer.expressions import one_of
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, Hold
from healer.model.jobs import JobStatus
from healer.model.probes import Ask, Probe
from healer.model.situation import Limits, Situation
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some

_SCHEDDS_CHECKED = 20


def _rights(schedd: Party) -> Probe:
    return Probe(Ask.QUEUE_RIGHTS, schedd.ad.address)


def _constraint(schedd: Party) -> str:
    codes = [int(code) for code in schedd.ad.texts("HealerHoldCodes")]
    return still_held(schedd.ad.texts("HealerVictims"), codes)


def _releasable(schedd: Party) -> Probe:
    return Probe(Ask.RELEASABLE, schedd.ad.address, _constraint(schedd), limit=AT_ONCE)


def _with_consent(schedd: Party, situation: Situation) -> Party:
    """The same schedd with only the victims that have the second try, if some are due.

    Their site has chosen that they may run twice. They are due once the fault cannot reach them,
    or else just before the site would remove them: another failure costs less than that.
    """
    mark = "MayRunTwice" if schedd.ad.flag("HealerFaultIsHarmless") else "RemovedSoon"
    answer = situation.answer.get(_releasable(schedd))
    due = {job.job_id for job in (answer.ads if answer else ()) if job.flag(mark)}
    names = [name for name in schedd.ad.texts("HealerVictims") if job_in(name) in due]
    ad = Ad(schedd.ad, HealerVictims=[*names], HealerMayRunTwice=True)
    return Party(schedd.type, schedd.name, ad) if names else schedd


def _needs_consent(finding: Finding, schedd: Party) -> bool:
    return finding.cause != "never-ran" or not schedd.ad.flag("HealerFaultIsHarmless")


class ReleaseJobs(Action):
    name = "release-jobs"
    promise = "no running job is touched"
    passes_storm = True  # it waits for each job's own fault to end
    reaches_node = False
    takes_time = True

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        for party in finding.targets or (finding.subject,):
            if "HealerVictims" in party.ad:
                yield _rights(party)
                if _needs_consent(finding, party):
                    yield _releasable(party)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        if not party.ad.texts("HealerVictims"):
            return unfit("it is not proven that a problem in the pool has held these jobs")
        party = _with_consent(party, situation)
        held = party.ad.texts("HealerVictims")
        return Aim(party, f"{party.name} {zlib.crc32(' '.join(sorted(held)).encode()):08x}")

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        schedd, rights = move.target, situation.record(_rights(move.target))
        if not rights:
            yield Block(Reason.NO_RECHECK, "the schedd did not say what healer may do")
        elif lacks := rights.text("Lacks"):
            by_hand = self.command(move, situation)
            text = f"healer may not release jobs there ({lacks}). By hand: `{by_hand}`"
            yield Block(Reason.NOT_AUTHORIZED, text)
        if schedd.ad.flag("HealerMayRunTwice"):
            return
        if not schedd.ad.flag("HealerFaultIsHarmless"):
            yield Block(
                Reason.NEEDS_APPROVAL,
                "the problem is not over, and the jobs could fail in the same place again",
            )
        if move.finding.cause != "never-ran":
            jobs = [job_in(name) for name in schedd.ad.texts("HealerVictims")]
            text = (
                f"{amount(len(jobs), 'job')} ({some(jobs)}) had already started, and would run "
                "again"
            )
            yield Block(Reason.HARM, text)

    def command(self, move: Move, situation: Situation) -> str:
        schedd = move.target
        return shlex.join(
            ["condor_release", "-name", schedd.ad.name, "-constraint", _constraint(schedd)]
        )

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        return []

    def recheck(self, move: Move, situation: Situation) -> None:
        look(move.target, move, situation)
        if not probes.ask(_releasable(move.target)):
            raise Refused(Reason.CHANGED, "none of the jobs is still held for that reason")

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        try:
            queue_rights.introduce(move.target.ad.address, situation.limits.canary_submit)
        except JobRefused as error:
            text = f"{error}. To release the jobs yourself: `{self.command(move, situation)}`"
            raise Refused(Reason.NOT_AUTHORIZED, text) from error
        why = f"Released by healer: a fault of {move.finding.subject.name} had held this job"
        if releases.release(move.target.ad.address, _constraint(move.target), AT_ONCE, why):
            raise Refused(Reason.NOT_AUTHORIZED, "healer is not a queue superuser on that schedd")

    def watch(self, attempt: Attempt, snapshot: Snapshot) -> Iterator[Probe]:
        schedd = snapshot.schedd.get(attempt.target.name, attempt.target.ad)
        named = one_of('strcat(ClusterId, ".", ProcId)', attempt.jobs)
        before = f"EnteredCurrentStatus < {int(attempt.time + schedd.skew)}"
        held = f"JobStatus == {JobStatus.HELD} && HoldReasonCode != 1 && {before} && {named}"
        yield Probe(Ask.RELEASABLE, schedd.address, held, limit=1)

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        return snapshot.time if snapshot.answer(next(self.watch(attempt, snapshot))) == () else None

    def readiness(self, snapshot: Snapshot, limits: Limits) -> list[Readiness]:
        """Lacking this right is no fault."""
        answering = [ad for ad in snapshot.schedds if ad.label in snapshot.queues]
        schedds = [Party.daemon("schedd", ad) for ad in answering[:_SCHEDDS_CHECKED]]
        by_lack = grouped(schedds, lambda schedd: probes.ask(_rights(schedd))[0].text("Lacks"))
        return [
            Readiness(
                f"On {some(names)}, healer may not release the jobs that a bad node has put on "
                "hold. It only prints the command.",
                f"{lacks[:1].upper()}{lacks[1:]}.",
            )
            if lacks
            else Readiness(
                f"On {some(names)}, healer may release the jobs that a bad node has put on hold."
            )
            for lacks, own in by_lack.items()
            if (names := [schedd.name for schedd in own])
        ]
