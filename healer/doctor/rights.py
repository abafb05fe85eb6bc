"""Whether each daemon would take the commands of the armed policies.

A daemon refuses most commands in silence, so it is asked beforehand, with a ping.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from healer.act import ACTIONS
from healer.condor import commands, probes, workers
from healer.doctor.check import Check, Status
from healer.doctor.tokens import Credential
from healer.model.ad import Ad
from healer.model.probes import Ask, Failure, Probe
from healer.model.snapshot import DAEMONS, Snapshot
from healer.model.words import amount, some
from healer.settings import Settings

SAMPLE = 64
_HAVE_LOGS = ("startd", "schedd")
_ROLES = {"startd": "node", "schedd": "access-point", "master": "ROLE"}
_SAME_POOL = (
    "Those hosts need the key that signed healer's token, and the same TRUST_DOMAIN as the host "
    "that made it."
)


class Lack(Enum):
    NOTHING = auto()
    READ = auto()
    ADMINISTRATOR = auto()  # the daemon knows who healer is, and does not grant it
    IDENTITY = auto()  # it does not accept the token
    TRUST_DOMAIN = auto()  # the same, and this is why
    ANSWER = auto()


@dataclass(frozen=True)
class _Group:
    """The daemons of one kind that gave the same answer."""

    kind: str
    lack: Lack
    hosts: list[str]
    needed_for: list[str]
    asked: int  # of this kind
    known: int


def check(
    snapshot: Snapshot,
    actions: set[str],
    settings: Settings,
    credential: Credential,
    *,
    every_daemon: bool,
) -> Iterator[Check]:
    known = {kind: snapshot.daemons(kind) for kind in DAEMONS}
    used = [action for action in ACTIONS.values() if action.name in actions]
    needs = {kind: [action.name for action in used if kind in action.sent_to] for kind in known}
    for kind in _HAVE_LOGS if settings.fetch_logs else ():
        needs[kind].append("fetch_logs")
    asked = {kind: ads if every_daemon else _sample(ads) for kind, ads in known.items()}
    tasks = {
        (kind, ad.address): partial(_lack, ad.address, credential, acting=bool(needs[kind]))
        for kind, ads in asked.items()
        for ad in ads
    }
    # In lots, so that each daemon gets its whole deadline however many hang.
    keys = list(tasks)
    answers: dict[tuple[str, str], Lack | workers.Failed] = {}
    for start in range(0, len(keys), workers.AT_ONCE):
        lot = {key: tasks[key] for key in keys[start : start + workers.AT_ONCE]}
        answers |= workers.run_all(lot, settings.timeout)
    # Until someone grants the right to act, or asks for actions, its lack is no fault.
    granted = any(lack is Lack.NOTHING and needs[kind] for (kind, _), lack in answers.items())
    wanted = granted or settings.mode == "apply" or bool(settings.armed or settings.fetch_logs)
    for kind, ads in asked.items():
        hosts = defaultdict(list)
        for ad in ads:
            answer = answers[kind, ad.address]
            hosts[Lack.ANSWER if isinstance(answer, workers.Failed) else answer].append(ad.machine)
        for lack, names in hosts.items():
            group = _Group(kind, lack, names, needs[kind], len(ads), len(known[kind]))
            yield _verdict(group, credential, wanted=wanted)


def _sample(ads: Sequence[Ad]) -> Sequence[Ad]:
    """Spread over the names, because racks and sites tend to be configured alike."""
    ordered = sorted(ads, key=lambda ad: ad.machine)
    return (
        ordered if len(ads) <= SAMPLE else [ordered[i * len(ads) // SAMPLE] for i in range(SAMPLE)]
    )


def _lack(address: str, credential: Credential, *, acting: bool) -> Lack:
    if _refusal(address, "READ"):
        return Lack.READ
    if not (refusal := acting and _refusal(address, "ADMINISTRATOR")):
        return Lack.NOTHING
    if not refusal.startswith("authentication failed"):
        return Lack.ADMINISTRATOR
    (knobs,) = probes.ask(Probe(Ask.KNOBS, address, names=("TRUST_DOMAIN",)))
    theirs = knobs.text("TRUST_DOMAIN").split(",")[0].strip()
    differs = credential.issuer and theirs and theirs != credential.issuer
    return Lack.TRUST_DOMAIN if differs else Lack.IDENTITY


def _refusal(address: str, level: str) -> str:
    try:
        commands.authorized(address, level)
    except workers.CallError as error:
        if error.failure is not Failure.DENIED:
            raise
        return str(error)
    return ""


def _verdict(group: _Group, credential: Credential, *, wanted: bool) -> Check:
    actions, names = ", ".join(group.needed_for), some(group.hosts)
    sampled = f" of {group.known:,} (--all asks each)" if group.asked < group.known else ""
    who = f"{amount(len(group.hosts), group.kind)}{sampled}"
    if group.lack is Lack.NOTHING:
        status, fix = Status.OK, ""
        text = f"healer has {'ADMINISTRATOR' if actions else 'READ'} access to {who}."
    elif group.lack is Lack.ANSWER:
        status = Status.FAIL if len(group.hosts) == group.asked else Status.WARN
        text = f"No answer from {who}, so rights there are unknown: {names}."
        fix = "Check that they run, and that this host can reach them."
    elif group.lack is Lack.READ:
        status, fix = Status.FAIL, f"{_SAME_POOL} Their ALLOW_READ must match healer."
        text = f"READ access is refused by {who}, so healer cannot look or act there: {names}."
    elif wanted:
        status, fix = Status.FAIL, _to_act(group, credential)
        text = (
            f"ADMINISTRATOR access is refused by {who}: {names}. healer needs it for these "
            f"actions: {actions}."
        )
    else:
        status, fix = Status.OFF, _to_act(group, credential)
        text = (
            f"healer may only watch {who}. With ADMINISTRATOR access, it could take these "
            f"actions: {actions}."
        )
    return Check("rights", status, text, fix, tuple(group.hosts))


def _to_act(group: _Group, credential: Credential) -> str:
    if not credential.may_act:
        return f"healer has no token that may act. {credential.to_act} That also ends a dry run."
    if group.lack is Lack.TRUST_DOMAIN:
        return (
            "Their TRUST_DOMAIN is not the one in healer's token, so they do not accept it. Set "
            f"`TRUST_DOMAIN = {credential.issuer}` there, as on the host that made the token."
        )
    if group.lack is Lack.IDENTITY:
        return f"They do not accept healer's token. {_SAME_POOL}"
    role = _ROLES.get(group.kind, "manager")
    which = ", where ROLE is manager, access-point or node" if role == "ROLE" else ""
    return f"On those hosts, run as root: `{credential.setup(role)}`{which}."
