"""Runs one test host's master, and ends all that it started when standard input closes.

The pool's owner holds the other end of that pipe, so it closes however the owner dies. As a
subreaper the keeper inherits orphaned daemons and jobs, so none escapes.

    python keeper.py UID GID COMMAND...
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time

import psutil

PR_SET_CHILD_SUBREAPER = 36


def keep(uid: int, gid: int, command: list[str]) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    groups: list[int] | None = [] if os.getuid() == 0 else None
    try:
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, user=uid, group=gid, extra_groups=groups, umask=0o022
        )
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps for us.
        sys.stdin.buffer.read()
    finally:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        _end_descendants()


def _end_descendants() -> None:
    deadline = time.monotonic() + 20
    while (left := psutil.Process().children(recursive=True)) and time.monotonic() < deadline:
        # Stopped first, so that no daemon lives to report another's death.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in left:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
        time.sleep(0.02)


if __name__ == "__main__":
    keep(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
