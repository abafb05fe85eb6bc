"""What the tests of the acting core share. They use only the command line, so that each can be run
against an earlier release too."""

from testbed import wait_for
from testbed.node_policies.generate import DROP_INS
from testbed.product import DROP_IN

NODES = ("cm", "ep1", "ep2")
ANY_SHARE = {"HEALER_QUARANTINE_SHARE": "1"}


def install(pool, node, drop_in="current"):
    pool.account.write(pool.host(node).dir / "config.d" / DROP_IN.name, DROP_INS[drop_in])
    pool.reconfig(node, "startd")


def blame(pool, where, wait="1h", action="quarantine", more=""):
    """A policy that finds fault with the first slot of the nodes for which `where` holds."""
    pool.policies(
        f"[blamed]\nkind = 'custom'\nfor = 0\ncooldown = 0\nmax_attempts = 99\n{more}\n"
        f"where = 'SlotID == 1 && DynamicSlot =!= true && ({where})'\n"
        f"steps = [{{action = '{action}', wait = '{wait}'}}, {{action = 'notify'}}]"
    )


def on(pool, node):
    return f'Machine == "{pool.host(node).fqdn}"'


def decided(result, action):
    return [d for f in result.findings() for d in f["decisions"] if d["action"] == action]


def apply_until(pool, action, *reasons, env=None):
    """Run acting passes until a decision about this action has one of the reasons; return it."""

    def found():
        result = pool.healer("run-once", "--apply", env=env)
        print([(d["reason"], d["text"]) for d in decided(result, action)], result.json["unread"])
        return next((d for d in decided(result, action) if d["reason"] in reasons), None)

    return wait_for(found, 180, f"{action} to be {' or '.join(reasons)}", every=2)


def own_word(pool, startd, constraint):
    """The names of the slots for which the startd at this address, or host, says that it holds."""
    where = startd if startd.startswith("<") else pool.host(startd).fqdn
    ask = ("condor_status", "-direct", where, "-constraint", constraint, "-af", "Name")
    return pool.tool(*ask).split()


def flagged(pool, startd):
    return bool(own_word(pool, startd, "HealerQuarantine =?= true"))
