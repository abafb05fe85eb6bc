"""The shipped entries are not checked when healer starts, so they are checked here."""

import re
from collections import Counter

from healer import catalogue
from healer.catalogue import formats
from healer.catalogue.recognise import Recogniser
from tests.catalogue import programs

ENTRIES = catalogue.load().values()
IN_ANY_LINE = {"daemon", "DAEMON", "host", "slot", "job", "path", "folder", "knob", "address"}
FROM_OTHER_LINES = {"before", "sequel", "retry"}


def test_they_pass_the_checks_that_a_sites_entries_must():
    assert catalogue.checked(catalogue.SHIPPED, {}) == catalogue.load()


def test_a_code_has_one_meaning():
    counts = Counter(code for entry in ENTRIES for code in entry.code)
    assert [code for code, count in counts.items() if count > 1] == []


def test_a_sentence_uses_only_fields_that_its_lines_have():
    def unknown(entry):
        sources = (entry, *(catalogue.load()[name] for name in entry.continued_by))
        named = {name for each in sources for w in each.wordings for name in formats.fields(w)}
        used = re.findall(r"\{(\w+)[|}]", f"{entry.means} {entry.advice} {entry.subject}")
        return set(used) - named - IN_ANY_LINE - {"text", "reason", "methods"} - FROM_OTHER_LINES

    plain = (entry for entry in ENTRIES if entry.wordings and not entry.pattern)
    assert {entry.name: unknown(entry) for entry in plain if unknown(entry)} == {}


def test_every_wording_is_recognised_in_a_line_made_from_it():
    recogniser = Recogniser(catalogue.load())

    def is_recognised(entry, wording):
        line = re.sub(r"%[\d.lz]*([a-z])", value, programs.as_in_source(wording))
        return entry in (found.entry for found in recogniser.recognise(" ".join(line.split())))

    def value(conversion):
        return "word" if conversion[1] == "s" else "7"

    plain = (entry for entry in ENTRIES if not entry.pattern and not entry.when)
    lost = [each for entry in plain for each in entry.wordings if not is_recognised(entry, each)]
    assert lost == []
