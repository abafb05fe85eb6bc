"""`fence`: keep the jobs that fail off the slots where they fail, and nothing else.

The daemons ask about a fence only before a job starts, so it cannot evict. It costs other jobs
nothing, which is why it needs less proof than a quarantine and has a bound of its own.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from healer.act import canary
from healer.act.base import Action, Readiness, unfit
from healer.act.fence import comeback, plan, trial
from healer.act.quarantine import carriers, drop_in, marks
from healer.analysis.waits.visitors import visiting
from healer.condor import commands, fences, workers
from healer.decide.rules import Aim
from healer.matching.fences import is_writable
from healer.model.ad import Ad
from healer.model.decisions import Block, Move, Reason
from healer.model.fences import PUBLISHED, Fence, carried_by
from healer.model.findings import Finding, Kind, Party
from healer.model.history import Amendment, Attempt, History, Hold
from healer.model.probes import Ask, Probe
from healer.model.situation import Limits, Situation
from healer.model.snapshot import Snapshot
from healer.model.words import DAY, amount, some

_SETUP = "healer setup --role access-point --domain DOMAIN --arm"
_FIRST_VERSION = (25, 4)
_ADOPTED = 120  # seconds to the trial of a fence whose record was lost
_CLUSTERS = 20
_ASKED = 3  # of a fence's nodes, to learn whether any can carry it
_SILENT = (Kind.DAEMON_DOWN, Kind.BAD_ADDRESS)  # their nodes take no command
_RUNS_ON = (Kind.JOBS_HANGING, Kind.SLOW_NODE)  # here a job that still runs has shown nothing


def _right(daemon: Party) -> Probe:
    return Probe(Ask.RIGHT, daemon.ad.address, names=("ADMINISTRATOR",))


def _policy(node: Party) -> Probe:
    return Probe(Ask.NODE_POLICY, node.ad.address)


def _planned(move: Move, situation: Situation) -> Fence:
    """Without its name and end."""
    if isinstance(move.order, plan.FenceOrder):
        return move.order.fence
    scope = plan.still_open(move.finding, situation)
    assert scope
    return Fence("", scope, 0, f"{move.finding.kind}/{move.finding.cause}")


def _nodes(finding: Finding, situation: Situation) -> tuple[str, ...]:
    """Those that carry its fence if a schedd cannot."""
    if finding.subject.type == "fence":  # a person's order
        return tuple(node.name for node in finding.targets)
    scope = plan.still_open(finding, situation)
    return scope.nodes if scope and finding.kind not in _SILENT else ()


def _sample(finding: Finding, situation: Situation) -> list[Party]:
    if all(PUBLISHED in schedd.ad for schedd in situation.schedds):
        return []
    return carriers.nodes_for(_nodes(finding, situation), situation)[:_ASKED]


def without_carrier(fence: Fence, finding: Finding, situation: Situation) -> Block | None:
    """A file or a right that was never given fails nothing: the step is passed over."""
    nodes = [
        node
        for node in _sample(finding, situation)
        if not drop_in.against_fence(situation.record(_policy(node)), ())
    ]
    daemons = (*carriers.schedds_for(fence, situation), *nodes)
    if any(situation.record(_right(daemon)).flag("Granted") for daemon in daemons):
        return None
    return unfit("no schedd or node that answers is set up for fences; see `healer doctor`")


class FenceOff(Action):
    name = "fence"
    promise = "no running job is touched"
    contains = True
    passes_storm = True
    own_bound = True
    reaches_node = False
    takes_time = True
    while_held = "fenced"

    def questions(self, finding: Finding, situation: Situation) -> Iterator[Probe]:
        if finding.subject.type == "fence" or plan.still_open(finding, situation):
            yield from (_right(schedd) for schedd in situation.schedds if PUBLISHED in schedd.ad)
            for node in _sample(finding, situation):
                yield from (_right(node), _policy(node))
            yield from canary.rights(situation)

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        if not (scope := plan.still_open(finding, situation)):
            return _nothing_to_fence(finding, situation)
        if scope.is_every_job and scope.is_every_slot:
            return unfit("it would stop every job in the pool")
        if not all(map(is_writable, (*scope.users, *scope.schedds, scope.server, scope.site))):
            return unfit("a name in it has a character that a schedd cannot store")
        aim = Aim(finding.subject, f"{finding.subject.name} {plan.name(repr(scope))}")
        return without_carrier(Fence("", scope, 0, ""), finding, situation) or aim

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterator[Block]:
        for hold in () if move.order else situation.history.holds:
            until = (hold.released or 0) + move.policy.cooldown
            if hold.target == move.target and hold.by_person and situation.time < until:
                yield Block(Reason.COOLDOWN, "a person has just removed this fence", until)
        others = [_planned(other, situation).scope for other in planned]
        yield from plan.too_many(_planned(move, situation).scope, others, situation)

    def receivers(self, move: Move, situation: Situation) -> list[str]:
        return []  # a schedd that refuses must not keep the fence from the others

    def recheck(self, move: Move, situation: Situation) -> None:
        """It is aimed at no process or claim, so there is none that could have changed."""

    def hold(self, move: Move, situation: Situation, incident: str, now: float) -> Hold:
        fence = replace(_planned(move, situation), id=plan.name(move.identity, now))
        nodes = _nodes(move.finding, situation)
        hold = Hold(self.name, move.target, incident, now, 0, "fence", id=fence.id, nodes=nodes)
        if move.order:
            hold = replace(hold, fence=fence, ordered_by=fence.ordered_by, reason=fence.why)
            return trial.ending(hold, now + move.step.wait, now)
        length, victims = _probation(move, situation), move.finding.victims
        clusters = dict.fromkeys((v.schedd, int(v.job.partition(".")[0])) for v in victims[::-1])
        longest = max((victim.ended - victim.started for victim in victims[-20:]), default=40)
        hold = replace(
            hold,
            fence=replace(fence, admits=canary.our_account(situation).text("User")),
            fault=fence.why,
            probation=length,
            clusters=tuple(clusters)[:_CLUSTERS],
            patience=0 if _must_end(fence) else 1.5 * longest + 8,
        )
        return trial.ending(hold, now + length + trial.lease(length), now)

    def send(self, move: Move, situation: Situation, hold: Hold | None) -> None:
        assert hold and hold.fence
        carriers.put(hold.fence, hold.nodes, situation)

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        name = plan.name(attempt.identity, attempt.time)
        return snapshot.time if any(fence.id == name for fence in snapshot.fences) else None

    def watch_hold(self, hold: Hold, snapshot: Snapshot) -> Iterator[Probe]:
        return comeback.questions(hold, snapshot)

    def watch_trial(self, hold: Hold, snapshot: Snapshot) -> Iterator[Probe]:
        return trial.questions(hold, snapshot)

    def amended(self, hold: Hold, snapshot: Snapshot) -> Amendment | None:
        return trial.amended(hold, snapshot)

    def without_finding(self, hold: Hold, snapshot: Snapshot) -> Amendment | None:
        return comeback.lifted(hold, snapshot)

    def amend(self, hold: Hold, situation: Situation) -> None:
        assert hold.fence
        if hold.until > situation.time:  # otherwise its undo follows
            carriers.put(hold.fence, hold.nodes, situation)

    def undo(self, hold: Hold, situation: Situation) -> None:
        assert hold.fence
        carriers.remove(hold.fence, hold.nodes, situation)

    def unrecorded(self, snapshot: Snapshot, history: History) -> Iterator[Hold]:
        """Only a schedd is believed: any user with WRITE can change a slot's ad."""
        visitors, now = snapshot.once(visiting), snapshot.time
        last: dict[str, float] = {}  # by name, when the last hold ended
        for hold in history.holds:
            name = marks.copy_name(hold) if hold.action == "quarantine" else hold.id
            last[name] = max(last.get(name, 0), hold.released or math.inf)
        found = {}
        for schedd in (
            ad for ad in snapshot.schedds if ad.label in snapshot.queues.keys() - visitors
        ):
            heard = schedd.count("LastHeardFrom") - carriers.TO_SHOW
            for fence in carried_by([schedd]).values():
                if fence.ends > now and last.get(fence.id, 0) < heard:
                    lifted = fence.id in last or bool(fence.quarantine)
                    found[fence.id] = _adopted(replace(fence, trial=None), now, lifted=lifted)
        return iter(found.values())

    def readiness(self, snapshot: Snapshot, limits: Limits) -> list[Readiness]:
        visitors = snapshot.once(visiting)
        schedds = [ad for ad in snapshot.schedds if ad.label not in visitors]
        old = [ad.label for ad in schedds if _is_too_old(ad)]
        old = old if old and _nodes_can_carry(snapshot) else []
        schedds = [ad for ad in schedds if ad.label not in old]
        lacking: dict[tuple[str, str], list[str]] = {}
        for schedd in schedds:
            if lack := _lack(schedd):
                lacking.setdefault(lack, []).append(schedd.label)
        ready = len(schedds) - sum(map(len, lacking.values()))
        said = [
            Readiness(
                f"healer can keep failing jobs away from a bad node (a fence) on {ready:,} of "
                f"{amount(len(schedds), 'schedd')}."
            )
        ]
        on_nodes = (
            f"healer can keep the failing jobs of {some(old)} away from a bad node (a fence). "
            "A fence around a glidein, a server or an access point needs HTCondor 25.4 there."
        )
        said = said * bool(ready) + [Readiness(on_nodes)] * bool(old)
        return said + [
            Readiness(
                f"healer cannot keep the failing jobs of {some(names)} away from a bad node "
                f"(a fence): {why}.",
                fix,
                tuple(names),
            )
            for (why, fix), names in lacking.items()
        ]


def _nothing_to_fence(finding: Finding, situation: Situation) -> Block:
    incident = situation.history.incident_id(finding)
    for hold in situation.history.fences:
        if hold.fence and hold.incident == incident:
            text = (
                f"healer keeps {hold.fence.in_words}. To let them run there again: `healer undo "
                f"{hold.id}`"
            )
            return Block(Reason.IN_FORCE, text)
    if finding.subject.name in situation.quarantined:
        return Block(Reason.IN_FORCE, "the node is already closed to all new jobs")
    if finding.scope:
        return unfit(
            "no new fence is needed: the failing jobs are under another fence, silenced or "
            "opted out"
        )
    return unfit("the finding does not say which jobs fail on which slots")


def _probation(move: Move, situation: Situation) -> float:
    """The step's wait, doubled for each fence that this subject has had in the last day. One that
    gave way to a wider fence does not count."""
    earlier = sum(
        bool(hold.fence) and hold.target == move.target and situation.time - DAY < hold.released
        for hold in situation.history.holds
        if hold.released and (hold.passed or hold.probation)
    )
    return float(min(move.step.wait * 2 ** min(earlier, 30), max(trial.LONGEST, move.step.wait)))


def _must_end(fence: Fence) -> bool:
    """Whether only a job that has ended shows that the fault is over. Results are stored last."""
    kind, _, cause = fence.why.partition("/")
    if fence.scope.server:
        return cause != "never-ran"
    return kind in _RUNS_ON or fence.is_every_slot


def _adopted(fence: Fence, now: float, *, lifted: bool) -> Hold:
    """`lifted`: it has ended, but its schedd was away then. It is taken back at once."""
    target = Party("fence", fence.id)
    hold = Hold(FenceOff.name, target, "", now, fence.ends, "fence", id=fence.id, fence=fence)
    hold = replace(hold, ends=fence.ends, nodes=fence.scope.nodes, written=now)
    if lifted:
        return replace(hold, until=now, nodes=())
    if fence.ordered_by:
        return replace(hold, ordered_by=fence.ordered_by, reason=fence.why)
    patience = 0 if _must_end(fence) else _ADOPTED
    return replace(hold, probation=min(_ADOPTED, (fence.ends - now) / 2), patience=patience)


def _is_too_old(schedd: Ad) -> bool:
    return bool(schedd.version) and schedd.version < _FIRST_VERSION


def _nodes_can_carry(snapshot: Snapshot) -> bool:
    """In a worker. One node stands for all in the matter of rights."""
    nodes = [slot for slot in snapshot.daemons("startd") if not slot.foreign]
    if not (nodes and all(map(carriers.can_carry, nodes))):
        return False
    try:
        commands.authorized(nodes[0].address)
    except workers.CallError:
        return False
    return True


def _lack(schedd: Ad) -> tuple[str, str] | None:
    """Why a schedd carries no fence, and the cure. In a worker."""
    if _is_too_old(schedd):
        why = (
            "it is older than 25.4, so fences work only on nodes that have healer's current "
            "configuration file"
        )
        return why, "Upgrade HTCondor there. Until then, run `healer setup --role node` on nodes."
    if PUBLISHED not in schedd:
        fix = (
            f"On that host, run `{_SETUP}` as root, and then `condor_restart -fast -schedd`. "
            "Jobs on nodes keep running."
        )
        return (
            "healer's configuration file is missing there, or the schedd has not been restarted "
            "since it was added"
        ), fix
    try:
        commands.authorized(schedd.address)
        obeyed = fences.is_obeyed(schedd.address)
    except workers.CallError as error:
        return f"the schedd does not accept healer's commands ({error})", f"Run `{_SETUP}` there."
    fix = "Set your own START_VANILLA_UNIVERSE in a file that is read before healer's."
    return None if obeyed else ("a later file sets START_VANILLA_UNIVERSE again", fix)
