"""Which master runs a daemon, under what name, and whether a person has switched it off.

A host may have several masters, and a master several startds. Only the master itself can say which
of its children has a given address, or whether a missing one died or is held off.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from healer.analysis.directory import endpoint
from healer.model.ad import Ad
from healer.model.findings import Party
from healer.model.probes import Ask, Probe
from healer.model.situation import Situation

_ALWAYS_ON = ("MASTER", "SHARED_PORT")  # what `condor_off` leaves running


@dataclass(frozen=True)
class Child:
    """A daemon as its master knows it."""

    master: str  # the address
    name: str  # in DAEMON_LIST
    word: Ad  # what the master said of all its daemons; empty if it did not say

    @property
    def is_switched_off(self) -> bool:
        """Held off, on its way down at someone's word, or taken out of DAEMON_LIST."""
        state = self.word.text(self.name)
        return bool(self.word) and (state in ("", "Hold") or state.startswith("Shutdown"))

    @property
    def has_running_sibling(self) -> bool:
        """`condor_off` for a whole host leaves its daemons "Dead", as a crash does, but all."""
        running = (key[:-4] for key in self.word if key.endswith("_PID") and self.word.count(key))
        return any(name not in _ALWAYS_ON for name in running)


def questions(daemon: Party, situation: Situation) -> list[Probe]:
    masters = situation.host(daemon).every("master")
    return [Probe(Ask.DAEMONS, master.ad.address) for master in masters if master.ad.address]


def child(daemon: Party, situation: Situation) -> Child | None:
    """None if that cannot be told."""
    words = {probe.address: situation.record(probe) for probe in questions(daemon, situation)}
    return _by_address(daemon, words) or _by_kind(daemon, words, situation)


def _by_address(daemon: Party, words: Mapping[str, Ad]) -> Child | None:
    place = endpoint(daemon.ad.address)
    for master, word in words.items():
        for key in word if daemon.ad.address else ():
            if key.endswith("_Addr") and endpoint(word.text(key)) == place:
                return Child(master, key.removesuffix("_Addr"), word)
    return None


def _by_kind(daemon: Party, words: Mapping[str, Ad], situation: Situation) -> Child | None:
    """For one that is not running, or advertises another address: the only one of its kind."""
    name = daemon.type.upper()
    masters = [master for master, word in words.items() if name in word] or list(words)
    if len(masters) != 1 or len(situation.host(daemon).every(daemon.type)) > 1:
        return None
    return Child(masters[0], name, words[masters[0]])
