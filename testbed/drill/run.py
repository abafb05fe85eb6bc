"""Play every round twice, several pools side by side."""

import multiprocessing
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from testbed import binaries
from testbed.drill.catalogue import ENTRIES
from testbed.drill.facts import Facts, Truth
from testbed.drill.play import play
from testbed.drill.schedule import Round
from testbed.waiting import BedError


def run(rounds: Sequence[Round], pools: int, evidence: Path) -> list[Facts]:
    for round in rounds:
        binaries.find(round.series)
    for earlier in (*evidence.glob("*-healer"), *evidence.glob("*-alone")):
        shutil.rmtree(earlier)
    # The long rounds first; and a round's two plays together, so that they meet the same load.
    ordered = sorted(rounds, key=lambda r: -any(ENTRIES[i.name].curable for i in r.injections))
    plays = [(round, with_healer) for round in ordered for with_healer in (True, False)]
    played = []
    with multiprocessing.get_context("spawn").Pool(min(pools, len(plays))) as workers:
        for facts in workers.imap_unordered(partial(_play, evidence), plays):
            played.append(facts)
            arm = "with healer" if facts.with_healer else "HTCondor alone"
            names = ", ".join(truth.name for truth in facts.truths)
            progress = f"[{len(played)}/{len(plays)}] round {facts.round}, {arm}: {names}"
            print(progress, file=sys.stderr, flush=True)
    return sorted(played, key=lambda facts: facts.round)


def _play(evidence: Path, what: tuple[Round, bool]) -> Facts:
    """A round that breaks down is reported, and does not cost the others."""
    round, with_healer = what
    try:
        return play(round, with_healer, evidence)
    except (BedError, subprocess.TimeoutExpired) as error:
        lost = [Truth(each.name, [], 0, error=str(error)) for each in round.injections]
        return Facts(round.number, with_healer, lost)
