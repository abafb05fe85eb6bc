"""Outcomes in words and figures, for a finding or a list of nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence

from healer.analysis.attempts import Attempts
from healer.analysis.blame import failed
from healer.analysis.recurrence import grouped
from healer.catalogue.recognise import shape
from healer.model.findings import Evidence
from healer.model.outcomes import End, NodeOutcomes, Outcome
from healer.model.probes import Ask
from healer.model.scope import Victim
from healer.model.snapshot import Snapshot
from healer.model.words import HOUR, amount


def sources(schedd: str) -> tuple[str, ...]:
    """What must have been read for a finding about this schedd's attempts."""
    return f"schedd:{schedd}", f"outcomes:{schedd}", f"schedd:{schedd}:{Ask.ATTEMPTS}"


def users_in(attempts: Sequence[Outcome]) -> list[str]:
    return sorted({attempt.user for attempt in attempts} - {""})


def victims(failures: Sequence[Outcome]) -> tuple[Victim, ...]:
    return tuple(
        Victim(
            *(each.schedd, f"{each.cluster}.{each.proc}", each.number, each.user, each.node),
            *(each.started, each.ended, each.reason, each.hold > 0),
        )
        for each in failures
    )


def sort_of(reason: str) -> str:
    """Equal for reasons that differ only in names, paths and addresses."""
    return reason if reason.startswith(("exit code", "signal")) else shape(reason)


def commonest_reason(failures: Sequence[Outcome]) -> str:
    """The latest of the commonest sort, in HTCondor's own words."""
    latest = {failure.reason: failure for failure in failures[-100:]}
    sorts = {reason: sort_of(reason) for reason in latest}
    counts = Counter(sorts[failure.reason] for failure in failures[-100:])
    return max(reversed(latest), key=lambda reason: counts[sorts[reason]]).removesuffix(".")


def fate(failures: Sequence[Outcome]) -> str:
    held = sum(failure.hold > 0 for failure in failures)
    return "were held" if 2 * held > len(failures) else "failed"


def of_users(attempts: Sequence[Outcome]) -> str:
    users = users_in(attempts)
    return f" of {amount(len(users), 'user') if len(users) > 1 else users[0]}" if users else ""


def evidence(failures: Sequence[Outcome]) -> Iterator[Evidence]:
    """The latest failure of each of a few users."""
    for own in list(grouped(failures, lambda failure: failure.user).values())[:3]:
        last = own[-1]
        more = f" ({amount(len(own), 'such attempt')})" if len(own) > 1 else ""
        job = f"job {last.cluster}.{last.proc}{of_users([last])} on {last.node}"
        yield Evidence(f"schedd:{last.schedd}", f"{job}: {last.reason}{more}")


def by_node(snapshot: Snapshot) -> dict[str, NodeOutcomes]:
    """The last hour, of each node on which an attempt has failed."""
    attempts, since = snapshot.once(Attempts), snapshot.time - HOUR
    recent = grouped((f for f in attempts.failures if f.ended >= since), lambda f: f.node)
    found = {}
    for node in recent.keys() & attempts.ended.on_node.keys():
        ended = [
            each
            for each in attempts.ended.on_node[node]
            if each.ended >= since and each.end is not End.OTHER
        ]
        if failures := failed(ended):
            found[node] = NodeOutcomes(len(ended), len(failures), failures[-1].reason)
    return found
