"""Whatever error the catalogue knows, one line of it is never answered with "nothing stuck"."""

import re

from healer import catalogue
from healer.catalogue.recognise import is_alarming
from healer.cycle import examine
from healer.model.snapshot import Snapshot
from healer.observe.logs import headers
from healer.observe.logs.clock import Clock
from healer.observe.logs.scan import Scanner, shipped
from healer.present.text import verdict
from tests.catalogue.programs import as_in_source
from tests.detect.test_messages import LINES

NOTED = ("harmless", "session_unknown")


def made_from(wording):
    source = as_in_source(wording)
    return re.sub(r"%[\d.lz]*([a-z])", lambda found: "word" if found[1] == "s" else "7", source)


def headline(text):
    event = Scanner(shipped(), "pasted", Clock(0)).event(headers.headless(text), 1, 1)
    events = (event,) if event else ()
    alone = Snapshot(1, live=False, events=events, catalogue=catalogue.load())
    return verdict(examine(alone, ()))


def test_no_line_of_a_trouble_gives_a_clean_bill():
    troubles = [
        made_from(entry.wordings[0])
        for entry in catalogue.load().values()
        if (entry.kind or entry.alone) and entry.wordings
        if not (entry.pattern or entry.when or entry.only_repeated or entry.needs)
    ]
    assert len(troubles) > 300
    assert [text for text in troubles if "nothing stuck" in headline(text)] == []


def test_nor_does_an_error_that_a_detector_reads_and_finds_too_little():
    errors = [text for text, event, _ in LINES if is_alarming(text) and event not in NOTED]
    assert len(errors) > 20
    assert [text for text in errors if "nothing stuck" in headline(text)] == []
