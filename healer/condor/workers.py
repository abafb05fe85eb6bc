"""Killable child processes, in which every call to HTCondor runs.

The bindings hold the GIL and can block for ever, so neither a thread nor a signal handler can
end a call. Forking is safe because healer's main process has no threads and never talks to a
daemon itself; it also gives each worker a fresh security session, on which a refusal is loud.
"""

import contextlib
import ctypes
import fcntl
import gc
import math
import os
import pickle
import selectors
import signal
import time
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeVar

from healer.model.probes import Failure
from healer.model.secrets import redact
from healer.model.words import span

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

AT_ONCE = 32
OUT_OF_TIME = "no answer in time"  # of a worker that set itself a shorter deadline
_PR_SET_PDEATHSIG = 1
_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM}
_libc = ctypes.CDLL(None)
_running: set["Worker[Any]"] = set()
_turns = os.memfd_create("turns")  # all workers inherit it, and lock one byte of it for each name
_deadline = math.inf  # of this process, if it is a worker


@dataclass(frozen=True)
class Failed:
    failure: Failure
    text: str


class CallError(Exception):
    """Raised in a worker, to say why its call failed."""

    def __init__(self, failure: Failure, text: str) -> None:
        super().__init__(text)
        self.failure = failure


def die_with_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Worker(Generic[T]):
    """One task in one process. What a streaming task has yielded survives its deadline."""

    def __init__(
        self,
        task: Callable[[], T] | Callable[[], Iterable[T]],
        timeout: float | None,
        *,
        streaming: bool = False,
    ) -> None:
        self.timeout = timeout
        self.deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._received = bytearray()
        self._results: list[T | Failed] = []
        self._pipe, sink = os.pipe()
        parent = os.getpid()
        # A handler that raised between the fork and the next lines would run in both processes.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        try:
            self._pid = os.fork()
            if self._pid == 0:
                _serve(task, streaming, sink, parent, timeout)
            _running.add(self)
            os.close(sink)
            os.set_blocking(self._pipe, False)
        except OSError:
            os.close(self._pipe)
            os.close(sink)
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def fileno(self) -> int:
        return self._pipe

    def done(self) -> bool:
        """Take in what has arrived, without waiting."""
        if self not in _running:
            return True
        with contextlib.suppress(BlockingIOError):
            while chunk := os.read(self._pipe, 1 << 20):
                self._received += chunk
            self.kill()
            return True
        if time.monotonic() >= self.deadline:
            self.kill()
        return self not in _running

    def results(self) -> list[T | Failed]:
        """Wait for the end. The last item is a Failed unless the task ran to its end."""
        _wait([self])
        return self._results

    def result(self) -> T | Failed:
        return self.results()[0]

    def kill(self) -> None:
        if self not in _running:
            return
        # Until it is waited for, the id cannot be another process's. Its group holds its tools.
        for send in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError):
                send(self._pid, signal.SIGKILL)
        _running.discard(self)
        _, status = os.waitpid(self._pid, 0)
        os.close(self._pipe)
        self._unpack(os.waitstatus_to_exitcode(status))

    def _unpack(self, code: int) -> None:
        data, self._received = memoryview(self._received), bytearray()
        while len(data) >= 8 and len(data) >= (end := 8 + int.from_bytes(data[:8])):
            if end == 8:
                return
            self._results.append(pickle.loads(data[8:end]))
            data = data[end:]
        if self.timeout is not None and time.monotonic() >= self.deadline:
            self._results.append(Failed(Failure.TIMEOUT, f"no answer in {span(self.timeout)}"))
        elif code == -signal.SIGALRM:
            self._results.append(Failed(Failure.TIMEOUT, OUT_OF_TIME))
        else:
            self._results.append(Failed(Failure.ERROR, f"the worker ended with status {code}"))


def _serve(
    task: Callable[[], Any], streaming: bool, sink: int, parent: int, timeout: float | None
) -> NoReturn:
    global _deadline
    try:
        os.setpgid(0, 0)
        die_with_parent()
        if os.getppid() != parent:
            os._exit(1)
        _running.clear()
        signal.set_wakeup_fd(-1)
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        if timeout is not None:
            _deadline = time.monotonic() + timeout
            gc.disable()  # it would copy every page that it walks
            signal.alarm(math.ceil(timeout) + 1)
        with open(sink, "wb") as pipe:

            def put(data: bytes) -> None:
                pipe.write(len(data).to_bytes(8))
                pipe.write(data)
                pipe.flush()

            try:
                for item in task() if streaming else (task(),):
                    put(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
            except Exception as error:
                put(pickle.dumps(failed(error)))
            put(b"")
    finally:
        os._exit(0)


def failed(error: Exception) -> Failed:
    text = redact(str(error).strip())
    if isinstance(error, CallError):
        return Failed(error.failure, text)
    return Failed(Failure.ERROR, f"{type(error).__name__}: {text}")


def _wait(workers: list[Worker[T]]) -> None:
    """Return when one of them is done."""
    while not any(worker.done() for worker in workers):
        with selectors.PollSelector() as selector:
            for worker in workers:
                selector.register(worker, selectors.EVENT_READ)
            first = min(worker.deadline for worker in workers)
            selector.select(min(60, max(0, first - time.monotonic())))


def _drive(
    tasks: Mapping[K, Callable[[], Any]], timeout: float, streaming: bool
) -> dict[K, list[Any]]:
    waiting = list(tasks)[::-1]
    active: dict[K, Worker[Any]] = {}
    results: dict[K, list[Any]] = {}
    # Hundreds of hung daemons must not hold a pass for hundreds of deadlines.
    last_start = time.monotonic() + 2 * timeout
    try:
        while waiting or active:
            while waiting and len(active) < AT_ONCE:
                key = waiting.pop()
                if time.monotonic() >= last_start:
                    results[key] = [Failed(Failure.STALE, "not asked: the pass ran out of time")]
                    continue
                try:
                    active[key] = Worker(tasks[key], timeout, streaming=streaming)
                except OSError as error:
                    text = f"not asked: healer cannot start a process: {error.strerror}"
                    results[key] = [Failed(Failure.ERROR, text)]
            if active:
                _wait(list(active.values()))
            for key in [key for key, worker in active.items() if worker.done()]:
                results[key] = active.pop(key).results()
    finally:
        for worker in active.values():
            worker.kill()
    return {key: results[key] for key in tasks}


def run_all(tasks: Mapping[K, Callable[[], T]], timeout: float) -> dict[K, T | Failed]:
    """Run the tasks side by side, each with its own deadline."""
    return {key: items[0] for key, items in _drive(tasks, timeout, streaming=False).items()}


def stream_all(
    tasks: Mapping[K, Callable[[], Iterable[T]]], timeout: float
) -> dict[K, list[T | Failed]]:
    """As `run_all`, for tasks that yield. A list ends in a Failed if its task was cut short."""
    return _drive(tasks, timeout, streaming=True)


def run(task: Callable[[], T], timeout: float) -> T | Failed:
    return run_all({0: task}, timeout)[0]


def take_turn(name: str) -> None:
    """In a worker: wait until no other has taken a turn with this name. Its own ends with it."""
    fcntl.lockf(_turns, fcntl.LOCK_EX, 1, zlib.crc32(name.encode()))


def time_left() -> float:
    """In a worker: the seconds until its deadline."""
    return max(0, _deadline - time.monotonic())


def kill_all() -> None:
    for worker in list(_running):
        worker.kill()
