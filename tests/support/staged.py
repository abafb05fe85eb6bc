"""Waiting for what healer says about a real pool, live and from its saved files."""

import json

from testbed import product, wait_for

BRIEF = {"HEALER_TIMEOUT": "8s"}  # a hung daemon costs a pass this much


def named(finding):
    return finding["kind"], finding["subject"]["type"], finding["subject"]["name"]


def symptoms(finding):
    return {symptom["kind"] for symptom in finding["symptoms"]}


def found(pool, *faults, where=lambda finding: True, **options):
    """Wait until these faults are confirmed and nothing else is found; their findings."""
    seen = []

    def exactly():
        seen[:] = pool.healer("report", env=BRIEF, **options).findings()
        hits = [f for fault in faults for f in seen if fault.is_named_by(f) and where(f)]
        sure = all(finding["certainty"] == "confirmed" for finding in hits)
        return hits if sure and len(hits) == len(seen) == len(faults) else None

    try:
        return wait_for(exactly, 100, "the findings", every=1)
    except Exception:
        print(json.dumps(seen, indent=1))
        raise


def gone(pool):
    wait_for(lambda: not pool.healer("report", env=BRIEF).findings(), 90, "no finding", every=1)


def diagnose(folder):
    return product.run([product.COMMAND, "diagnose", "--format", "json", folder]).findings()


def found_again(pool, folder, *faults):
    """`diagnose` names these faults, and is sure of nothing else."""
    findings = []

    def all_named():  # saved files need a longer silence than a ping does
        findings[:] = diagnose(pool.save(folder))
        hits = [finding for fault in faults for finding in findings if fault.is_named_by(finding)]
        return hits if len(hits) == len(faults) else None

    hits = wait_for(all_named, 60, "the findings in saved files", every=3)
    assert [f for f in findings if f not in hits and f["certainty"] != "lead"] == []
    return hits


def cured(pool, fault):
    """Correct the file, and let healer do the rest; the actions that it sent."""
    fault.correct_file()

    def running():
        pool.healer("run-once", "--apply", env={"HEALER_CONFIG_SETTLE": "1s", **BRIEF})
        return fault.waiting.started()

    wait_for(running, 100, "the waiting job to start", every=1)
    return [(r["action"], r["target"]["type"]) for r in pool.audit() if r["event"] == "sent"]
