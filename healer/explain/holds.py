"""What to do about a held job, by the catalogue's entry for its reason or its hold code."""

from healer.analysis.episodes import episodes
from healer.catalogue.recognise import Recogniser
from healer.detect.kinds import depth_in_logs
from healer.model.ad import Ad
from healer.model.snapshot import Snapshot
from healer.observe.logs import headers
from healer.observe.logs.clock import Clock
from healer.observe.logs.scan import Scanner


def meaning(job: Ad, known: Recogniser) -> str:
    """What the hold means, and what to do. Empty if the catalogue knows neither reason nor code."""
    code = f"Code {job.count('HoldReasonCode'):.0f} Subcode {job.count('HoldReasonSubCode'):.0f}"
    line = headers.held(f"{job.text('HoldReason')} {code}", {"slot": job.text("LastRemoteHost")})
    event = Scanner(known, "", Clock(0)).event(line, 0, 0)
    alone = Snapshot(0, live=False, events=(event,) if event else (), catalogue=known.entries)
    return " ".join(
        episode.words(f"{episode.entry.means} {episode.entry.advice}")
        for episode in episodes(alone, depth_in_logs)
        if episode.entry.kind and not episode.entry.event
    )
