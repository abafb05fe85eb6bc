"""One pool that has become two: daemons that report elsewhere, or negotiators that compete."""

from collections.abc import Iterator

from healer.analysis.collector_names import advertised, collectors_in, is_ours, question, reports_to
from healer.analysis.directory import Directory
from healer.analysis.recurrence import cite, story
from healer.analysis.waits import cadence
from healer.detect.kinds import Traits
from healer.model.ad import Ad
from healer.model.events import Event
from healer.model.findings import Evidence, Finding, Kind, Memo, Party
from healer.model.jobs import JobStatus
from healer.model.memory import Remembered
from healer.model.probes import Probe
from healer.model.snapshot import Snapshot
from healer.model.words import some, span
from healer.parties.pace import heard_ago, is_overdue, update_period
from healer.parties.timeline import Timeline

_ASKED_A_PASS = 20
# The last ads of the daemons that report elsewhere, by type and machine. Once such an ad has
# expired, nothing else gives the address. The master may not have read the file that sent the
# daemon away, and so cannot speak for it.
_LAST_ADS = Remembered("split-pool.ads", dict[str, dict[str, str | int | float]])
_REMEMBERED = ("Name", "Machine", "MyAddress", "LastHeardFrom", "DaemonStartTime")
_AD_DELAY = 10  # seconds until a new slot's ad is sure to be in the collector


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    yield from (question(*pair) for pair in snapshot.once(_unheard))
    yield from map(cadence.knobs_probe, _possible_rivals(snapshot))


def detect_live(snapshot: Snapshot) -> Iterator[Finding | Memo]:
    last_ads = {}
    for party, asked in snapshot.once(_unheard):
        knob, theirs = reports_to(snapshot, party, asked)
        if not theirs or "$(" in theirs or is_ours(snapshot, theirs):
            continue
        since = party.ad.number("LastHeardFrom") or asked.moment(f"{party.type.upper()}_StartTime")
        seen = "its master runs it, but it has no ad here"
        if party.ad.address:
            seen = f"its ad here is {span(heard_ago(snapshot, party.ad))} old"
            kept = ((name, party.ad.text(name) or party.ad.count(name)) for name in _REMEMBERED)
            last_ads[f"{party.type} {party.machine}"] = dict(kept)
        said = Evidence(f"{party.type}:{party.name}", f"{knob} = {theirs}")
        summary = f"The {party.type} reports to {theirs}, not to {snapshot.pool}."
        yield _elsewhere(
            party, since or snapshot.time, summary, (said, Evidence("collector", seen))
        )
    yield _LAST_ADS.keep(last_ads)


def detect_saved(snapshot: Snapshot) -> Iterator[Finding]:
    yield from {f.subject: f for f in (*_disagreeing(snapshot), *_gone_quiet(snapshot))}.values()
    yield from _second_manager(snapshot)


def _unheard(snapshot: Snapshot) -> list[tuple[Party, Ad]]:
    """Daemons that send no ads here though they may well run, each with the daemon to ask."""
    timeline, unheard = snapshot.once(Timeline), []
    for party in timeline.late if snapshot.is_whole else ():
        master = Party("master", party.machine)
        runs = timeline.ad(master).number(f"{party.type.upper()}_StartTime") != 0
        if party.type == "startd":  # if its master is unheard too, that is the one to ask
            runs &= bool(timeline.ad(master)) and not timeline.is_late(master)
        if runs and not (timeline.is_out(party) or party.ad.flag("Offline") or party.ad.foreign):
            unheard.append((Party.daemon(party.type, party.ad), party.ad))
        if len(unheard) == _ASKED_A_PASS:
            break
    for kind in ("schedd", "negotiator", "startd"):
        remembered = _last_ads(snapshot, kind)
        for ad in timeline.masters_without(kind, remembered):
            if last := remembered.get(ad.machine):
                unheard.append((Party.daemon(kind, last), last))
            else:
                unheard.append((snapshot.once(Directory).daemon(kind, ad.machine), ad))
    # The freshest first: the long silent are more likely dead than elsewhere.
    return sorted(unheard, key=lambda pair: heard_ago(snapshot, pair[1]))[:_ASKED_A_PASS]


def _last_ads(snapshot: Snapshot, kind: str) -> dict[str, Ad]:
    """By machine, those of processes that still run."""
    timeline, directory = snapshot.once(Timeline), snapshot.once(Directory)
    ads = (Ad(ad) for key, ad in _LAST_ADS.recall(snapshot).items() if key.startswith(f"{kind} "))
    return {
        ad.machine: ad
        for ad in ads
        if timeline.started(directory.daemon(kind, ad.machine)) <= ad.count("LastHeardFrom")
    }


def _elsewhere(
    party: Party, since: float, summary: str, evidence: tuple[Evidence, ...], lead: bool = False
) -> Finding:
    return Finding(
        Kind.SPLIT_POOL,
        "other-collector",
        party,
        since,
        summary,
        f"On {party.ad.machine or party.name}, `condor_config_val -v -dump COLLECTOR_HOST "
        "CONDOR_HOST` shows where each is set. Set them to this pool's central manager, then "
        "run `condor_reconfig`. Only that host should have COLLECTOR and NEGOTIATOR in "
        "DAEMON_LIST.",
        evidence,
        lead=lead,
    )


def _disagreeing(snapshot: Snapshot) -> Iterator[Finding]:
    """Saved ads: a schedd that names another collector than the slots, or has stopped reporting."""
    slots = {advertised(ad) for ad in snapshot.slots} - {""}
    for ad in snapshot.schedds:
        party, heard = Party.daemon("schedd", ad), ad.count("LastHeardFrom")
        theirs = advertised(ad)
        if theirs and slots and not collectors_in(theirs) & collectors_in(" ".join(slots)):
            summary = f"The schedd reports to {theirs}, and the slots to {some(sorted(slots))}."
            seen = Evidence("collector", f"CollectorHost = {theirs}")
            # The two may be names of one host.
            yield _elsewhere(party, heard or snapshot.time, summary, (seen,), lead=True)
            continue
        # A schedd sends its ad within seconds of a submission.
        untold = [
            job
            for job in snapshot.jobs
            if job.text("GlobalJobId").partition("#")[0] == ad.name
            and job.count("JobStatus") == JobStatus.IDLE
            and heard <= job.count("QDate") - ad.skew < job.count("ServerTime") - 10
        ]
        newest = max((other.count("LastHeardFrom") for other in snapshot.slots), default=0)
        if heard and untold and newest > untold[0].count("QDate") + 5:
            summary = "The schedd answers and has new jobs, but has not told this collector."
            text = f"its ad is {span(heard_ago(snapshot, ad))} old; job {untold[0].job_id} is newer"
            yield _elsewhere(party, heard, summary, (Evidence("collector", text),), lead=True)


def _gone_quiet(snapshot: Snapshot) -> Iterator[Finding]:
    """Saved files: a daemon sends its ad after each reconfig, and this one's never came."""
    directory = snapshot.once(Directory)
    newest = max((ad.count("LastHeardFrom") for ad in snapshot.masters), default=0)
    rereads = (e for e in snapshot.happened(Event.RECONFIGURED) if e.daemon in ("startd", "schedd"))
    for party, event in {directory.writer(event): event for event in rereads}.items():
        heard = party.ad.count("LastHeardFrom")
        period = update_period(snapshot, party.ad, party.type)
        told = party.ad.count("DaemonLastReconfigTime") >= event.time
        if heard and not told and heard - 1 <= event.time < newest - 2 * period:
            summary = f"The {party.type} has not reported here since it was reconfigured."
            seen = Evidence("collector", f"its ad is {span(heard_ago(snapshot, party.ad))} old")
            yield _elsewhere(party, event.time, summary, (*cite([event]), seen), lead=True)


def _second_manager(snapshot: Snapshot) -> Iterator[Finding]:
    """Saved logs of one host: its negotiator never finishes a cycle, yet its startd gets jobs."""
    aborts, shadows = snapshot.happened(Event.CYCLE_ABORTED), snapshot.happened(Event.SHADOW_CALLED)
    banners = [e for e in snapshot.happened(Event.STARTING_UP) if e.fields["name"] == "NEGOTIATOR"]
    if not (aborts and shadows and banners) or snapshot.happened(Event.CYCLE_FINISHED):
        return
    directory = snapshot.once(Directory)
    negotiator, peer = directory.writer(aborts[-1]), directory.host_at(shadows[-1].fields["peer"])
    if shadows[-1].time > aborts[0].time and peer != negotiator.name:
        yield Finding(
            Kind.SPLIT_POOL,
            "second-manager",
            Party("host", negotiator.name),
            banners[0].time,
            f"This negotiator has never finished a cycle, yet the startd runs jobs from {peer}. So "
            "another central manager matches them, and this host is a worker that runs a collector "
            "and a negotiator of its own.",
            "Run `condor_config_val -v DAEMON_LIST CONDOR_HOST COLLECTOR_HOST` on both hosts. A "
            "worker needs DAEMON_LIST = MASTER, STARTD (and SCHEDD, to submit), with "
            "CONDOR_HOST set to the central manager.",
            cite(banners, aborts, shadows),
            lead=True,
            timeline=story(banners, aborts, shadows),
        )


def _possible_rivals(snapshot: Snapshot) -> list[Ad]:
    """The negotiators that run cycles, if the pool has several."""
    ads = snapshot.negotiators if len(snapshot.negotiators) > 1 else ()
    cycling = (ad for ad in ads if ad.count("LastNegotiationCycleEnd0"))
    return [ad for ad in cycling if not is_overdue(snapshot, ad, "negotiator")]


def _fetched_every_slot(snapshot: Snapshot, negotiator: Ad) -> bool:
    """By its count of the last cycle's slots. One dynamic slot may have been made since."""
    settled = (negotiator.moment("LastNegotiationCycleEnd0") or 0) - _AD_DELAY
    certain = sum(
        not slot.flag("DynamicSlot") or 0 < (slot.moment("EnteredCurrentState") or 0) <= settled
        for slot in snapshot.slots
    )
    fetched = negotiator.count("LastNegotiationCycleTotalSlots0")
    return fetched >= max(1, certain, len(snapshot.slots) - 1)


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    """Rival negotiators. Those that divide a pool each have a constraint of their own."""
    shares: dict[tuple[str, ...], list[Ad]] = {}
    for ad in _possible_rivals(snapshot):
        if knobs := snapshot.answer(cadence.knobs_probe(ad)):
            share = tuple("".join(knobs[0].text(knob).split()) for knob in cadence.CONSTRAINTS)
            shares.setdefault(share, []).append(ad)
        elif not snapshot.answers and _fetched_every_slot(snapshot, ad):
            shares.setdefault((), []).append(ad)
    if (unbounded := ("", "", "")) in shares:  # it also serves the slots that another is given
        for share in [share for share in shares if any(share[2:]) and not any(share[:2])]:
            shares[unbounded] += shares.pop(share)
    managers = {ad.machine for ad in snapshot.collectors}
    for ads in shares.values():
        ads.sort(
            key=lambda ad: (
                ad.machine not in managers,
                ad.name != ad.machine,
                ad.count("DaemonStartTime"),
            )
        )
        for rival in ads[1:]:
            since = max(ad.moment("DaemonStartTime") or snapshot.time for ad in (ads[0], rival))
            if min(ad.moment("LastNegotiationCycleEnd0") or 0 for ad in (ads[0], rival)) < since:
                continue  # one has taken over from the other
            yield Finding(
                Kind.SPLIT_POOL,
                "rival-negotiators",
                Party("negotiator", rival.name, rival),
                since,
                f"The negotiators {ads[0].name} and {rival.name} hand out the same slots. Each "
                "keeps its own priorities and limits, and their matches collide.",
                f"Take the second out of DAEMON_LIST on {rival.machine}, or give each a "
                "NEGOTIATOR_SLOT_CONSTRAINT that excludes the other's slots. Under condor_had, "
                "see why the central managers cannot reach each other.",
                tuple(
                    Evidence("collector", f"{ad.name} at {ad.address} runs cycles")
                    for ad in (ads[0], rival)
                ),
                lead=() in shares,  # saved ads do not show a constraint on jobs
            )


KIND = Traits(
    Kind.SPLIT_POOL,
    causes=("other-collector", "rival-negotiators", "second-manager", "cut-off"),
    depth=10,
    depth_of=lambda it: 6 if it.subject.type in ("host", "master") else None,
    stops=lambda it: [] if it.cause == "rival-negotiators" else [it.subject],
)
