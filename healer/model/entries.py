"""One piece of knowledge about HTCondor: a message or a code, and what it means.

docs/catalogue.md says how an entry is written, and `healer.catalogue` loads them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from healer.model.events import Event


@dataclass(frozen=True, slots=True)
class Entry:
    name: str

    # How it is recognised. Wordings are printf formats, in which %(name)s names a field.
    format: tuple[str, ...] = ()  # as today's binaries have them
    old: tuple[str, ...] = ()  # as earlier releases had them
    elsewhere: tuple[str, ...] = ()  # from a script, a library or the system, or put together
    only: str = ""  # the one series that has `format`, if not all have it
    pattern: tuple[str, ...] = ()  # regular expressions, where a format cannot give the fields
    code: tuple[str, ...] = ()  # "SECMAN:2003", "errno:28", "hold:13", "shadow:108"
    refines: tuple[str, ...] = ()  # or it is those lines of other entries that meet its `when`
    when: Mapping[str, str] = field(default_factory=dict)  # a regular expression for each field
    instead_of: tuple[str, ...] = ()  # entries that would misread its lines
    daemon: str = ""  # who writes it; "" when any daemon may
    any_program: bool = False  # others write it too, so it does not show that a file is HTCondor's

    # What it means.
    event: Event | None = None  # its part in a join that a detector makes in code
    harmless: str = ""  # why it is
    note: str = ""  # the code of the note that it gives, for a wait that is by design
    means: str = ""
    advice: str = ""
    with_reason: str = ""  # a wrapper's advice where its reason is quoted, in place of guesses
    afterwards: str = ""  # what a wrapper needs, once the reason inside it is mended
    kind: str = ""  # the kind of finding that it is a sign of
    alone: str = ""  # the same, for a detail, where no other trouble accounts for it
    vague: bool = False  # it only says that something failed, so any other reason says more
    secondary: bool = False  # it often follows from another failure, so its note comes later
    relays: bool = False  # its reason is another system's, so an errno in it is not this host's
    cause: str = "unknown"
    subject: str = ""  # the party at fault: a type, then perhaps a name; "" for the writer
    or_node: bool = False  # a user's mistake, unless it keeps happening on one node alone

    # When its lines amount to trouble.
    times: int = 1
    lasting: float = 0  # seconds, where a start or a shutdown writes the same for a moment
    only_repeated: bool = False  # with fewer than `times`, its lines are just the pool at work
    routine: bool = False  # pools at work write it too, so it counts only where none is seen to be
    certain: bool = False  # the lines are proof, not just a lead
    same: tuple[str, ...] = ()  # fields in which the lines of one episode agree
    ended_by: tuple[str, ...] = ()  # entries, as are the other lists
    ends: str = ""  # what it shows to have ended well: "job", "start", "dag", "setup", "handshake"
    final: bool = False  # it gives up a whole handshake, and not just one method
    needs: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    unless_near: tuple[str, ...] = ()
    explains: tuple[str, ...] = ()
    continued_by: tuple[str, ...] = ()  # their next line, just below, gives it further values

    @property
    def is_joined(self) -> bool:
        """A detector reads these lines too, with more to go on than the lines alone."""
        return bool(self.event or self.refines)

    @property
    def references(self) -> tuple[str, ...]:
        """The other entries that it names."""
        conditions = *self.needs, *self.unless, *self.unless_near, *self.continued_by
        return *self.refines, *self.instead_of, *self.ended_by, *conditions, *self.explains

    @property
    def wordings(self) -> tuple[str, ...]:
        return (*self.format, *self.old, *self.elsewhere)
