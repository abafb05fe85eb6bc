"""How the cost of the attribution grows with the failures, up to a full record.

    python -m benchmarks.blame_cost

One node fails every job of three users, while a fifth as many do well on 50 others.
"""

import sys
import time

import click

from healer import detect
from healer.model.ad import Ad
from healer.model.outcomes import End, Outcome
from healer.model.snapshot import Queue, Snapshot
from healer.observe.outcomes import MOST

_NODES, _SECONDS = 50, 10_000
_ALLOWED = 1.5  # times the cost for each outcome, in a record that is ten times as long


def seconds_for(count: int) -> float:
    outcomes = []
    for n in range(count):
        began, user = 1 + n * _SECONDS / count, n // 6 % 3
        node, end = ("node0", End.FAILED) if n % 6 else (f"node{1 + n % 49}", End.WELL)
        who = (node, f"user{user}", user)
        outcomes.append(
            Outcome("ap", user, n, 1, *who, began, began + 1, end, reason="exit code 1")
        )
    slots = tuple(Ad(Name=f"slot1@node{n}", Machine=f"node{n}") for n in range(_NODES))
    queues = {"ap": Queue(0, 0, 0, _SECONDS)}
    snapshot = Snapshot(_SECONDS, slots=slots, queues=queues, outcomes=tuple(outcomes))
    began = time.process_time()
    if "black-hole" not in [found.kind for found in detect.run(snapshot).findings]:
        raise SystemExit("The node was not blamed.")
    return time.process_time() - began


def main() -> None:
    """Exits 1 if the cost grows faster than the record."""
    small, full = seconds_for(MOST // 10), seconds_for(MOST)
    click.echo(f"{MOST // 10:,} outcomes: {small:.2f} s. {MOST:,}: {full:.2f} s.")
    sys.exit(full > 10 * small * _ALLOWED)


if __name__ == "__main__":
    main()
