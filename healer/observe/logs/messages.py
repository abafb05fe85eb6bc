"""What HTCondor's daemons write, old wordings and new, and what each message means."""

from dataclasses import dataclass

from healer.model.events import Event


@dataclass(frozen=True, slots=True)
class Message:
    event: Event
    daemon: str  # who writes it; "" when any daemon may
    literal: str  # text that every such line holds; the scanner looks for this alone
    # Matched at the start of the message, after the header, the slot prefix and any indent, with
    # runs of white space made one blank. Its named groups become the event's fields.
    pattern: str
    harmless: str = ""  # for Event.HARMLESS: why; it becomes the field "why"


MESSAGES = (
    Message(Event.CYCLE_STARTED, "negotiator", "Started Negotiation Cycle", r"-+ Started Neg"),
    Message(Event.CYCLE_FINISHED, "negotiator", "Finished Negotiation Cycle", r"-+ Finished Neg"),
    Message(
        Event.MATCHED,
        "negotiator",
        " preempting ",
        r"Matched (?P<job>\d+\.\d+) (?P<user>\S+) (?P<schedd><\S+>) preempting (?P<victim>.+?)"
        r" (?P<startd><\S+>)(?: (?P<slot>\S+))?",
    ),
    Message(
        Event.REJECTED,
        "negotiator",
        "Rejected ",
        r"Rejected (?P<job>\S+) (?P<user>\S+) (?P<schedd>\S+) ?: (?P<reason>.*)",
    ),
    Message(
        Event.STATE_CHANGED,
        "startd",
        "Changing state",
        r"Changing state(?: and activity)?: (?P<old>\S+) -> (?P<new>\S+)",
    ),
)
