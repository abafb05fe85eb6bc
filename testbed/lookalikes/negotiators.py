"""Healthy negotiators that look stalled, or like rivals."""

from testbed.pool import Pool
from testbed.recipe import Staged, recipe
from testbed.staging import edit, second_negotiator, submit_alone
from testbed.waiting import wait_for


@recipe()
def divided_pool(pool: Pool, on: str = "ep1", ap: str = "ap") -> Staged:
    """NEG2 negotiates for one node, and the usual negotiator for all the others."""
    node = pool.host(on).fqdn
    knobs = {
        "NEGOTIATOR_SLOT_CONSTRAINT": f'Machine != "{node}"',
        "NEG2.NEGOTIATOR_SLOT_CONSTRAINT": f'Machine == "{node}"',
    }
    second = second_negotiator(pool, knobs)
    job = submit_alone(pool, on, ap).wait_running()
    return Staged(None, pool.host("cm").fqdn, second.undo, jobs=[job])


@recipe()
def old_negotiator_ad(
    pool: Pool, on: str = "ep1", ap: str = "ap", age: int = 15, every: int = 300
) -> Staged:
    """The negotiator cycles, and updates its ad only `every` so many seconds, as by default."""
    seldom = edit(pool, "cm", "negotiator", "seldom", {"NEGOTIATOR_UPDATE_INTERVAL": every})
    old = f"time() - LastHeardFrom >= {age}"
    wait_for(lambda: pool.ads("negotiator", old, ["Name"]), age + 60, "an old ad", every=1)
    return Staged(None, pool.host("cm").fqdn, seldom.undo)
