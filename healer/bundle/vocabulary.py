"""The words that may stand in a bundle.

They are those of healer's source and its shipped catalogue. That is public text, so none of them tells anything about a
site; and it holds every word that a detector looks for, so a finding survives the loss of the rest.
"""

import errno
import os
import re
from functools import cache
from itertools import chain
from pathlib import Path

import healer
from healer import catalogue
from healer.catalogue import formats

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
    condor_starter condor_shared_port condor_read condor_write
    trying udp unable unexpected update upload used usr valid var will
"""


def _words(text: str) -> set[str]:
    unescaped = re.sub(r"\\.", " ", text.lower())
    return {*re.findall(r"[a-z]+", unescaped), *re.findall(r"[a-z][a-z_-]+", unescaped)}


@cache
def known() -> frozenset[str]:
    source = (path.read_text("utf-8") for path in Path(healer.__file__).parent.rglob("*.py"))
    return (
        frozenset(_words(" ".join((*source, _REASONS, *map(os.strerror, errno.errorcode)))))
        | of_messages()
    )


@cache
def of_messages() -> frozenset[str]:
    """Without these a line would no longer be the message that it is."""
    entries = catalogue.load().values()
    wordings = (formats.fixed_parts(wording) for entry in entries for wording in entry.wordings)
    patterns = ((*entry.pattern, *entry.when.values()) for entry in entries)
    return frozenset(_words(" ".join(chain(*wordings, *patterns))))
