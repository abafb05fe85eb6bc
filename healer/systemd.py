"""The sd_notify protocol: one datagram to the socket that the service manager names."""

import contextlib
import math
import os
import socket

from healer.model.words import printable


class Manager:
    """The service manager, if there is one."""

    def __init__(self) -> None:
        # Taken out of the environment: HTCondor's tools speak this protocol too.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        watched = os.environ.pop("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        limit = int(microseconds) / 1e6 if watched and microseconds.isdecimal() else 0
        self.feed_every = limit / 3 or math.inf

    def tell(self, *fields: str) -> None:
        """Fields such as "READY=1". A manager that does not listen holds nothing up."""
        if not self._address:
            return
        message = "\n".join(printable(field)[:1000] for field in fields).encode()
        with (
            contextlib.suppress(OSError),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel,
        ):
            channel.sendto(message, socket.MSG_DONTWAIT, self._address)
