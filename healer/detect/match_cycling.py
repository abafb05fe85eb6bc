"""Slots that are matched again and again and never claimed, and whose fault that is."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from healer.analysis.access import deny_probe, how_to_allow
from healer.analysis.directory import Directory, fetch_command
from healer.analysis.job_starts import busy_probe, running_since
from healer.analysis.matches import ads, causes
from healer.analysis.matches.causes import Cause
from healer.analysis.matches.claims import submitter_in
from healer.analysis.matches.late import late_claims
from healer.analysis.matches.log import Loss, Matches
from healer.analysis.matches.suspects import Path, Suspects
from healer.analysis.matches.verdicts import Verdicts
from healer.analysis.recurrence import cite, grouped, how_often, in_order, story
from healer.analysis.waits.exclusions import schedd_probe
from healer.analysis.waits.limits import submitter_of
from healer.analysis.waits.waiting import Waiting
from healer.detect import dead_ads
from healer.detect.kinds import Traits, queue_of, subject_or_slots
from healer.model.events import Event
from healer.model.findings import Evidence, Finding, Kind, Memo, Note, Party
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some
from healer.parties.links import Link, locate, scope_of
from healer.parties.timeline import Timeline

_NODES_A_PASS = 20  # when many cycle at once, a sample shows what they have in common
_LOGS_A_PASS = 3
_SCHEDD_LIMITS = ("user-limit", "max-jobs-running", "cool-down")
_READ_LOGS = (
    "Run {log}, and read what the startd logged just after a match. "
    "Also look for REQUEST_CLAIM in the SchedLog."
)
_ALLOW = "{allow} Check the schedd's token too."
_CONNECT = "On {hosts}, run `condor_ping -type startd -name {node} DAEMON`. Check {check}."
_LATE_ADVICE = (
    "Run `condor_status -schedd -af Name RecentDaemonCoreDutyCycle`: above 0.95, the schedd is "
    "overloaded, so lower its MAX_JOBS_RUNNING. Otherwise look for a slow disk, slow DNS, or a "
    "hung startd that uses up MAX_PENDING_STARTD_CONTACTS. A higher MATCH_TIMEOUT only hides it."
)
_WORDS = {  # by cause: why, and what to do
    "denied": ("The startd denies the schedd's REQUEST_CLAIM.", _ALLOW),
    "unreachable": ("The schedd cannot reach the startd.", _CONNECT),
    "refused": ("The schedd's claims arrive, but the startd refuses them.", _READ_LOGS),
    "late-claim": ("The schedd sends its claims late. The nodes are fine.", _LATE_ADVICE),
    "unknown": ("healer has not found the reason.", f"{_READ_LOGS} {_CONNECT}"),
}
_CHECKS = {  # by the subject's type
    "path": "the firewall rules and routes between the two, in both directions",
    "schedd": "that host's firewall rules, in both directions, and its routes",
    "startd": "that the startd runs, the firewall between the two, and the node's "
    "NETWORK_INTERFACE, TCP_FORWARDING_HOST and CCB_ADDRESS",
}
_UPGRADE = (
    " If that shows nothing: this schedd runs an older HTCondor series than the node, and such "
    "schedds sometimes drop matches. Then an upgrade of the schedd helps."
)


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    matches, suspects = snapshot.once(Matches), snapshot.once(Suspects)
    yield from (*matches.questions.values(), *ads.start_probes(snapshot))
    for schedd in suspects.asked:
        yield from (*suspects.questions(schedd), schedd_probe(schedd.ad))
    losing = {loss.node for loss in matches.losses()} | suspects.doubtful_nodes()
    names = sorted({*matches.failing_since, *matches.in_silence, *losing} & snapshot.nodes.keys())
    names += (slot.node for slot in ads.suspects(snapshot))
    startds = map(snapshot.once(Directory).startd, dict.fromkeys(names))
    nodes = [node for node in startds if not node.ad.foreign]
    for node in nodes[:_NODES_A_PASS]:
        yield from snapshot.once(Timeline).pings(node)
        yield from (deny_probe(node, "DAEMON"), ads.timeout_probe(node.ad), busy_probe(node.ad))
    # A node's log is fetched only while nothing else has shown the cause.
    undecided = losing - {snapshot.host, *causes.DECIDED.recall(snapshot)}
    for node in [node for node in nodes if node.name in undecided][:_LOGS_A_PASS]:
        yield Probe(Ask.LOG, node.ad.address, names=("STARTD",))
    if names:
        yield from (schedd_probe(ad) for ad in snapshot.schedds if ad.count("TotalIdleJobs"))


def detect(snapshot: Snapshot) -> Iterator[Finding | Note | Memo]:
    directory, verdicts = snapshot.once(Directory), snapshot.once(Verdicts)
    yield from (snapshot.once(Suspects).memo(), verdicts.memo(), ads.memo(snapshot))
    yield snapshot.once(Timeline).closures_memo()
    losses = _losses(snapshot)
    late = list(_late(snapshot, losses))
    yield from late
    found = (each for each in late if isinstance(each, Finding))
    explained = {slot.name: each.timeline[-1].time for each in found for slot in each.affected}
    nodes = grouped((s for s in losses if s.since > explained.get(s.slot, -1)), lambda s: s.node)
    why = {n: causes.cause_at(snapshot, directory.startd(n), own) for n, own in nodes.items()}
    yield causes.memo(why)
    for subject, links in _located(snapshot, nodes, why).items():
        names, schedds = dict.fromkeys(k.node.name for k in links), {k.schedd for k in links}
        own = [s for name in names for s in nodes[name] if s.schedds & schedds or not s.schedds]
        own = [replace(loss, schedds=loss.schedds & schedds) for loss in own]
        cause = max((why[name] for name in names), key=lambda cause: cause.code != "unknown")
        paths = (verdicts.paths.get((link.schedd, link.node.name)) for link in links)
        failing = [path for path in paths if path and path.lost and not cause.names_the_party]
        note = _dropped_by_rule(snapshot, own) if cause.code == "unknown" else None
        yield note or _finding(snapshot, subject, cause, own, failing)


def _losses(snapshot: Snapshot) -> list[Loss]:
    verdicts, by_slot = snapshot.once(Verdicts), {loss.slot: loss for loss in ads.losses(snapshot)}
    for loss in snapshot.once(Matches).losses(verdicts.is_excused):
        if loss.is_proven or loss.slot not in by_slot:  # the logs tell more than the ads
            by_slot[loss.slot] = loss
    # A node with no ad has left the pool, or is outside slot_constraint.
    losses = (*by_slot.values(), *verdicts.losses())
    return [loss for loss in losses if loss.node in snapshot.nodes or not snapshot.is_whole]


def _located(
    snapshot: Snapshot, nodes: Mapping[str, list[Loss]], why: Mapping[str, Cause]
) -> dict[Party, list[Link]]:
    """The links that lose their matches, under the party at fault."""
    verdicts, located = snapshot.once(Verdicts), defaultdict[Party, list[Link]](list)
    # Not every node is asked. If most that were have a fault of their own, so may the rest.
    alike = 2 * sum(cause.is_own for cause in why.values()) > _NODES_A_PASS < len(nodes)
    links = {(link.schedd, link.node): link for link in verdicts.links()}
    for name, losses in nodes.items():
        node, cause = snapshot.once(Directory).startd(name), why[name]
        schedds = {schedd for loss in losses for schedd in loss.schedds}
        paths = [verdicts.paths.get((schedd, name)) for schedd in schedds]
        if all(paths) and not cause.names_the_party:  # they show whose matches were lost
            schedds = {path.schedd for path in paths if path and path.lost} or schedds
        # One schedd cannot reach the node, and healer can. That is no reason to keep others off.
        of_one = cause.code == "unreachable" and len(schedds) == 1 < len(snapshot.schedds)
        answers_healer = of_one and snapshot.once(Timeline).answers(node)
        for schedd in sorted(schedds, key=lambda each: each.name) or [Party("schedd", "")]:
            known = links.pop((schedd, node), Link(schedd, node))
            since = known.failing_since or min(loss.since for loss in losses)
            node_works = False if cause.is_own or alike else answers_healer or None
            link = Link(schedd, node, since, known.worked, node_works=node_works)
            if schedds and not cause.names_the_party:
                links[schedd, node] = link
            else:
                is_late = cause.code == "late-claim" and len(schedds) == 1
                located[schedd if is_late else node].append(link)
    for subject, own in locate(list(links.values())).items():
        located[subject] += own
    # Without the negotiator's log, nothing may show which of the free nodes were matched.
    for name in (n for n, own in nodes.items() if not any(s.lines or s.is_proven for s in own)):
        if unnamed := located.pop(Party("startd", name), None):
            located[Party("pool", snapshot.pool or "pool")] += unnamed
    return located


def _dropped_by_rule(snapshot: Snapshot, losses: list[Loss]) -> Note | None:
    """A schedd drops the matches that its own rules forbid, and they are made again."""
    schedds, lines = _schedds(losses), [line for loss in losses for line in loss.lines]
    if len(schedds) != 1 or any(line.event is Event.CLAIM_FAILED for line in lines):
        return None
    schedd = schedds[0]
    rule = snapshot.record(schedd_probe(schedd.ad)).text("START_VANILLA_UNIVERSE")
    dropped = f"The schedd drops its matches with {some(_slots(losses))}"
    if rule.lower() not in ("", "true"):
        return Note("dropped-matches", schedd, f"{dropped}: START_VANILLA_UNIVERSE = {rule}.")
    shapes = [shape for shape in snapshot.shapes if shape.schedd == schedd.name and shape.fits]
    users = {submitter_in(line) for line in lines if line.event is Event.MATCHED}
    shapes = [shape for shape in shapes if submitter_of(shape.job) in users] or shapes
    waits = list(map(Waiting(snapshot).verdict, shapes))
    if waits and all(wait.code in _SCHEDD_LIMITS for wait in waits):
        return Note("dropped-matches", schedd, f"{dropped}: {waits[0].text}.")
    return None


def _late(snapshot: Snapshot, losses: list[Loss]) -> Iterator[Finding | Note]:
    """The late claims that a StartLog shows, by schedd."""
    since = {loss.slot: loss.since for loss in sorted(losses, key=lambda loss: -loss.since)}
    for schedd, claims in late_claims(snapshot).items():
        current = [(e, line) for e, line in claims if line.time >= since.get(e.slot, line.time + 1)]
        # In an excerpt, a large share of late claims counts even if the slot was claimed later.
        if not snapshot.live and 4 * len(claims) >= len(snapshot.happened(Event.MATCH_RECEIVED)):
            current = current or claims
        shown = current or claims
        delays = sorted({round(complaint.time - e.match.time) for e, complaint in shown})
        delay = f"{delays[0]} to {delays[-1]}" if len(delays) > 1 else str(delays[0])
        slots, last = sorted({expired.slot for expired, _ in shown}), shown[-1][0]
        summary = (
            f"{amount(len(shown), 'claim')} from the schedd at {schedd.name} came {delay} s after "
            f"the match, but {some(slots)} stopped waiting after "
            f"{last.timeout.time - last.match.time:.0f} s. The schedd is late; the node is fine."
        )
        if not current:
            yield Note("late-claim", schedd, f"{summary} It has not happened again.")
            continue
        lines = in_order(line for e, said in current for line in (e.match, e.timeout, said))
        yield Finding(
            *(Kind.MATCH_CYCLING, "late-claim", schedd, lines[0].time, summary, _LATE_ADVICE),
            cite(lines),
            affected=tuple(map(snapshot.once(Directory).slot, slots)),
            timeline=story(lines),
        )


def _finding(
    snapshot: Snapshot, subject: Party, cause: Cause, losses: list[Loss], failing: list[Path]
) -> Finding:
    """`failing` are the paths on which the schedds' answers show these losses."""
    directory, verdicts = snapshot.once(Directory), snapshot.once(Verdicts)
    node, schedds = directory.startd(losses[0].node), _schedds(losses)
    slots = [directory.slot(name) for name in _slots(losses)]
    lines = in_order(line for loss in losses for line in loss.lines)
    is_proven = any(loss.is_proven for loss in losses) or bool(cause.lines)
    versions = ((schedd.ad.version[:1], s.ad.version[:1]) for s in slots for schedd in schedds)
    is_older = cause.code == "unknown" and bool(schedds) and all(() < a < b for a, b in versions)
    lead = not is_proven or is_older or _is_doubtful(snapshot, subject, cause, losses, failing)
    where = {
        "path": f" {node.name} has answered another host in this time, so the problem seems to be "
        f"between that node and {some([schedd.name for schedd in schedds])}.",
        "schedd": f" All these matches were for the schedd {subject.name}.",
    }.get(subject.type, "")
    asked = [f"schedd:{schedd.name}" for schedd in schedds if failing]
    seen = [*dict.fromkeys(each for loss in losses for each in loss.evidence)][:3]
    seen += (Evidence(asked[0], text) for text in (verdicts.contrast(failing) if asked else ()))
    cycles = max(loss.cycles for loss in losses)
    times = f" {how_often(cycles)}" * (cycles > 1)
    return Finding(
        Kind.MATCH_CYCLING,
        cause.code,
        subject,
        min(loss.since for loss in losses),
        f"Jobs were matched to {some(_slots(losses))}{times}, "
        f"and {'no claim followed' if is_proven else 'healer sees no claim'}. "
        f"{_WORDS[cause.code][0]}{where}",
        _advice(subject, cause, node, schedds) + _UPGRADE * is_older,
        (*seen, *cite(lines, cause.lines), *cause.evidence),
        affected=(*slots, *(schedd for schedd in schedds if failing and schedd != subject)),
        lead=lead,
        sources=(
            "collector",
            *(["log:negotiator"] if lines else []),
            *(name + part for name in asked for part in ("", f":{Ask.JOBS}", f":{Ask.HISTORY}")),
        ),
        timeline=story(lines, cause.lines),
        scope=scope_of(subject),
        # The negotiator's log shows the lost matches, and the node itself shows why.
        corroborated=bool(lines and cause.is_own and cause.evidence) and not lead,
    )


def _is_doubtful(
    snapshot: Snapshot, subject: Party, cause: Cause, losses: list[Loss], failing: list[Path]
) -> bool:
    """A confirmed finding may close a node, so whatever speaks for the subject makes it a lead."""
    timeline = snapshot.once(Timeline)
    if cause.code == "refused":  # `claim-refused` weighs whose fault that is
        return True
    was_away = (timeline.is_just_back(Party("startd", loss.node), loss.since) for loss in losses)
    if not cause.is_own and all(was_away):
        return True
    if subject.type == "schedd" and len(failing) == 1:  # two bad nodes would look the same
        others = snapshot.once(Verdicts).other_nodes(failing[0])
        return any(other.claimed_since(failing[0].lost[0].time + 1) for other in others)
    if subject.type != "startd":
        return False
    last_start = max(running_since(snapshot, subject.name), default=0)
    takes_other_jobs = last_start > min(loss.since for loss in losses) + 1
    return cause.code == "late-claim" or (cause.code == "unknown" and takes_other_jobs)


def _advice(subject: Party, cause: Cause, node: Party, schedds: list[Party]) -> str:
    return _WORDS[cause.code][1].format(
        log=fetch_command(node, "STARTD"),
        allow=how_to_allow(node, "DAEMON", "the schedd"),
        hosts=some([schedd.machine for schedd in schedds]) or "the access point",
        node=shlex.quote(node.name),
        check=_CHECKS.get(subject.type, _CHECKS["startd"]),
    )


def _schedds(losses: list[Loss]) -> list[Party]:
    return sorted({schedd for loss in losses for schedd in loss.schedds}, key=lambda s: s.name)


def _slots(losses: list[Loss]) -> list[str]:
    return list(dict.fromkeys(loss.slot for loss in losses))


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
