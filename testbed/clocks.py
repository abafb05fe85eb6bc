"""A clock of its own for one host's daemons, by libfaketime. The machine's is never touched."""

from functools import cache as once
from pathlib import Path

from testbed import cache, debian
from testbed.host import Host
from testbed.waiting import BedError


def own_clock(host: Host) -> tuple[str, ...]:
    """A wrapper for its master, under which `shift` takes effect within ten seconds."""
    if not host.as_root:
        raise BedError("only a host that runs as root has the mounts for a clock of its own")
    shift(host, 0)
    # libfaketime names a semaphore after each process's id, and every host counts its ids from 1.
    return (
        *("sh", "-c", 'mount -t tmpfs none /dev/shm && exec env "$@"', "clock"),
        f"LD_PRELOAD={_libfaketime()}",
        f"FAKETIME_TIMESTAMP_FILE={host.dir / 'clock'}",
        "FAKETIME_DONT_FAKE_MONOTONIC=1",
    )


def shift(host: Host, seconds: int) -> None:
    """Set its clock so far ahead of the true time."""
    host.account.write(host.dir / "clock", f"{seconds:+}\n")


@once
def _libfaketime() -> Path:
    """Debian 12's, whose C library is no newer than that of any program that it is loaded into."""

    def fill(prefix: Path) -> None:
        debian.unpack("bookworm", ["libfaketime"], prefix, [], only=("libfaketime",))

    return next(cache.entry("faketime", "libfaketime", fill).rglob("libfaketime.so.1"))
