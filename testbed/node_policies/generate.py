"""Made-up node policies that do nothing to a job until its node is quarantined.

Each has three parts: a sign that turns true on a closed node, a chain of attributes that pass it
on, and a knob that acts on it. Some signs never turn true, and some knobs harm no job.
"""

import random
from dataclasses import dataclass

from testbed.config import Knobs
from testbed.product import DROP_IN

DROP_INS = {
    "current": DROP_IN.read_text(),
    "0.1.0": "START = ($(START)) && (MY.HealerQuarantine =!= true)\n",
}
_FOLLOWS_START = {"IS_OWNER": "START =?= false"}
_SUSPENDING = {"WANT_SUSPEND": True, "CONTINUE": False}

# {idle} is a slot of the same node that runs nothing.
_SIGNS: list[tuple[str, Knobs]] = [
    ("START =?= false", {}),
    ("MY.Start is false", {}),
    ("!(start ?: true)", {}),
    ("($(START)) =?= false", {}),
    ("MY.Requirements =?= false", {}),
    ("HealerQuarantine =?= true", {}),
    ("HealerQuarantineReason =!= undefined", {}),
    ("IsOwner =?= true", _FOLLOWS_START),
    ("Rank < 0", {"RANK": "ifThenElse(START =?= false, -1, 0)"}),
    ("CpuBusy =?= true", {"CpuBusy": "START =?= false"}),
    ('eval(strcat("St", "art")) =?= false', {}),
    ('MY["Start"] =?= false', {}),
    ("[closed = MY.Start =?= false].closed", {}),
    ("{idle}_Start =?= false", {"STARTD_SLOT_ATTRS": "Start"}),
    ('{idle}_State =?= "Owner"', {"STARTD_SLOT_ATTRS": "State", **_FOLLOWS_START}),
    ('{idle}_State =?= "Owner"', {"STARTD_SLOT_ATTRS": "State"}),
    ('State =?= "Owner"', _FOLLOWS_START),
    ('TARGET.Owner =?= "start"', _FOLLOWS_START),
    ("Memory < 0", {}),
]
# Each is a list of knobs that get the sign, and knobs that it takes for them to bite.
_EFFECTS: list[tuple[list[str], Knobs]] = [
    (["PREEMPT"], {}),
    (["PREEMPT_VANILLA"], {}),
    (["STARTD.PREEMPT"], {}),
    (["STARTD.PREEMPT_VANILLA"], {}),
    (["Startd.preempt_Vanilla"], {}),
    (["SLOT_TYPE_1_PREEMPT"], {}),
    (["SLOT1_PREEMPT"], {}),
    (["PREEMPT", "KILL"], {"WANT_VACATE": False}),
    (["PREEMPT", "WANT_HOLD"], {}),
    (["WANT_HOLD"], {"PREEMPT": "WANT_HOLD"}),
    (["SUSPEND"], _SUSPENDING),
    (["SUSPEND_VANILLA"], _SUSPENDING),
    (["SUSPEND"], {"PREEMPT": "SUSPEND"}),
    (["WANT_SUSPEND"], {"SUSPEND": True, "CONTINUE": False}),
    (["WANT_SUSPEND_VANILLA"], {"SUSPEND": True, "CONTINUE": False}),
    (["STARTD.DAEMON_SHUTDOWN"], {}),
    (["RANK"], {}),
    (["IS_OWNER"], {}),
]
_STARTS = ("true", 'TARGET.Owner =!= "nobody"', "TARGET.RequestMemory < 100000 && Cpus >= 0")


@dataclass(frozen=True)
class Case:
    drop_in: str  # a key of DROP_INS
    knobs: Knobs


def case(chance: random.Random, idle: str) -> Case:
    """`idle` is the name of a slot that will run nothing, such as slot2."""
    (sign, for_sign), (acting, for_effect) = chance.choice(_SIGNS), chance.choice(_EFFECTS)
    while for_sign.keys() & set(acting):  # it would read itself
        acting, for_effect = chance.choice(_EFFECTS)
    knobs = {"START": chance.choice(_STARTS), **for_sign, **for_effect}
    sign, links = sign.replace("{idle}", idle), [f"Link{n}" for n in range(chance.randrange(4))]
    for link in links:
        knobs[link] = sign
        sign = chance.choice([link, f"MY.{link.upper()}", f"$({link})", f"{link} && Memory > 0"])
    if links:
        knobs[chance.choice(["STARTD_ATTRS", "SLOT_TYPE_1_STARTD_ATTRS"])] = " ".join(links)
    if acting == ["IS_OWNER"]:  # a startd exits if this is undefined, as a link is at a reconfig
        sign = f"({sign}) =?= true"
    return Case(chance.choice(sorted(DROP_INS)), knobs | dict.fromkeys(acting, f"({sign})"))
