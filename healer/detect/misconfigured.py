"""A knob, a file or a clock is wrong, and the daemon runs on without what it should have given.

The signs in logs are in the catalogue. A wrong clock shows in the ads: a master dates its own as
it sends it, and the collector dates it again as it arrives.
"""

from collections.abc import Iterator, Sequence
from statistics import median_high, median_low

from healer.detect.kinds import Traits, clock_of
from healer.model.ad import Ad
from healer.model.findings import Evidence, Finding, Kind, Party
from healer.model.snapshot import Snapshot
from healer.model.words import amount, some, span, stamp
from healer.parties.thresholds import TOKEN_NOTICE_SECONDS, WRONG_CLOCK_SECONDS

_APART = 3  # hosts that each get a finding of their own
_ADVICE = (
    "Correct the wrong clock with chrony or another NTP client. Let running jobs end first: a "
    "master restarts all its daemons when the clock jumps by more than MAX_TIME_SKIP, 20 minutes "
    "by default."
)


def detect_live(snapshot: Snapshot) -> Iterator[Finding]:
    yield from _own_token(snapshot)
    yield from _wrong_clocks(snapshot)


def _own_token(snapshot: Snapshot) -> Iterator[Finding]:
    left = snapshot.token_expires - snapshot.time
    if not snapshot.token_expires or left > TOKEN_NOTICE_SECONDS:
        return
    when = f"expires in {span(left)}" if left > 0 else f"expired {span(-left)} ago"
    yield Finding(
        Kind.MISCONFIGURED,
        "own-token",
        Party("healer", snapshot.host),
        snapshot.time,
        f"healer's own token {when}. Without it, healer cannot read the pool or fix anything.",
        f"Put a new token in {snapshot.token_file}. `healer doctor` prints the command.",
        (Evidence(snapshot.token_file, f"exp = {stamp(snapshot.token_expires)}"),),
        sources=(),
    )


def _wrong_clocks(snapshot: Snapshot) -> Iterator[Finding]:
    masters = [ad for ad in snapshot.master.values() if not ad.foreign]
    skews = [ad.skew for ad in masters]
    # An update that waited for a hung collector looks like a slow clock, by one interval at most.
    limit = max(WRONG_CLOCK_SECONDS, 2 * snapshot.interval("MASTER_UPDATE_INTERVAL"))
    if max(map(abs, skews), default=0) <= limit:
        return
    # The clock that most hosts agree on is right, even if this host's is not among them.
    usual = min(median_low(skews), median_high(skews), key=abs)
    wrong = [ad for ad in masters if abs(ad.skew - usual) > limit]
    if len(wrong) > _APART:
        yield _finding(Party("pool", snapshot.pool), wrong, usual)
    else:
        yield from (_finding(Party("host", ad.machine, ad), [ad], usual) for ad in wrong)


def _finding(subject: Party, masters: Sequence[Ad], usual: float) -> Finding:
    def gap(master: Ad) -> str:
        return f"{span(abs(master.skew - usual))} {'ahead of' if master.skew > usual else 'behind'}"

    summary = f"Its clock is {gap(masters[0])} the pool's."
    if len(masters) > 1:
        names = some([ad.machine for ad in masters])
        summary = f"The clocks of {amount(len(masters), 'host')} are far off: {names}."
    seen = (f"the master of {ad.machine} dates its ad {gap(ad)} the others" for ad in masters)
    return Finding(
        Kind.MISCONFIGURED,
        "clock",
        subject,
        min(ad.count("LastHeardFrom") for ad in masters),
        f"{summary} Tokens, timeouts and the times in logs depend on a correct clock.",
        _ADVICE,
        tuple(Evidence("collector", text) for text in seen)[:_APART],
    )


KIND = Traits(
    Kind.MISCONFIGURED,
    causes=("clock", "own-token"),
    depth=25,
    stops=lambda it: [clock_of(it.subject) if it.cause == "clock" else it.subject],
)
