"""Where a pass's results go when nobody is watching: notices and metrics."""

import contextlib

from healer.errors import HealerError
from healer.settings import Settings
from healer.store.state import Store

RECEIVERS = "receivers"  # the state's record of deliveries


def has_receivers(settings: Settings) -> bool:
    """In these settings, or in those of the service, which a command by hand may lack."""
    if settings.webhooks or settings.notify_urls:
        return True
    store = Store(settings.state_dir, writable=False)
    with contextlib.closing(store), contextlib.suppress(HealerError):
        return bool((store.value(RECEIVERS) or {}).get("places"))
    return False
