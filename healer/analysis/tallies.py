"""Outcomes in words and figures, for a finding or a list of nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from healer.analysis.attempts import Attempts
from healer.analysis.recurrence import grouped
from healer.catalogue.recognise import shape
from healer.model.findings import Evidence
from healer.model.outcomes import End, NodeOutcomes, Outcome, failed, users_in
from healer.model.snapshot import Snapshot
from healer.model.words import HOUR, amount

_LATEST = 100  # failures, whose reasons are compared


@lru_cache(maxsize=4096)
def sort_of(reason: str) -> str:
    """Equal for reasons that differ only in names, paths and addresses."""
    is_exit = reason.startswith(("exit code", "signal"))
    return reason.partition(",")[0] if is_exit else shape(reason)


def commonest_reason(failures: Sequence[Outcome]) -> str:
    """The latest of the commonest sort, in HTCondor's own words."""
    sorts = {
        reason: sort_of(reason) for reason in dict.fromkeys(f.reason for f in failures[-_LATEST:])
    }
    counts = Counter(sorts[failure.reason] for failure in failures[-_LATEST:])
    return max(reversed(sorts), key=lambda reason: counts[sorts[reason]]).removesuffix(".")


def are_holds(failures: Sequence[Outcome]) -> bool:
    return 2 * sum(failure.hold > 0 for failure in failures) > len(failures)


def of_users(attempts: Sequence[Outcome]) -> str:
    users = users_in(attempts)
    return f" of {amount(len(users), 'user') if len(users) > 1 else users[0]}" if users else ""


def evidence(failures: Sequence[Outcome]) -> Iterator[Evidence]:
    """The latest failure of each of the users who were hit most."""
    by_user = grouped(failures, lambda failure: failure.user).values()
    for own in sorted(by_user, key=len, reverse=True)[:3]:
        last = own[-1]
        more = f" (the last of this user's {len(own):,} attempts)" if len(own) > 1 else ""
        job = f"job {last.cluster}.{last.proc}{of_users([last])} on {last.node}"
        yield Evidence(f"schedd:{last.schedd}", f"{job}: {last.reason}{more}")


def by_node(snapshot: Snapshot) -> dict[str, NodeOutcomes]:
    """The last hour, of each node on which a job has failed that does not fail everywhere."""
    contrast, since, found = snapshot.once(Attempts).ended, snapshot.time - HOUR, {}
    doomed, other = set(filter(contrast.is_doomed, contrast.failed_like)), End.OTHER
    for node in contrast.failed_on:
        recent = [e for e in contrast.on_node[node] if e.ended >= since and e.work not in doomed]
        if failures := failed(recent):
            ended = len([each for each in recent if each.end is not other])
            found[node] = NodeOutcomes(ended, len(failures), failures[-1].reason)
    return found
