"""Slots that START keeps closed for a reason that no single ad proves: a typo, or a health check.

A name that a slot lacks may be a job's, so the queues are searched for it. And a false attribute
may be an admin's switch, which is a knob, or the verdict of a cron job, which is not.
"""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property, lru_cache

from healer.analysis.withheld import all_withheld, is_glidein
from healer.matching.checks import sounds_like_check
from healer.model import attributes
from healer.model.ad import Ad
from healer.model.probes import Ask, Probe
from healer.model.snapshot import Snapshot

_NAMES_ASKED = 5
_CRON = "STARTD_CRON_JOBLIST"
_OF_JOBS = re.compile(r"(?i)^(want|need|request|require|desired)|job|user|project|group")
_WELL_KNOWN = {
    name.lower(): name
    for name in (
        *attributes.SLOT,
        *attributes.JOB,
        *("true", "false", "Owner", "AcctGroup", "AcctGroupUser", "ImageSize", "DiskUsage"),
        *("OpSys", "OpSysAndVer", "OpSysMajorVer", "Arch", "SlotID"),
        *("LoadAvg", "KeyboardIdle", "ConsoleIdle", "TotalCpus", "TotalMemory", "TotalDisk"),
    )
}


@lru_cache(maxsize=256)
def meant(name: str) -> str:
    """The well-known name that this one is a slip of the fingers for, if any."""
    lower = name.lower()
    swapped = [known for known in _WELL_KNOWN if sorted(known) == sorted(lower)]
    close = swapped or get_close_matches(lower, _WELL_KNOWN, 1, 0.88)
    return _WELL_KNOWN[close[0]] if close else ""


def _is_the_sites(name: str) -> bool:
    return name.isidentifier() and name.lower() not in _WELL_KNOWN


def _is_a_nodes(name: str) -> bool:
    """By its name, a node should publish it: NODE_IS_HEALTHY, HasCvmfs or HAS_SINGULARITY."""
    return sounds_like_check(name) or bool(re.match(r"(?i:has|have)(?![a-z])", name))


def _described(slots: tuple[Ad, ...]) -> dict[int, Ad]:
    return {index: slot for index, slot in enumerate(slots) if "StartText" in slot}


class ClosedNodes:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._withheld = snapshot.view(all_withheld)

    def probes(self) -> Iterator[Probe]:
        lacked = (*self._silent.values(), *self._misspelt.values())
        for name in list(dict.fromkeys(name for names in lacked for name in names))[:_NAMES_ASKED]:
            yield from self._jobs_with(name)
        yield from self._knobs.values()

    @cached_property
    def unhealthy(self) -> set[str]:
        """The slots whose health check has failed, or has published nothing."""
        silent = {slot for slot, names in self._silent.items() if self._no_job_has(names)}
        return silent | {slot.name for slot in self._unwanted if self._has_failed(slot)}

    @cached_property
    def typos(self) -> Mapping[str, list[str]]:
        """By slot, the names in its START that neither it nor any job has."""
        return {
            slot: names
            for slot, names in self._misspelt.items()
            if slot not in self.unhealthy and self._no_job_has(names)
        }

    @cached_property
    def _unwanted(self) -> list[Ad]:
        """Free slots whose START is not true, for any job that waits."""
        wanted = self._snapshot.wanted
        return [
            slot
            for index, slot in self._snapshot.view(_described).items()
            if self._withheld.get(slot.name, "") in ("", "refusing", "owner")
            and not wanted >> index & 1
            and not is_glidein(slot)
        ]

    def _has_failed(self, slot: Ad) -> bool:
        shut = [name for name in slot.texts("StartShut") if _is_the_sites(name)]
        # A site may let its test jobs onto a sick node, so that no clause is shut for every job.
        let_in = (name for name in slot.texts("StartOwn") if "health" in name.lower())
        if any(map(sounds_like_check, shut)):
            return True
        if any(f"{name} = false" in slot.texts("StartValues") for name in let_in):
            return True
        probe = self._knobs.get(tuple(shut))
        knobs = self._snapshot.record(probe) if probe else Ad()
        return bool(knobs.text(_CRON)) and not any(name in knobs or meant(name) for name in shut)

    @cached_property
    def _knobs(self) -> dict[tuple[str, ...], Probe]:
        """One node answers for all that are shut by the same attributes."""
        asked: dict[tuple[str, ...], Probe] = {}
        for slot in self._unwanted:
            names = tuple(filter(_is_the_sites, slot.texts("StartShut")))
            unclear = names and not any(map(sounds_like_check, names))
            if unclear and self._withheld.get(slot.name) == "refusing" and not slot.foreign:
                asked.setdefault(names, Probe(Ask.KNOBS, slot.address, names=(_CRON, *names)))
        return dict(list(asked.items())[:_NAMES_ASKED])

    @cached_property
    def _silent(self) -> dict[str, list[str]]:
        """Slots that lack what sounds like a check's verdict, or what other nodes publish."""
        lacking = {
            slot.name: [
                name
                for name in slot.texts("StartLacks")
                if _is_the_sites(name)
                and (_is_a_nodes(name) or name in slot.texts("StartOthersHave"))
            ]
            for slot in self._unwanted
            if "StartShut" not in slot
        }
        return {slot: names for slot, names in lacking.items() if names}

    @cached_property
    def _misspelt(self) -> dict[str, list[str]]:
        """Empty slots that take none of the waiting jobs, with the odd names that START needs.

        An unknown name may be a job's, as `TARGET.Name` says, unless it is nearly a known one.
        """
        suspects = {}
        for slot in self._unwanted if self._snapshot.shapes else ():
            odd = [
                name
                for need in slot.texts("StartNeeds")
                if _is_the_sites(name := need.rpartition(".")[2])
                and not need.startswith("negotiator.")
                and (meant(name) or (name == need and self._is_unexpected(name, slot)))
            ]
            if odd and not slot.count("NumDynamicSlots") and slot.name not in self._withheld:
                suspects[slot.name] = odd
        return suspects

    def _is_unexpected(self, name: str, slot: Ad) -> bool:
        """`Name =?= true` is false without a job, and was written with that in mind. So it is
        doubted only if it keeps the whole pool idle, and does not sound like a job's."""
        return slot.flag("StartUndefined") or (self.is_pool_idle and not _OF_JOBS.search(name))

    @cached_property
    def is_pool_idle(self) -> bool:
        """Jobs wait, no slot is claimed, and no free slot takes any of those jobs."""
        snapshot = self._snapshot
        busy = (ad.get("State") == "Claimed" or ad.get("NumDynamicSlots") for ad in snapshot.slots)
        return bool(snapshot.shapes) and not snapshot.wanted and not any(busy)

    def _jobs_with(self, name: str) -> Iterator[Probe]:
        for schedd in self._snapshot.schedds:
            if schedd.label in self._snapshot.queues:
                yield Probe(Ask.JOBS, schedd.address, f"{name} =!= undefined", limit=1)

    def _no_job_has(self, names: list[str]) -> bool:
        return all(self._snapshot.answer(p) == () for name in names for p in self._jobs_with(name))
