"""What earlier releases stored, in today's terms. No other module knows of their formats.

The state, the recordings and the bundles each come through here as they are loaded. A format that
only added fields needs no step, because each new field has a default.
"""

from dataclasses import replace

from healer.model.ad import Ad
from healer.model.decisions import Block, Outcome, Reason
from healer.model.history import Approval, History, Incident, Verdict
from healer.model.policies import Condition
from healer.model.probes import Answer, Ask, Probe
from healer.model.situation import Situation
from healer.model.snapshot import Snapshot

# In format 1 an approval lifted every objection, but had shown only the first. These put no job
# at risk.
_HARMLESS = (Reason.NEEDS_APPROVAL, Reason.STORM, Reason.MAX_ATTEMPTS, Reason.COOLDOWN)


def history(stored: History, version: int) -> History:
    if version > 1:
        return stored
    incidents = {key: _with_objections(each) for key, each in stored.incidents.items()}
    approvals = tuple(_with_terms(each, stored) for each in stored.approvals)
    return replace(stored, incidents=incidents, approvals=approvals)


def situation(recorded: Situation, version: int) -> Situation:
    if version > 1:
        return recorded
    answers = tuple(_as_node_policy(probe, answer) for probe, answer in recorded.answers)
    return replace(recorded, history=history(recorded.history, version), answers=answers)


def snapshot(bundled: Snapshot) -> Snapshot:
    """The first bundles named the custom policies, and kept nothing else of them."""
    unknown = dict.fromkeys(bundled.selected, Condition("", only_tells=False))
    return replace(bundled, conditions={**unknown, **bundled.conditions})


def _with_objections(incident: Incident) -> Incident:
    """A verdict had one reason, and no list of objections."""

    def listed(verdict: Verdict) -> Verdict:
        if verdict.outcome is not Outcome.BLOCKED:
            return verdict
        return replace(verdict, objections=(Block(verdict.reason, verdict.text),))

    return replace(incident, verdicts=tuple(map(listed, incident.verdicts)))


def _with_terms(given: Approval, stored: History) -> Approval:
    """It lifts the harmless objections, and the one that the person was shown."""
    shown = (
        verdict.reason
        for incident in stored.incidents.values()
        if incident.id == given.incident
        for verdict in incident.verdicts
        if (verdict.action, verdict.identity) == (given.action, given.identity)
        and verdict.reason in (Reason.HARM, Reason.HOST_LOST)
    )
    return replace(given, lifts=tuple(reason.value for reason in (*_HARMLESS, *shown)))


def _as_node_policy(probe: Probe, answer: Answer) -> tuple[Probe, Answer]:
    """A node's policy was a fixed list of knobs, with START beside the STARTD.START that hid it."""
    if probe.ask is not Ask.KNOBS or "START" not in probe.names:
        return probe, answer
    if "STARTD.START" in answer.record:
        answer = Answer((Ad(item for item in answer.record.items() if item[0] != "START"),))
    return Probe(Ask.NODE_POLICY, probe.address), answer
