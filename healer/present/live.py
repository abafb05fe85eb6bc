"""The service's pages: the pool at a glance, and one for each node and incident.

They extend the templates of `report --format html`, and like it have no script.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

from healer.analysis.recurrence import grouped
from healer.model.decisions import APPROVABLE, Decision
from healer.model.passes import Happening, Level
from healer.model.report import Report
from healer.present import html, nodes, week
from healer.present.nodes import Node
from healer.present.summary import stance

_MOST_FAMILIES = 12


@dataclass(frozen=True)
class Board:
    """All that the pages show of one pass."""

    report: Report
    levels: Sequence[Level]
    happenings: Sequence[Happening]
    refresh: float  # seconds
    pasteable: Callable[[str], str] = str

    def overview(self, warning: str) -> str:
        cures = [each for each in self.happenings if each.event == "healed"]
        every = list(self._nodes.values())
        return self._render(
            "live.html",
            warning,
            root="",
            nodes=every,
            families=_families(every),
            states=Counter(node.state for node in every),
            troubled=nodes.needing_attention(every),
            approvals=self._approvals(),
            week=week.chart(self.levels, self.happenings, self.report.time + 1),
            cures=len(cures),
            hours=sum(each.hours for each in cures),
            sent=Counter(each.action for each in self.happenings if each.event == "sent"),
            ended=[e for e in self.happenings if e.event in ("healed", "cleared")][:-9:-1],
        )

    def node(self, name: str, warning: str) -> str | None:
        if (node := self._nodes.get(name)) is None:
            return None
        story = [
            e for e in self.happenings if e.target.rpartition("@")[2] == name or e.target == name
        ]
        return self._render("node.html", warning, root="../", node=node, story=story)

    def incident(self, name: str, warning: str) -> str | None:
        report = self.report
        findings = [found for found in report.findings if name and report.incident(found) == name]
        story = [each for each in self.happenings if name and each.incident == name]
        if not (findings or story):
            return None
        waits = self._approvals().get(name)
        told = {"incident": name, "findings": findings, "story": story, "waits": waits}
        return self._render("incident.html", warning, root="../", **told)

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {node.name: node for node in nodes.nodes_of(self.report)}

    def _approvals(self) -> dict[str, list[Decision]]:
        waiting = (each for each in self.report.decisions if each.reason in APPROVABLE)
        return grouped(waiting, lambda decision: self.report.incident(decision.finding))

    def _render(self, template: str, warning: str, root: str, **more: Any) -> str:
        return html.fill(
            template,
            self.report,
            warning=warning,
            refresh=round(self.refresh),
            stance=stance(self.report),
            root=root,
            link=lambda part, name: f"{root}{part}/{quote(name, safe='', errors='replace')}",
            reasons=lambda node: nodes.reasons(node, self.report),
            command=lambda text: self.pasteable(f"`{text}`")[1:-1],
            **more,
        )


def _families(every: Sequence[Node]) -> dict[str, list[Node]]:
    """By their names without the numbers, which mostly tell a rack or a purchase."""
    families = grouped(every, lambda node: re.sub(r"\d+", "#", node.name))
    return families if 1 < len(families) <= min(_MOST_FAMILIES, len(every) / 8) else {"": [*every]}
