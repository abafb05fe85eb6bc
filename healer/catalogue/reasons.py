"""Takes a message apart into its wrappers and the reason inside them.

HTCondor hands a failure on from program to program, and each puts its own words in front: the
starter's error becomes "Error from slot1@node: ...", and that becomes a hold reason. Only the
innermost part says what went wrong. The outer parts say where.
"""

import re

from healer.model.secrets import HIDDEN

# One item of HTCondor's error stack, such as "SECMAN:2003:TCP connection failed".
STACK_ITEM = re.compile(r"(?<![\w:/.-])(?:[A-Z][A-Z_]+|DC[A-Z][\w:]+?):-?\d+: ?(?=[A-Za-z\"'])")
# What only HTCondor writes: such an item, a daemon's last words, an exception of its bindings.
OWN_ERROR = re.compile(
    rf'{STACK_ITEM.pattern}|ERROR ".*" at line \d|\b(?:HTCondor|ClassAd)\w*(?:Error|Exception): '
)

_WRAPPER = re.compile(
    r"Job was (?:held|evicted|aborted)(?: by the user)?\. |Shadow exception! |\bDetails: "
    r"|\b(?:(?:Last)?Hold ?|hold_|Vacate|Remove)?[Rr]eason[\"']?(?::| =) "
    r"|Hold state \(code [^)]*\): "
    r"|put on hold: |(?:Error|Warning|Message) from (?:\w+ on )?\S+: |From submit: "
    r"|Submitting job\(s\)\.* ?(?=ERROR)|\|Error: +|Read so far: "
    r"|\b(?:HTCondor|ClassAd)\w*(?:Error|Exception): "
    r"|\d total failures: first failure: |Singularity test failed: ?|\(reported status \d+\): "
    r"|wrapper failed to execute the job: |Wrapper script \S+ failed \(\d+\): "
    r"|Unable to find image '\S+ locally "
)
_TRIMMINGS = re.compile(
    r'\bCode -?\d+ Subcode -?\d+|" at line \d+ in file.*|; \w+ failed to rec.*'
    r"|\|?(?:AUTHENTICATE:100[34]|FS:1004|GSI:500[13]):[^|]*"
    # Docker's progress as it downloads an image, which may break off anywhere.
    r"|\S+: Pulling from \S+ ?|\b[0-9a-f]{12}: (?:Already exists|Pulling fs layer|Waiting"
    r"|Verifying Checksum|(?:Download|Pull) complete|[A-Za-z ]{0,17}(?=$| Code \d)) ?"
)
_METHOD = re.compile(r"AUTHENTICATE:1004:Failed to authenticate using (\w+)")
_ACCEPTED = re.compile(r'"DENIED" from server for user \S+ using method \w')
# A method fails like this wherever it is not set up, so it says nothing if others were tried.
_NOT_SET_UP = re.compile(r"FS:1004:|GSI:500[13]:")

# A hold or eviction by the job's owner or its own policy, and a hold whose code is not shown.
_BY_OWNER = re.compile(
    r"(Job was held\. |Hold reason: )(?P<reason>.*)( Code [13] Subcode -?\d+)"
    r"|(?:Job was held\. |Hold reason: )(?!.* Code -?\d+ Subcode)(?P<uncoded>.*)"
    r"|(Hold state \(code [13],-?\d+\): |\d put on hold: "
    r"|Code (?:1|3|1000) Subcode -?\d+ Reason: )(?P<rest>.*)"
)
_OF_A_HOLD = ("was held", "Hold ", "on hold", "Subcode")
_HTCONDORS_WORDS = ("via condor_", "The job attribute ", "The system macro ")

_SLOT = r"(?P<name>[\w.-]+@[\w.@-]*\w)"
# Where it failed. The first that fits counts.
_PARTIES = (
    (
        "schedd",
        re.compile(r"files failure at access point (?P<name>[\w.-]*\w)"),
    ),
    ("schedd", re.compile(r"SHADOW at (?P<name>[\w.:-]+) failed to [^;]*\(errno")),
    ("schedd", re.compile(r"to connect to queue manager (?P<name>[\w.@-]+\.\w+)")),
    ("startd", re.compile(rf"(?:Error from (?:starter on )?|execution point ){_SLOT}")),
    ("startd", re.compile(r"Error from (?:starter on )?(?P<name>[\w-]+\.[\w.-]*\w): ")),
    ("startd", re.compile(r"STARTER at (?P<name>[\w.:-]+) failed to ")),
)


def shortened(text: str, length: int) -> str:
    """The start of a long message, and its reason, which stands last."""
    reason = innermost(text)
    if len(text) <= length or not reason or text.find(reason[:40]) < length // 3:
        return text[:length]
    return f"{text[: length // 3]} ... {reason[:length]}"


def without_owners_words(text: str) -> str:
    """An owner may write any reason for a hold, even the job's arguments. It is not kept."""
    found = _BY_OWNER.search(text) if any(sign in text for sign in _OF_A_HOLD) else None
    part = next((name for name, said in found.groupdict().items() if said), "") if found else ""
    if not found or not part or found[part].startswith(_HTCONDORS_WORDS):
        return text
    if part == "uncoded" and (_WRAPPER.search(found[part]) or "files failure at" in text):
        return text
    return f"{text[: found.start(part)]}{HIDDEN}{text[found.end(part) :]}"


def has_code(text: str) -> bool:
    return " Subcode " in text or "Hold state (code " in text


def is_cut(text: str) -> bool:
    """Whether a terminal or the sender has left off a message's end."""
    return text.endswith(("...", "\u2026", "\u22ef"))


def is_outcome(text: str) -> bool:
    """Whether a message is the error with which a command ends, and no remark on the way."""
    return text.startswith(("ERROR: ", "Error: ", "-- ")) or bool(OWN_ERROR.match(text))


def innermost(text: str) -> str:
    """The reason within a message's wrappers; empty if it has no wrapper."""
    ends = [found.end() for found in _WRAPPER.finditer(f"{text} ")]
    reasons = (_TRIMMINGS.sub("", text[end:]).strip(" |\"',;") for end in reversed(ends))
    reasons = (re.sub(r"^\W{0,3}ERROR: ", "", reason) for reason in reasons)
    return next(filter(None, reasons), "")


def methods(text: str) -> list[str]:
    """The authentication methods that an error stack lists, in the order in which they failed."""
    return list(dict.fromkeys(reversed(_METHOD.findall(text))))


def deciding_part(text: str) -> str:
    """A message without the failed authentication attempts that did not decide its outcome."""
    first = _METHOD.search(text) if "AUTHENTICATE:1004" in text else None
    if first is None:
        return text
    if _ACCEPTED.search(text, 0, first.start()):  # a later method worked
        return text[: first.start()]
    if len(methods(text)) == 1:
        return text
    return "|".join(item for item in text.split("|") if not _NOT_SET_UP.match(item.lstrip()))


def party(text: str) -> tuple[str, str] | None:
    """The daemon at which a failure happened and its name, if a wrapper says so."""
    found = ((kind, match) for kind, pattern in _PARTIES if (match := pattern.search(text)))
    return next(((kind, match["name"]) for kind, match in found), None)
