"""What release 0.1.0 stored, in today's terms. All else that it wrote reads as it is."""

from dataclasses import replace

from healer.model.decisions import Reason
from healer.model.history import Approval, History
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation

# An approval then lifted every objection, but had shown only the first. These put no job at risk.
_HARMLESS = (Reason.NEEDS_APPROVAL, Reason.STORM, Reason.MAX_ATTEMPTS, Reason.COOLDOWN)


def with_terms(history: History) -> History:
    """Each approval that names no reasons gets the harmless ones, and the one that was shown."""
    if all(approval.lifts for approval in history.approvals):
        return history
    shown = {
        (incident.id, verdict.action, verdict.identity): verdict.reason
        for incident in history.incidents.values()
        for verdict in incident.verdicts
        if verdict.reason in (Reason.HARM, Reason.HOST_LOST) and not verdict.objections
    }

    def named(given: Approval) -> Approval:
        also = shown.get((given.incident, given.action, given.identity))
        reasons = (*_HARMLESS, also) if also else _HARMLESS
        return replace(given, lifts=given.lifts or tuple(reason.value for reason in reasons))

    return replace(history, approvals=tuple(map(named, history.approvals)))


def situation(recorded: Situation) -> Situation:
    """A node's policy was then a fixed list of knobs."""

    def today(probe: Probe) -> Probe:
        policy = probe.ask is Ask.KNOBS and "START" in probe.names
        return Probe(Ask.NODE_POLICY, probe.address) if policy else probe

    answers = tuple((today(probe), answer) for probe, answer in recorded.answers)
    return replace(recorded, history=with_terms(recorded.history), answers=answers)


def could_answer(probe: Probe) -> bool:
    """Whether a recording of this format may hold an answer to such a question at all."""
    return probe.ask is Ask.NODE_POLICY or probe.names == ("NEGOTIATOR",)
