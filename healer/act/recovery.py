"""The good states that show a cure: a claim gone, jobs starting, cycles running."""

from collections.abc import Iterator

from healer.act.base import Action
from healer.decide.situation import slots_of
from healer.expressions import quote
from healer.model.ad import Ad
from healer.model.events import Event
from healer.model.findings import Kind, Party
from healer.model.history import Attempt
from healer.model.jobs import SLOTLESS
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot


def _current(party: Party, snapshot: Snapshot) -> Ad:
    """The party's ad now: its address may have changed with the cure."""
    if party.type in ("startd", "slot"):
        return (slots_of(party, snapshot) or [party.ad])[0]
    if party.type == "host":
        return snapshot.machines.get(party.machine, [party.ad])[0]
    ads = snapshot.daemons(party.type) if party.type in ("schedd", "negotiator") else ()
    names = (party.name, party.ad.name)
    own = (ad for ad in ads if ad.machine == party.machine and {ad.name, ad.machine} & {*names})
    return max(own, key=lambda ad: ad.count("DaemonStartTime"), default=party.ad)


class ClaimEnder(Action):
    """Worked when the startd itself no longer has the claim. The collector cannot say."""

    def watch(self, attempt: Attempt, snapshot: Snapshot) -> Iterator[Probe]:
        claims = 'State == "Claimed" || State == "Preempting" || State == "Matched"'
        yield Probe(Ask.SLOTS, _current(attempt.target, snapshot).address, claims)

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        slots = snapshot.answer(next(self.watch(attempt, snapshot)))
        old = attempt.target.ad
        if slots is None or any(
            slot.name == old.name and slot.get("PublicClaimId") in (old.get("PublicClaimId"), None)
            for slot in slots
        ):
            return None
        return snapshot.time


class DaemonCure(Action):
    """Worked when the finding's subject does its work again."""

    def watch(self, attempt: Attempt, snapshot: Snapshot) -> Iterator[Probe]:
        subject = attempt.subject or attempt.target
        ad = _current(subject, snapshot)
        if attempt.kind is Kind.DAEMON_DOWN:
            return
        if subject.type in ("startd", "slot"):
            yield Probe(Ask.SLOTS, ad.address, f"Machine == {quote(subject.machine)}")
        elif subject.type == "schedd":
            sent = int(attempt.time + ad.skew)
            started = f"JobCurrentStartDate >= {sent}"
            started += "".join(f" && JobUniverse =!= {universe}" for universe in SLOTLESS)
            if clusters := sorted({int(job.partition(".")[0]) for job in attempt.jobs}):
                started += f" && member(ClusterId, {{{', '.join(map(str, clusters))}}})"
            yield Probe(Ask.JOBS, ad.address, started, limit=20)
            yield Probe(Ask.HISTORY, ad.address, started, limit=20, since=sent - 1)

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        subject = attempt.subject or attempt.target
        ad = _current(subject, snapshot)
        found = [got for p in self.watch(attempt, snapshot) for got in snapshot.answer(p) or ()]
        if attempt.kind is Kind.DAEMON_DOWN:
            times = [ad.moment("DaemonStartTime") or 0]
        elif subject.type in ("startd", "slot"):
            times = [slot.count("JobStart") - ad.skew for slot in found]
            before = subject.ad.number("JobStarts")
            if before is not None and any(slot.count("JobStarts") > before for slot in found):
                times.append(snapshot.time)
        elif subject.type == "schedd":
            times = [job.count("JobCurrentStartDate") - ad.skew for job in found]
        else:
            times = [n.moment("LastNegotiationCycleEnd0") or 0 for n in snapshot.negotiators]
            times += [event.time for event in snapshot.happened(Event.CYCLE_FINISHED)]
        return min((time for time in times if time >= int(attempt.time)), default=None)
