"""How far one receiver has got in the list of notices, and what to send it next.

A receiver may refuse one notice for ever, and that must not hold up the others. A message that is
refused for its content is halved until the notice at fault stands alone, and that one is given up.
Some failures could as well be an outage; then a notice is given up only once the receiver has
taken a later one, and has refused it again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from healer.model.report import Notice
from healer.outlets.receivers import LONGEST_WAIT, Blame, Refusal

TRIES = 5  # before a failure that looks like an outage is put to the test

Numbered = tuple[int, Notice]


@dataclass
class Progress:
    last: int  # it needs no notice up to this number
    configured: float  # when the settings last named it
    size: int | None = None  # of the next message, while one is being halved
    failures: int = 0  # that may be the message's fault, since one was last taken in its turn
    trials: int = 0  # how often a later notice has been tried in place of the oldest
    on_trial: bool = False  # the next message is such a trial
    vouched: bool = False  # the last trial was taken, so the receiver works
    ahead: list[int] = field(default_factory=list)  # taken in trials
    not_before: float = 0

    def lacking(self, kept: Sequence[Numbered]) -> list[Numbered]:
        return [each for each in kept if each[0] > self.last and each[0] not in self.ahead]

    def resting(self, now: float) -> bool:
        """Whether it has asked to be left alone. A clock that is set back adds no days to that."""
        return now < self.not_before <= now + LONGEST_WAIT

    def next_message(self, lacking: Sequence[Numbered]) -> Sequence[Numbered]:
        """`lacking` is not empty."""
        self.on_trial = self.on_trial and len(lacking) > 1
        if not self.on_trial:
            return lacking[: self.size]
        # An incident's notices keep their order, so only its first may jump the queue.
        firsts = sorted({each[1].incident: each for each in reversed(lacking[1:])}.values())
        return [firsts[self.trials % len(firsts)]]

    def taken(self, numbers: Sequence[int]) -> None:
        if self.on_trial:
            self.ahead += numbers
            self.on_trial, self.vouched = False, True
        else:
            self.move_past(numbers[-1])
            self.size, self.failures = None, 0

    def refused(self, numbers: Sequence[int], refusal: Refusal, now: float, later: bool) -> bool:
        """True if there is something else to try at once. `later`: it lacks other notices too."""
        self.not_before = now + refusal.wait
        vouched, self.vouched = self.vouched, False
        if self.on_trial:
            self.on_trial, self.trials = False, self.trials + 1
            return False
        self.failures += refusal.blame is Blame.EITHER
        suspect = refusal.blame is Blame.EITHER and self.failures >= TRIES
        if not suspect and refusal.blame is not Blame.MESSAGE:
            return False
        if len(numbers) > 1:
            self.size = len(numbers) // 2
        elif vouched or refusal.blame is Blame.MESSAGE:
            self.move_past(numbers[0])
        else:
            self.on_trial, self.size = later, 1
            return later
        return True

    def move_past(self, number: int) -> None:
        self.last, self.trials, self.vouched = number, 0, False
        self.ahead = [each for each in self.ahead if each > number]
