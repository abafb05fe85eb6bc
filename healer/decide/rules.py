"""What `decide` needs to know of an action. The rest of it, which does I/O, is in `act`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from healer.model.decisions import Block, Move
from healer.model.findings import Finding, Party
from healer.model.history import Attempt, Hold
from healer.model.probes import Probe
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Aim:
    target: Party
    identity: str


class Rules:
    """Each method is pure."""

    name: str

    def questions(self, finding: Finding, situation: Situation) -> Iterable[Probe]:
        """What `aim` and `guard` will want to know."""
        return ()

    def aim(self, finding: Finding, party: Party, situation: Situation) -> Aim | Block:
        """Where the command goes, or why this step does not fit or cannot help."""
        raise NotImplementedError

    def guard(self, move: Move, situation: Situation, planned: Sequence[Move]) -> Block | None:
        """Harm, and the action's own limits. `planned`: its earlier moves in this pass."""
        return None

    def command(self, move: Move, situation: Situation) -> str:
        """The same as a command line, guarded for being pasted an hour later."""
        return ""

    def watch(self, attempt: Attempt, snapshot: Snapshot) -> Iterable[Probe]:
        """What `worked` will want to know."""
        return ()

    def worked(self, attempt: Attempt, snapshot: Snapshot) -> float | None:
        """When the good state was seen."""
        return None

    def watch_hold(self, hold: Hold, snapshot: Snapshot) -> Iterable[Probe]:
        """What `lapsed` will want to know."""
        return ()

    def lapsed(self, hold: Hold, snapshot: Snapshot) -> str | None:
        """Why a change of healer's is gone though healer did not take it back."""
        return None
