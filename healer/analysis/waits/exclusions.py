"""Slots that fit a job and still will not get it: by their state, or by a daemon's knobs."""

from itertools import islice

from healer.analysis.waits.cadence import CONSTRAINTS, knobs_of
from healer.analysis.waits.limits import Case, Limit
from healer.analysis.waits.unfit import closed
from healer.matching.knobs import START_VANILLA, holds, names_in
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot

_SAMPLE = 50  # slots that START_VANILLA_UNIVERSE is tried on


def schedd_probe(schedd: Ad) -> Probe:
    return Probe(Ask.KNOBS, schedd.address, names=(START_VANILLA,))


def narrow(case: Case) -> int | Limit:
    """The fitting slots that are left, or what took the last of them."""
    slots = case.shape.fits
    for reason, excluded in case.free.unavailable.items():
        if not (slots := slots & ~excluded):
            return closed(reason, "the free slots")
    if not (slots := slots & ~case.free.out_of_reach(case.schedd.address)):
        return Limit(
            "ip-family",
            "its schedd and the slots that fit it have no version of IP in common",
            "See ENABLE_IPV4 and ENABLE_IPV6.",
        )
    served = _served(case, slots)
    return served if isinstance(served, Limit) else _refused_by_schedd(case, served) or served


def unjudged(case: Case) -> list[str]:
    """The knobs that may exclude the job, but read attributes that were not fetched."""
    snapshot = case.snapshot
    of_negotiators = (knobs_of(snapshot, ad) for ad in snapshot.negotiators)
    texts = [(knob, knobs.text(knob)) for knobs in of_negotiators for knob in CONSTRAINTS]
    texts.append((START_VANILLA, _start_vanilla(case)))
    return [f"{k} = {text}" for k, text in texts if text and not _can_judge(snapshot, k, text)]


def _served(case: Case, slots: int) -> int | Limit:
    """Each of several negotiators may serve its own users, jobs and slots."""
    served, refusal = 0, ""
    for negotiator in case.snapshot.negotiators:
        knobs, mine = knobs_of(case.snapshot, negotiator), slots
        for knob, ad in zip(CONSTRAINTS, (case.submitter, case.job, None), strict=True):
            text = knobs.text(knob)
            if mine and text and ad != {} and _can_judge(case.snapshot, knob, text):
                mine &= case.free.under(text) if ad is None else -holds(text, ad)
                refusal = refusal if mine else f"{knob} = {text}"
        served |= mine
    if served or not refusal:
        return served or slots
    return Limit(
        "negotiator-constraint",
        f"the negotiator is set to ignore it, or the slots that fit it: {refusal}",
        "Change that knob on the central manager if this is not intended.",
    )


def _refused_by_schedd(case: Case, slots: int) -> Limit | None:
    start = _start_vanilla(case)
    if not start or not _can_judge(case.snapshot, START_VANILLA, start):
        return None
    for slot in islice(case.snapshot.fitting(slots), _SAMPLE):
        if holds(start, {"JOB": case.job, "SLOT": slot, "SCHEDD": case.schedd}):
            return None
    return Limit(
        "start-vanilla-universe",
        f"the schedd does not start it on the slots that fit: {START_VANILLA} = {start}",
        "Change that knob on the schedd if this is not intended.",
    )


def _start_vanilla(case: Case) -> str:
    return case.snapshot.record(schedd_probe(case.schedd)).text(START_VANILLA)


def _can_judge(snapshot: Snapshot, knob: str, text: str) -> bool:
    """Beside the usual attributes, those that this host's own value names are fetched."""
    local = names_in(knob, snapshot.knobs.text(knob))
    fetched = {
        "SUBMITTER": attributes.SUBMITTER,
        "SCHEDD": attributes.SCHEDD,
        "JOB": (*attributes.JOB, *local.get("JOB", ())),
        "SLOT": (*attributes.SLOT, *local.get("SLOT", ())),
    }
    return all(
        {name.lower() for name in names} <= {name.lower() for name in fetched.get(ad, ())}
        for ad, names in names_in(knob, text).items()
    )
