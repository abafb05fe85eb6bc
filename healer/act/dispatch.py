"""Carrying decisions out: look again, write the intent, look once more, send."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from healer.act import ACTIONS, undo
from healer.act.delivery import Delivery, Result
from healer.condor import probes, workers
from healer.model.decisions import REFUSALS, Block, Decision, Move, Outcome, Reason
from healer.model.findings import Note
from healer.model.history import Attempt, Progress
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.store.intents import Intent
from healer.store.ledger import Ledger

_GROWTH, _LARGEST_BATCH, _PER_DAEMON = 4, 1024, 16
_PROOF_TIME = 5
_FAILURES = (Reason.NOT_AUTHORIZED, Reason.SEND_FAILED)
_UNREACHED = (Reason.NOT_AUTHORIZED, Reason.NO_RECHECK)  # true of the daemon's other slots too


@dataclass(frozen=True)
class Dispatcher:
    situation: Situation
    ledger: Ledger
    timeout: float
    deadline: float  # on the monotonic clock: no batch starts after it
    standby: Callable[[], Sequence[Note]]

    def carry_out(self, decisions: Sequence[Decision]) -> list[Decision]:
        """The decisions, with the result in place of each that was ready."""
        ready = [d.move for d in decisions if d.reason is Reason.READY and d.move]
        commands = [move for move in ready if not move.step.is_notice]
        results, _ = self._batch([move for move in commands if not move.proven])
        results += self._in_growing_batches([move for move in commands if move.proven])
        blocks = {result.move.key: result.block for result in results}
        refused = {
            r.move.finding.identity for r in results if r.block and r.block.reason in REFUSALS
        }
        done = [
            _concluded(d, blocks.get(d.move.key)) if d.move and d.reason is Reason.READY else d
            for d in decisions
            if not (d.move and d.move.fallback) or d.finding.identity in refused
        ]
        self.ledger.escalate(done)
        return done

    def _in_growing_batches(self, moves: list[Move]) -> list[Result]:
        """One first, so that a wrong proof costs one claim and not three thousand."""
        results: list[Result] = []
        looked_at: set[str] = set()
        size, why = 1, "it ran out of time, and will try again in a moment"
        while moves and (not results or time.monotonic() < self.deadline):
            batch = _next_batch(moves, size, looked_at)
            looked_at.update(map(_daemon, batch))
            began = time.time()
            outcome, sent = self._batch(batch, size)
            results += outcome + _sharing_their_fate(outcome, moves)
            settled = {result.move.key for result in results}
            moves = [move for move in moves if move.key not in settled]
            if doubt := self._doubt_about(sent, began):
                why = doubt
                break
            size = min(size * _GROWTH, _LARGEST_BATCH) if sent else size
        return results + [Result(move, Block(Reason.BATCH, why)) for move in moves]

    def _doubt_about(self, sent: Sequence[Intent], began: float) -> str:
        """Why no batch may follow this one; empty once it is seen to have worked harmlessly."""
        if not sent:
            return ""
        worked = self._seen_to_work([intent.attempt for intent in sent])
        action = ACTIONS[sent[0].attempt.action]
        harm = action.harm_done([intent.move for intent in sent], began, self.timeout)
        self.ledger.harmed([(i, harm[i.move.key]) for i in sent if i.move.key in harm])
        if harm:
            return "releasing an earlier claim took a slot away from a job"
        return "" if worked else "the release of an earlier claim has not been seen to work yet"

    def _seen_to_work(self, attempts: Sequence[Attempt]) -> bool:
        end = time.monotonic() + _PROOF_TIME
        while True:
            now = Snapshot(time.time())
            asked = [probe for a in attempts for probe in ACTIONS[a.action].watch(a, now)]
            now = replace(now, answers=probes.answer_all(asked, self.timeout))
            seen = {a.id: ACTIONS[a.action].worked(a, now) for a in attempts}
            worked = (a for a in attempts if seen[a.id] is not None)
            self.ledger.progress(
                [replace(a, progress=Progress.WORKED, worked=seen[a.id]) for a in worked]
            )
            attempts = [attempt for attempt in attempts if seen[attempt.id] is None]
            if not attempts or time.monotonic() >= end:
                return not attempts
            time.sleep(0.2)

    def _batch(
        self, moves: Sequence[Move], most: int | None = None
    ) -> tuple[list[Result], list[Intent]]:
        """The results, and the intents that were sent. Moves that pass the first look but are
        beyond `most` get no result."""
        delivery = Delivery(self.situation, self.ledger.store.folder, self.timeout)
        looks = delivery.look(moves)
        cleared = [look.move for look in looks if look.block is None][:most]
        last_words = self._last_words(cleared)
        stopped = [look for look in looks if look.block]
        stopped += [
            Result(move, last_words[move.key]) for move in cleared if move.key in last_words
        ]
        intents = [self._intent(move) for move in cleared if move.key not in last_words]
        self.ledger.intend(intents)
        results: list[Result] = []
        try:
            results = delivery.send([(intent.move, intent.hold) for intent in intents])
            blocks = [result.block for result in results]
            sent = self.ledger.conclude(list(zip(intents, blocks, strict=True)))
        finally:  # also when the disk has just filled up, or healer is told to stop
            withheld = {result.move.key for result in results if not result.may_have_left}
            holds = (i.hold for i in intents if i.hold and i.move.key not in withheld)
            owed = [hold for hold in holds if hold.owed]
            self.ledger.undone(undo.take_back(owed, self.situation, self.timeout))
        return stopped + results, sent

    def _last_words(self, moves: Sequence[Move]) -> dict[tuple[str, str], Block]:
        """What stops these moves that no look at their targets shows, by `Move.key`."""
        for doubt in self.standby() if moves else ():
            return {move.key: Block(Reason.STANDBY, doubt.text) for move in moves}
        proven = [move for move in moves if move.proven]
        return (
            dict(ACTIONS[proven[0].step.action].disproved(proven, self.timeout)) if proven else {}
        )

    def _intent(self, move: Move) -> Intent:
        action, now = ACTIONS[move.step.action], time.time()
        incident = "" if move.order else self.situation.history.incident_id(move.finding)
        hold = action.hold(move, self.situation, incident, now)
        return Intent.of(move, incident, now, hold, action.command(move, self.situation))


def _daemon(move: Move) -> str:
    return move.target.ad.address


def _next_batch(moves: Sequence[Move], size: int, looked_at: set[str]) -> list[Move]:
    """`size` moves, and one more for each of many daemons that have not been looked at. Hung ones
    then cost one wait together, and not one for each batch."""
    counts: Counter[str] = Counter()
    batch: list[Move] = []
    scouts = 0
    for move in moves:
        counts[_daemon(move)] += 1
        new = counts[_daemon(move)] == 1 and _daemon(move) not in looked_at
        scouts += new
        # One daemon's commands go in turn, and must fit into one deadline.
        has_room = len(batch) < size and counts[_daemon(move)] <= _PER_DAEMON
        if has_room or (new and scouts <= workers.AT_ONCE):
            batch.append(move)
    return batch


def _sharing_their_fate(results: Sequence[Result], moves: Sequence[Move]) -> list[Result]:
    """A startd that does not answer, or refuses, is not asked again for each of its slots."""
    lost = {_daemon(r.move): r.block for r in results if r.block and r.block.reason in _UNREACHED}
    settled = {result.move.key for result in results}
    others = (move for move in moves if move.key not in settled and _daemon(move) in lost)
    return [Result(move, lost[_daemon(move)]) for move in others]


def _concluded(decision: Decision, block: Block | None) -> Decision:
    if block is None:
        return replace(decision, outcome=Outcome.ACTED, reason=Reason.SENT)
    return replace(
        decision,
        outcome=Outcome.FAILED if block.reason in _FAILURES else Outcome.BLOCKED,
        reason=block.reason,
        text=block.text,
        until=block.until,
        objections=(replace(block, guard="recheck"),),
    )
