"""Slots that are matched again and again and never claimed, and whose fault that is."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from healer.analysis import lost_matches_in_ads as in_ads
from healer.analysis.access import denies_all, deny_probe, deny_rule
from healer.analysis.cycling_cases import LATE_ADVICE, Cause, CyclingCase, finding
from healer.analysis.directory import Directory
from healer.analysis.job_starts import busy_probe
from healer.analysis.late_claims import LateClaim, late_claims
from healer.analysis.lost_matches import Matches, Streak
from healer.analysis.paths.demand import submitter_in
from healer.analysis.paths.suspects import Suspects
from healer.analysis.paths.verdicts import Verdicts
from healer.analysis.recurrence import cite, grouped, in_order, lately, story
from healer.analysis.waits.exclusions import schedd_probe
from healer.analysis.waits.limits import submitter_of
from healer.analysis.waits.waiting import Waiting
from healer.detect import dead_ads
from healer.detect.claim_refused import counted
from healer.detect.kinds import Traits, queue_of, subject_or_slots
from healer.model.events import Event, LogEvent
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some
from healer.parties.links import Link, locate
from healer.parties.pace import cycle_period
from healer.parties.thresholds import LOST_MATCH_CYCLES
from healer.parties.timeline import Timeline

# When many nodes cycle at once, a sample shows what they have in common.
MOST_NODES_ASKED = 20
_LOGS_A_PASS = 3
_DECIDED = Remembered("match-cycling.decided", dict[str, str])  # by node, its own cause
_SCHEDD_LIMITS = ("user-limit", "max-jobs-running", "cool-down")
_NO_CONNECTION = ("SECMAN:2003", "SECMAN:2004", "CEDAR:6001", "failed to connect", "timed out")


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    matches, paths = snapshot.once(Matches), snapshot.once(Suspects)
    yield from (*matches.probes(), *paths.probes())
    yield from (schedd_probe(schedd.ad) for schedd in paths.asked)
    names = sorted((matches.repeated_since.keys() | paths.doubtful_nodes()) & snapshot.nodes.keys())
    slots = [ad for name in names if not (ad := snapshot.nodes[name][0]).foreign]
    # A node's log is fetched only while nothing else has shown the cause.
    decided = {snapshot.host, *_DECIDED.recall(snapshot)}
    doubtful = {streak.machine for streak in matches.streaks()} | paths.doubtful_nodes()
    undecided = [ad for ad in slots if ad.node in doubtful - decided]
    for ad in undecided[:_LOGS_A_PASS]:
        yield Probe(Ask.LOG, ad.address, names=("STARTD",))
    slots += in_ads.long_matched(snapshot)
    if began := in_ads.fruitless_since(snapshot):
        yield from in_ads.start_probes(snapshot, began)
        slots += snapshot.fitting(snapshot.wanted)
    names = list(dict.fromkeys(ad.node for ad in slots if not ad.foreign))
    for node in map(matches.directory.startd, names[:MOST_NODES_ASKED]):
        yield from snapshot.once(Timeline).pings(node)
        yield from (deny_probe(node, "DAEMON"), in_ads.timeout_probe(node.ad), busy_probe(node.ad))
    if slots:
        yield from (schedd_probe(ad) for ad in snapshot.schedds if ad.count("TotalIdleJobs"))


def detect(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    directory, matches = snapshot.once(Directory), snapshot.once(Matches)
    paths = Verdicts(snapshot.once(Suspects), directory)
    yield from (*snapshot.once(Suspects).memos(), paths.memo())
    tried = snapshot.once(Suspects).tried

    def excused(match: LogEvent) -> bool:
        node = directory.node(matches.slot_of(match))
        return match.time <= tried.get(node, 0) or paths.excused(match)

    streaks: dict[str, Streak] = {}
    for found in (
        *in_ads.fruitless(snapshot, directory),
        *in_ads.timing_out(snapshot),
        *matches.streaks(excused),  # last, for the logs tell most
    ):
        if isinstance(found, Memo):
            yield found
        elif snapshot.is_whole and found.machine not in snapshot.nodes:
            continue  # it has left the pool and is matched no more, or is outside slot_constraint
        elif found.proven or found.slot.name not in streaks:
            streaks[found.slot.name] = found
    for found in paths.streaks():
        streaks[found.slot.name] = found.joined(streaks.get(found.slot.name, found))

    late = grouped(late_claims(snapshot, directory), lambda claim: claim.schedd)
    for schedd, claims in late.items():
        yield from _late(snapshot, directory, schedd, claims, streaks)
    for claim in (claim for claims in late.values() for claim in claims):
        if claim.slot in streaks and claim.claim.time >= streaks[claim.slot].since:
            del streaks[claim.slot]

    nodes = grouped(streaks.values(), lambda streak: streak.machine)
    causes = _causes(snapshot, directory, paths, nodes)
    sure = {name: cause.code for name, cause in causes.items() if cause.own and not cause.events}
    yield _DECIDED.keep({name: code for name, code in sure.items() if code != "refused"})
    for case in _cases(snapshot, directory, paths, nodes, causes):
        if case.cause.code == "unknown" and (note := _turned_down(snapshot, case.streaks)):
            yield note
        else:
            yield finding(snapshot, case)


def _causes(
    snapshot: Snapshot, directory: Directory, paths: Verdicts, nodes: dict[str, list[Streak]]
) -> dict[str, Cause]:
    denials = grouped(
        (e for e in snapshot.happened(Event.DENIED) if e.fields.get("command") == "REQUEST_CLAIM"),
        lambda event: directory.writer(event, "startd").name,
    )
    refusals = snapshot.happened(Event.CLAIM_REFUSED, Event.CLAIM_NOT_ACCEPTED)
    recent = (event for event in refusals if lately(snapshot, event.time, cycle_period(snapshot)))
    refusing = {directory.node(directory.slot_name(event)) for event in recent}
    causes = {
        name: _cause(snapshot, directory.startd(name), own, denials.get(name, []), refusing)
        or _backlog(paths, name, own)
        for name, own in nodes.items()
    }
    for name in (name for name in nodes if directory.startd(name).ad.foreign):
        # It cannot be asked, so only another access point's claim would clear it.
        causes[name] = replace(causes[name], own=True)
    for name, code in _DECIDED.recall(snapshot).items():
        # Between the reconfig that cures it and the next match, the knobs no longer show why.
        reconfigured = directory.startd(name).ad.moment("DaemonLastReconfigTime") or 0
        unknown = name in nodes and causes[name].code == "unknown"
        if unknown and lately(snapshot, reconfigured, cycle_period(snapshot)):
            causes[name] = Cause(code, own=True)
    return causes


def _cases(
    snapshot: Snapshot,
    directory: Directory,
    paths: Verdicts,
    nodes: dict[str, list[Streak]],
    causes: dict[str, Cause],
) -> Iterator[CyclingCase]:
    for subject, links in _located(snapshot, directory, paths, nodes, causes).items():
        names, schedds = dict.fromkeys(k.node.name for k in links), {k.schedd for k in links}
        theirs = (s for name in names for s in nodes[name] if s.schedds & schedds or not s.schedds)
        streaks = [replace(streak, schedds=streak.schedds & schedds) for streak in theirs]
        cause = max((causes[name] for name in names), key=lambda cause: cause.code != "unknown")
        verdicts = (paths.of(link.schedd, link.node.name) for link in links)
        broken = [verdict for verdict in verdicts if verdict and verdict.lost]
        if not broken or not _leaves_blame_open(cause):
            yield CyclingCase(subject, cause, streaks)
            continue
        if cause.code == "unknown" and any(verdict.unanswered for verdict in broken):
            cause = Cause("unreachable")
        figures = paths.figures(subject, broken)
        yield CyclingCase(subject, cause, streaks, figures, paths.may_be_chance(subject, broken))


def _leaves_blame_open(cause: Cause) -> bool:
    return cause.code not in ("late-claim", "refused") and not (
        cause.code == "denied" and cause.own
    )


def _located(
    snapshot: Snapshot,
    directory: Directory,
    paths: Verdicts,
    nodes: dict[str, list[Streak]],
    causes: dict[str, Cause],
) -> dict[Party, list[Link]]:
    """The links that lose their matches, under the party at fault."""
    # Not every node is asked. If most that were have a fault of their own, so may the rest.
    alike = 2 * sum(cause.own for cause in causes.values()) > MOST_NODES_ASKED < len(nodes)
    links = {(link.schedd, link.node.name): link for link in _known_links(snapshot, paths)}
    certain: dict[Party, list[Link]] = defaultdict(list)
    for name, streaks in nodes.items():
        node, cause = directory.startd(name), causes[name]
        schedds = {schedd for streak in streaks for schedd in streak.schedds}
        verdicts = [paths.of(schedd, name) for schedd in schedds]
        if all(verdicts) and _leaves_blame_open(cause):  # they show whose matches were lost
            schedds = {v.path.schedd for v in verdicts if v and v.lost} or schedds
        for schedd in sorted(schedds, key=lambda each: each.name) or [Party("schedd", "")]:
            known = links.pop((schedd, name), Link(schedd, node))
            since = known.failing_since or min(streak.since for streak in streaks)
            link = Link(
                schedd, node, since, known.worked, True, False if cause.own or alike else None
            )
            if cause.code == "late-claim" and len(schedds) == 1:
                certain[schedd].append(link)
            elif schedds and _leaves_blame_open(cause):
                links[schedd, name] = link
            else:
                certain[node].append(link)
    located: dict[Party, list[Link]] = defaultdict(list)
    for subject, own in (*locate(list(links.values())).items(), *certain.items()):
        # Without the negotiator's log, nothing may show which of the free nodes were matched.
        streaks = nodes[subject.name] if subject.type == "startd" else []
        unnamed = streaks and not any(streak.events or streak.proven for streak in streaks)
        located[Party("pool", snapshot.pool or "pool") if unnamed else subject] += own
    return located


def _known_links(snapshot: Snapshot, paths: Verdicts) -> Iterator[Link]:
    """By the schedds' answers. Where one has not told, a recent match counts as a claim."""
    matches = snapshot.once(Matches)
    for (schedd, name), lines in matches.by_path.items():
        node = matches.directory.startd(name)
        if verdict := paths.of(schedd, name):
            since = verdict.lost[0].time if verdict.lost else None
            yield Link(schedd, node, since, verdict.worked, is_proven=False)
        elif schedd not in paths.by_schedd:
            yield Link(schedd, node, worked=lines[-1].time)


def _cause(
    snapshot: Snapshot,
    node: Party,
    streaks: list[Streak],
    denials: list[LogEvent],
    refusing: set[str],
) -> Cause | None:
    """What the node itself, and the errors of the claims on it, show."""
    machine, since = node.name, min(streak.since for streak in streaks)
    denying = deny_rule(snapshot, node, "DAEMON")
    if denials := [event for event in denials if event.time >= since - 1]:
        by_rule = any("policy denies" in event.text or "DENY" in event.text for event in denials)
        return Cause("denied", by_rule, denials, denying)
    if snapshot.once(Timeline).answers(node) is False:
        text = f"healer gets no answer at {node.ad.address} either"
        return Cause("unreachable", True, evidence=(Evidence(f"startd:{machine}", text),))
    reasons = [e.fields.get("reason", "").lower() for streak in streaks for e in streak.events]
    if any(sign.lower() in reason for reason in reasons for sign in _NO_CONNECTION):
        return Cause("unreachable")
    if any("denied" in reason or "authenticate:" in reason for reason in reasons):
        return Cause("denied")
    if denies_all(denying):
        return Cause("denied", True, evidence=denying)
    if counted(node.ad) >= LOST_MATCH_CYCLES or machine in refusing:
        return Cause("refused", True)
    if denying and machine != snapshot.host:
        return Cause("denied", True, evidence=denying)
    return None


def _backlog(paths: Verdicts, node: str, streaks: list[Streak]) -> Cause:
    """A schedd with claims yet to send is late, unless it gets round to all nodes but this one."""
    for schedd in {schedd for streak in streaks for schedd in streak.schedds}:
        if (queued := schedd.ad.count("NumPendingClaimsInQueue")) and not paths.is_passed_by(node):
            text = f"{amount(queued, 'claim')} not yet sent (NumPendingClaimsInQueue)"
            return Cause("late-claim", evidence=(Evidence(f"schedd:{schedd.name}", text),))
    return Cause("unknown")


def _turned_down(snapshot: Snapshot, streaks: list[Streak]) -> Note | None:
    """A schedd drops the matches that its own rules forbid, and they are made again."""
    schedds = {schedd for streak in streaks for schedd in streak.schedds}
    if len(schedds) != 1 or any(e.event is Event.CLAIM_FAILED for s in streaks for e in s.events):
        return None
    schedd = schedds.pop()
    rule = snapshot.record(schedd_probe(schedd.ad)).text("START_VANILLA_UNIVERSE")
    dropped = f"Matches with {some([streak.slot.name for streak in streaks])} are dropped"
    if rule.lower() not in ("", "true"):
        return Note("dropped-matches", schedd, f"{dropped}: START_VANILLA_UNIVERSE = {rule}.")
    waiting = Waiting(snapshot)
    shapes = [shape for shape in snapshot.shapes if shape.schedd == schedd.name and shape.fits]
    users = {submitter_in(e) for s in streaks for e in s.events if e.event is Event.MATCHED}
    shapes = [shape for shape in shapes if submitter_of(shape.job) in users] or shapes
    verdicts = [waiting.verdict(shape) for shape in shapes]
    if verdicts and all(verdict.code in _SCHEDD_LIMITS for verdict in verdicts):
        return Note("dropped-matches", schedd, f"{dropped}: {verdicts[0].text}.")
    return None


def _late(
    snapshot: Snapshot,
    directory: Directory,
    schedd: Party,
    claims: list[LateClaim],
    streaks: dict[str, Streak],
) -> Iterator[Finding | Note]:
    current = [c for c in claims if c.slot in streaks and c.claim.time >= streaks[c.slot].since]
    received = len(snapshot.happened(Event.MATCH_RECEIVED))
    # In an excerpt, a large share of late claims counts even if the slot was claimed in the end.
    if not snapshot.live and not current and 4 * len(claims) >= received:
        current = claims
    shown = current or claims
    delays = sorted({round(claim.delay) for claim in shown})
    after = f"{delays[0]} to {delays[-1]}" if len(delays) > 1 else str(delays[0])
    slots = sorted({claim.slot for claim in shown})
    summary = (
        f"{amount(len(shown), 'claim')} from the schedd at {schedd.name} came {after} s after the "
        f"match, but {some(slots)} timed out of Matched after {shown[-1].match_timeout:.0f} s. The "
        "schedd is late; the node is fine."
    )
    if not current:
        yield Note("late-claim", schedd, f"{summary} It has not gone on.")
        return
    events = in_order(e for claim in current for e in (claim.match, claim.timeout, claim.claim))
    yield Finding(
        Kind.MATCH_CYCLING,
        "late-claim",
        schedd,
        events[0].time,
        summary,
        LATE_ADVICE,
        cite(events),
        affected=tuple(map(directory.slot, slots)),
        timeline=story(events),
    )


def _stops(finding: Finding) -> Iterator[Party]:
    """A job stays with its match while the claim is tried, though a sound node may fit it too."""
    if finding.cause != dead_ads.CAUSE:
        yield finding.subject
        yield from (queue_of(party) for party in finding.affected if party.type == "schedd")
    if finding.subject.type not in ("path", "schedd"):
        yield from (Party("startd", p.node) for p in finding.affected if p.type == "slot")


KIND = Traits(
    Kind.MATCH_CYCLING,
    causes=("late-claim", "unreachable", "denied", "refused", dead_ads.CAUSE),
    depth=90,
    depth_of=lambda it: 74 if it.cause == "late-claim" else None,
    stops=_stops,
    # Whatever killed a startd, its ad can be removed.
    needs=lambda it, snapshot: [] if it.cause == dead_ads.CAUSE else subject_or_slots(it, snapshot),
)
