"""The service's pages: the pool at a glance, the past, and one for each thing that has a name.

They extend the templates of `report --format html`. Their one script refreshes them in place.
"""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from healer.analysis.recurrence import grouped
from healer.model.decisions import APPROVABLE, Decision
from healer.model.passes import Level
from healer.model.report import Report
from healer.model.stories import Hit, Step, Story, Telling
from healer.model.words import is_typed_as
from healer.present import html, in_force, nodes, scorecard, stories, week
from healer.present.nodes import Node
from healer.present.summary import stance

_MOST_FAMILIES = 12


@dataclass(frozen=True)
class Board:
    """One pass, and the pages that can be made of it."""

    report: Report
    refresh: float  # seconds
    pasteable: Callable[[str], str] = str
    # While the pool cannot be read: the last pass that saw it.
    earlier: Report | None = None

    def overview(
        self, warning: str, levels: Sequence[Level], sent: Sequence[Step], lately: Sequence[Story]
    ) -> str:
        """`sent` and `lately` are of the last week."""
        every = [] if self.report.is_blind else list(self._nodes.values())
        actions: Counter[str] = Counter()
        for step in sent:
            actions[step.action] += step.times
        found = set(map(self.report.incident, self.report.findings))
        return self.render(
            "live.html",
            warning,
            nodes=every,
            families=_families(every),
            states=Counter(node.state for node in every),
            troubled=nodes.needing_attention(every),
            approvals=self._approvals(),
            in_force=list(in_force.lines(self.report.history, self.report.time)),
            week=week.chart(levels, sent, self.report.time + 1),
            lately=lately,
            unchecked=[story for story in lately if not story.closed and story.id not in found],
            scores=scorecard.scores(lately, self.report.time),
            sent=actions,
        )

    def nodes_named(self, typed: str) -> list[str]:
        if typed in self._nodes:
            return [typed]
        return [name for name in self._nodes if typed and is_typed_as(name, typed)]

    def node(self, name: str, warning: str, past: Sequence[Story], orders: Sequence[Step]) -> str:
        source = self.earlier or self.report
        node = self._nodes.get(name)
        told = {"name": name, "node": node, "past": past, "orders": orders, "source": source}
        why = list(nodes.reasons(node, source)) if node else []
        return self.render("node.html", warning, "../", why=why, **told)

    def incident(self, telling: Telling, warning: str, page: int, per_page: int) -> str:
        report, name = self.report, telling.story.id
        return self.render(
            "incident.html",
            warning,
            "../",
            telling=telling,
            findings=[found for found in report.findings if report.incident(found) == name],
            waits=self._approvals().get(name),
            page=page,
            per_page=per_page,
        )

    def job(
        self,
        name: str,
        warning: str,
        hits: Sequence[tuple[Hit, Story]],
        answer: Mapping[str, Any],
        start: float | None,
    ) -> str:
        told = {"name": name, "hits": hits, "answer": answer, "start": start}
        return self.render("job.html", warning, "../", **told)

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {node.name: node for node in nodes.nodes_of(self.earlier or self.report)}

    def _approvals(self) -> dict[str, list[Decision]]:
        waiting = (each for each in self.report.decisions if each.reason in APPROVABLE)
        return grouped(waiting, lambda decision: self.report.incident(decision.finding))

    def render(self, template: str, warning: str, root: str = "", **more: Any) -> str:
        """`root` leads from this page to the first, so that a proxy may serve them anywhere."""
        script, digest = _script()
        return html.fill(
            template,
            self.report,
            self.pasteable,
            warning=warning,
            refresh=round(self.refresh),
            script=script,
            script_digest=digest,
            stance=stance(self.report),
            root=root,
            link=lambda part, name: root + path_to(part, name),
            reasons=lambda node: nodes.reasons(node, self.report),
            command=lambda text: self.pasteable(f"`{text}`")[1:-1],
            words=stories,
            methods=scorecard.methods,
            **more,
        )


def path_to(part: str, name: str) -> str:
    return f"{part}/{quote(name, safe='', errors='replace')}"


@cache
def _script() -> tuple[Markup, str]:
    """With the digest by which the browser knows it. No other script may run."""
    text = (files(__package__) / "templates/refresh.js").read_text()
    return Markup(text), b64encode(sha256(text.encode()).digest()).decode()


def _families(every: Sequence[Node]) -> dict[str, list[Node]]:
    """By their names without the numbers, which mostly tell a rack or a purchase."""
    families = grouped(every, lambda node: re.sub(r"\d+", "#", node.name))
    return families if 1 < len(families) <= min(_MOST_FAMILIES, len(every) / 8) else {"": [*every]}
