"""Webhooks, and mail and chat through apprise.

A receiver's URL is a secret. It is known by a digest in the state and by its place in the logs,
and no library's error text, which may quote it, is passed on.
"""

import hashlib
import logging
import time
from base64 import b64encode
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any
from urllib.parse import unquote, urlsplit

from healer.model.findings import Severity
from healer.model.report import Notice
from healer.model.words import DAY
from healer.present import json
from healer.present.notices import Message
from healer.settings import Settings

LONGEST_WAIT = DAY  # that a receiver can ask for
# The 4xx answers that are about the URL, the credentials or the moment, whatever is sent.
_NOT_ABOUT_CONTENT = (401, 402, 404, 405, 407, 408, 410, 421, 423, 425, 426, 429)
# A filter in front of a receiver answers 403 to text that it dislikes, and a bug in one 500.
_MAYBE_ABOUT_CONTENT = (403, 500)


class Blame(Enum):
    RECEIVER = auto()
    MESSAGE = auto()
    EITHER = auto()


@dataclass(frozen=True)
class Refusal:
    """Why a message was not taken."""

    text: str
    blame: Blame = Blame.RECEIVER
    wait: float = 0  # seconds for which the receiver wants nothing more


@dataclass(frozen=True)
class Receiver:
    setting: str  # "webhooks" or "notify_urls"
    place: int
    url: str = field(repr=False)
    least: Severity = field(default=Severity.INFO, compare=False)

    def wants(self, notice: Notice) -> bool:
        return notice.severity.rank >= self.least.rank

    @property
    def name(self) -> str:
        return f"{self.setting} entry {self.place}"

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.setting} {self.url}".encode()).hexdigest()[:16]

    def fault(self) -> str | None:
        """Why nothing can ever be sent here. Nothing is contacted."""
        if self.setting == "webhooks":
            return None  # checked with the settings
        try:
            return None if _apprise(self.url) else "apprise does not accept this URL"
        except ImportError:
            return "apprise is not installed; install healer with its [apprise] extra"

    def send(self, message: Message) -> Refusal | None:
        """None once the receiver has taken the message. It may block."""
        try:
            post = _post if self.setting == "webhooks" else _notify
            return Refusal(fault) if (fault := self.fault()) else post(self.url, message)
        except Exception as error:
            cause = getattr(error, "reason", None)
            cause = cause if isinstance(cause, OSError) else error
            # A server may hang up on a message that is too large, before it has read it all.
            hung_up = isinstance(cause, BrokenPipeError | ConnectionResetError)
            text = getattr(cause, "strerror", None) or type(cause).__name__
            return Refusal(text, Blame.EITHER if hung_up else Blame.RECEIVER)


def receivers(settings: Settings) -> list[Receiver]:
    lists = {"webhooks": settings.webhooks, "notify_urls": settings.notify_urls}
    found = (
        Receiver(setting, place, entry.url, entry.severity)
        for setting, entries in lists.items()
        for place, entry in enumerate(entries, 1)
    )
    # A URL that is given twice hears all that either entry asks for.
    return list({each.key: each for each in sorted(found, key=lambda r: -r.least.rank)}.values())


def _post(url: str, message: Message) -> Refusal | None:
    from urllib import request

    parts = urlsplit(url)
    credentials, _, place = parts.netloc.rpartition("@")
    headers = {"Content-Type": "application/json", "User-Agent": "healer"}
    if credentials:
        headers["Authorization"] = f"Basic {b64encode(unquote(credentials).encode()).decode()}"
    body = json.dumps(message.document()).encode()
    # No redirects: urllib would follow one with a GET, and call the lost message delivered.
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    with opener.open(
        request.Request(parts._replace(netloc=place).geturl(), body, headers)
    ) as reply:
        if 200 <= reply.status < 300:
            return None
        wait = _retry_after(reply.headers.get("Retry-After", ""))
        return Refusal(f"HTTP status {reply.status}", _blame(reply.status, wait), wait)


def _blame(status: int, wait: float) -> Blame:
    if status in _MAYBE_ABOUT_CONTENT:
        return Blame.EITHER
    if status // 100 != 4 or status in _NOT_ABOUT_CONTENT:
        return Blame.RECEIVER
    return Blame.EITHER if wait else Blame.MESSAGE  # who names a time may take it then


def _retry_after(header: str) -> float:
    """The header holds seconds or a date. Anything else asks for no wait."""
    if header.strip().isdecimal():
        return min(float(header), LONGEST_WAIT)
    try:
        date = parsedate_tz(header)
        return min(max(mktime_tz(date) - time.time(), 0), LONGEST_WAIT) if date else 0
    except (ValueError, OverflowError):
        return 0


def _notify(url: str, message: Message) -> Refusal | None:
    grave = message.needs_a_person or message.critical
    level = "failure" if grave else "success" if message.all_over else "warning"
    taken = _apprise(url).notify(message.body, message.title, notify_type=level, body_format="text")
    return (
        None
        if taken
        else Refusal("not delivered; `apprise -vv -b test URL` says why", Blame.EITHER)
    )


def _apprise(url: str) -> Any:
    """False if the URL is no good."""
    import apprise

    logging.getLogger("apprise").disabled = True
    # Threads and files of its own are of no use for one URL.
    return apprise.Apprise(url, asset=apprise.AppriseAsset(async_mode=False, app_id="healer"))
