"""The troubles that a healthy pool has too, now and then. `telling/mishaps.py` says how often.

A site's own entry joins them by being `routine` or `only_repeated`.
"""

import re
from collections.abc import Iterable, Mapping

from healer.catalogue.lines import job_of
from healer.model.entries import Entry
from healer.model.events import LogEvent

AMID_WORK = "amid_work"  # the field of a line whose log has many lines about other things too

# What an access point, its broker and a job's event log write when a node has gone.
LOST_NODE = frozenset({
    "job-disconnected", "starter-lost", "starter-gone", "starter-not-killed",
    "reconnect-attempt-failed", "reconnect-failed", "starter-gone-before-job",
    "ccb-reverse-failed", "ccb-target-gone", "claim-failed", "activation-failed", "run-refused",
})  # fmt: skip
# The defrag daemon asks nodes in turn, and goes on to the next, whatever the reason for a no.
DRAINING = frozenset({"drain-refused", "drain-not-sent"})
# A daemon turns down one request or one caller, and serves the others.
TURNED_DOWN = frozenset({
    "authentication-failed", "security-policies-clash", "signing-key-unreadable", "ad-malformed",
    "claim-not-accepted", "shared-port-target-gone",
})  # fmt: skip
# These say how one of the above went. By themselves they may be about any daemon.
_DETAILS = frozenset({
    "connection-failed", "connection-refused", "no-method-worked", "method-failed",
    "token-not-accepted", "secret-file-unreadable",
})  # fmt: skip
NAMED = LOST_NODE | DRAINING | TURNED_DOWN | _DETAILS

_GLIDEIN = re.compile(r"\bglidein_\w+@[\w.-]*\w")
_BROKERS_NUMBER = re.compile(r"for ccbid \d+ because no daemon")


def troubles_in(line: LogEvent, catalogue: Mapping[str, Entry]) -> list[Entry]:
    entries = (catalogue[name] for name in line.entries if name in catalogue)
    return [entry for entry in entries if entry.kind or entry.alone]


def is_mishap(entry: Entry) -> bool:
    named = entry.name in NAMED and entry.name not in _DETAILS
    return named or (bool(entry.kind or entry.alone) and (entry.routine or entry.only_repeated))


def show_no_other_trouble(entries: Iterable[Entry]) -> bool:
    troubles = (entry for entry in entries if entry.kind or entry.alone)
    return all(is_mishap(entry) or entry.name in _DETAILS for entry in troubles)


def glidein_in(line: LogEvent) -> str:
    """The glidein that a line names, or "" if it names none."""
    found = _GLIDEIN.search(f"{line.fields.get('slot', '')} {line.text}")
    return found[0] if found else ""


def number_at_broker(line: LogEvent) -> str:
    """A shadow may know its node only by the number under which the broker no longer has it."""
    found = _BROKERS_NUMBER.search(line.text) if job_of(line) else None
    return found[0] if found else ""
