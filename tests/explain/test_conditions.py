"""Real daemons: a condition that no slot meets is shown as its author wrote it."""

import json

from testbed.staging import script, wait_slots
from tests.explain.asking import explained, noted

GPUS = """cat <<END
DetectedGPUs="GPU-aa, GPU-bb"
GPU_aa=[ id="GPU-aa"; Capability=7.5; DeviceName="T4"; GlobalMemoryMb=15000; ]
GPU_bb=[ id="GPU-bb"; Capability=8.6; DeviceName="A40"; GlobalMemoryMb=46000; ]
END"""


def test_conditions_on_gpus_lists_and_nested_ads(series, start_pool):
    site = {"Rack": '[ Row = 3; Cooling = "air" ]', "STARTD_ATTRS": "Rack"}
    pool = start_pool(config=site)
    pool.configure("ep1", {"MACHINE_RESOURCE_INVENTORY_GPUs": script(pool, "gpus", GPUS)})
    pool.tool("condor_restart", "-startd", host="ep1")
    wait_slots(pool, "ep1", "GPUs == 2")
    pool.submit(request_gpus=1, require_gpus="Capability > 8").wait_running()
    wait_slots(pool, "ep1", "DynamicSlot && GPUs == 1")

    def gpus(count, condition, **more):
        return pool.submit(request_gpus=count, require_gpus=condition, commands=more)

    newer = gpus(1, "Capability >= 9.0")
    never = {
        newer: (
            "`Capability >= 9.0`",
            "GPU-aa has Capability = 7.5",
            "GPU-bb has Capability = 8.6",
        ),
        gpus(2, 'DeviceName == "A40"'): ("asks for 2", "has 1: ", 'DeviceName = "T4"'),
        gpus(1, "GlobalMemoryMb >= Least", **{"MY.Least": 80000}): ("Least = 80000", "46000"),
        gpus(1, "HasNvLink"): ("GPU-aa has no HasNvLink",),
        pool.submit(requirements='Rack.Cooling == "water"'): ("Row = 3", 'Cooling = "air"'),
        pool.submit(
            requirements="member(Arch, MY.Archs)", commands={"MY.Archs": '{"ppc64le", "s390x"}'}
        ): ('Archs = {"ppc64le", "s390x"}',),
        pool.submit(
            requirements="MY.Fast || Cpus > 99", commands={"MY.Fast": "TARGET.Ghz > 4.5"}
        ): ("Fast = `TARGET.Ghz > 4.5`, which is undefined",),
    }
    # One of the two GPUs is in use, and comes back.
    both = gpus(2, "Capability >= 7.0")
    for job, says in never.items():
        said = json.dumps(explained(pool, job.id, "never-fits", *says))
        assert "\\n" not in said
        assert "E+0" not in said
        assert "RequireGPUs = undefined" not in said
    explained(pool, both.id, "fits-when-free")
    notes = noted(pool)
    assert (notes[newer.id], notes[both.id]) == ("never-fits", "no-free-slot")
