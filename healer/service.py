"""`healer run`: a pass every `interval`, until a signal says to stop."""

import contextlib
import os
import signal
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from types import FrameType
from typing import NoReturn

from healer import log
from healer.act import ACTIONS
from healer.act.undo import take_back
from healer.condor import workers
from healer.config import policies
from healer.cycle import Mode, run_pass
from healer.errors import BadInput, HealerError
from healer.lookout import Lookout
from healer.model.decisions import Outcome
from healer.model.repairs import wants_a_pass_soon
from healer.model.report import Report
from healer.observe.pool import Observer
from healer.outlets.publisher import Publisher
from healer.present.summary import stance
from healer.present.text import safe, verdict
from healer.settings import Settings
from healer.site import Site
from healer.store.ledger import Ledger
from healer.systemd import Manager

STOP_WITHIN = 1.7
_SOON = 10  # seconds
_SHORTEST_REST = 1  # after a pass that took its whole interval


class _Stop(BaseException):
    """Raised wherever the process is: the store is safe against worse."""


class Service:
    def __init__(
        self,
        site: Site,
        load: Callable[[], Settings],
        show: Callable[[Report], None],
        pasteable: Callable[[str], str] = str,
    ) -> None:
        self._site = site
        self._load = load
        self._show = show
        self._manager = Manager()
        self._publisher = Publisher(site.store, site.settings, pasteable=pasteable)
        self._wakeup, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._reload_wanted = False
        self._lookout = Lookout()
        self._hurry = False
        self._first = True
        self._said: set[str] = set()

    def run(self) -> NoReturn:
        try:
            signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
            signal.signal(signal.SIGHUP, self._on_reload)
            signal.signal(signal.SIGTERM, _on_stop)
            signal.signal(signal.SIGINT, _on_stop)
            settings = self._site.settings
            log.info("started", mode=settings.mode, interval=settings.interval)
            self._publisher.open()
            # Ready before the first pass: a pool that is down must not fail the unit.
            self._manager.tell("READY=1", "STATUS=Making the first pass")
            while True:
                started = time.monotonic()
                progress = self._pass()
                self._rest(started, progress)
        except _Stop:
            try:
                self._stop()
            finally:
                _leave()
        finally:
            workers.kill_all()

    def _pass(self) -> bool:
        """False if it failed. Whatever is raised costs this pass alone."""
        report = None
        mode = Mode.APPLY if self._site.settings.mode == "apply" else Mode.DRY_RUN
        try:
            self._lookout.forget()
            report = run_pass(self._site, mode, service=self._lookout)
            self._hurry = _wants_a_pass_soon(report)
            self._show(report)
            self._tell(report)
        except Exception as error:
            if self._first and isinstance(error, BadInput):
                raise
            self._manager.tell(f"STATUS=The last pass failed: {_complain('pass failed', error)}")
            self._said = set()
        self._first = False
        try:
            self._publisher.passed(report)
        except Exception as error:
            _complain("notices and metrics failed", error)
        return report is not None

    def _tell(self, report: Report) -> None:
        """The journal gets what has changed, not the same lines every minute."""
        status = _status(report)
        stale = "" if self._publisher.reloaded else " The last reload failed."
        self._manager.tell(f"STATUS={status}{stale}")
        unread = {f"{each.source} {each.reason}": each for each in report.unread}
        for key in sorted(unread.keys() - self._said)[:20]:
            each = unread[key]
            log.warning("unread", source=safe([each.source]), error=safe([each.text]))
        if status not in self._said:
            log.info("pass", status=status)
        self._said = {status, *unread}

    def _rest(self, started: float, progress: bool) -> None:
        """The watchdog is fed after a pass that ran to its end, and until the next is due."""
        interval = self._site.settings.interval
        if self._hurry:
            interval, self._hurry = min(interval, _SOON), False
        due = max(started + interval, time.monotonic() + min(_SHORTEST_REST, interval))
        while True:
            if progress:
                self._manager.tell("WATCHDOG=1")
            with contextlib.suppress(BlockingIOError):
                os.read(self._wakeup, 4096)
            if self._reload_wanted and self._reload():
                return
            if time.monotonic() >= self._lookout.due and self._glance():
                return
            if time.monotonic() >= due:
                return
            left = max(0, min(due, self._lookout.due) - time.monotonic())
            try:
                self._publisher.wait(min(left, self._manager.feed_every), self._wakeup)
            except Exception as error:
                _complain("notices and metrics failed", error)
                time.sleep(min(left, _SHORTEST_REST))

    def _glance(self) -> bool:
        try:
            return self._lookout.sees_news(self._site)
        except Exception as error:
            _complain("a look between passes failed", error)
            self._lookout.forget()
            return False

    def _on_reload(self, number: int, frame: FrameType | None) -> None:
        self._reload_wanted = True

    def _reload(self) -> bool:
        """All of the new settings and policies, or none."""
        self._reload_wanted = False
        self._manager.tell("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            settings = self._load()
            for key in ("state_dir", "pool"):
                if getattr(settings, key) != getattr(self._site.settings, key):
                    raise BadInput(f"a change of `{key}` takes a restart")
            loaded = policies.load(settings).policies
            observer = self._site.observer
            if settings.catalogue or self._site.settings.catalogue:
                observer = Observer(settings.catalogue)  # reads the logs anew, by the new entries
        except Exception as error:
            problem = _complain("reload failed; the old settings and policies stay", error)
            self._manager.tell("READY=1", f"STATUS=The last reload failed: {problem}")
            self._publisher.reloaded = False
            self._publisher.show()
            return False
        self._site = replace(self._site, settings=settings, policies=loaded, observer=observer)
        self._publisher.settings, self._publisher.reloaded = settings, True
        log.info("reloaded", mode=settings.mode, interval=settings.interval)
        self._manager.tell("READY=1")
        return True

    def _stop(self) -> None:
        self._manager.tell("STOPPING=1")
        site = self._site
        site.store.close()  # which rolls back what the signal cut short
        self._publisher.collect()
        workers.kill_all()
        # A restart that was cut short still owes its daemon the switching on.
        with contextlib.suppress(HealerError):
            if owed := site.store.history(time.time()).owed:
                undone = take_back(owed, site.situation(), timeout=1)
                Ledger(site.store, site.actor).undone(undone)
        log.info("stopped")


def _wants_a_pass_soon(report: Report) -> bool:
    """The held jobs of a node that was just closed can be released, or a repair is under way."""
    closed = any(
        d.outcome is Outcome.ACTED and d.action and ACTIONS[d.action].contains
        for d in report.decisions
    )
    return closed or wants_a_pass_soon(report.history.repairs, time.time())


def _on_stop(number: int, frame: FrameType | None) -> None:
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, signal.SIG_IGN)
    # A clean-up on the way out may meet a hung daemon, and Python drops what a finalizer raises.
    signal.signal(signal.SIGALRM, _leave)
    signal.setitimer(signal.ITIMER_REAL, STOP_WITHIN)
    raise _Stop


def _leave(*_: object) -> NoReturn:
    """Without the interpreter's own shutdown, which is slow. Every line is flushed as written."""
    try:
        workers.kill_all()
    finally:
        os._exit(0)


def _complain(event: str, error: Exception) -> str:
    """Log it, with a traceback only if it is a bug of healer's."""
    if isinstance(error, HealerError):
        log.error(event, error=(problem := safe([str(error)])))
    else:
        problem = safe([f"{type(error).__name__}: {error}"])
        log.error(event, error=problem, traceback=safe(traceback.format_exception(error)))
    return problem


def _status(report: Report) -> str:
    """One line for `systemctl status`."""
    return safe([f"{stance(report)}. {verdict(report)}"])
