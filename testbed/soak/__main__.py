"""`make soak`: run the soak and print its tables. Exits with 1 if a target is missed."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from testbed.soak import arming, schedule, work
from testbed.soak.judge import Played, judge
from testbed.soak.record import Arm, Record, read_all
from testbed.soak.run import play
from testbed.table import markdown
from testbed.waiting import BedError


@click.command(context_settings={"show_default": True})
@click.option("--seed", "seeds", multiple=True, type=int, default=[1], help="May be repeated.")
@click.option("--minutes", default=75, type=click.IntRange(1))
@click.option("--evidence", default="build/soak", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--arm",
    "arms",
    multiple=True,
    type=click.Choice([arm.value for arm in Arm]),
    help="Play only this arm, to spare a small machine. May be repeated.",
)
@click.option("--judge-only", is_flag=True, help="Judge the run that the evidence is of again.")
def main(
    seeds: tuple[int, ...], minutes: int, evidence: Path, arms: tuple[str, ...], judge_only: bool
) -> None:
    if not judge_only:
        click.echo(f"This takes {minutes} minutes; the logs will be in {evidence}", err=True)
        try:
            _run(seeds, minutes * 60, evidence, arms or tuple(Arm))
        except BedError as error:
            raise click.ClickException(str(error)) from error
    records = [each for each in read_all(evidence) if each.seed in seeds]
    if not records:
        raise click.ClickException(f"{evidence} holds no record of these seeds")
    played = {(each.seed, each.arm) for each in records}
    if any((seed, arm) not in played for seed in seeds for arm in (Arm.HEALER, Arm.ALONE)):
        raise click.ClickException(f"each seed needs the arms {Arm.HEALER} and {Arm.ALONE}")
    rows = judge([Played(record, evidence) for record in records])
    click.echo(markdown(rows))
    sys.exit(any(row.met is False for row in rows))


def _run(seeds: tuple[int, ...], seconds: float, evidence: Path, only: tuple[str, ...]) -> None:
    if os.getuid():
        raise click.ClickException("the soak needs root, for its namespaces and mounts")
    package = arming.install(evidence / "package")
    arms = [(seed, arm) for seed in seeds for arm in (Arm.HEALER, Arm.ONE_TRY)]
    arms.append((seeds[0], Arm.CALM))
    # healer has no part in this arm, so one that was played with the same work is kept.
    kept = {(r.seed, tuple(r.batches)) for r in read_all(evidence) if r.arm is Arm.ALONE}
    arms += [(s, Arm.ALONE) for s in seeds if (s, tuple(work.plan(s, seconds))) not in kept]
    arms = [(seed, arm) for seed, arm in arms if arm in only]

    def play_arm(seed: int, arm: Arm) -> None:
        faults = [] if arm is Arm.CALM else schedule.faults(seed, seconds)
        record = Record(seed, arm, work.plan(seed, seconds))
        play(record, seconds, faults, schedule.visits(seed, seconds), package, evidence)

    with ThreadPoolExecutor(len(arms)) as threads:
        for site in [threads.submit(play_arm, *arm) for arm in arms]:
            site.result()


if __name__ == "__main__":
    main()
