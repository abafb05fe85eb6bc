"""Follows each job through its event log, to tell a failed start from a broken run."""

from healer.catalogue.lines import STARTING

# The events after which a job waits for a node: submitted, evicted, shadow exception, released,
# and reconnection failed.
_WAITS_AFTER = ("000", "004", "007", "013", "024")
# Those that leave it so: held, disconnected, reconnected, a remote error, its ad, file transfer.
_NO_SIGN_OF_A_RUN = ("012", "021", "022", "023", "028", "040")
_REMEMBERED = 100_000  # jobs


class Phases:
    """Knows nothing of a job until it has seen it wait, since an excerpt may begin anywhere."""

    def __init__(self) -> None:
        self._waiting: set[str] = set()

    def follow(self, job: str, text: str) -> dict[str, str]:
        """The fields for the event that begins with this text."""
        number, waited = text.lstrip()[:3], job in self._waiting
        if number in _WAITS_AFTER and len(self._waiting) < _REMEMBERED:
            self._waiting.add(job)
        elif number not in (*_WAITS_AFTER, *_NO_SIGN_OF_A_RUN):
            self._waiting.discard(job)
            return {}
        return {"phase": STARTING} if waited else {}

    def forget(self) -> None:
        """Some events were not followed."""
        self._waiting.clear()
