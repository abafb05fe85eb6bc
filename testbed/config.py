"""The HTCondor configuration of a test pool."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from testbed.account import Account
from testbed.binaries import Binaries

Knobs = Mapping[str, object]

DOMAIN = "pool.test"

# Users beside the pool's own account, with their ids on hosts whose daemons run as root.
USERS = {"alice": 64101, "bob": 64102, "carol": 64103}

# Nothing that reaches beyond loopback, and none of the start-up probes, which cost seconds.
ISOLATED: Knobs = {
    "LOCAL_CONFIG_FILE": "",
    "USER_CONFIG_FILE": "",
    "BIND_ALL_INTERFACES": False,
    "ENABLE_IPV6": False,
    "NO_DNS": True,
    "DEFAULT_DOMAIN_NAME": DOMAIN,
    "TRUST_DOMAIN": DOMAIN,
    "FILESYSTEM_DOMAIN": DOMAIN,
    "CONDOR_DEVELOPERS": "NONE",
    "CONDOR_DEVELOPERS_COLLECTOR": "NONE",
    "MAIL": "/bin/true",
    "CREATE_LOCKS_ON_LOCAL_DISK": False,
    "CREATE_CORE_FILES": False,
    "CONDOR_FSYNC": False,
    # Daemons that run as root would change the machine's sysctls and cgroups, and hide /tmp.
    "ENABLE_KERNEL_TUNING": False,
    "BASE_CGROUP": "",
    "MOUNT_UNDER_SCRATCH": "",
    "HEALER_REPAIR_REBOOT": "/bin/false",  # a node's repair must never reach this machine
    "RUNBENCHMARKS": False,
    "FILETRANSFER_PLUGINS": "",
    "ENABLE_URL_TRANSFERS": False,
    "JAVA": "",
    "DOCKER": "",
    "SINGULARITY": "",
    "STARTD_DETECT_GPUS": "",
    "PREEN": "",
    "NUM_CPUS": 4,
    "MEMORY": 4096,
}

BRISK: Knobs = {
    "NEGOTIATOR_INTERVAL": 3,
    "NEGOTIATOR_CYCLE_DELAY": 1,
    "NEGOTIATOR_MIN_INTERVAL": 1,
    "NEGOTIATOR_UPDATE_INTERVAL": 3,
    "UPDATE_INTERVAL": 5,
    "MASTER_UPDATE_INTERVAL": 5,
    "SCHEDD_INTERVAL": 5,
    "SCHEDD_MIN_INTERVAL": 1,
    "MASTER_BACKOFF_CONSTANT": 1,
}


def release(binaries: Binaries, account: Account) -> Knobs:
    return {
        "RELEASE_DIR": binaries.release,
        "LIBEXEC": binaries.libexec,
        "LIB": binaries.release / "lib/condor",
        "CONDOR_IDS": f"{account.uid}.{account.gid}",
    }


def packaged_security(binaries: Binaries) -> str:
    """The line that this series' packages put into /etc/condor/config.d."""
    return f"use security:{'recommended_v9_0' if binaries.series == '23' else 'recommended'}\n"


# What an admin adds to the packages' security. FS is left out of the methods: it fails between
# real hosts, and would succeed between these, which share /tmp.
GRANTS: Knobs = {
    "SEC_DEFAULT_AUTHENTICATION_METHODS": "IDTOKENS",
    "ALLOW_ADMINISTRATOR": f"$(ALLOW_ADMINISTRATOR) admin@{DOMAIN} healer@{DOMAIN}",
    "QUEUE_SUPER_USERS": f"root condor admin@{DOMAIN}",
}


def strict_security(method: str, users: Sequence[str]) -> Knobs:
    """One authentication method, required everywhere, and one UID_DOMAIN for all hosts."""
    daemons = f"condor@{DOMAIN}" if method == "IDTOKENS" else f"*@{DOMAIN}"
    return {
        "UID_DOMAIN": DOMAIN,
        "TRUST_UID_DOMAIN": True,
        "SEC_DEFAULT_AUTHENTICATION": "REQUIRED",
        "SEC_DEFAULT_ENCRYPTION": "REQUIRED",
        "SEC_DEFAULT_INTEGRITY": "REQUIRED",
        "SEC_DEFAULT_AUTHENTICATION_METHODS": method,
        "SEC_CLIENT_AUTHENTICATION_METHODS": method,
        "SEC_READ_AUTHENTICATION_METHODS": method,
        # Anything narrower denies execute-side@matchsession its RELEASE_CLAIM.
        "ALLOW_READ": "*",
        "ALLOW_WRITE": " ".join([daemons, *(f"{user}@{DOMAIN}" for user in users)]),
        "ALLOW_DAEMON": daemons,
        "ALLOW_NEGOTIATOR": daemons,
        "ALLOW_ADMINISTRATOR": f"{daemons} admin@{DOMAIN} healer@{DOMAIN}",
        "QUEUE_SUPER_USERS": "root condor admin",
    }


def folders(home: Path) -> Knobs:
    return {
        "LOCAL_DIR": home,
        **{name.upper(): home / name for name in ("log", "spool", "execute", "run", "lock")},
        "LOCAL_CONFIG_DIR": home / "config.d",
        "SEC_PASSWORD_DIRECTORY": home / "passwords.d",
        "SEC_TOKEN_POOL_SIGNING_KEY_FILE": home / "passwords.d/POOL",
        "SEC_TOKEN_DIRECTORY": home / "tokens.d",
        "SEC_TOKEN_SYSTEM_DIRECTORY": home / "tokens.d",
    }


def high_availability(managers: Sequence[str]) -> Knobs:
    return {
        "HAD_USE_SHARED_PORT": True,
        "HAD_LIST": ",".join(managers),
        "HAD_USE_PRIMARY": True,
        "HAD_USE_REPLICATION": False,
        "HAD_CONNECTION_TIMEOUT": 2,
        "HAD_UPDATE_INTERVAL": 5,
        "MASTER_NEGOTIATOR_CONTROLLER": "HAD",
    }


def static_slots(count: int) -> Knobs:
    """One-core static slots in place of the partitionable one."""
    return {
        "NUM_CPUS": count,
        "NUM_SLOTS_TYPE_1": count,
        "SLOT_TYPE_1": "cpus=1",
        "SLOT_TYPE_1_PARTITIONABLE": False,
    }


def render(knobs: Knobs) -> str:
    """Knobs as lines of a configuration or submit file."""
    return "".join(_line(name, value) for name, value in knobs.items())


def _line(name: str, value: object) -> str:
    """A list is a knob of several lines, such as a transform."""
    if isinstance(value, list):
        return "\n".join([f"{name} @=end", *value, "@end\n"])
    return f"{name} = {str(value).lower() if isinstance(value, bool) else value}\n"
