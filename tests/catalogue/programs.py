"""The text inside HTCondor's programs, in a form that a catalogue's wording can be looked up in."""

import functools
import re

from testbed import binaries

# A number's width and C type change between releases, and are no part of the wording.
_WHOLE = re.compile(r"%[-+#0]*[\d*]*(?:hh?|ll?|[zjt])?[diu]")
_REAL = re.compile(r"%[-+#0]*[\d*]*(?:\.[\d*]+)?[lL]?[fg]")
_STRING = re.compile(rb"[\t\n -~]{6,}")
_PLACES = ("bin/condor_*", "sbin/condor_*", "lib*/libcondor_utils*.so")


def as_in_source(wording):
    """The format without the names of its fields, which is how a program holds it."""
    return re.sub(r"%\([a-z_]+\)", "%", wording)


def comparable(text):
    text = _REAL.sub("%f", _WHOLE.sub("%d", text))
    return text.replace("\n", " ").replace("\t", " ").strip()


@functools.cache
def _texts(series):
    found = binaries.find(series)
    paths = [path for place in _PLACES for path in found.release.glob(place)]
    paths += found.libexec.glob("condor_*")
    contents = (path.read_bytes() for path in paths if path.is_file())
    compiled = (content for content in contents if content.startswith(b"\x7fELF"))
    strings = {string for content in compiled for string in _STRING.findall(content)}
    return comparable(b"\0".join(string for string in strings if b" " in string).decode())


def has(series, wording):
    """Whether a program of this series, such as "25", holds the wording."""
    forms = {wording, wording.replace("%(job)s", "%d.%d")}  # a job's id is often two numbers
    return any(comparable(as_in_source(form)) in _texts(series) for form in forms)
