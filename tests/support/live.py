"""Steps that the tests on real daemons share."""

import subprocess
import sys

from testbed import overlays, wait_for

SETTLED = {"HEALER_CONFIG_SETTLE": "0s"}


def found(pool, fault):
    """The fault's finding, from reports that have no earlier state."""

    def named():
        report = pool.healer("report")
        return [finding for finding in report.findings() if fault.is_named_by(finding)]

    return wait_for(named, what=f"a report of {fault.kind}", every=2)[0]


def decisions(result, action):
    return [
        (decision["outcome"], decision["reason"])
        for finding in result.findings()
        for decision in finding["decisions"]
        if decision["action"] == action
    ]


def events(pool, action=None):
    return [record["event"] for record in pool.audit() if action in (None, record["action"])]


def apply_until(pool, event, action=None, env=None):
    def happened():
        result = pool.healer("run-once", "--apply", env=env)
        assert result.code in (0, 3), result
        return event in events(pool, action)

    wait_for(happened, timeout=150, what=f"{event} in the audit log", every=3)


def patient(pool):
    """Long enough for a job to start on a loaded machine."""
    pool.policies(overlays.quick(wait=25), "10-quick.toml")


HALTING = """
import sys
from healer.cli import main
from healer.store.ledger import Ledger

method = sys.argv.pop(1)
original = getattr(Ledger, method)

def halting(*arguments):
    setattr(Ledger, method, original)
    if method == "intend":
        original(*arguments)
    print("halted", file=sys.stderr, flush=True)
    sys.stdin.readline()
    return None if method == "intend" else original(*arguments)

setattr(Ledger, method, halting)
main()
"""


def halted(pool, method):
    """An acting pass that stands still until it is given a line.

    "incidents": after deciding. "intend": with the intent on disk. "conclude": after sending.
    """
    arguments = pool.healer_command("run-once", "--apply", "--format", "json")[1:]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(
        [sys.executable, "-c", HALTING, method, *arguments], env=pool.env, text=True, **pipes
    )
    assert "halted\n" in iter(process.stderr.readline, ""), process.stdout.read()
    return process
