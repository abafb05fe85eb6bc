"""What a process keeps from pass to pass."""

import getpass
import os
from dataclasses import dataclass, field, fields

from healer.config import policies as policy_files
from healer.model.policies import Policy
from healer.model.situation import Limits, Situation
from healer.observe.pool import Observer
from healer.settings import Settings
from healer.store.state import Store


def actor() -> str:
    """Who is at the keyboard, for the audit log."""
    try:
        account = getpass.getuser()
    except (KeyError, OSError):
        account = f"uid {os.getuid()}"
    person = os.environ.get("SUDO_USER")
    return f"{person} (as {account})" if person and person != account else account


@dataclass(frozen=True)
class Site:
    settings: Settings
    policies: tuple[Policy, ...]
    store: Store
    observer: Observer = field(default_factory=Observer)
    actor: str = field(default_factory=actor)

    @classmethod
    def open(cls, settings: Settings, *, writable: bool) -> "Site":
        policies = policy_files.load(settings).policies
        observer = Observer(settings.catalogue)
        return cls(settings, policies, Store(settings.state_dir, writable=writable), observer)

    def situation(self, *, apply: bool = False, notify: bool = False) -> Situation:
        """The part of a situation that the settings give."""
        limits = {limit.name: getattr(self.settings, limit.name) for limit in fields(Limits)}
        return Situation(0, limits=Limits(**limits), apply=apply, notify=notify)
