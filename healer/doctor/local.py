"""Checks of this host: settings, the state folder, programs, receivers and the metrics file."""

import os
import shutil
import socket
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from healer.act import ACTIONS
from healer.condor import workers
from healer.condor.tools import find_tool
from healer.doctor.check import Check, Status
from healer.doctor.tokens import Credential
from healer.errors import HealerError
from healer.model.policies import Policy
from healer.model.snapshot import Snapshot
from healer.model.words import some
from healer.observe.leader import under_had
from healer.outlets.receivers import receivers
from healer.present.notices import Message
from healer.settings import Settings
from healer.site import Site

_LITTLE_ROOM = 100 << 20


def mode(site: Site, acting: Sequence[Policy], credential: Credential) -> Iterator[Check]:
    yield Check(
        "settings",
        Status.OK,
        f"The settings and the {len(site.policies)} policies (rules for what healer does) are "
        "valid.",
    )
    names = [policy.name for policy in acting]
    which = "all policies" if len(names) == len(site.policies) else some(names, 5) or "no policy"
    if site.settings.mode != "apply":
        text = f"healer only watches (a dry run). When turned on, it acts on {which}."
        yield Check("mode", Status.OFF, text, credential.to_act)
    elif names:
        yield Check("mode", Status.OK, f"healer acts by itself, on {which}.")
    else:
        fix = _in_settings("Remove the `armed` line from", site.settings)
        yield Check(
            "mode",
            Status.OFF,
            "healer only watches, because the setting `armed` lists no policy.",
            fix,
        )


def _in_settings(change: str, settings: Settings) -> str:
    return f"{change} {settings.config or '/etc/healer/healer.toml'}."


def state(site: Site, pool: str) -> Check:
    folder = site.settings.state_dir
    if problem := _unwritable(folder):
        fix = "Run healer as the account that owns it (sudo -u healer), or give --state-dir."
        return Check("state", Status.FAIL, f"{problem}, so healer can send nothing.", fix)
    try:
        site.store.check()
        site.store.check_pool(site.store.recall(), pool)
    except HealerError as error:
        fix = (
            "Give each pool its own --state-dir. If the state is damaged, `healer run-once` "
            "rebuilds it."
        )
        return Check("state", Status.FAIL, f"{error}.", fix)
    if (free := shutil.disk_usage(_nearest(folder)).free) < _LITTLE_ROOM:
        text = f"{folder} has {free >> 20} MiB free; on a full disk healer sends nothing."
        return Check(
            "state", Status.WARN if free >> 20 else Status.FAIL, text, "Free some space there."
        )
    if pause := site.store.folder.pause(time.time()):
        return Check("state", Status.WARN, f"healer is paused by {pause.actor}.", "`healer resume`")
    return Check("state", Status.OK, f"{folder} can be written.")


def _nearest(path: Path) -> Path:
    path = path.absolute()
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def _unwritable(folder: Path) -> str | None:
    """A folder that is not there yet must be one that healer can make."""
    there = _nearest(folder)
    if not there.is_dir():
        return f"{there} is not a folder"
    if not os.access(there, os.R_OK | os.W_OK | os.X_OK):
        return f"{there} cannot be written"
    files = there.iterdir() if there == folder.absolute() else ()
    return next((f"{f} cannot be written" for f in files if not os.access(f, os.W_OK)), None)


def tools(snapshot: Snapshot, actions: set[str], settings: Settings) -> Iterator[Check]:
    needs = {
        "condor_who": under_had(snapshot.knobs) and "any action under condor_had",
        "condor_fetchlog": settings.fetch_logs and "fetch_logs",
    } | {tool: name for name in sorted(actions) for tool in ACTIONS[name].tools}
    tasks = {tool: partial(find_tool, tool) for tool, need in needs.items() if need}
    for tool, found in workers.run_all(tasks, settings.timeout).items():
        if isinstance(found, workers.Failed):
            fix = "Install HTCondor's tools on this host, or set BIN in its configuration."
            yield Check("tools", Status.FAIL, f"{found.text}; {needs[tool]} needs it.", fix)


def commands(acting: Sequence[Policy]) -> Iterator[Check]:
    for policy in acting:
        for step in policy.steps:
            if step.command and not shutil.which(step.command[0]):
                text = (
                    f"The policy {policy.name} runs {step.command[0]}, but there is no such "
                    "program."
                )
                yield Check("run", Status.FAIL, text, "Give its full path, and make it executable.")


def notices(settings: Settings, pool: str, *, send: bool) -> Iterator[Check]:
    if not (everyone := receivers(settings)):
        mail = "a mail address in `notify_urls` (the file has an example),"
        fix = _in_settings(f'Add {mail} or `webhooks = ["https://..."]` to', settings)
        yield Check(
            "notices",
            Status.OFF,
            "healer notifies nobody of problems. It only writes them to its log.",
            fix,
        )
        return
    test = Message((), pool, socket.gethostname())
    tasks = {each: partial(each.send, test) if send else each.fault for each in everyone}
    for receiver, result in workers.run_all(tasks, settings.timeout).items():
        if result is None:
            text = (
                "accepted a test message"
                if send
                else ("is valid. To send it a test message: `healer doctor --test-notice`")
            )
            yield Check("notices", Status.OK, f"{receiver.name} {text}.")
        else:
            problem = result if isinstance(result, str) else result.text
            fix = (
                "Correct that URL in the settings, or fix the server or package that the error "
                "names."
            )
            yield Check("notices", Status.FAIL, f"{receiver.name}: {problem}.", fix)


def metrics(settings: Settings) -> Iterator[Check]:
    if file := settings.metrics_file:
        if os.access(file.parent, os.W_OK | os.X_OK) and not file.is_dir():
            yield Check("metrics", Status.OK, f"{file} can be written.")
        else:
            fix = (
                "Let healer's account write to that folder, and add the folder to "
                "ReadWritePaths with `systemctl edit healer`."
            )
            yield Check("metrics", Status.FAIL, f"{file} cannot be written.", fix)
    elif settings.metrics_listen:
        yield Check("metrics", Status.OK, "The service serves metrics over HTTP.")
    else:
        fix = _in_settings("Add `metrics_listen = 9817` to", settings)
        yield Check("metrics", Status.OFF, "No Prometheus metrics are published.", fix)


def page(settings: Settings) -> Check:
    if settings.page_listen:
        return Check("page", Status.OK, "The service shows the pool's state on a web page.")
    fix = _in_settings("Add `page_listen = 9818` to", settings)
    return Check("page", Status.OFF, "healer's web page with the pool's state is off.", fix)
