"""Webhooks, and mail and chat through apprise.

A receiver's URL is a secret. It is known by a digest in the state and by its place in the logs,
and no library's error text, which may quote it, is passed on.
"""

import hashlib
import logging
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from healer.present import json
from healer.present.notices import Message
from healer.settings import Settings


@dataclass(frozen=True)
class Receiver:
    setting: str  # "webhooks" or "notify_urls"
    place: int
    url: str = field(repr=False)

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

    def send(self, message: Message) -> str | None:
        """None once the receiver has taken the message, or else why not. It may block."""
        try:
            post = _post if self.setting == "webhooks" else _notify
            return self.fault() or post(self.url, message)
        except Exception as error:
            cause = getattr(error, "reason", None)
            cause = cause if isinstance(cause, OSError) else error
            return getattr(cause, "strerror", None) or type(cause).__name__


def receivers(settings: Settings) -> list[Receiver]:
    lists = {"webhooks": settings.webhooks, "notify_urls": settings.notify_urls}
    found = (
        Receiver(setting, place, url)
        for setting, urls in lists.items()
        for place, url in enumerate(urls, 1)
    )
    return list({receiver.key: receiver for receiver in found}.values())


def _post(url: str, message: Message) -> str | None:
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
        return None if 200 <= reply.status < 300 else f"HTTP status {reply.status}"


def _notify(url: str, message: Message) -> str | None:
    level = "failure" if message.needs_a_person else "success" if message.all_over else "warning"
    taken = _apprise(url).notify(message.body, message.title, notify_type=level, body_format="text")
    return None if taken else "not taken; `apprise -vv -b test URL` says why"


def _apprise(url: str) -> Any:
    """False if the URL is no good."""
    import apprise

    logging.getLogger("apprise").disabled = True
    # Threads and files of its own are of no use for one URL.
    return apprise.Apprise(url, asset=apprise.AppriseAsset(async_mode=False, app_id="healer"))
