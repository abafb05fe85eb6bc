"""Jobs that `condor_q -analyze` finds machines for, where no ads are there to judge."""

from collections.abc import Iterator

from healer.detect.clues.parties import UNNAMED, Directory
from healer.detect.clues.signs import cite, story
from healer.model.events import Event
from healer.model.findings import Finding, Kind
from healer.model.snapshot import Snapshot

_LIMITS = (Event.CEILING_REACHED, Event.QUOTA_REACHED, Event.OUT_OF_TIME, Event.MAX_JOBS_RUNNING)


def detect(snapshot: Snapshot) -> Iterator[Finding]:
    rejections = snapshot.happened(Event.REJECTED)
    limited = any("no match" not in event.fields.get("reason", "") for event in rejections)
    analyses = [
        event
        for event in snapshot.happened(Event.ANALYZED)
        if any(event.fields.get(count, "0") != "0" for count in ("available", "unknown"))
    ]
    if analyses and not (snapshot.shapes or limited or snapshot.happened(*_LIMITS)):
        yield Finding(
            Kind.IDLE_WITH_MATCHES,
            "unknown",
            Directory(snapshot).daemon("schedd", UNNAMED),
            analyses[0].time,
            f"condor_q -analyze finds machines that would run job {analyses[-1].fields['job']}. "
            "It sees neither limits, nor failed negotiation, nor refused claims.",
            "Collect `condor_q -l JOB` and `condor_status -l` while it waits, and give them to "
            "`healer diagnose`, with one whole cycle of the NegotiatorLog and SchedLog.",
            cite(analyses, rejections),
            lead=True,
            timeline=story(analyses, rejections),
        )
