"""Carrying decisions out: look again, write the intent, look once more, send."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from healer.act import ACTIONS
from healer.act.base import Refused
from healer.condor import commands, config, probes, workers
from healer.decide.guards import is_proven
from healer.decide.ladder import REFUSALS
from healer.model.decisions import Block, Decision, Move, Outcome, Reason
from healer.model.findings import Note
from healer.model.history import Attempt, History, Hold, Progress
from healer.model.probes import Failure
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot
from healer.store.ledger import Ledger

FRESH = 2  # seconds from the start of the last look to the command
_GROWTH, _LARGEST_BATCH, _PER_DAEMON = 4, 1024, 16
_PROOF_TIME = 5
_FAILURES = (Reason.NOT_AUTHORIZED, Reason.SEND_FAILED)


@dataclass(frozen=True)
class Dispatcher:
    situation: Situation
    ledger: Ledger
    timeout: float
    deadline: float  # on the monotonic clock: no batch starts after it
    standby: Callable[[], Sequence[Note]]

    def carry_out(self, decisions: Sequence[Decision]) -> list[Decision]:
        """The decisions, with the result in place of each that was ready."""
        moves = [d.move for d in decisions if d.reason is Reason.READY and d.move]
        acting = [move for move in moves if move.step.action != "notify"]
        results, _ = self._batch([move for move in acting if not is_proven(move)])
        results |= self._in_growing_batches([move for move in acting if is_proven(move)])
        refused = {
            id(move.finding)
            for move in acting
            if (block := results[id(move)]) and block.reason in REFUSALS
        }
        done = [
            _concluded(decision, results.get(id(decision.move)))
            if decision.reason is Reason.READY
            else decision
            for decision in decisions
            if not (decision.move and decision.move.fallback) or id(decision.finding) in refused
        ]
        self.ledger.escalate(done)
        return done

    def _in_growing_batches(self, moves: list[Move]) -> dict[int, Block | None]:
        """One first, so that a wrong proof costs one claim and not three thousand."""
        results: dict[int, Block | None] = {}
        size, why = 1, "the pass ran out of time; the next one goes on"
        while moves and (not results or time.monotonic() < self.deadline):
            # The first is looked for on many startds at once, or a few hung ones could use up
            # the time of every pass.
            batch = _first(moves, size) if size > 1 else _first(moves, workers.AT_ONCE, 1)
            outcome, sent = self._batch(batch, size)
            results |= outcome
            # A startd that does not answer, or refuses, is not asked again for each of its slots.
            lost = {
                move.target.ad.address: block
                for move in batch
                if (block := outcome.get(id(move))) and block.reason in REFUSALS
            }
            results = {
                id(m): lost[a] for m in moves if (a := m.target.ad.address) in lost
            } | results
            moves = [move for move in moves if id(move) not in results]
            if not self._proven(sent):
                why = "an earlier release has not been seen to work yet"
                break
            size = min(size * _GROWTH, _LARGEST_BATCH) if sent else size
        return results | {id(move): Block(Reason.BATCH, why) for move in moves}

    def _proven(self, attempts: Sequence[Attempt]) -> bool:
        end = time.monotonic() + _PROOF_TIME
        while attempts:
            now = Snapshot(time.time())
            asked = [probe for a in attempts for probe in ACTIONS[a.action].watch(a, now)]
            now = replace(now, answers=probes.answer_all(asked, self.timeout))
            seen = {a.id: ACTIONS[a.action].worked(a, now) for a in attempts}
            worked = (a for a in attempts if seen[a.id] is not None)
            self.ledger.progress(
                replace(a, progress=Progress.WORKED, worked=seen[a.id]) for a in worked
            )
            attempts = [attempt for attempt in attempts if seen[attempt.id] is None]
            if attempts and time.monotonic() >= end:
                return False
            time.sleep(0.2 if attempts else 0)
        return True

    def _batch(
        self, moves: Sequence[Move], most: int | None = None
    ) -> tuple[dict[int, Block | None], list[Attempt]]:
        """None for each move that was sent, and the attempts that they made. Those that pass the
        first look but are beyond `most` get no result."""
        if not moves:
            return {}, []
        looks = self._each(moves, send=False)
        cleared = [move for move in moves if looks[id(move)] is None][:most]
        results: dict[int, Block | None] = {key: block for key, block in looks.items() if block}
        for doubt in self.standby() if cleared else ():
            return results | {id(move): Block(Reason.STANDBY, doubt.text) for move in cleared}, []
        now, history = time.time(), self.situation.history
        intents = []
        for move in cleared:
            action, incident = ACTIONS[move.step.action], history.incident_id(move.finding)
            hold = action.hold(move, self.situation, incident, now)
            command = action.command(move, self.situation)
            intents.append(Ledger.intent(move, incident, now, hold, command))
        self.ledger.intend(intents)
        try:
            results |= self._each(cleared, send=True)
            sent = self.ledger.conclude((intent, results[id(intent.move)]) for intent in intents)
        finally:  # also when the disk has just filled up, or healer is told to stop
            holds = (i.hold for i in intents if i.hold and not _withheld(results.get(id(i.move))))
            owed = [hold for hold in holds if hold.owed]
            take_back(owed, self.situation, self.ledger, self.timeout)
        return results, sent

    def _each(self, moves: Sequence[Move], *, send: bool) -> dict[int, Block | None]:
        by_daemon = defaultdict(list)
        for move in moves:
            by_daemon[move.target.ad.address or move.identity].append(move)
        commands_take = [
            sum(move.step.timeout for move in group if move.step.command)
            for group in by_daemon.values()
        ]
        streams = workers.stream_all(
            {key: partial(self._work, group, send) for key, group in by_daemon.items()},
            self.timeout + max(commands_take, default=0) * send,
        )
        results = {}
        for key, group in by_daemon.items():
            for index, move in enumerate(group):
                result = streams[key][min(index, len(streams[key]) - 1)]
                if isinstance(result, workers.Failed):
                    # Only the move that the worker was at when it ended may have left.
                    reached = send and index < len(streams[key])
                    result = Block(
                        Reason.SEND_FAILED if reached else Reason.NO_RECHECK, result.text
                    )
                results[id(move)] = result
        return results

    def _work(self, moves: Sequence[Move], send: bool) -> Iterator[Block | None]:
        granted: set[str] = set()
        for move in moves:
            block = self._recheck(move, granted)
            if block is None and send:
                try:
                    ACTIONS[move.step.action].send(move, self.situation)
                except Exception as error:
                    block = Block(Reason.SEND_FAILED, workers.failed(error).text)
            yield block

    def _recheck(self, move: Move, granted: set[str]) -> Block | None:
        action = ACTIONS[move.step.action]
        try:
            for address in set(action.receivers(move, self.situation)) - granted:
                commands.authorized(address)
                granted.add(address)
        except workers.CallError as error:
            if error.failure is not Failure.DENIED:
                return Block(Reason.NO_RECHECK, str(error))
            text = f"the daemon does not grant healer ADMINISTRATOR ({error}); see `healer doctor`"
            return Block(Reason.NOT_AUTHORIZED, text)
        try:
            action.precheck(move, self.situation)
            started = time.monotonic()
            action.recheck(move, self.situation)
        except Refused as refusal:
            return refusal.block
        except Exception as error:
            return Block(Reason.NO_RECHECK, workers.failed(error).text)
        if pause := self.ledger.store.folder.pause(time.time()):
            return Block(Reason.PAUSED, f"paused by {pause.actor}", pause.until)
        if time.monotonic() - started > FRESH:
            return Block(Reason.NO_RECHECK, f"the second look took more than {FRESH} s")
        return None


def _first(moves: Sequence[Move], size: int, per_daemon: int = _PER_DAEMON) -> list[Move]:
    """One daemon's commands go in turn, and must fit into one deadline."""
    counts: Counter[str] = Counter()
    batch = []
    for move in moves:
        counts[move.target.ad.address] += 1
        if counts[move.target.ad.address] <= per_daemon:
            batch.append(move)
    return batch[:size]


def _withheld(block: Block | None) -> bool:
    return block is not None and block.reason is not Reason.SEND_FAILED


def _concluded(decision: Decision, block: Block | None) -> Decision:
    if block is None:
        return replace(decision, outcome=Outcome.ACTED, reason=Reason.SENT)
    outcome = Outcome.FAILED if block.reason in _FAILURES else Outcome.BLOCKED
    return replace(
        decision, outcome=outcome, reason=block.reason, text=block.text, until=block.until
    )


def switch_on(history: History, ledger: Ledger, timeout: float) -> None:
    """Pay what a crash left owing, before anything else can go wrong."""
    if history.owed and not isinstance(config.load(timeout), workers.Failed):
        take_back(history.owed, Situation(time.time()), ledger, timeout)


def take_back(
    holds: Sequence[Hold],
    situation: Situation,
    ledger: Ledger,
    timeout: float,
    *,
    by_person: bool = False,
) -> dict[str, str]:
    """Undo changes of healer's, past every guard. Returns the failures, by target."""
    tasks = {
        index: partial(ACTIONS[hold.action].undo, hold, situation)
        for index, hold in enumerate(holds)
    }
    failures = {}
    for index, result in workers.run_all(tasks, timeout).items():
        hold = holds[index]
        if isinstance(result, workers.Failed):
            failures[hold.target.name] = result.text
            ledger.not_released(hold, result.text)
        else:
            released = replace(hold, released=time.time(), by_person=by_person)
            why = "switched on again" if hold.owed else "its time had come"
            ledger.release(released, "undo", "a person asked" if by_person else why)
    return failures
