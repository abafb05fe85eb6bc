"""What follows each pass: its notices are sent, and its metrics and page shown."""

import select
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from healer import log
from healer.condor import workers
from healer.errors import StoreError
from healer.model.report import Report
from healer.outlets.delivery import Delivery
from healer.outlets.receivers import receivers
from healer.settings import Settings
from healer.store.state import Store

if TYPE_CHECKING:
    from healer.outlets.exporter import Exporter
    from healer.outlets.page import Page

BACKGROUND_WAIT = 60
RUN_ONCE_WAIT = 5


class Publisher:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        timeout: float = BACKGROUND_WAIT,
        pasteable: Callable[[str], str] = str,
    ) -> None:
        """`pasteable` completes the commands in notices and on the page."""
        self.settings = settings
        self.reloaded = True
        self._store = store
        self._delivery = Delivery(store, timeout, pasteable)
        self._exporter: Exporter | None = None
        self._pasteable = pasteable
        self._page: Page | None = None

    @property
    def sending(self) -> bool:
        return bool(self._delivery.workers)

    def passed(self, report: Report | None) -> None:
        """None is a pass that failed."""
        if exporter := self._metrics():
            exporter.count(report)
        self._delivery.renew()
        self._dispatch()
        if page := self._live_page():
            page.passed(report, self.settings)

    def wait(self, seconds: float, *others: int) -> None:
        """Until a message ends, one of these descriptors is readable, or the time is up."""
        sending = self._delivery.workers
        limit = min([seconds, *(worker.deadline - time.monotonic() for worker in sending)])
        select.select([*(worker.fileno() for worker in sending), *others], [], [], max(0, limit))
        if self.collect():
            self._dispatch()

    def collect(self) -> bool:
        """Whether a message has just ended, and another may follow it at once."""
        try:
            return self._delivery.collect()
        except StoreError as error:
            log.error("cannot record a delivery", error=str(error))
            return False

    def show(self) -> None:
        if exporter := self._metrics():
            file, listen = self.settings.metrics_file, self.settings.metrics_listen
            delivery = self._delivery
            exporter.show(file, listen, delivery.backlog, self.reloaded, delivery.dropped)

    def open(self) -> None:
        """Before the first pass, while the process that the endpoints are forked from is small."""
        self.show()
        if page := self._live_page():
            page.listen(self.settings)

    def _dispatch(self) -> None:
        try:
            self._delivery.dispatch(receivers(self.settings))
        except StoreError as error:
            log.error("cannot send notices", error=str(error))
        self.show()

    def _metrics(self) -> "Exporter | None":
        if not self._exporter and (self.settings.metrics_file or self.settings.metrics_listen):
            from healer.outlets.exporter import Exporter

            self._exporter = Exporter(self._store)
        return self._exporter

    def _live_page(self) -> "Page | None":
        if not self._page and self.settings.page_listen:
            from healer.outlets.page import Page

            self._page = Page(self._store.folder.path, self._pasteable)
        return self._page


def publish_once(
    store: Store, settings: Settings, report: Report, pasteable: Callable[[str], str] = str
) -> None:
    """For `run-once`, which serves no HTTP. What is not taken soon waits for the next run."""
    settings = settings.model_copy(update={"metrics_listen": None, "page_listen": None})
    publisher = Publisher(store, settings, RUN_ONCE_WAIT, pasteable)
    publisher.passed(report)
    end = time.monotonic() + RUN_ONCE_WAIT + 0.1
    while publisher.sending and (left := end - time.monotonic()) > 0:
        publisher.wait(left)
    workers.kill_all()
