"""Commands in text for a terminal, which must work when they are pasted.

A command is written between backticks, and whoever writes one quotes its arguments. This module
adds what only the command line knows: which pool, settings and state folder are meant.
"""

import re
import shlex
from collections.abc import Mapping

# A quoted argument may hold a backtick, and the shell's "'" stands for a quote within quotes.
_WORDS = r"""(?:"'"|[^`'\n]|'[^'\n]*')*"""
_TOOL = r"(?:healer|condor_\w+)"
COMMAND = re.compile(rf"(?<=`){_TOOL}\b{_WORDS}(?=`)")
# These ask the collector. The others do so only to find a daemon that they are given by -name.
_OF_THE_POOL = ("condor_status", "condor_drain", "condor_fetchlog", "condor_userprio")


def completed(text: str, options: Mapping[str, str]) -> str:
    """`options` are healer's own, as they were given: {"--pool": "cm.example.org"}."""
    return COMMAND.sub(lambda found: _completed(found[0], options), text) if options else text


def _completed(command: str, options: Mapping[str, str]) -> str:
    tool, *words = command.split(" ")
    if tool == "healer":
        lacking = (word for pair in options.items() if pair[0] not in words for word in pair)
        takes_them = words and words[0] != "setup"
        return f"{command} {shlex.join(lacking)}".rstrip() if takes_them else command
    collectors = options.get("--pool", "").replace(",", " ").split()
    if collectors and "-pool" not in words and (tool in _OF_THE_POOL or "-name" in words):
        return " ".join((tool, "-pool", shlex.quote(collectors[0]), *words))
    return command
