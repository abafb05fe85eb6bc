"""`make drill`: run the drill and print its table. Exits with 1 if a target is missed."""

import sys
from pathlib import Path

import click

from testbed.drill import schedule, timers
from testbed.drill.catalogue import ENTRIES
from testbed.drill.judge import judge
from testbed.drill.run import run
from testbed.table import markdown
from testbed.waiting import BedError


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1)
@click.option("--faults", default=64, type=click.IntRange(1))
@click.option("--lookalikes", default=64, type=click.IntRange(0))
@click.option("--only", multiple=True, help="Play this round, such as orphaned_claim,kept_claim.")
@click.option("--horizon", default=60, help="Minutes, unscaled, until a person ends a fault.")
@click.option("--pools", default=16, type=click.IntRange(1), help="How many run side by side.")
@click.option("--evidence", default="build/drill", type=click.Path(file_okay=False, path_type=Path))
def main(
    seed: int,
    faults: int,
    lookalikes: int,
    only: tuple[str, ...],
    horizon: int,
    pools: int,
    evidence: Path,
) -> None:
    groups = [group.split(",") for group in only] or schedule.deal(seed, faults, lookalikes)
    for group in groups:
        if unknown := set(group) - ENTRIES.keys():
            raise click.UsageError(f"{min(unknown)} is none of {', '.join(ENTRIES)}")
        if not schedule.fits(group[0], group[1:]):
            raise click.UsageError(f"{', '.join(group)} cannot share a pool")
    rounds = schedule.plan(groups, seed, horizon * timers.MINUTE)
    click.echo(f"{len(rounds)} rounds, {timers.FACTOR} times as fast; logs in {evidence}", err=True)
    try:
        rows = judge(run(rounds, pools, evidence)).values()
    except BedError as error:
        raise click.ClickException(str(error)) from error
    click.echo(markdown(rows))
    sys.exit(any(row.met is False for row in rows))


if __name__ == "__main__":
    main()
