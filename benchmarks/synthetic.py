"""Fills a throw-away pool with slot ads and idle jobs. The bindings need a process of their own:

    python -m benchmarks.synthetic slots MACHINES PORT STUCK | jobs SHAPES EACH

A machine has a master, a partitionable slot with resources left, and nine claimed children.
`Disk` and `Machine` differ for each, and do decide matches.
"""

import os
import random
import sys
import time
from collections.abc import Iterator
from typing import Any

import classad2
import htcondor2

CHILDREN = 9
_BATCH = 1000
_SPARE: list[None] = []
# The expressions are those of a 25.x startd.
_EVERY_SLOT = """
    MyType = "Machine"; Arch = "X86_64"; OpSys = "LINUX"; UidDomain = "pool.test"; SlotID = 1;
    CondorVersion = "$CondorVersion: 25.14.1 2026-10-16 $"; HasFileTransfer = true; GPUs = 0;
    MachineResources = "Cpus Memory Disk Swap GPUs"; MappingMethod = "Hardlink";
    SlotWeight = Cpus; Rank = 0.0; Start = true; Requirements = Start && WithinResourceLimits;
    JobStarts = 100; RecentJobStarts = 1; KeyboardIdle = 86400; NewDSlotNotMatch = 0;
    WithinResourceLimits = MY.Cpus > 0 && TARGET.RequestCpus <= MY.Cpus && MY.Memory > 0
      && TARGET.RequestMemory <= MY.Memory && MY.Disk > 0
      && (TARGET.RequestDisk - ifthenelse(MappingMethod ?: "" != "Copy",
          ifthenelse(RequestedCatalogs =?= undefined || catalogs =?= undefined, 0,
          sum(evalInEachContext(member(CatalogID, RequestedCatalogIDs) ? CatalogSize : 0,
          catalogs))), 0)) <= MY.Disk
      && (TARGET.RequestGPUs =?= undefined || MY.GPUs >= TARGET.RequestGPUs);
"""
# With these an ad has about 190 attributes, as a real one does.
_FILLER = "".join(
    f"Filler{n} = {('false', '7', '0.5', chr(34) + 'a few words' + chr(34))[n % 4]};"
    for n in range(150)
)
_EVERY_MASTER = """
    MyType = "DaemonMaster"; CondorVersion = "$CondorVersion: 25.14.1 2026-10-16 $";
""" + ";".join(_FILLER.split(";")[:30])


def machine(number: int) -> str:
    return f"node{number:06}.pool.test"


def advertise(machines: int, port: int, stuck: int) -> None:
    """`stuck` slots in a hundred have been Claimed/Idle for two hours."""
    collector, batch = htcondor2.Collector(), []
    schedd = collector.query(htcondor2.AdType.Schedd, projection=["Name"])[0]["Name"]
    for number in range(machines):
        for values in _slots(number, port, stuck, schedd):
            batch.append(classad2.ClassAd(f"[{_EVERY_SLOT}{_FILLER}]"))
            batch[-1].update(values)
        if len(batch) >= _BATCH or number == machines - 1:
            collector.advertise(batch, "UPDATE_STARTD_AD")
            batch = []
    masters = [_master(number, port) for number in range(machines)]
    for start in range(0, machines, _BATCH):
        collector.advertise(masters[start : start + _BATCH], "UPDATE_MASTER_AD")


def _address(number: int, port: int) -> str:
    return f"<127.{252 + (number >> 16)}.{number >> 8 & 255}.{number & 255}:{port}>"


def _master(number: int, port: int) -> Any:
    now, ad = int(time.time()), classad2.ClassAd(f"[{_EVERY_MASTER}]")
    ad.update(dict.fromkeys(("Name", "Machine"), machine(number)))
    ad.update(dict.fromkeys(("MyAddress", "MasterIpAddr"), _address(number, port)))
    ad.update(dict.fromkeys(("DaemonStartTime", "MyCurrentTime", "STARTD_StartTime"), now))
    ad["DaemonLastReconfigTime"] = now - 86400 - number
    return ad


def _slots(number: int, port: int, stuck: int, schedd: str) -> Iterator[dict[str, Any]]:
    rng, now, name = random.Random(number), int(time.time()), machine(number)
    address = _address(number, port)
    shared = {
        **dict.fromkeys(("Machine", "FileSystemDomain"), name),
        **dict.fromkeys(("MyAddress", "StartdIpAddr"), address),
        # An older startd would tell healer that the collector has restarted, and is half empty.
        **dict.fromkeys(("DaemonStartTime", "MyCurrentTime"), now),
        "DaemonLastReconfigTime": now - 86400 - number,
        "OpSysMajorVer": rng.choice((12, 13)),
    }
    idle = (number + 1) * stuck // 10 - number * stuck // 10
    for child in range(1, CHILDREN + 1):
        since = now - (7200 if child <= idle else rng.randrange(36000))
        yield shared | {
            **dict.fromkeys(("EnteredCurrentState", "EnteredCurrentActivity"), since),
            "Name": f"slot1_{child}@{name}",
            "SlotType": "Dynamic",
            "DynamicSlot": True,
            "State": "Claimed",
            "Activity": "Idle" if child <= idle else "Busy",
            "PublicClaimId": f"{address}#{now - 86400}#{child}#...",
            "RemoteUser": f"user{rng.randrange(50)}@pool.test",
            "RemoteScheddName": schedd,
            "Cpus": 1,
            "Memory": 2048,
            "Disk": 1 << 20,
        }
    cores = rng.randint(1, 8)
    yield shared | {
        **dict.fromkeys(("EnteredCurrentState", "EnteredCurrentActivity"), now - 86400),
        "Name": f"slot1@{name}",
        "SlotType": "Partitionable",
        "PartitionableSlot": True,
        "NumDynamicSlots": CHILDREN,
        "NumDynamicSlotsTime": now - rng.randrange(3600),
        "State": "Unclaimed",
        "Activity": "Idle",
        "TotalSlotCpus": cores + CHILDREN,
        "Cpus": cores,
        "Memory": 1024 * rng.randint(1, 16),
        "Disk": rng.randrange(10**7, 10**8),
    }


def submit(shapes: int, each: int) -> None:
    """One cluster of `each` jobs for every shape. Some fit no slot."""
    schedd = htcondor2.Schedd()
    # Each submission drops references to None, of which Python 3.11 dies when it has no more.
    _SPARE.extend([None] * 100 * shapes)
    for shape in range(shapes):
        rng = random.Random(shape)
        node = f'"{machine(rng.randrange(1000))}"'
        wishes = (
            f"TARGET.OpSysMajorVer >= {12 + shape % 2}",
            f"TARGET.Machine == {node}",
            f"TARGET.Machine =!= {node} && TARGET.OpSysMajorVer == 13",
        )
        description = {
            "executable": "/bin/sleep",
            "transfer_executable": "false",
            "initialdir": "/",
            "request_cpus": str(1 + shape % 10),
            "request_memory": str(1024 * (1 + shape // 10 % 20)),
            "request_disk": str(rng.randrange(10**6, 10**8)),
            "requirements": wishes[shape % 3],
        }
        schedd.submit(htcondor2.Submit(description), count=each)


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[2:]]
    if sys.argv[1] == "slots":
        advertise(*numbers)
    else:
        submit(*numbers)
    os._exit(0)  # a tidy exit would free the spare references
