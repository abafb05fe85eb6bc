"""The words that may stand in a bundle.

They are those of healer's source and of the messages in its shipped catalogue. That is public text,
so none of them tells anything about a site; and it holds every word that healer looks for, so a
finding survives the loss of the rest.
A user or a host may be named by such a word too, so `standins.py` also looks at where it stands.
"""

import errno
import os
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

import healer
from healer import catalogue
from healer.catalogue import formats
from healer.model import attributes

# The rest of the sentences in which HTCondor gives its reasons.
_REASONS = """
    abort accept acting activate assertion assuming authenticate authorization authorized bin
    birth buffer bytes cached cannot case cedar client closed communication conf contains create
    denies download entry errno etc exceeded execute fd fs full going handler hostname identifiers
    idtokens initiate insufficient invalidate ip kerberos killed length lib libexec linux local
    matching method methods munge negotiate notification original packageid password peer permitted
    policy preemption priority protocol pvt query reached recv remaining requested retry sbin
    scitokens secman seconds segmentation ssl successful supported terminated tmp total transfer
    ccbid privaddr privnet condor_collector condor_master condor_schedd condor_shadow condor_startd
    condor_starter condor_shared_port condor_read condor_write condor_negotiator
    trying udp unable unexpected update upload used usr valid var will
"""

# The only folders that keep their names in a path.
FOLDERS = frozenset(
    re.findall(r"\w+", "bin condor dev etc execute lib libexec local log sbin spool tmp usr var")
)
# What a ClassAd expression, or a list of the attributes that it reads, is made of.
OF_EXPRESSIONS = frozenset(
    name.lower()
    for name in (
        *attributes.SLOT,
        *attributes.JOB,
        *("true", "false", "undefined", "my", "target", "time", "is", "isnt", "member", "Owner"),
    )
)


def words(text: str) -> set[str]:
    """In lower case. The text may be a regular expression."""
    unescaped = re.sub(r"\\.", " ", text.lower())
    return {*re.findall(r"[a-z]+", unescaped), *re.findall(r"[a-z][a-z_-]+", unescaped)}


def _source(*folders: str) -> str:
    root = Path(healer.__file__).parent
    files = (path for folder in folders for path in (root / folder).rglob("*.py"))
    return "\n".join(path.read_text("utf-8") for path in files)


def _messages() -> str:
    entries = catalogue.load().values()
    fixed = (part for e in entries for form in e.wordings for part in formats.fixed_parts(form))
    patterns = (text for entry in entries for text in (*entry.pattern, *entry.when.values()))
    return "\n".join((*fixed, *patterns))


def _system_errors() -> str:
    return "\n".join(map(os.strerror, errno.errorcode))


@cache
def known() -> frozenset[str]:
    """Every word, in lower case."""
    return frozenset(words(" ".join((_source("."), _messages(), _REASONS, _system_errors()))))


@cache
def lookups() -> frozenset[str]:
    """The names by which healer's code looks things up: attributes, and the fields of memos."""
    source = _source("analysis", "parties", "detect", "observe", "matching", "model", "condor")
    fields = re.findall(r"^    (\w+): ", _source("analysis", "parties", "detect", "observe"), re.M)
    listed = (name for kind in attributes.KINDS.values() for name in kind.names)
    return frozenset((*re.findall(r'"([\w-]+)"', source), *fields, *listed, *attributes.JOB))


@cache
def phrases() -> frozenset[tuple[str, str]]:
    """Pairs of words that follow each other in a text that healer looks for, or writes."""
    literals = re.findall(
        r'"([^"\n]*)"', _source("analysis", "parties", "detect", "observe", "condor")
    )
    text = "\n".join((*literals, _messages(), _system_errors())).lower()
    runs = re.findall(r"[a-z]+(?: [a-z]+)+", text)
    return frozenset(pair for run in runs for pair in pairwise(run.split()))
