"""Which of the live pages an address means, and what each needs from the state folder."""

import contextlib
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from healer.errors import HealerError
from healer.model.words import DAY, is_typed_as
from healer.outlets.endpoint import Reply
from healer.present import scorecard
from healer.present.live import Board, path_to
from healer.store import passes
from healer.store.stories import KEPT_FOR, Stories

HTML = "text/html; charset=utf-8"
# 12, 12.0, or with its schedd as in a GlobalJobId: submit01#12.0#1798200000.
JOB = re.compile(
    r"(?:(?P<schedd>\w[\w.@-]*)#)?(?P<cluster>\d{1,9})(?:\.(?P<proc>\d{1,9}))?(?:#\d+)?", re.ASCII
)
_PER_PAGE = 200
_LONGEST_NAME = 500


class Request:
    def __init__(self, address: str) -> None:
        path, _, query = address.partition("?")
        self.part, slash, name = path.removeprefix("/").partition("/")
        self.name = unquote(name)[:_LONGEST_NAME]
        self.query = dict(parse_qsl(query))
        self.root = "../" * (bool(slash) + name.count("/"))
        self.is_overview = path == "/"
        self.job = JOB.fullmatch(self.name) if self.part == "job" else None

    def number(self, key: str, default: int) -> int:
        text = self.query.get(key, "")
        return max(1, int(text)) if re.fullmatch(r"[0-9]{1,6}", text) else default


def serve(
    request: Request, board: Board, warning: str, folder: Path, answer: Mapping[str, Any]
) -> Reply:
    """`answer` is the schedd's, for a job's page."""
    try:
        return _served(request, board, warning, folder, answer)
    except HealerError as error:  # such as a service that froze while it wrote
        problem = f"Past incidents cannot be shown: {error}"
    if request.is_overview:
        warning = ". ".join(filter(None, (warning, problem)))
        return _reply(board.overview(warning, passes.week(folder), (), ()))
    page = board.render("problem.html", warning, request.root, problem=problem)
    return _reply(page)._replace(status=503)


def _served(
    request: Request, board: Board, warning: str, folder: Path, answer: Mapping[str, Any]
) -> Reply:
    with contextlib.closing(Stories(folder)) as db:
        routes = _Routes(request, board, warning, db)
        if request.job:
            return routes.job(request.job, answer)
        if request.name:
            show = {"node": routes.node, "incident": routes.incident, "user": routes.user}
        else:
            show = {"": routes.overview, "incidents": routes.incidents, "find": routes.find}
            show["policies"] = routes.policies
        return show.get(request.part, routes.nothing)()


class _Routes:
    def __init__(self, request: Request, board: Board, warning: str, db: Stories) -> None:
        self._request, self._board, self._warning, self._db = request, board, warning, db
        self._page = request.number("page", 1)
        self._skip = (self._page - 1) * _PER_PAGE

    def overview(self) -> Reply:
        db, since = self._db, time.time() - 7 * DAY
        sent = db.steps("event = 'sent' AND time >= ?", since)
        levels = passes.week(db.path.parent)
        return _reply(self._board.overview(self._warning, levels, sent, db.since(since)))

    def incidents(self) -> Reply:
        listed = self._db.since(0, _PER_PAGE, self._skip)
        paging = {"page": self._page, "per_page": _PER_PAGE, "total": self._db.count()}
        return self._render("incidents.html", listed=listed, start=self._db.start, **paging)

    def policies(self) -> Reply:
        days, now = min(self._request.number("days", 30), KEPT_FOR // DAY), time.time()
        scores = scorecard.scores(self._db.since(now - days * DAY), now)
        return self._render("policies.html", scores=scores, days=days)

    def incident(self) -> Reply:
        telling = self._db.telling(self._request.name, _PER_PAGE, self._skip)
        if telling is None:
            return self.nothing()
        return _reply(self._board.incident(telling, self._warning, self._page, _PER_PAGE))

    def node(self) -> Reply:
        names = self._nodes(self._request.name)
        if len(names) != 1:
            return self._choice(self._request.name, [("node", name) for name in names])
        past = self._db.about("node", names[0], most=_PER_PAGE)
        orders = self._db.steps("incident = '' AND target = ?", names[0])[-_PER_PAGE:]
        return _reply(self._board.node(names[0], self._warning, past, orders))

    def user(self) -> Reply:
        name = self._request.name
        names = self._db.names("user", name)
        tellings = [each for full in names for each in self._db.of_user(full, most=_PER_PAGE)]
        more = len(tellings) >= _PER_PAGE
        return self._render("user.html", name=name, found=tellings, start=self._db.start, more=more)

    def job(self, job: re.Match[str], answer: Mapping[str, Any]) -> Reply:
        hits = [
            (hit, story)
            for hit in self._db.of_job(int(job["cluster"]), int(job["proc"] or 0))
            if is_typed_as(hit.schedd, job["schedd"] or hit.schedd)
            if (story := self._db.story(hit.incident))
        ]
        return _reply(self._board.job(job[0], self._warning, hits, answer, self._db.start))

    def find(self) -> Reply:
        typed = self._request.query.get("q", "").strip()[:_LONGEST_NAME]
        found = [("job", typed)] if JOB.fullmatch(typed) else []
        found += [("incident", typed.lower())] if self._db.story(typed.lower()) else []
        found += [("user", name) for name in self._db.names("user", typed)]
        nodes = self._nodes(typed) or self._nodes(typed.partition("@")[2])  # a slot's name
        found += [("node", name) for name in nodes]
        if len(found) == 1:
            return Reply(303, b"", location=path_to(*found[0]))
        return self._choice(typed, found)

    def nothing(self) -> Reply:
        return self._choice(self._request.name or self._request.part, [])

    def _nodes(self, typed: str) -> list[str]:
        """In the pool now, or else on record."""
        return self._board.nodes_named(typed) or self._db.names("node", typed) if typed else []

    def _choice(self, typed: str, found: list[tuple[str, str]]) -> Reply:
        told = {"typed": typed, "found": found[:_PER_PAGE], "start": self._db.start}
        status = 200 if found or self._request.part == "find" else 404
        return self._render("find.html", **told)._replace(status=status)

    def _render(self, template: str, **told: Any) -> Reply:
        return _reply(self._board.render(template, self._warning, self._request.root, **told))


def _reply(page: str) -> Reply:
    return Reply(200, page.encode(errors="replace"), HTML)
