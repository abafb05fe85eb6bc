"""Tells the blocks that the fast scanner may have from those that must be read line by line."""

from healer.observe.logs import headers
from healer.observe.saved import tables

SAMPLE = 1 << 13  # characters


def is_verbatim(block: str) -> bool:
    """Log lines, neither quoted nor wrapped, by a sample from each end."""
    ends = block[:SAMPLE].rpartition("\n")[0], block[-SAMPLE:].partition("\n")[2].rstrip()
    lines = ends[1].split("\n")
    appended = not headers.parse(lines[-1]) and any(
        tables.is_row(line) or line.startswith(("LastHeardFrom = ", "ServerTime = "))
        for line in lines
    )
    return not appended and all(map(_is_verbatim_sample, ends))


def _is_verbatim_sample(sample: str) -> bool:
    if "\n...\n" in sample:  # a job's event log, whose events have several lines
        return False
    alike = sample.count(f"\n{sample[:3]}") == sample.count("\n") > 0
    if alike and headers.parse(sample.partition("\n")[0]):
        return True
    lines = sample.split("\n")
    stamped = [line for line in lines if headers.parse(line)]
    too_wide_for_mail = max(map(len, stamped), default=0) > 140
    return len(stamped) >= len(lines) * (0.05 if too_wide_for_mail else 0.98)
