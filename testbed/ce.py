"""A compute entrypoint, as HTCondor-CE sets one up beside an access point.

It is a small pool of its own: a master, a collector, a schedd and a job router, of which the
site's collector knows nothing. The router submits a copy of each job to the access point, with
`RoutedBy = "htcondor-ce"`. When that copy returns to idle after a start, the CE removes both.
"""

from testbed.config import Knobs
from testbed.host import Host


def knobs(access_point: Host, manager: Host, uid_domain: str) -> Knobs:
    retried = "(JobStatus == 1 && NumJobStarts == 1) || NumJobStarts > 1"
    return {
        "DAEMON_LIST": "MASTER COLLECTOR SCHEDD JOB_ROUTER",
        "UID_DOMAIN": uid_domain,
        "SCHEDD_SEND_RESCHEDULE": False,
        "SYSTEM_PERIODIC_REMOVE": f"RoutedToJobId =!= undefined && ({retried})",
        "SYSTEM_PERIODIC_REMOVE_REASON": '"The CE does not try a job again."',
        "PERIODIC_EXPR_INTERVAL": 2,
        "QUEUE_SUPER_USER_MAY_IMPERSONATE": ".*",
        "JOB_ROUTER_NAME": "htcondor-ce",
        "JOB_ROUTER_POLLING_PERIOD": 2,
        "JOB_ROUTER_USE_DEPRECATED_ROUTER_ENTRIES": False,
        "JOB_ROUTER_ROUTE_NAMES": "Site",
        "JOB_ROUTER_ROUTE_Site": ["UNIVERSE VANILLA", "REQUIREMENTS true", "SET RoutedJob true"],
        "JOB_ROUTER_SCHEDD2_NAME": access_point.fqdn,
        "JOB_ROUTER_SCHEDD2_POOL": manager.address,
        "JOB_ROUTER_SCHEDD2_SPOOL": access_point.dir / "spool",
        "JOB_ROUTER_SCHEDD2_JOB_QUEUE_LOG": access_point.dir / "spool/job_queue.log",
    }
