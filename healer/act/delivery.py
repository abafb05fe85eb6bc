"""The way from the last look at a target to the arrival of its command.

HTCondor's commands are unconditional, and a slot's name soon means another job, so a command that
arrives late can evict. The bindings retry a connection for 20 s and cannot be interrupted. So a
kernel timer is set before the last look, and kills the worker if the command has not been handed
over in time. A daemon acts on a command only after a handshake with a live sender, and does nothing
else between that and the command's last byte; `docs/safety.md` has what remains.
"""

import contextlib
import signal
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from healer.act import ACTIONS
from healer.act.base import Refused
from healer.condor import commands, workers
from healer.model.decisions import Block, Move, Reason
from healer.model.history import Hold
from healer.model.probes import Failure
from healer.model.situation import Situation
from healer.store.folder import Folder

FRESH = 2  # seconds from the start of the last look to the arrival of the command
_NODE_ANSWERS = 5  # a startd answers at once, and hundreds that do not must not use up a pass


@dataclass(frozen=True, slots=True)
class Result:
    move: Move
    block: Block | None = None  # why it was not sent, or may not have been

    @property
    def may_have_left(self) -> bool:
        return self.block is None or self.block.reason is Reason.SEND_FAILED


class _Stage(Enum):
    """What a worker says before each part, so that its death shows how far it came."""

    LOOKING = auto()
    SENDING = auto()


_Order = tuple[Move, Hold | None]


@contextlib.contextmanager
def _dying_after(seconds: float) -> Iterator[None]:
    """Kill this worker unless the block ends in time. Its own deadline goes on afterwards."""
    began = time.monotonic()
    left, _ = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, left and max(left - (time.monotonic() - began), 0.01))


@dataclass(frozen=True)
class Delivery:
    situation: Situation
    folder: Folder  # for the pause flag
    timeout: float

    def look(self, moves: Sequence[Move]) -> list[Result]:
        """Everything but the command: is the right granted, and is the target as it was?"""
        return self._by_daemon([(move, None) for move in moves], send=False)

    def send(self, orders: Sequence[_Order]) -> list[Result]:
        """The same, and then the command."""
        return self._by_daemon(orders, send=True)

    def _by_daemon(self, orders: Sequence[_Order], *, send: bool) -> list[Result]:
        """One worker for each daemon, whose commands go in turn."""
        groups: defaultdict[str, list[_Order]] = defaultdict(list)
        for move, hold in orders:
            groups[move.target.ad.address or move.identity].append((move, hold))
        programs_take = max(map(_time_for_programs, groups.values()), default=0) if send else 0
        tasks = {key: partial(self._work, group, send) for key, group in groups.items()}
        said = workers.stream_all(tasks, self.timeout + programs_take)
        results = {
            result.move.key: result
            for key, group in groups.items()
            for result in _results([move for move, _ in group], said[key])
        }
        return [results[move.key] for move, _ in orders]

    def _work(self, orders: Sequence[_Order], send: bool) -> Iterator[_Stage | Block | None]:
        granted: set[str] = set()
        for move, hold in orders:
            try:
                self._prepare(move, granted)
                yield _Stage.LOOKING
                yield from self._look_and_send(move, hold, send)
            except Refused as refusal:
                yield refusal.block
            else:
                yield None

    def _prepare(self, move: Move, granted: set[str]) -> None:
        action = ACTIONS[move.step.action]
        timeout = _NODE_ANSWERS if move.target.type in ("slot", "startd") else self.timeout
        with _refusing(Reason.NO_RECHECK):
            for address in set(action.receivers(move, self.situation)) - granted:
                with _dying_after(timeout):
                    _ask_for_right(address)
                granted.add(address)
            action.precheck(move, self.situation)

    def _look_and_send(self, move: Move, hold: Hold | None, send: bool) -> Iterator[_Stage]:
        action = ACTIONS[move.step.action]
        with contextlib.ExitStack() as deadline:
            deadline.enter_context(_dying_after(FRESH if send else _NODE_ANSWERS))
            with _refusing(Reason.NO_RECHECK):
                action.recheck(move, self.situation)
            if pause := self.folder.pause(time.time()):
                raise Refused(Reason.PAUSED, f"paused by {pause.actor}")
            if not send:
                return
            yield _Stage.SENDING
            if action.takes_time:
                deadline.close()
            with _refusing(Reason.SEND_FAILED):
                if action.in_background:
                    action.launch(move, self.situation, self.folder)
                else:
                    action.send(move, self.situation, hold)


@contextlib.contextmanager
def _refusing(reason: Reason) -> Iterator[None]:
    """Whatever goes wrong in the block costs this move alone."""
    try:
        yield
    except Refused:
        raise
    except Exception as error:
        raise Refused(reason, workers.failed(error).text) from error


def _ask_for_right(address: str) -> None:
    try:
        commands.authorized(address)
    except workers.CallError as error:
        if error.failure is not Failure.DENIED:
            raise
        text = f"the daemon does not grant healer ADMINISTRATOR ({error}); see `healer doctor`"
        raise Refused(Reason.NOT_AUTHORIZED, text) from error


def _time_for_programs(orders: Sequence[_Order]) -> float:
    return sum(move.step.timeout for move, _ in orders if ACTIONS[move.step.action].takes_time)


def _results(
    moves: Sequence[Move], said: Sequence[_Stage | Block | workers.Failed | None]
) -> Iterator[Result]:
    """One for each move, though the worker may have ended before it came to them all."""
    waiting, stage = iter(moves), None
    for item in said:
        if isinstance(item, _Stage):
            stage = item
        elif isinstance(item, workers.Failed):
            for move in waiting:
                yield Result(move, _cut_short(item, stage))
                stage = None
        else:
            yield Result(next(waiting), item)
            stage = None


def _cut_short(failed: workers.Failed, stage: _Stage | None) -> Block:
    if failed.failure is Failure.STALE:  # never started
        return Block(Reason.BATCH, "it ran out of time, and will try again in a moment")
    if stage is _Stage.SENDING and failed.text == workers.OUT_OF_TIME:
        text = (
            f"the command had not arrived {FRESH} s after healer's last check, so healer gave it up"
        )
        return Block(Reason.SEND_FAILED, text)
    return Block(Reason.SEND_FAILED if stage is _Stage.SENDING else Reason.NO_RECHECK, failed.text)
