"""`make demo`: break a throw-away pool in four ways, and let the real `healer` command heal it."""

import signal
import sys
import time

from rich.console import Console
from rich.text import Text

from testbed import bad_node, binaries, faults, overlays
from testbed.jobs import Code, Job
from testbed.pool import Pool
from testbed.recipe import Recipe, Staged, needs
from testbed.waiting import BedError, wait_for

STORIES: dict[str, Recipe[...]] = {
    "A schedd restarts and forgets a claim": faults.orphaned_claim,
    "A slot is matched in every cycle and never claimed": faults.cycling_partitionable,
    "A job waits beside a free slot that fits it": faults.missing_negotiation,
}
SETTINGS = {"HEALER_CONFIG_SETTLE": "1s"}

console = Console(highlight=False, markup=False)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        demo()
    except KeyboardInterrupt:
        console.print("\nInterrupted. The pool is gone.")
        sys.exit(130)
    except BedError as error:
        sys.exit(f"The demo failed: {error}")


def demo() -> None:
    installed = binaries.installed()
    series = installed.series if installed else binaries.SERIES[0]
    console.rule(f"A throw-away HTCondor {binaries.find(series).version} pool on loopback")
    console.print("Starting it. healer's waiting times are cut from minutes to seconds.")
    with Pool(series, config=needs(*STORIES.values())) as pool:
        pool.policies(overlays.quick(wait=8))
        with console.status("Starting a healthy job"):
            healthy = pool.submit().wait_running()
        console.print(f"Job {healthy.id} runs on {healthy.slot()}. Nothing may disturb it.")
        for number, (title, recipe) in enumerate(STORIES.items(), 1):
            console.rule(f"{number}/{len(STORIES) + 1}  {title}")
            with console.status("Breaking the pool"):
                fault = recipe(pool)
                wait_until_stuck(pool, fault)
            heal(pool, fault)
        console.rule("The audit trail")
        show(pool, "audit")
        console.rule("The healthy job")
        judge(healthy)
    console.rule(f"{len(STORIES) + 1}/{len(STORIES) + 1}  A node has lost its software mount")
    with bad_node.site(series) as pool:
        bad_node.play(pool, console)
        show(pool, "nodes", "--all")
    console.print("All four were healed. The pools are gone.", style="bold green")


def wait_until_stuck(pool: Pool, fault: Staged) -> None:
    """For its first seconds, a job's wait is normal."""

    def named() -> bool:
        return any(map(fault.is_named_by, pool.healer("report").findings()))

    wait_for(named, what=f"healer to find {fault.kind}", every=2)


def heal(pool: Pool, fault: Staged) -> None:
    console.print(f"Job {fault.waiting.id} is waiting. First the dry run, which changes nothing:")
    show(pool, "report", expected=1)
    if fault.kind == "match-cycling":
        console.print("healer never edits a configuration. The admin corrects the file, and")
        console.print("forgets to tell the startd.")
        fault.correct_file()
        time.sleep(2)  # healer leaves a file alone until it is `config_settle` old.
    before = healed(pool)
    show(pool, "run-once", "--apply")

    def verified() -> bool:
        pool.healer("run-once", "--apply", env=SETTINGS)
        return healed(pool) > before

    with console.status("Later passes check that the cure worked, and that it lasts"):
        wait_for(verified, what="healer to see its cure last", every=2)
        fault.waiting.wait_running()
    console.print(f"Healed: job {fault.waiting.id} runs on {fault.waiting.slot()}.", style="green")


def healed(pool: Pool) -> int:
    return sum(record["event"] == "healed" for record in pool.audit())


def show(pool: Pool, *arguments: str, expected: int = 0) -> None:
    console.print(f"\n$ healer {' '.join(arguments)}", style="bold")
    looks = {"COLUMNS": str(console.width), "FORCE_COLOR": "1" if console.is_terminal else ""}
    said = pool.healer(*arguments, format=None, env=SETTINGS | looks)
    console.print(Text.from_ansi(said.stdout), soft_wrap=True)
    if said.code != expected:
        raise BedError(f"healer exited with {said.code}, not {expected}:\n{said.stderr}")


def judge(job: Job) -> None:
    starts, evictions = len(job.events(Code.EXECUTE)), len(job.events(Code.EVICTED))
    console.print(f"Job {job.id}'s own event log: {starts} start, {evictions} evictions.")
    if not job.undisturbed():
        raise BedError(f"job {job.id} was disturbed:\n{job.log.read_text()}")


if __name__ == "__main__":
    main()
