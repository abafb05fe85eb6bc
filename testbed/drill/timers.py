"""The drill's clock: HTCondor's and healer's default times, divided by one factor."""

from testbed import overlays

FACTOR = 20
MINUTE = 60 / FACTOR

# HTCondor's defaults, in seconds.
DEFAULTS = {
    "ALIVE_INTERVAL": 300,
    "CLAIM_WORKLIFE": 1200,
    "CLASSAD_LIFETIME": 900,
    "COLLECTOR_UPDATE_INTERVAL": 900,
    "JOB_DEFAULT_LEASE_DURATION": 2400,
    "MASTER_BACKOFF_CONSTANT": 9,
    "MASTER_UPDATE_INTERVAL": 300,
    "MATCH_TIMEOUT": 120,
    "NEGOTIATOR_CYCLE_DELAY": 20,
    "NEGOTIATOR_INTERVAL": 60,
    "NEGOTIATOR_MIN_INTERVAL": 5,
    "NEGOTIATOR_UPDATE_INTERVAL": 300,
    "NOT_RESPONDING_TIMEOUT": 3600,
    "REQUEST_CLAIM_TIMEOUT": 1800,
    "SCHEDD_INTERVAL": 300,
    "SCHEDD_MIN_INTERVAL": 5,
    "SHUTDOWN_FAST_TIMEOUT": 300,
    "STATISTICS_WINDOW_QUANTUM": 240,
    "STATISTICS_WINDOW_SECONDS": 1200,
    "UPDATE_INTERVAL": 300,
}
CONDOR = {name: max(1, round(seconds / FACTOR)) for name, seconds in DEFAULTS.items()}

HEALER = {
    "HEALER_INTERVAL": f"{MINUTE:.0f}s",
    "HEALER_CONFIG_SETTLE": f"{5 * MINUTE:.0f}s",
    # Daemons answer no faster for the factor, so this deadline is cut to a quarter only.
    "HEALER_TIMEOUT": "5s",
}

# The shipped day would be 72 minutes even here.
OUT_OF_SERVICE = 10 * MINUTE


def policy_files() -> dict[str, str]:
    return {
        "10-scaled.toml": overlays.scaled(FACTOR),
        "20-shorter.toml": f'[out-of-service]\nfor = "{OUT_OF_SERVICE:.0f}s"\n',
    }


def threshold(policy: str) -> float:
    """How long a state must last before this policy makes it a finding."""
    return OUT_OF_SERVICE if policy == "out-of-service" else overlays.shipped_for(policy) / FACTOR
