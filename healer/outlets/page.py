"""The live page. It shows the last pass and the state folder's files.

The service only hands each pass's report over. All rendering is done in the endpoint's process, at
a low priority, and only when somebody looks.
"""

import ipaddress
import os
import pickle
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from healer import log
from healer.errors import bug
from healer.model.report import Report
from healer.model.words import span
from healer.outlets.endpoint import Endpoint, Reply, kept_open
from healer.outlets.job_lookup import JobLookup
from healer.outlets.routes import HTML, Request, serve
from healer.present.live import Board
from healer.settings import Settings

_FIRST_PASS = b'<!doctype html><meta http-equiv="refresh" content="5"><title>healer</title><p>%s'
_SHORTEST_REFRESH = 15


@dataclass(frozen=True)
class _News:
    report: Report | None = None
    ended: float = 0
    interval: float = 0
    good_for: float = 0
    failed: bool = False  # a later pass


class Page:
    """The service's side."""

    def __init__(self, folder: Path, pasteable: Callable[[str], str]) -> None:
        self._folder, self._pasteable = folder, pasteable
        self._endpoint: Endpoint | None = None

    def listen(self, settings: Settings) -> None:
        address = settings.page_listen
        pages = _Pages(
            self._folder, self._pasteable, private=bool(address and _is_local(address[0]))
        )
        try:
            self._endpoint = kept_open(self._endpoint, address, pages)
        except OSError as error:
            self._endpoint = None
            log.error("cannot listen on page_listen", address=address, error=error.strerror)

    def passed(self, report: Report | None, settings: Settings) -> None:
        """None is a pass that failed."""
        self.listen(settings)
        if self._endpoint:
            has_receivers = bool(settings.webhooks or settings.notify_urls)
            report = report and replace(report, has_receivers=has_receivers)
            news = _News(report, time.time(), settings.interval, settings.good_for, report is None)
            self._endpoint.show(pickle.dumps(news))


class _Pages:
    """The endpoint's side."""

    def __init__(self, folder: Path, pasteable: Callable[[str], str], *, private: bool) -> None:
        self._folder, self._pasteable, self._private = folder, pasteable, private
        self._news, self._jobs = _News(), JobLookup(pasteable)
        self._rendering = threading.Lock()
        self._overview: tuple[tuple[float, str], Reply] | None = None
        self._board: Board | None = None

    def take(self, news: bytes) -> None:
        new: _News = pickle.loads(news)  # from healer's own main process
        if new.report:
            earlier = (self._board.earlier or self._board.report) if self._board else None
            keep = earlier and new.report.is_blind and not earlier.is_blind
            refresh = max(_SHORTEST_REFRESH, min(new.interval, 300))
            self._board = Board(new.report, refresh, self._pasteable, earlier if keep else None)
        self._news = replace(self._news, failed=True) if new.failed else new

    def reply(self, path: str, host: str) -> Reply:
        # Or any web site could have a browser on this host read the page under the site's own name.
        if self._private and host and not _is_local(urlsplit(f"//{host}").hostname or ""):
            return Reply(403, b"This page is on loopback, and answers only as localhost.\n")
        news, board = self._news, self._board
        if board is None or news.report is None:
            text = (
                b"The first pass failed: see the log." if news.failed else b"Making the first pass."
            )
            return Reply(503, _FIRST_PASS % text, HTML)
        try:
            return self._page(Request(path), board, news)
        except Exception as error:
            return Reply(500, bug(error).encode(errors="replace"))

    def _page(self, request: Request, board: Board, news: _News) -> Reply:
        may_ask = "refresh" not in request.query  # a tab that was left open asks nothing
        answer = self._jobs.answer(request.name, may_ask=may_ask) if request.job else {}
        # Only now: at this priority a busy host would starve the look-up past its timeouts.
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
        with self._rendering:
            warning = _warning(news)
            if not request.is_overview:
                return serve(request, board, warning, self._folder, answer)
            if self._overview is None or self._overview[0] != (news.ended, warning):
                overview = serve(request, board, warning, self._folder, answer)
                self._overview = (news.ended, warning), overview
            return self._overview[1]


def _warning(news: _News) -> str:
    age = time.time() - news.ended
    if news.failed:
        return f"healer's last look at the pool failed. This is the pool as it was {span(age)} ago"
    return (
        (f"This is old: healer has not looked at the pool for {span(age)}")
        if age > news.good_for
        else ""
    )


def _is_local(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
