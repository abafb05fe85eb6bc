"""Site profiles: ways in which real sites set up HTCondor, for `Pool(profile=NAME)`.

A pool with no profile is HTCondor as its packages install it. Each profile adds what one kind of
site adds, so that healer is tested beside policies that it did not choose.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from testbed.config import DOMAIN, Knobs, static_slots


@dataclass(frozen=True)
class Profile:
    """roles: the knobs for each host that runs a "collector", a "schedd" or a "startd".
    submit: what this site's users must write into every submit file.
    strict: every connection is authenticated, and all hosts share one UID_DOMAIN.
    has_ce: a compute entrypoint stands beside the access point; see `ce.py`.
    """

    roles: Mapping[str, Knobs] = field(default_factory=dict)
    everywhere: Knobs = field(default_factory=dict)
    submit: Knobs = field(default_factory=dict)
    strict: bool = False
    has_ce: bool = False

    def knobs(self, daemons: tuple[str, ...]) -> Knobs:
        own = (self.roles.get(daemon, {}) for daemon in daemons)
        return {**self.everywhere, **{name: v for knobs in own for name, v in knobs.items()}}


# The schedd refuses a job that names no known accounting group, and groups share the pool.
_TAGS = Profile(
    {
        "collector": {
            "GROUP_NAMES": "physics biology operations",
            "GROUP_QUOTA_DYNAMIC_physics": 0.6,
            "GROUP_QUOTA_DYNAMIC_biology": 0.35,
            "GROUP_QUOTA_DYNAMIC_operations": 0.05,
            "GROUP_ACCEPT_SURPLUS": True,
        },
        "schedd": {
            "SUBMIT_REQUIREMENT_NAMES": "$(SUBMIT_REQUIREMENT_NAMES) Tag",
            "SUBMIT_REQUIREMENT_Tag": "JobUniverse == 7 || "
            'stringListMember(AcctGroup ?: "", "physics,biology,operations")',
            "SUBMIT_REQUIREMENT_Tag_REASON": '"Set accounting_group to physics, biology or '
            'operations."',
        },
    },
    submit={"accounting_group": "physics"},
)

# Held jobs are removed after 30 minutes, and so are jobs that start again and again. A node's
# health is a flag that the admin sets at run time.
_SHORT_HOLDS = Profile(
    {
        "schedd": {
            "SYSTEM_PERIODIC_REMOVE": "(JobStatus == 5 && time() - EnteredCurrentStatus > 30 * 60)"
            " || JobRunCount > 10",
            "PERIODIC_EXPR_INTERVAL": 10,
        },
        "startd": {
            "StartJobs": True,
            "NODE_IS_HEALTHY": 'TARGET.Owner =!= "banned"',
            "STARTD_ATTRS": "$(STARTD_ATTRS) StartJobs NODE_IS_HEALTHY",
            "STARTD.SETTABLE_ATTRS_ADMINISTRATOR": "StartJobs",
            "ENABLE_PERSISTENT_CONFIG": True,
            "PERSISTENT_CONFIG_DIR": "$(SPOOL)",
            "START": "NODE_IS_HEALTHY =?= true && StartJobs =?= true",
        },
    }
)

# A user with a better priority takes a running job's slot at once, and so does a job that the
# node ranks higher: here, one with `MY.Urgent = true`.
_PREEMPTION = Profile(
    {
        "collector": {"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > SubmitterUserPrio * 1.2"},
        "startd": {
            **static_slots(4),
            "RANK": "TARGET.Urgent =?= true",
            "MAXJOBRETIREMENTTIME": 0,
        },
    }
)

# The machine's owner comes first. `OwnerIsBack = true`, and a reconfig, stand for the keyboard:
# jobs are then suspended, and evicted after 20 seconds.
_DESKTOPS = Profile(
    {
        "startd": {
            **static_slots(4),
            "OwnerIsBack": False,
            "STARTD_ATTRS": "$(STARTD_ATTRS) OwnerIsBack",
            "START": "!OwnerIsBack",
            "IS_OWNER": "START =?= false",
            "WANT_SUSPEND": True,
            "SUSPEND": "OwnerIsBack",
            "CONTINUE": "!OwnerIsBack",
            "PREEMPT": 'Activity == "Suspended" && time() - EnteredCurrentActivity > 20',
            "WANT_VACATE": True,
            "MachineMaxVacateTime": 10,
            "POLLING_INTERVAL": 2,
        }
    }
)

# Grid jobs arrive through a compute entrypoint, whose job router submits them for their owners.
_CE = Profile({"schedd": {"QUEUE_SUPER_USER_MAY_IMPERSONATE": ".*"}}, has_ce=True)

# Each core is advertised twice. A job that asks for a whole node takes slot 3, and the jobs on
# slots 1 and 2 are suspended meanwhile.
_OVERSUBSCRIBED = Profile(
    {
        "startd": {
            "NUM_CPUS": 4,
            "SLOT_TYPE_1": "cpus=1, memory=25%, disk=25%, swap=25%",
            "SLOT_TYPE_1_PARTITIONABLE": False,
            "NUM_SLOTS_TYPE_1": 2,
            "SLOT_TYPE_2": "cpus=2, memory=50%, disk=50%, swap=50%",
            "SLOT_TYPE_2_PARTITIONABLE": False,
            "NUM_SLOTS_TYPE_2": 1,
            "STARTD_SLOT_ATTRS": "State",
            "WholeNodeIsBusy": '(eval(strcat("slot", 3, "_State")) =?= "Claimed")',
            "START": "ifThenElse(SlotID == 3, TARGET.WholeNode =?= true, "
            "TARGET.WholeNode =!= true && !$(WholeNodeIsBusy))",
            "WANT_SUSPEND": True,
            "SUSPEND": "SlotID != 3 && $(WholeNodeIsBusy)",
            "CONTINUE": "!$(WholeNodeIsBusy)",
            "POLLING_INTERVAL": 2,
        }
    }
)

# A busy access point: transforms rewrite every job, each user has a weighted limit, a failed
# transfer is released twice by the site itself, and ads expire early.
_TRANSFORMS = Profile(
    {
        "collector": {"CONCURRENCY_LIMIT_DEFAULT_user": 6, "CLASSAD_LIFETIME": 300},
        "schedd": {
            "JOB_TRANSFORM_NAMES": "$(JOB_TRANSFORM_NAMES) Limit Memory Pool",
            "JOB_TRANSFORM_Limit": [
                'EVALSET ConcurrencyLimits strcat("user.", Owner, ":", RequestCpus)'
            ],
            "JOB_TRANSFORM_Memory": ["REQUIREMENTS RequestMemory < 256", "SET RequestMemory 256"],
            "JOB_TRANSFORM_Pool": [
                "REQUIREMENTS JobUniverse == 5",
                f'SET Requirements ($(MY.Requirements)) && TARGET.PoolName =?= "{DOMAIN}"',
            ],
            "SYSTEM_PERIODIC_RELEASE": "HoldReasonCode == 13 && NumHolds < 3",
            "PERIODIC_EXPR_INTERVAL": 10,
        },
        "startd": {"PoolName": f'"{DOMAIN}"', "STARTD_ATTRS": "$(STARTD_ATTRS) PoolName"},
    }
)

PROFILES = {
    "default": Profile(),
    "strict": Profile(strict=True),
    "tags": _TAGS,
    "short-holds": _SHORT_HOLDS,
    "preemption": _PREEMPTION,
    "desktops": _DESKTOPS,
    "ce": _CE,
    "oversubscribed": _OVERSUBSCRIBED,
    "transforms": _TRANSFORMS,
}
