"""Whether each daemon would take the commands of the armed policies.

A daemon refuses most commands in silence, so it is asked beforehand, with a ping.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from healer.act import ACTIONS
from healer.condor import commands, workers
from healer.doctor.check import Check, Status
from healer.model.ad import Ad
from healer.model.probes import Failure
from healer.model.snapshot import DAEMONS, Snapshot
from healer.model.words import amount, some
from healer.settings import Settings

SAMPLE = 64
_HAVE_LOGS = ("startd", "schedd")
_ACTING_FIX = (
    "As root, run `healer setup --acting`. It makes a token with -authz ADMINISTRATOR, and prints "
    "the ALLOW_ADMINISTRATOR line that those hosts need. A dry run needs neither."
)
_READING_FIX = (
    "Those hosts must know the key that signed healer's token, and ALLOW_READ must match healer."
)


def check(
    snapshot: Snapshot, actions: set[str], settings: Settings, *, every_daemon: bool
) -> Iterator[Check]:
    groups = {kind: snapshot.daemons(kind) for kind in DAEMONS}
    used = [action for action in ACTIONS.values() if action.name in actions]
    needs = {kind: [action.name for action in used if kind in action.sent_to] for kind in groups}
    for kind in _HAVE_LOGS if settings.fetch_logs else ():
        needs[kind].append("fetch_logs")
    asked = {kind: ads if every_daemon else _sample(ads) for kind, ads in groups.items()}
    tasks = {
        (kind, ad.address): partial(_lacking, ad.address, bool(needs[kind]))
        for kind, ads in asked.items()
        for ad in ads
    }
    # In lots, so that each daemon gets its whole deadline however many hang.
    keys = list(tasks)
    answers: dict[tuple[str, str], str | workers.Failed] = {}
    for start in range(0, len(keys), workers.AT_ONCE):
        lot = {key: tasks[key] for key in keys[start : start + workers.AT_ONCE]}
        answers |= workers.run_all(lot, settings.timeout)
    # Until someone grants the right to act, or asks for actions, its lack is no fault.
    granted = any(answer == "" and needs[kind] for (kind, _), answer in answers.items())
    wanted = granted or settings.mode == "apply" or bool(settings.armed) or settings.fetch_logs
    for kind, ads in asked.items():
        hosts = defaultdict(list)
        for ad in ads:
            answer = answers[kind, ad.address]
            hosts["unasked" if isinstance(answer, workers.Failed) else answer].append(ad.machine)
        yield from _verdicts(kind, needs[kind], hosts, len(ads), len(groups[kind]), wanted)


def _sample(ads: Sequence[Ad]) -> Sequence[Ad]:
    """Spread over the names, because racks and sites tend to be configured alike."""
    ordered = sorted(ads, key=lambda ad: ad.machine)
    return (
        ordered if len(ads) <= SAMPLE else [ordered[i * len(ads) // SAMPLE] for i in range(SAMPLE)]
    )


def _lacking(address: str, acting: bool) -> str:
    """The first level that is refused, if any."""
    for level in ("READ", "ADMINISTRATOR") if acting else ("READ",):
        try:
            commands.authorized(address, level)
        except workers.CallError as error:
            if error.failure is not Failure.DENIED:
                raise
            return level
    return ""


def _verdicts(
    kind: str, needs: list[str], hosts: dict[str, list[str]], asked: int, known: int, wanted: bool
) -> Iterator[Check]:
    actions = ", ".join(needs)
    sampled = f" of {known:,} (--all asks each)" if asked < known else ""
    for lacking, names in hosts.items():
        who = f"{amount(len(names), kind)}{sampled}"
        if lacking == "unasked":
            status = Status.FAIL if len(names) == asked else Status.WARN
            text = f"No answer from {who}, so rights there are unknown: {some(names)}."
            fix = "Check that they run, and that this host can reach them."
        elif lacking == "READ":
            status, fix = Status.FAIL, _READING_FIX
            text = f"READ is refused by {who}, so healer cannot look or act there: {some(names)}."
        elif lacking and not wanted:
            status, fix = Status.WARN, _ACTING_FIX
            text = f"healer may only observe {who}. ADMINISTRATOR would add {actions}."
        elif lacking:
            status, fix = Status.FAIL, _ACTING_FIX
            text = f"ADMINISTRATOR, for {actions}, is refused by {who}: {some(names)}."
        else:
            status, fix = Status.OK, ""
            text = f"{f'ADMINISTRATOR, for {actions},' if needs else 'READ'} is granted by {who}."
        yield Check("rights", status, text, fix, tuple(names))
