"""Keeping the metrics file and the HTTP endpoint up to date. Their failure stops no healing."""

import contextlib
import os
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from healer import log
from healer.act import ACTIONS
from healer.errors import StoreError
from healer.model.report import Report
from healer.outlets.endpoint import Endpoint, Reply, kept_open
from healer.present.metrics import Metrics, Tally
from healer.store.state import Store


class Exporter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tally = Tally()
        self._report: Report | None = None
        self._endpoint: Endpoint | None = None
        with contextlib.suppress(StoreError):
            self._tally = Tally(**store.value("tally") or {})
        for action in ACTIONS:
            self._tally.expect(action)

    def count(self, report: Report | None) -> None:
        self._report = report
        self._tally.add(report)
        # A full disk is when the metrics matter most, so they do not wait for the state.
        with contextlib.suppress(StoreError), self._store.transaction():
            self._store.set_value("tally", asdict(self._tally))

    def show(
        self,
        file: Path | None,
        listen: tuple[str, int] | None,
        backlog: int,
        reloaded: bool,
        dropped: int,
    ) -> None:
        page = Metrics(self._tally, self._report, backlog, reloaded, dropped).render()
        try:
            if file:
                _replace(file, page)
        except OSError as error:
            log.error("cannot write metrics_file", path=str(file), error=error.strerror)
        try:
            self._serve(listen, page)
        except OSError as error:
            log.error("cannot listen on metrics_listen", address=listen, error=error.strerror)

    def _serve(self, listen: tuple[str, int] | None, page: bytes) -> None:
        endpoint, self._endpoint = self._endpoint, None
        self._endpoint = kept_open(endpoint, listen, _Scraped(page))
        if self._endpoint:
            self._endpoint.show(page)


@dataclass
class _Scraped:
    page: bytes

    def take(self, news: bytes) -> None:
        self.page = news

    def reply(self, path: str, host: str) -> Reply:
        if path.partition("?")[0] not in ("/", "/metrics"):
            return Reply(404, b"The metrics are at /metrics.\n")
        return Reply(200, self.page, "text/plain; version=0.0.4; charset=utf-8")


def _replace(file: Path, page: bytes) -> None:
    """In one step, and readable by the node exporter's account whatever the umask."""
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=".healer-")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            os.fchmod(descriptor, 0o644)
            stream.write(page)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)
