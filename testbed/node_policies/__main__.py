"""Runs the search on both series, and exits 1 if any job was disturbed."""

import math
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import click

from testbed.binaries import SERIES
from testbed.node_policies.search import Trial, search

_A_ROUND = 4


@click.command()
@click.option("--cases", default=200, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(cases: int, seed: int) -> None:
    """Quarantine busy nodes under made-up policies, and see whether any job notices."""
    rounds = math.ceil(cases / _A_ROUND / len(SERIES))
    with ThreadPoolExecutor() as threads:
        results = threads.map(lambda series: _on(series, seed, rounds), SERIES)
        trials = [trial for result in results for trial in result]
    counts = Counter((trial.case.drop_in, _outcome(trial)) for trial in trials)
    for (drop_in, outcome), count in sorted(counts.items()):
        click.echo(f"drop-in {drop_in}: {count} {outcome}")
    sys.exit(any(trial.disturbed for trial in trials))


def _on(series: str, seed: int, rounds: int) -> list[Trial]:
    trials = []
    for trial in search(series, seed, rounds):
        trials.append(trial)
        if trial.disturbed:
            click.echo(f"{_outcome(trial)} on {trial}")
    return trials


def _outcome(trial: Trial) -> str:
    left = "closed" if trial.closed else "left open"
    return f"{left}, job {'DISTURBED' if trial.disturbed else 'undisturbed'}"


main()
