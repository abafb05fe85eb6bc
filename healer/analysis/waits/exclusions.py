"""Slots that fit a job and still will not get it: by their state, or by a daemon's knobs."""

from collections.abc import Iterator
from itertools import islice

from healer.analysis.waits.cadence import CONSTRAINTS, knobs_of
from healer.analysis.waits.free_slots import FreeSlots
from healer.analysis.waits.limits import Case, Limit
from healer.analysis.waits.unfit import closed
from healer.matching.bits import bits
from healer.matching.knobs import START_VANILLA, holds, names_in
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot

_SAMPLE = 50  # slots that START_VANILLA_UNIVERSE is tried on


def schedd_probe(schedd: Ad) -> Probe:
    return Probe(Ask.KNOBS, schedd.address, names=(START_VANILLA,))


class Exclusions:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._free = snapshot.view(FreeSlots)
        self._admitted: dict[str, int] = {}

    def narrow(self, case: Case) -> int | Limit:
        """The fitting slots that are left, or what took the last of them."""
        slots = case.shape.fits
        for reason, excluded in self._free.unavailable.items():
            if not (slots := slots & ~excluded):
                return closed(reason, "the free slots")
        if not (slots := slots & ~self._free.out_of_reach(case.schedd.address)):
            return Limit(
                "ip-family",
                "its schedd and the slots that fit it have no version of IP in common",
                "See ENABLE_IPV4 and ENABLE_IPV6.",
            )
        served = self._served(case, slots)
        if isinstance(served, Limit):
            return served
        return self._refused_by_schedd(case, served) or served

    def unjudged(self, case: Case) -> Iterator[str]:
        """The knobs that may exclude the job, but read attributes that were not fetched."""
        for negotiator in self._snapshot.negotiators:
            knobs = knobs_of(self._snapshot, negotiator)
            for knob in CONSTRAINTS:
                if not self._can_judge(knob, knobs.text(knob)):
                    yield f"{knob} = {knobs.text(knob)}"
        if not self._can_judge(START_VANILLA, start := self._start_vanilla(case)):
            yield f"{START_VANILLA} = {start}"

    def _served(self, case: Case, slots: int) -> int | Limit:
        """Each of several negotiators may serve its own users, jobs and slots."""
        served, refusal = 0, ""
        for negotiator in self._snapshot.negotiators:
            knobs, mine = knobs_of(self._snapshot, negotiator), slots
            for knob, ad in zip(CONSTRAINTS, (case.submitter, case.job, None), strict=True):
                text = knobs.text(knob)
                if not mine or not text or ad == {} or not self._can_judge(knob, text):
                    continue
                mine &= self._slots_under(text) if ad is None else -holds(text, ad)
                refusal = refusal if mine else f"{knob} = {text}"
            served |= mine
        if served or not refusal:
            return served or slots
        return Limit(
            "negotiator-constraint",
            f"the negotiator is set to ignore it, or the slots that fit it: {refusal}",
            "Change that knob on the central manager if this is not intended.",
        )

    def _slots_under(self, constraint: str) -> int:
        if constraint not in self._admitted:
            free = self._free.ads.items()
            self._admitted[constraint] = bits(i for i, ad in free if holds(constraint, ad))
        return self._admitted[constraint]

    def _refused_by_schedd(self, case: Case, slots: int) -> Limit | None:
        start = self._start_vanilla(case)
        if not start or not self._can_judge(START_VANILLA, start):
            return None
        for slot in islice(self._snapshot.fitting(slots), _SAMPLE):
            if holds(start, {"JOB": case.job, "SLOT": slot, "SCHEDD": case.schedd}):
                return None
        return Limit(
            "start-vanilla-universe",
            f"the schedd does not start it on the slots that fit: {START_VANILLA} = {start}",
            "Change that knob on the schedd if this is not intended.",
        )

    def _start_vanilla(self, case: Case) -> str:
        return self._snapshot.record(schedd_probe(case.schedd)).text(START_VANILLA)

    def _can_judge(self, knob: str, text: str) -> bool:
        """Beside the usual attributes, those that this host's own value names are fetched."""
        if not text:
            return True
        local = self._snapshot.knobs.text(knob)
        fetched = {
            "SUBMITTER": attributes.SUBMITTER,
            "SCHEDD": attributes.SCHEDD,
            "JOB": (*attributes.JOB, *names_in(knob, local).get("JOB", ())),
            "SLOT": (*attributes.SLOT, *names_in(knob, local).get("SLOT", ())),
        }
        return all(
            {name.lower() for name in names} <= {name.lower() for name in fetched.get(ad, ())}
            for ad, names in names_in(knob, text).items()
        )
