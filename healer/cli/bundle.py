"""`healer bundle`."""

import io
from pathlib import Path

import click

from healer.bundle import archive
from healer.bundle.anonymous import anonymous
from healer.cli import options
from healer.cycle import examine, observe
from healer.errors import BadInput
from healer.model.probes import Ask, Probe
from healer.model.report import Report
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some
from healer.settings import Settings
from healer.site import Site


@click.command()
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE.tar.gz",
    help="Where to write it.",
)
@options.common()
@options.fetch_logs
def bundle(settings: Settings, output_format: str, output: Path) -> int:
    """Write an anonymous archive to send with a support request.

    The names of users and hosts, and the addresses, are replaced. `healer diagnose` reads it.
    Exits 3 if it was written, but something could not be read.
    """
    site = Site.open(settings, writable=False)
    real = observe(site, site.store.recall(), _schedd_logs)
    copy = anonymous(real)
    report = examine(copy, site.policies)
    packed = io.BytesIO()
    archive.write(copy, report, packed)
    try:
        output.write_bytes(packed.getvalue())
    except OSError as error:
        raise BadInput(f"{output}: {error.strerror}.") from error

    original = examine(real, site.policies)
    lost = sorted(_causes(original) - _causes(report))
    counts = {"finding": len(report.findings), "slot": len(copy.slots), "line": len(copy.events)}
    lines = [f"Wrote {output}: {', '.join(amount(n, noun) for noun, n in counts.items())}."]
    lines += [f"Could not read {unread.source}: {unread.text}" for unread in original.unread]
    if lost:
        lines += [
            "With the names replaced, the archive no longer shows these problems: "
            f"{some(lost)}. Describe them in your message."
        ]
    if settings.fetch_logs is False and not any(event.daemon == "schedd" for event in copy.events):
        lines += ["It has no schedd's log: --fetch-logs adds those of other hosts."]
    document = {
        "file": str(output),
        **{f"{noun}s": count for noun, count in counts.items()},
        "unread": [unread.source for unread in original.unread],
        "lost": lost,
    }
    options.answer(output_format, document, lines)
    return 3 if original.unread else 0


def _schedd_logs(snapshot: Snapshot) -> list[Probe]:
    """A maintainer wants the schedd's side of each cycle too."""
    waiting = {shape.schedd for shape in snapshot.shapes}
    schedds = (ad for ad in snapshot.schedds if ad.label in waiting)
    return [Probe(Ask.LOG, ad.address, names=("SCHEDD",)) for ad in schedds]


def _causes(report: Report) -> set[str]:
    return {f"{finding.kind}/{finding.cause}" for finding in report.findings}
