"""`release-jobs`: free the jobs that a proven fault has put on hold.

The command carries its own guard. The schedd releases only a job whose last attempt is the one that
healer saw, and that is held with the code that HTCondor gave it then. So no look can be too old.
"""

import shlex
import zlib
from collections.abc import Iterator, Sequence

from healer.act.base import Action, Readiness, Refused, look, unfit
from healer.analysis.recurrence import grouped
from healer.analysis.victims import still_held
from healer.condor import commands, probes
from healer.decide.rules import Aim
from healer.expressions import one_of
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


class ReleaseJobs(Action):
    name = "release-jobs"
    promise = "no running job is touched"
    reaches_node = False
    takes_time = True

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        parties = finding.targets or (finding.subject,)
        return (_rights(party) for party in parties if "HealerVictims" in party.ad)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        if not (held := party.ad.texts("HealerVictims")):
            return unfit("it applies to jobs that a proven fault has held")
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
        if not schedd.ad.flag("HealerFaultIsHarmless"):
            yield Block(Reason.NEEDS_APPROVAL, "nothing shows that the fault is over or fenced in")
        if move.finding.cause != "never-ran":
            jobs = [name.partition("/")[0] for name in schedd.ad.texts("HealerVictims")]
            text = f"{amount(len(jobs), 'job')} ({some(jobs)}) had begun, and would run again"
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
        if not probes.ask(
            Probe(Ask.ATTEMPTS, move.target.ad.address, _constraint(move.target), limit=1)
        ):
            raise Refused(Reason.CHANGED, "none of the jobs is held for that fault any more")

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        why = f"healer: held through a fault of {move.finding.subject.name}"
        if commands.release(move.target.ad.address, _constraint(move.target), why):
            raise Refused(Reason.NOT_AUTHORIZED, "the schedd does not take healer for a superuser")

    def watch(self, attempt: Attempt, snapshot: Snapshot) -> Iterator[Probe]:
        schedd = snapshot.schedd.get(attempt.target.name, attempt.target.ad)
        named = one_of('strcat(ClusterId, ".", ProcId)', attempt.jobs)
        before = f"EnteredCurrentStatus < {int(attempt.time + schedd.skew)}"
        held = f"JobStatus == {JobStatus.HELD} && HoldReasonCode != 1 && {before} && {named}"
        yield Probe(Ask.ATTEMPTS, schedd.address, held, limit=1)

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        return snapshot.time if snapshot.answer(next(self.watch(attempt, snapshot))) == () else None

    def readiness(self, snapshot: Snapshot, limits: Limits) -> list[Readiness]:
        """Lacking this right is no fault."""
        answering = [ad for ad in snapshot.schedds if ad.label in snapshot.queues]
        schedds = [Party.daemon("schedd", ad) for ad in answering[:_SCHEDDS_CHECKED]]
        by_lack = grouped(schedds, lambda schedd: probes.ask(_rights(schedd))[0].text("Lacks"))
        return [
            Readiness(
                f"On {some(names)}, healer only prints the command that releases a fault's held "
                f"jobs. To let it send that, {lacks}."
                if lacks
                else f"healer may release a fault's held jobs on {some(names)}."
            )
            for lacks, own in by_lack.items()
            if (names := [schedd.name for schedd in own])
        ]
