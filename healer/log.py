"""healer's own log, on standard error. Most commands log nothing, and never pay for the import."""

import os
import sys
from functools import cache
from typing import Any


@cache
def _processors() -> list[Any]:
    from structlog import processors

    # The journal has a clock of its own.
    clock = [] if "JOURNAL_STREAM" in os.environ else [processors.TimeStamper("iso")]
    line = processors.LogfmtRenderer(key_order=["timestamp", "level", "event"], drop_missing=True)
    return [processors.add_log_level, *clock, line]


def _say(level: str, event: str, fields: dict[str, Any]) -> None:
    import structlog

    logger = structlog.wrap_logger(structlog.PrintLogger(sys.stderr), _processors())
    getattr(logger, level)(event, **fields)


def info(event: str, **fields: Any) -> None:
    _say("info", event, fields)


def warning(event: str, **fields: Any) -> None:
    _say("warning", event, fields)


def error(event: str, **fields: Any) -> None:
    _say("error", event, fields)
