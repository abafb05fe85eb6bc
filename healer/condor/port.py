"""Plain TCP connections to a host's HTCondor port. The kernel accepts them even for a hung daemon.

So they tell a host that is down from a daemon that hangs, and both from a link that is slow.
"""

import contextlib
import socket
import time

from healer.condor import workers
from healer.model.ad import Ad

_CONNECTIONS = 20  # enough packets to fill the queue of a very narrow link
_LONGEST = 20  # seconds in all: a clogged link may hold even the first packet that long


def try_port(address: str) -> Ad:
    """How many connections to <HOST:PORT?tcp> were `Accepted`, and their times in seconds."""
    host, _, port = address[1:].partition("?")[0].rpartition(":")
    deadline, times = time.monotonic() + min(_LONGEST, workers.time_left() - 1), list[float]()
    with contextlib.suppress(OSError):
        while len(times) < _CONNECTIONS and (began := time.monotonic()) < deadline:
            socket.create_connection((host, int(port)), deadline - began).close()
            times.append(time.monotonic() - began)
    slowest = sorted(times)[-2:] or [0]  # one alone may be a pause of healer's own
    return Ad(Tried=_CONNECTIONS, Accepted=len(times), Fastest=min(times or [0]), Slow=slowest[0])
