"""Temporary."""

_ORDER = [
    "resource-exhausted",
    "misconfigured",
    "split-pool",
    "bad-address",
    "negotiator-stalled",
    "daemon-restarting",
    "auth-denied",
    "daemon-down",
    "black-hole",
    "claim-refused",
    "transfer-stalled",
    "match-cycling",
    "jobs-held",
    "jobs-disconnecting",
    "claimed-idle",
    "schedd-unresponsive",
    "task-failing",
    "idle-with-matches",
]


def depth(kind: str) -> int:
    return _ORDER.index(kind) if kind in _ORDER else 99


def is_explained_in_place(kind: str, other: str) -> bool:
    return kind == "daemon-restarting" or depth(kind) <= depth(other)
