"""An explanation, and its two forms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from healer.model.findings import Evidence, Party, Unread
from healer.present import json, text


class Outlook(StrEnum):
    NEVER = "never"  # not until someone changes the job or the pool
    LATER = "later"  # when a slot frees up or a limit lifts
    SOON = "soon"
    STUCK = "stuck"  # it should be running
    NOT_WAITING = "not-waiting"
    UNKNOWN = "unknown"


Said = tuple[str, Outlook, str, str]  # verdict, outlook, what follows the subject's name, remedy


_PARTLY_READ = (
    "For the admin: healer could not read all of the pool, and gave this answer from the rest."
)
_IF_IT_LASTS = "This matters only if it happens again. "
_BY_ITSELF = {
    Outlook.NOT_WAITING: "No action is needed.",
    Outlook.SOON: "No action is needed. It goes on by itself in a moment.",
    Outlook.LATER: "This usually ends by itself. If it lasts, run `healer report`.",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    subject: Party
    verdict: str  # a stable code
    outlook: Outlook
    summary: str
    remedy: str = ""
    evidence: tuple[Evidence, ...] = ()
    unread: tuple[Unread, ...] = ()
    schedd: str = ""  # a job's
    since: float = 0  # when a job that is not idle came to its state
    incidents: tuple[Mapping[str, Any], ...] = ()  # that hit the job or the node, as JSON


def as_json(answer: Explanation) -> str:
    return json.dumps(
        {
            "schema": json.SCHEMA,
            "subject": json.party(answer.subject),
            "verdict": answer.verdict,
            "outlook": answer.outlook,
            "summary": answer.summary,
            "evidence": json.evidence(answer.evidence),
            "advice": answer.remedy,
            "incidents": answer.incidents,
            **json.completeness(answer.unread),
        }
    )


def as_text(answer: Explanation) -> str:
    return text.safe(_lines(answer))


def _lines(answer: Explanation) -> Iterator[str]:
    yield f"{text.brief(answer.summary)} [{answer.verdict}]"
    yield from text.evidence_rows(answer.evidence)
    advice = answer.remedy or _BY_ITSELF.get(answer.outlook, "")
    yield from text.row("Advice", advice)
    # What does not wait needs no judging, but a silent schedd may have a job with the same id.
    is_settled = answer.outlook is Outlook.NOT_WAITING
    if unread := [e for e in answer.unread if not is_settled or e.source.startswith("schedd:")]:
        yield from ("", _PARTLY_READ) if advice else ()
        yield from text.unread_rows(unread[: text.NOTES])
        yield from text.row("", _IF_IT_LASTS * bool(advice) + text.TO_CHECK_ACCESS)
