"""Nodes that fail every job at once.

Two users each send `count` jobs of `seconds`. They may run on any node that `requirements`
allows, and are retried until they succeed. Jobs that already run on the node are not touched.
A recipe returns once the node has failed `failures` times.
"""

from collections.abc import Callable

from testbed.config import Knobs
from testbed.jobs import Job
from testbed.pool import Pool
from testbed.recipe import Recipe, Staged, recipe
from testbed.staging import edit, in_turn, log_watch, script, slot_names

# A startd publishes these only on request.
STATISTICS: Knobs = {"STATISTICS_TO_PUBLISH_LIST": "JobBusyTime JobDuration"}

Breakage = Callable[[Pool, str], Knobs]


def submit_victims(
    pool: Pool, user: str, ap: str, count: int, seconds: float, requirements: str
) -> Job:
    """`user` is an accounting name such as "alice_ep1", which begins with the real user's."""
    return pool.submit(
        seconds,
        count,
        ap=ap,
        user=user.partition("_")[0],
        accounting_group_user=user,
        requirements=requirements,
        on_exit_remove="ExitCode =?= 0",
    )


def _black_hole(name: str, break_node: Breakage) -> Recipe[...]:
    def stage(
        pool: Pool,
        on: str = "ep1",
        ap: str = "ap",
        count: int = 8,
        seconds: float = 15,
        requirements: str = "true",
        failures: int = 12,
    ) -> Staged:
        # One job a claim, or the failures would come as fast as the machine can fork.
        broken = edit(pool, on, "startd", "hole", {**break_node(pool, on), "CLAIM_WORKLIFE": 0})
        failed = log_watch(pool, on, "startd", r"Starter pid \d+ exited")
        jobs = [
            submit_victims(pool, f"{user}_{on}", ap, count, seconds, requirements)
            for user in ("alice", "bob")
        ]
        failed(failures)
        execute = pool.host(on).dir / "execute"
        return Staged(
            "black-hole",
            pool.host(on).fqdn,
            mend=in_turn(lambda: execute.chmod(0o755), broken.undo),
            slots=slot_names(pool, on, "DynamicSlot =!= true"),
            jobs=jobs,
            correct_file=broken.correct_file,
        )

    stage.__name__ = name
    return recipe(STATISTICS)(stage)


def _exiting_wrapper(pool: Pool, on: str) -> Knobs:
    return {"USER_JOB_WRAPPER": script(pool, f"wrapper-{on}", "exit 1")}


def _missing_wrapper(pool: Pool, on: str) -> Knobs:
    return {"USER_JOB_WRAPPER": pool.dir / "no-such-wrapper"}


def _unwritable_scratch(pool: Pool, on: str) -> Knobs:
    (pool.host(on).dir / "execute").chmod(0o555)
    return {}


def _broken_starter(pool: Pool, on: str) -> Knobs:
    # The startd asks a starter for its abilities, and would not use one that cannot say.
    real = pool.binaries.release / "sbin/condor_starter"
    body = f'case "$*" in *-classad*) exec {real} "$@";; esac; exit 1'
    return {"STARTER": script(pool, f"starter-{on}", body)}


exiting_wrapper = _black_hole("exiting_wrapper", _exiting_wrapper)
missing_wrapper = _black_hole("missing_wrapper", _missing_wrapper)
unwritable_scratch = _black_hole("unwritable_scratch", _unwritable_scratch)
broken_starter = _black_hole("broken_starter", _broken_starter)
