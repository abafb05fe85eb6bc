"""Whether a test job on a free slot could still cost a running job something.

The job's own Requirements keep it off every slot that is in use. But a node's policy can stop one
slot's job because another slot gets busy: whole-node slots suspend their neighbours, and jobs on a
backfill slot are evicted. So the references of everything that can stop a job are followed.
"""

import re
from collections import defaultdict

from healer.condor.node_policy import STOPS_A_JOB, base, meaning, names_in, without_strings
from healer.model.ad import Ad
from healer.model.findings import Party
from healer.model.probes import Ask, Probe

_COMPUTED_NAME = re.compile(r"(?i)\beval\s*\(|\b(?:my|self)\s*\[")
_BACKFILL_CLASH = "RESOURCECONFLICT"


def policy_of(node: Party) -> Probe:
    return Probe(Ask.NODE_POLICY, node.ad.address)


def felt_by_neighbours(policy: Ad) -> str:
    """How a start on one slot might stop another slot's job, as a clause; empty if it cannot."""
    definitions = defaultdict(list)
    for name in policy:
        definitions[meaning(name)].append(policy.text(name))
    for knob in sorted(name for name in policy if STOPS_A_JOB.fullmatch(base(name))):
        waiting, seen = [policy.text(knob)], set[str]()
        while waiting:
            text = waiting.pop()
            if _COMPUTED_NAME.search(without_strings(text)):
                return f"its {base(knob)} may read the state of other slots"
            for name in set(names_in(text)) - seen:
                if base(name) != name.upper() or name.upper() == _BACKFILL_CLASH:
                    return f"its {base(knob)} reads {name}"
                seen.add(name)
                waiting += definitions.get(meaning(name), ())
    return ""
