"""Whatever a mail or a rotation does to a log, its events stay the same."""

import gzip
import html
import quopri
import textwrap
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from healer.model.events import Event
from healer.observe.saved import read_saved

SCHEDD = "<10.2.0.5:9618?addrs=10.2.0.5-9618&noUDP&sock=schedd_71_ab12>"
MESSAGES = (
    "---------- Started Negotiation Cycle ----------",
    f"      Matched 41.3 erin@lab.test {SCHEDD} preempting none <10.2.0.9:9618> slot1@n9.lab.test",
    f"      Rejected 41.4 erin@lab.test {SCHEDD}: concurrency limit matlab reached",
    "Couldn't fetch ads: communication error",
    "Aborting negotiation cycle",
    "slot1_4: Changing state and activity: Claimed/Idle -> Preempting/Vacating",
    "slot2: State change: match timed out",
    "Error: can't find resource with ClaimId (<10.2.0.9:9618>#1700000000#7#...) for 442 "
    "(REQUEST_CLAIM)",
    "PERMISSION DENIED to erin@lab.test from host 10.2.0.5 for command 442 (REQUEST_CLAIM), "
    "access level DAEMON: reason: DAEMON authorization policy denies all access",
    "attempt to connect to <10.2.0.5:9618> failed: Connection refused (connect errno = 111).",
)
NOISE = (
    "Phase 2:  Performing accounting ...",
    "Return from HandleReq <command_query_ads> (handler: 0.000102s, sec: 0.000s, payload: 0.000s)",
)
PROSE = (
    "Hi all, our jobs sit idle. Is this a bug?",
    "I never see Aborting negotiation cycle, nor a match timed out.",
    "Aborting negotiation cycle is what the manual says should be printed here",
    "Thanks, Erin",
)


def log_of(messages, step=7):
    stamps = (time.gmtime(1_709_600_000 + step * n) for n in range(len(messages)))
    return [
        f"{time.strftime('%m/%d/%y %H:%M:%S', at)} {said}"
        for at, said in zip(stamps, messages, strict=True)
    ]


def meaning(*paths):
    return [(event.time, event.event, dict(event.fields)) for event in read_saved(paths).events]


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def write(lines, name="mail.txt", encoding="utf-8", newline="\n"):
        path = tmp_path_factory.mktemp("paste") / name
        path.write_text("".join(f"{line}\n" for line in lines), encoding, newline=newline)
        return path

    return write


def wrapped(lines, width):
    options = {"break_long_words": False, "break_on_hyphens": False}
    return [part for line in lines for part in textwrap.wrap(line, width, **options)]


logs = st.lists(st.sampled_from(MESSAGES + NOISE), min_size=1, max_size=12).map(log_of)
seeded = settings(derandomize=True, deadline=None, max_examples=400, database=None)


@seeded
@given(
    log=logs,
    width=st.none() | st.integers(60, 100),
    quote=st.sampled_from(["", "> ", ">> ", "> > ", "    "]),
    spaced=st.booleans(),
    twice=st.booleans(),
    prose=st.tuples(st.sampled_from(PROSE), st.sampled_from(PROSE)),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_mailed(save, log, width, quote, spaced, twice, prose, encoding, newline):
    body = [quote + line for line in (wrapped(log, width) if width else log)]
    mail = ["Grüße aus Zürich", "", prose[0], "", *body, "", prose[1], "", *(log if twice else ())]
    if spaced:
        mail = [part for line in mail for part in (line, "")]
    assert meaning(save(mail, encoding=encoding, newline=newline)) == meaning(save(log))


@seeded
@given(log=logs, width=st.sampled_from([80, 100, 132]))
def test_copied_from_a_terminal(save, log, width):
    cut = [line[start : start + width] for line in log for start in range(0, len(line), width)]
    assert meaning(save(["$ tail StartLog", *cut])) == meaning(save(log))


@seeded
@given(log=logs, data=st.data())
def test_rotated(save, tmp_path_factory, log, data):
    folder = tmp_path_factory.mktemp("rotated")
    first, second = sorted(data.draw(st.integers(0, len(log))) for _ in range(2))
    older, old = data.draw(
        st.sampled_from(
            [(".2.gz", ".1"), (".20240301T000000", ".20240302T000000.gz"), (".1", ".old")]
        )
    )
    for suffix, lines in ((older, log[:first]), (old, log[first:second]), ("", log[second:])):
        text = "".join(f"{line}\n" for line in lines).encode()
        (folder / f"Log{suffix}").write_bytes(gzip.compress(text) if "gz" in suffix else text)
    assert meaning(folder) == meaning(save(log))


@pytest.mark.parametrize(
    "mangle",
    [
        lambda log: ["<html><pre>", *map(html.escape, log), "</pre></html>"],
        lambda log: [f"{html.escape(line).replace(' ', '&nbsp;')}<br>" for line in log],
        lambda log: [
            "Content-Transfer-Encoding: quoted-printable\n",
            quopri.encodestring("\n".join(log).encode()).decode(),
        ],
        lambda log: [" ".join(log)],
        lambda log: wrapped([" ".join(log)], 72),
        lambda log: [f"> {line}" for line in wrapped(wrapped(log, 76), 68)],
        lambda log: wrapped([f"> {line}" for line in wrapped(log, 72)], 72),
        lambda log: ["```", *log, "```"],
        lambda log: [f"\x1b[35m\x1b[KLog\x1b[m\x1b[K:{line}" for line in log],
    ],
    ids=["pre", "br", "qp", "one line", "reflowed", "rewrapped", "requoted", "fenced", "colour"],
)
def test_mangled(save, mangle):
    log = log_of(MESSAGES)
    assert meaning(save(mangle(log))) == meaning(save(log))


@pytest.mark.parametrize(
    "prose", [*PROSE[:2], "The above repeats", "and then nothing happens at all."]
)
def test_prose_is_no_part_of_the_line_before_it(save, prose):
    log = log_of([NOISE[1], MESSAGES[3]])
    assert meaning(save([*log, prose])) == meaning(save(log))


def test_a_message_that_really_came_twice_counts_twice(save):
    log = log_of([MESSAGES[4]] * 2, step=0)
    assert len(meaning(save([*log, "", "Once more, for the list:", *log]))) == 2


def test_a_mail_and_its_attachment_count_once(save):
    log = log_of(MESSAGES)
    assert meaning(save(["See below.", *log[2:]]), save(log, "StartLog")) == meaning(save(log))


def test_match_log_repeats_the_negotiators(save):
    log = log_of(MESSAGES[:3])
    assert meaning(save(log[1:], "MatchLog"), save(log, "NegotiatorLog")) == meaning(save(log))


def test_two_nodes_may_write_the_same_line(save):
    log = log_of([MESSAGES[6]])
    assert len(meaning(save(log, "StartLog"), save(log, "StartLog"))) == 2
    assert len(meaning(save([f"{node}: {log[0]}" for node in ("n1", "n2")]))) == 2


def test_a_message_without_its_time_takes_its_neighbours(save):
    [line] = log_of([MESSAGES[4]])
    first, second = read_saved([save(["It says:", "", MESSAGES[3], line])]).events
    assert (first.event, first.time) == (Event.FETCH_FAILED, second.time)


def test_content_says_who_wrote_what_any_daemon_may(save):
    denied = MESSAGES[8]
    mail = [
        *log_of([MESSAGES[0], denied]),
        "",
        "And on the node:",
        *log_of([denied, MESSAGES[6]], step=9),
        "",
        "==> CollectorLog <==",
        *log_of([NOISE[0], denied], step=11),
    ]
    events = read_saved([save(mail, "SchedLog")]).happened(Event.DENIED)
    assert [e.daemon for e in sorted(events, key=lambda e: e.line)] == [
        "negotiator",
        "startd",
        "collector",
    ]


@pytest.mark.parametrize(
    ("hint", "year"),
    [
        ("Date: Mon, 5 Mar 2007 10:00:00 -0600", 2007),
        ("Sent: Friday, January 05, 2007 8:04 AM", 2006),
        ("3/4 09:00:00 ** $CondorVersion: 6.8.2 Oct 12 2006 $", 2007),
    ],
)
def test_the_year_comes_from_the_mail(save, hint, year):
    snapshot = read_saved([save([hint, "", "3/4 10:00:00 Aborting negotiation cycle"])])
    assert time.localtime(snapshot.time)[:4] == (year, 3, 4, 10)


def test_a_long_log_is_read_as_a_short_one_is(save):
    log = log_of([*NOISE * 400, *MESSAGES] * 20, step=1)
    snapshot = read_saved([save([*log, f"03/06/24 10:00:00 {NOISE[0]}"])])
    assert len(snapshot.events) == 20 * len(MESSAGES)
    assert all(log[event.line - 1].endswith(event.text) for event in snapshot.events)
    assert time.localtime(snapshot.time)[:4] == (2024, 3, 6, 10)


def test_long_logs_and_a_table_in_one_file(save):
    filler, denied = list(NOISE * 3000), MESSAGES[8]
    log = log_of([MESSAGES[0], *filler, denied, MESSAGES[6], *filler, denied], step=1)
    snapshot = read_saved([save([*log, "slot1@n9 LINUX X86_64 Claimed Idle 0.0 491 0+00:16:02"])])
    assert [event.daemon for event in snapshot.happened(Event.DENIED)] == ["negotiator", "startd"]
    assert [slot.name for slot in snapshot.slots] == ["slot1@n9"]
