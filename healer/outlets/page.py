"""The live page. It shows the last pass and the state folder's files, and asks the pool nothing.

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
from urllib.parse import unquote, urlsplit

from healer import log
from healer.errors import bug
from healer.model.report import Report
from healer.model.words import span
from healer.outlets.endpoint import Endpoint, Reply, kept_open
from healer.present.live import Board
from healer.settings import Settings
from healer.store import passes
from healer.store.recent import Recent

_HTML = "text/html; charset=utf-8"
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
            news = _News(report, time.time(), settings.interval, settings.good_for, report is None)
            self._endpoint.show(pickle.dumps(news))


class _Pages:
    """The endpoint's side."""

    def __init__(self, folder: Path, pasteable: Callable[[str], str], *, private: bool) -> None:
        self._folder, self._pasteable, self._private = folder, pasteable, private
        self._recent, self._news = Recent(folder), _News()
        self._rendering = threading.Lock()
        self._board: tuple[_News, Board] | None = None
        self._overview: tuple[tuple[float, str], str] | None = None

    def take(self, news: bytes) -> None:
        new: _News = pickle.loads(news)  # from healer's own main process
        self._news = replace(self._news, failed=True) if new.failed else new

    def reply(self, path: str, host: str) -> Reply:
        # Or any web site could have a browser on this host read the page under the site's own name.
        if self._private and host and not _is_local(urlsplit(f"//{host}").hostname or ""):
            return Reply(403, b"This page is on loopback, and answers only as localhost.\n")
        if (news := self._news).report is None:
            text = (
                b"The first pass failed: see the log." if news.failed else b"Making the first pass."
            )
            return Reply(503, _FIRST_PASS % text, _HTML)
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
        try:
            with self._rendering:
                page = self._page(news, news.report, path)
        except Exception as error:
            return Reply(500, bug(error).encode(errors="replace"))
        if page is None:
            return Reply(404, b"The last pass knows no such node or incident.\n")
        return Reply(200, page.encode(errors="replace"), _HTML)

    def _page(self, news: _News, report: Report, path: str) -> str | None:
        if self._board is None or self._board[0] is not news:
            seen = (passes.week(self._folder), self._recent.happenings(time.time()))
            refresh = max(_SHORTEST_REFRESH, min(news.interval, 300))
            self._board = news, Board(report, *seen, refresh, self._pasteable)
        board, warning = self._board[1], _warning(news)
        part, _, name = path.removeprefix("/").partition("/")
        if path != "/":
            show = {"node": board.node, "incident": board.incident}.get(part)
            return show(unquote(name), warning) if show else None
        if self._overview is None or self._overview[0] != (news.ended, warning):
            self._overview = (news.ended, warning), board.overview(warning)
        return self._overview[1]


def _warning(news: _News) -> str:
    age = time.time() - news.ended
    if news.failed:
        return f"The latest pass failed; this is the pool as it was {span(age)} ago"
    return f"This is old: no pass has ended for {span(age)}" if age > news.good_for else ""


def _is_local(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
