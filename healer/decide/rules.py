"""What `decide` needs to know of an action. The rest of it, which does I/O, is in `act`.

No action is known by name outside `act`. Each declares its traits here, and the ladder, the guards
and the review read those.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from healer.model.decisions import Block, Move
from healer.model.findings import Finding, Note, Party
from healer.model.history import Amendment, Attempt, History, Hold
from healer.model.policies import Step
from healer.model.probes import Probe
from healer.model.situation import Limits, Situation
from healer.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Aim:
    target: Party
    identity: str
    blind: bool = False  # healer cannot see whether it would help now, so it is repeated


class Rules:
    """Each method is pure."""

    name: str
    promise = ""  # what a report may say of running jobs when it is sent
    step_keys: tuple[str, ...] = ()  # the keys of a policy's step that belong to it alone
    contains = False  # it fences a fault in and mends nothing, so it heals no incident
    mends = True  # if not, it only clears a symptom away, and heals no incident
    costs_work = False  # it may end a job, so it never takes the place of a step that was not sent
    passes_storm = False  # it is as harmless on a thousand subjects as on one
    reaches_node = True  # if not, nothing goes to the node itself, and it may be a foreign one
    may_kill_daemon = False  # so the daemon must be heard from afterwards
    # It only finds something out. So it may follow a lead, is repeated after each `wait`, spends no
    # budget, and holds no other step up.
    only_tests = False
    own_bound = False  # it has a limit of its own, and spends no budget
    mends_node = False  # it goes through the repair cycle, whose record says how far it has come
    usual_timeout: float = 60
    earns_trial = False  # after it, a closed node is opened at once to see whether it is mended

    def is_set_up(self, limits: Limits) -> bool:
        """If not, its steps are passed over in silence."""
        return True

    def is_offered(self, step: Step, party: Party, situation: Situation) -> bool:
        """The same, for one target."""
        return True

    def closing_step(self, move: Move, situation: Situation) -> Step | None:
        """The step that comes first, if this one needs a closed node and finds it open."""
        return None

    def questions(self, finding: Finding, situation: Situation) -> Iterable[Probe]:
        """What `aim` and `objections` will want to know."""
        return ()

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        """Where the command goes, or why this step does not fit or cannot help."""
        raise NotImplementedError

    def is_proven(self, finding: Finding) -> bool:
        """No job can suffer, and there may be thousands of targets. Such moves pass the storm
        breaker and the pool's budget, and go in batches that grow as each is checked."""
        return False

    def objections(
        self, move: Move, situation: Situation, planned: Sequence[Move]
    ) -> Iterable[Block]:
        """All harm and every limit of its own, approved or not. `planned`: its earlier moves in
        this pass."""
        return ()

    def command(self, move: Move, situation: Situation) -> str:
        """The same as a command line, guarded for being pasted an hour later."""
        return ""

    def watch(self, attempt: Attempt, snapshot: Snapshot) -> Iterable[Probe]:
        """What `worked` will want to know."""
        return ()

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        """When the good state was seen."""
        return None

    # For an action that leaves a hold: a change that healer must take back.

    while_held = ""  # continues "node07 is ..."

    def watch_hold(self, hold: Hold, snapshot: Snapshot) -> Iterable[Probe]:
        """What `lapsed` and `without_finding` will want to know."""
        return ()

    def lapsed(self, hold: Hold, snapshot: Snapshot) -> str | None:
        """Why a change of healer's is gone though healer did not take it back."""
        return None

    def watch_trial(self, hold: Hold, snapshot: Snapshot) -> Iterable[Probe]:
        """What `amended` will want to know."""
        return ()

    def amended(self, hold: Hold, snapshot: Snapshot) -> Amendment | None:
        """The hold on other terms, if what has happened under it calls for that."""
        return None

    def without_finding(self, hold: Hold, snapshot: Snapshot) -> Amendment | None:
        """The same, if nothing more is found against the nodes that it holds. This comes first."""
        return None

    def is_over(self, hold: Hold, snapshot: Snapshot) -> bool:
        """Whether the pool says that its time has come, whatever healer's own clock says."""
        return False

    def unrecorded(self, snapshot: Snapshot, history: History) -> Iterable[Hold]:
        """Changes in the pool that bear healer's mark, and are not among its standing holds."""
        return ()

    def after_undo(self, hold: Hold, notes: Sequence[Note]) -> Sequence[Note]:
        """A report's notes, corrected for a hold that ended after the pool was read."""
        return notes


Rulebook = Mapping[str, Rules]  # by the action's name
