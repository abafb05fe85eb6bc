"""`healer doctor`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click

from healer.cli import options
from healer.doctor import examine
from healer.doctor.check import Check, Status
from healer.model.words import amount
from healer.present.text import row
from healer.settings import Settings
from healer.site import Site

_INDENT = 8


@click.command()
@options.common()
@options.fetch_logs
@click.option("--all", "every_daemon", is_flag=True, help="Ask every daemon, not a sample.")
@click.option("--test-notice", is_flag=True, help="Send each receiver a test message.")
def doctor(settings: Settings, output_format: str, every_daemon: bool, test_notice: bool) -> int:
    """Check that healer is set up correctly.

    It shows what works, what does not, and how to turn on what is off. It changes no daemon. If
    `canary_schedd` is set, it runs one test job. Exits 1 if a check fails. A feature that is off
    is not a failure.
    """
    site = Site.open(settings, writable=False)
    checks = list(examine(site, every_daemon=every_daemon, test_notice=test_notice))
    passed = all(check.status is not Status.FAIL for check in checks)
    document = {"ok": passed, "checks": [asdict(check) for check in checks]}
    options.answer(output_format, document, list(_lines(checks)))
    return 0 if passed else 1


def _lines(checks: Sequence[Check]) -> Iterator[str]:
    # The worst comes last, where a terminal leaves it in sight.
    checks = sorted(checks, key=lambda check: list(Status).index(check.status))
    for check, following in zip(checks, [*checks[1:], None], strict=True):
        label = "FAIL" if check.status is Status.FAIL else check.status
        yield from row(label, f"{check.name}: {check.text}", _INDENT)
        if check.fix and not (following and following.fix == check.fix):
            how = "To turn it on" if check.status is Status.OFF else "To fix it"
            yield from row("", f"{how}: {check.fix}", _INDENT)
    counts = Counter(check.status for check in checks)
    yield ""
    yield f"{amount(counts[Status.FAIL], 'failure')}, {amount(counts[Status.WARN], 'warning')}."
    if counts[Status.FAIL]:
        yield "Fix the lines marked FAIL, and run this again."
    if off := counts[Status.OFF]:
        yield f"Optional features that are off: {off:,}. healer works without them."
