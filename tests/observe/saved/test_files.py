"""Files, folders and archives, and what is refused."""

import bz2
import gzip
import io
import lzma
import os
import random
import shutil
import sys

import pytest

from healer.errors import BadInput
from healer.observe.logs.scan import LONGEST_LINE
from healer.observe.saved import read_saved

LOG = b"03/05/24 14:07:09 Aborting negotiation cycle\n"


def packed(data, times):
    return packed(gzip.compress(data), times - 1) if times else data


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "log" / "cm").mkdir(parents=True)
    (tmp_path / "log" / "cm" / "NegotiatorLog").write_bytes(LOG)
    return tmp_path / "log"


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, lambda d: packed(d, 2)]
)
def test_content_says_how_a_file_is_packed(tmp_path, pack):
    (tmp_path / "notes.txt").write_bytes(pack(LOG))
    assert len(read_saved([tmp_path / "notes.txt"]).events) == 1


@pytest.mark.parametrize("form", ["gztar", "tar", "zip"])
def test_an_archive_of_a_folder(tmp_path, folder, form):
    [event] = read_saved([shutil.make_archive(str(tmp_path / "logs"), form, folder)]).events
    assert event.source.endswith("cm/NegotiatorLog:1")


def test_what_else_a_log_folder_holds_is_passed_over(folder):
    host = folder / "cm"
    os.mkfifo(host / "procd_pipe")
    (host / "InstanceLock").touch()
    (host / "core.123").write_bytes(b"\x7fELF" + bytes(1000) + LOG)
    (host / "ScheddRestartReport").write_text("All is well.\n")
    (host / "loop").symlink_to(folder)
    for paths in ([folder], list(host.iterdir()), [folder, host / "NegotiatorLog"]):
        snapshot = read_saved(paths)
        assert len(snapshot.events) == 1
        assert "ScheddRestartReport" in snapshot.notes[0].text


def test_stdin(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(LOG))))
    assert [event.source for event in read_saved(["-"]).events] == ["stdin:1"]


def test_stray_bytes_cost_no_line(tmp_path):
    (tmp_path / "log").write_bytes(b"03/05/24 14:07:08 \xff\xfe\x81 \0\n" + bytes(20) + LOG)
    assert len(read_saved([tmp_path]).events) == 1


def test_progress_reaches_the_total(folder):
    told = []
    read_saved([folder], lambda done, total: told.append((done, total)))
    assert told[-1] == (len(LOG), len(LOG))


REFUSED = {
    "empty": (lambda: b"", "no HTCondor output"),
    "prose": (lambda: b"My condor jobs are stuck. Aborting negotiation cycle?\n", "no HTCondor"),
    "other log": (lambda: b"2024-03-05 14:07:09 GET /index.html 200\n", "no HTCondor output"),
    "syslog": (lambda: b"Mar  5 14:07:09 n9 sshd[4]: Accepted key\n", "no HTCondor output"),
    "settings": (lambda: b'Name = "x"\nSTART = True\n', "no HTCondor output"),
    "other JSON": (lambda: b'[{"Name": "x"}]', "no HTCondor output"),
    "noise": (lambda: random.Random(1).randbytes(50_000), "no HTCondor output"),
    "cut gzip": (lambda: gzip.compress(LOG * 99)[:-20], "cut short"),
    "cut JSON": (lambda: b'[\n{\n"MyType": "Machine",\n"Name": "sl', "input:4: .*cut short"),
    "long line": (lambda: LOG + b"x" * (LONGEST_LINE + 9), "longer than the limit of 16 MB"),
    "bomb": (lambda: gzip.compress(b"\n" * (1 << 20)) * 2000, "500 times its size"),
    "packing": (lambda: packed(LOG, 6), "limit of 4 times"),
    "deep JSON": (lambda: b'{"MyType": ' + b"[" * 100_000, "input:1: .*200 levels"),
    "deep ad": (lambda: b'MyType = "Machine"\nStart = ' + b"(" * 100_000, "start .*200 levels"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused_by_name_and_cause(tmp_path, folder, case):
    content, cause = REFUSED[case]
    (tmp_path / "input").write_bytes(content())
    with pytest.raises(BadInput, match=cause) as refusal:
        read_saved([tmp_path / "input"] + [folder] * (case != "empty"))
    assert "input" in str(refusal.value)


def test_a_missing_file_and_an_empty_folder(tmp_path):
    with pytest.raises(BadInput, match="absent: No such file"):
        read_saved([tmp_path / "absent"])
    with pytest.raises(BadInput, match="no HTCondor output"):
        read_saved([tmp_path])
