"""`make bench`. The exit code is 1 if a target is missed."""

import os
import sys

import click

from benchmarks import fences, scale, scan, watching

PARTS = {
    "tools": scale.against_the_tools,
    "shapes": scale.many_shapes,
    "schedds": scale.hung_schedds,
    "watching": watching.a_minute,
    "fences": fences.on_a_long_queue,
    "service": scale.long_service,
}
# A thousand passes over 100,000 slots take about two hours, so `service` runs only when named.
USUAL = ("tools", "shapes", "schedds", "watching", "fences", "logs")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice([*PARTS, "logs"]))
@click.option("--slots", type=click.IntRange(10_000, 1_000_000), default=100_000, show_default=True)
def main(parts: tuple[str, ...], slots: int) -> None:
    """Measure healer on large pools. The collector takes 2.5 GiB for 100,000 slots."""
    missed = False
    for part in parts or USUAL:
        print(f"\n{part}: {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)
        if part == "logs":
            missed |= bool(scan.main())
            continue
        for target in PARTS[part](slots):
            verdict = "met" if target.value <= target.most else "MISSED"
            missed |= verdict != "met"
            figures = f"{target.value:.3g} (at most {target.most:g})"
            print(f"  {verdict:<7}{target.what}: {figures}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
