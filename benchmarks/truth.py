"""healer's match against `symmetricMatch` on whole ads, pair by pair.

python -m benchmarks.truth STRIDE      every STRIDEth cluster, in the pool of CONDOR_CONFIG
"""

import json
import sys

import htcondor2

from healer.condor.collector import query
from healer.condor.queue import read_queue
from healer.condor.slots import read_slots
from healer.condor.workers import Failed
from healer.model import attributes
from healer.model.snapshot import members


def compare(stride: int) -> dict[str, int]:
    address = htcondor2.param["COLLECTOR_HOST"]
    (schedd,) = query(address, "Schedd", attributes.SCHEDD)
    free = htcondor2.Collector().query(htcondor2.AdType.Startd, 'State == "Unclaimed"')
    jobs = htcondor2.Schedd().query(f"ProcId == 0 && ClusterId % {stride} == 0")
    reading = read_slots(address, read_queue(schedd, 600).demand, {}, (), "true", timeout=600)
    if isinstance(reading, Failed):
        raise SystemExit(reading.text)
    shapes = {shape.job.job_id: shape for shape in reading.shapes}
    matches = wrong = 0
    for job in jobs:
        expected = {slot["Name"] for slot in free if job.symmetricMatch(slot)}
        fits = shapes[f"{job['ClusterId']}.0"].fits
        wrong += len(expected ^ {reading.slots[index].name for index in members(fits)})
        matches += len(expected)
    return {"pairs": len(jobs) * len(free), "matches": matches, "wrong": wrong}


if __name__ == "__main__":
    print(json.dumps(compare(int(sys.argv[1]))))
