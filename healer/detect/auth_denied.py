"""Daemons that refuse each other. What a user or a tool is denied is no fault of the pool's."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from healer.analysis.access import denies_all, deny_probe, deny_rule, how_to_allow
from healer.analysis.directory import PARENTS, Directory, endpoint
from healer.analysis.matches.log import Matches
from healer.analysis.recurrence import (
    after,
    cite,
    enough,
    going_on,
    grouped,
    how_often,
    in_order,
    last_run,
    lately,
    occasions,
    pace,
    story,
    total,
)
from healer.analysis.skipped_schedds import skipped_schedds
from healer.detect.kinds import Traits
from healer.model.ad import Ad
from healer.model.events import Event, LogEvent
from healer.model.findings import Finding, Kind, Memo, Party
from healer.model.memory import Remembered
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some
from healer.parties.links import scope_of_host
from healer.parties.pace import update_period
from healer.parties.thresholds import DENIAL_GAP_SECONDS
from healer.parties.timeline import Timeline

_BETWEEN_DAEMONS = re.compile(
    r"UPDATE_\w*AD\w*|\w+_PVT_ADS|NEGOTIATE\w*|(?:REQUEST|ACTIVATE|DEACTIVATE|RELEASE)_CLAIM\w*"
    r"|MATCH_INFO|ALIVE|DC_CHILDALIVE|CCB_REGISTER|FILETRANS_\w+"
)
_UPDATE = re.compile(r"UPDATE_(STARTD|SCHEDD|MASTER|NEGOTIATOR)_AD")
_RECEIVERS = {  # of the commands that a startd does not get
    "collector": ("UPDATE", "QUERY", "CCB"),
    "schedd": ("NEGOTIATE", "ALIVE", "FILETRANS"),
    "master": ("DC_CHILDALIVE",),
}
_MEMBERS = Remembered("auth-denied", dict[str, str])
_MOST_MEMBERS, _PINGS_A_PASS = 1000, 5


def probes(snapshot: Snapshot) -> Iterator[Probe]:
    for machine in list(_members(snapshot, snapshot.once(Directory)).values())[:_PINGS_A_PASS]:
        yield from snapshot.once(Timeline).pings(Party("master", machine))
    for schedd in snapshot.once(skipped_schedds):
        if schedd.name in snapshot.queues:  # it is there, yet the negotiator fails
            yield deny_probe(schedd, "NEGOTIATOR")
            if schedd.ad.machine != snapshot.host:
                yield Probe(Ask.LOG, schedd.ad.address, names=("SCHEDD",))


def detect(snapshot: Snapshot) -> Iterator[Finding | Memo]:
    directory = snapshot.once(Directory)
    found = {finding.subject: finding for finding in _by_the_negotiator(snapshot)}
    denials = [
        event
        for event in snapshot.happened(Event.DENIED, Event.AUTHENTICATION_FAILED)
        if _BETWEEN_DAEMONS.fullmatch(event.fields.get("command", ""))
    ]
    for daemon, events in grouped(denials, lambda event: _denier(directory, event)).items():
        reread = _reread(snapshot, directory, daemon)
        if standing := _standing(snapshot, directory, daemon, events, reread):
            # An update comes minutes apart, and only the next shows whether new files are right.
            untried = reread if snapshot.live and reread >= standing[-1].time else None
            found[daemon] = _denying(directory, replace(daemon, since=untried), standing)
    yield from found.values()
    members = _members(snapshot, directory)
    yield _MEMBERS.keep(members)
    if not found:
        turned_away = _turned_away(snapshot, directory)
        yield from _by_the_collector(snapshot, directory, members, turned_away)
        yield from _by_their_own_logs(snapshot, turned_away)


def _denier(directory: Directory, event: LogEvent) -> Party:
    """In a pasted line, the command shows who received it."""
    receivers = (kind for kind, of in _RECEIVERS.items() if event.fields["command"].startswith(of))
    party = directory.writer(event, next(receivers, "startd"))
    return directory.daemon(PARENTS[party.type], party.name) if party.type in PARENTS else party


def _sender(directory: Directory, event: LogEvent) -> Party:
    host = directory.host_at(event.fields["peer"])
    update = _UPDATE.match(event.fields.get("command", ""))
    if update and update[1] != "MASTER":
        return directory.daemon(update[1].lower(), host)
    return Party("host", host)


def _reread(snapshot: Snapshot, directory: Directory, daemon: Party) -> float:
    """When the daemon last read its files."""
    lines = snapshot.happened(Event.RECONFIGURED, Event.STARTING_UP)
    logged = (event.time for event in lines if directory.writer(event) == daemon)
    return max([daemon.ad.moment("DaemonLastReconfigTime") or 0, *logged])


def _standing(
    snapshot: Snapshot, directory: Directory, daemon: Party, denials: list[LogEvent], reread: float
) -> list[LogEvent]:
    """The denials that recur, and that nothing shows to have ended."""
    standing = []
    alike = grouped(denials, lambda event: (event.fields["command"], _sender(directory, event)))
    for (command, sender), events in alike.items():
        events = last_run(events, DENIAL_GAP_SECONDS)
        events = after(events, _last_success(snapshot, directory, daemon, command, sender))
        if not events or (reread >= events[-1].time and not _UPDATE.match(command)):
            continue  # whether the new files are right shows at the next attempt
        if occasions(events) >= enough(snapshot, 2):
            standing += going_on(snapshot, events, DENIAL_GAP_SECONDS, 0)
    return in_order(standing)


def _last_success(
    snapshot: Snapshot, directory: Directory, daemon: Party, command: str, sender: Party
) -> float:
    if command == "UPDATE_MASTER_AD" and sender.name in snapshot.master:
        return snapshot.master[sender.name].count("LastHeardFrom")
    if command.endswith(("PVT_ADS", "NEGOTIATOR_AD", "ACCOUNTING_AD")):
        # A collector asks for the same right for all of these, and no cycle ends without it.
        cycles = (event.time for event in snapshot.happened(Event.CYCLE_FINISHED))
        return max([sender.ad.count("LastHeardFrom"), *cycles])
    if _UPDATE.match(command):
        return sender.ad.count("LastHeardFrom")
    if command == "REQUEST_CLAIM":
        claims = snapshot.happened(Event.CLAIM_ACCEPTED)
        return max((e.time for e in claims if directory.writer(e) == daemon), default=0)
    return 0


def _denying(directory: Directory, daemon: Party, events: list[LogEvent]) -> Finding:
    def all_of(field: str) -> list[str]:
        return sorted({event.fields[field] for event in events if event.fields.get(field)})

    senders = list(dict.fromkeys(_sender(directory, event) for event in events))
    hosts = sorted({sender.name for sender in senders})
    users, level = all_of("user"), (all_of("level") or ["DAEMON"])[0]
    who = f"{some(users)} at {some(hosts)}" if users else some(hosts)
    advice = how_to_allow(daemon, level, "this peer")
    if any("unauthenticated" in user or "unmapped" in user for user in users):
        advice = (
            "The peer has no identity: give it a token, or map its credential in "
            f"CERTIFICATE_MAPFILE. Do not add it to ALLOW_{level}: that would let everybody in."
        )
    if any(peer.lstrip("<").startswith("127.0.0.1") for peer in all_of("peer")):
        advice += (
            " It came over loopback: if the master started before the network was up, only a "
            "restart gives it the right address."
        )
    return Finding(
        Kind.AUTH_DENIED,
        "authorization",
        daemon,
        daemon.since or events[0].time,
        f"The {daemon.type} denied {some(all_of('command'))} to {who}, {how_often(total(events))}.",
        advice,
        cite(*list(grouped(events, lambda event: event.fields["command"]).values())[:5]),
        affected=tuple(senders),
        lead=total(events) == 1,
        sources=(f"log:{daemon.type}",),
        timeline=story(events),
    )


def _by_the_negotiator(snapshot: Snapshot) -> Iterator[Finding]:
    for schedd, skips in snapshot.once(skipped_schedds).items():
        rule = deny_rule(snapshot, schedd, "NEGOTIATOR")
        told = skips.shows(Event.TURNED_AWAY)
        if (told or rule) and skips.cycles >= enough(snapshot, 2):
            yield Finding(
                Kind.AUTH_DENIED,
                "authorization",
                schedd,
                skips.since,
                f"The schedd denied the negotiator access in {amount(skips.cycles, 'cycle')}, "
                "so its jobs are not matched.",
                how_to_allow(schedd, "NEGOTIATOR", "the negotiator"),
                (*skips.evidence, *rule),
                lead=not (told or denies_all(rule)),
                timeline=story(skips.events),
            )


def _perhaps_of_daemons(snapshot: Snapshot) -> list[LogEvent]:
    """The failed authentications, without pings. With one, healer asks which rights it has."""
    failed = snapshot.happened(Event.AUTHENTICATION_FAILED)
    return [event for event in failed if not event.fields.get("command", "").startswith("DC_NOP")]


def _members(snapshot: Snapshot, directory: Directory) -> dict[str, str]:
    """The pool's hosts that fail to authenticate, by address. The name outlasts their ads."""
    known = _MEMBERS.recall(snapshot)
    failed = _perhaps_of_daemons(snapshot) if snapshot.live else ()
    peers = dict.fromkeys(endpoint(event.fields["peer"]).host for event in failed)
    names = {ip: directory.host_at(ip) for ip in islice(peers, _MOST_MEMBERS)}
    names = {ip: n if n in snapshot.master else known.get(ip, "") for ip, n in names.items()}
    return {ip: n for ip, n in names.items() if n and not snapshot.master.get(n, Ad()).foreign}


def _turned_away(snapshot: Snapshot, directory: Directory) -> dict[Party, list[LogEvent]]:
    """The lines in which a daemon says that it was refused, unless another detector tells them."""
    explained = {
        (event.log, event.time + delay)
        for event in snapshot.happened(
            Event.CLAIM_FAILED, Event.FETCH_FAILED, Event.SUBMITTER_IGNORED, Event.CYCLE_ABORTED
        )
        for delay in (-1, 0)
    }
    # A daemon is turned away until its request for a token has been approved.
    approved = {event.log: event.time for event in snapshot.happened(Event.TOKEN_APPROVED)}
    own = (
        event
        for event in snapshot.happened(Event.TURNED_AWAY)
        if (event.log, event.time) not in explained and event.time > approved.get(event.log, -1)
        if _BETWEEN_DAEMONS.fullmatch(event.fields.get("command", "UPDATE_AD"))
    )
    return grouped(own, directory.writer)


def _by_their_own_logs(
    snapshot: Snapshot, turned_away: Mapping[Party, list[LogEvent]]
) -> Iterator[Finding]:
    for party, events in turned_away.items():
        heard = party.ad.count("LastHeardFrom")
        events = after(last_run(events, DENIAL_GAP_SECONDS), heard)
        needed = 2 if heard else enough(snapshot, 2)
        if occasions(events) >= needed and lately(snapshot, events[-1].time, pace(events)):
            yield _unproven(party, events, lead=total(events) == 1)


def _by_the_collector(
    snapshot: Snapshot, directory: Directory, members: Mapping[str, str], told: Collection[Party]
) -> Iterator[Finding]:
    """The collector cannot say whether a daemon or a tool failed to authenticate. But a host that
    sends no ads, and that tries again and again, most likely runs a daemon.

    `told`: the daemons whose own logs say more. Beside those, only other members are reported.
    """

    def sender(event: LogEvent) -> Party:
        party = _sender(directory, event)
        return replace(party, name=members.get(party.name, party.name))

    others = set(members.values()) - {party.machine for party in told}
    failed = (event for event in _perhaps_of_daemons(snapshot) if event.daemon == "collector")
    for party, events in grouped(failed, sender).items():
        events, heard = last_run(events, DENIAL_GAP_SECONDS), _last_heard(snapshot, party)
        reports = heard and heard >= events[0].time and lately(snapshot, heard, 300)
        if reports or (told and party.name not in others):
            continue
        events = after(events, heard)
        # A member that has stopped reporting meanwhile is no stranger's tool. Its daemons try
        # again only when their next updates are due.
        if party.name in others and _is_missed(snapshot, party.name):
            rhythm = max(pace(events), update_period(snapshot, party.ad, "master"))
            if occasions(events) >= 2 and lately(snapshot, events[-1].time, rhythm):
                found = _unproven(party, events, lead=False)
                yield replace(found, scope=scope_of_host(snapshot, party.name), corroborated=True)
        elif occasions(events) >= 3 and lately(snapshot, events[-1].time, pace(events)):
            yield _unproven(party, events, lead=True)


def _is_missed(snapshot: Snapshot, machine: str) -> bool:
    """Its ads are late or gone, or they name processes that nobody can reach any more."""
    timeline, master = snapshot.once(Timeline), Party("master", machine)
    nodes = {slot.node for slot in snapshot.machines.get(machine, ())}
    unclaimed = not nodes.isdisjoint(snapshot.once(Matches).failing_since)
    gone = not timeline.ad(master) or timeline.is_late(master) or timeline.refuses(master)
    return gone or unclaimed


def _last_heard(snapshot: Snapshot, host: Party) -> float:
    ads = (*snapshot.masters, *snapshot.schedds, *snapshot.machines.get(host.name, ()))
    return max((ad.count("LastHeardFrom") for ad in ads if ad.machine == host.name), default=0)


def _unproven(party: Party, events: list[LogEvent], lead: bool) -> Finding:
    denied = bool(events[-1].fields.get("user"))
    how = " with its token, which may have expired" if "IDTOKENS" in events[-1].text else ""
    return Finding(
        Kind.AUTH_DENIED,
        "authorization" if denied else "authentication",
        party,
        events[0].time,
        f"The {party.type} {party.name} was denied access {how_often(total(events))}"
        + (f" as {events[-1].fields['user']}." if denied else f": it could not authenticate{how}."),
        "On that host, as root, run `condor_ping -verbose -type collector DAEMON`. It shows which "
        "methods are tried, and as which identity. If it used to work, its token has probably "
        "expired: see `exp` in `condor_token_list`. Otherwise, give both hosts a common method "
        "in SEC_DEFAULT_AUTHENTICATION_METHODS, and check ALLOW_DAEMON on the host that denies "
        "it.",
        cite(events),
        lead=lead,
        timeline=story(events),
    )


def _stops(finding: Finding) -> Sequence[Party]:
    """A daemon whose updates are denied seems gone. The collector that denies them works on."""
    return finding.affected if finding.subject.type == "collector" else [finding.subject]


KIND = Traits(
    Kind.AUTH_DENIED,
    causes=("authorization", "authentication"),
    depth=100,
    # A host that keeps calling the collector is not down.
    depth_of=lambda it: {"collector": 5, "host": 5, "master": 9, "schedd": 65}.get(it.subject.type),
    stops=_stops,
    depth_in_logs=41,
)
