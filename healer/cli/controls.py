"""A person's controls. Each works beside a running service and without one, and is audited."""

import time
import uuid
from dataclasses import replace

import click

from healer.act.dispatch import take_back
from healer.cli import options
from healer.config import policies as policy_files
from healer.config.files import suggest
from healer.decide.situate import situate
from healer.errors import BadInput, HealerError, StoreError
from healer.model.ad import host_in
from healer.model.decisions import APPROVABLE
from healer.model.findings import Party
from healer.model.history import Approval, Hold, Pause, Silence
from healer.model.situation import Situation
from healer.model.words import some, span, stamp
from healer.observe.pool import Observer
from healer.present import json
from healer.settings import Settings
from healer.site import actor
from healer.store import codec, rescue
from healer.store.ledger import Ledger
from healer.store.state import Store


def _ledger(settings: Settings) -> Ledger:
    store = Store(settings.state_dir, writable=True)
    rescue.prepare(store)
    return Ledger(store, actor())


@click.command()
@options.common()
@click.argument("words", nargs=-1)
@click.option("--reason", default="", help="Why, for whoever looks next.")
@click.option("--for", "lasting", type=options.DURATION, help="Resume by itself after this.")
def pause(
    settings: Settings,
    output_format: str,
    words: tuple[str, ...],
    reason: str,
    lasting: float | None,
) -> None:
    """Stop healer from acting, at once. It goes on watching and telling."""
    until = None if lasting is None else time.time() + lasting
    flag = Pause(actor(), reason or " ".join(words), until)
    folder = Store(settings.state_dir, writable=True).folder
    try:  # the flag first: it must work when little else does
        folder.set_pause(flag)
        ledger = _ledger(settings)
        with ledger.store.transaction():
            ledger.audit("pause", text=flag.reason, until=until and stamp(until))
    except StoreError as error:
        if not (folder.path / "paused").exists():
            raise
        click.echo(f"healer: paused, but that could not be audited: {error}", err=True)
    ends = f"until {stamp(until)}" if until else "until `healer resume`"
    lines = [f"Paused {ends}. Nothing new will be sent."]
    if not (folder.path / "pass.lock").exists():
        lines.append(
            f"But no healer has run on {folder.path}. One with another --state-dir is not paused."
        )
    options.answer(output_format, {"paused": True, "state_dir": str(folder.path)}, lines)


@click.command()
@options.common()
def resume(settings: Settings, output_format: str) -> None:
    """End a pause."""
    ledger = _ledger(settings)
    was_paused = ledger.store.folder.pause(time.time()) is not None
    if was_paused:
        with ledger.store.transaction():
            ledger.audit("resume")
    ledger.store.folder.set_pause(None)
    said = "Resumed." if was_paused else "healer was not paused."
    options.answer(output_format, {"paused": False}, [said])


@click.command()
@options.common()
@click.option("--host", help="A machine; * and ? are wildcards.")
@click.option("--schedd", help="A schedd, and the claims that it holds.")
@click.option("--policy", help="A policy.")
@click.option("--for", "lasting", type=options.DURATION, default="1h", show_default=True)
@click.option("--reason", required=True, help="Why, for whoever looks next.")
def silence(
    settings: Settings,
    output_format: str,
    host: str | None,
    schedd: str | None,
    policy: str | None,
    lasting: float,
    reason: str,
) -> None:
    """Neither act on nor tell of a host, schedd or policy for a while. Reports still show it."""
    named = {"host": host, "schedd": schedd, "policy": policy}
    given = [(scope, name) for scope, name in named.items() if name]
    if len(given) != 1:
        raise click.UsageError("give one of --host, --schedd and --policy")
    if policy:
        names = [known.name for known in policy_files.load(settings).policies]
        if policy not in names:
            raise BadInput(f"no policy is named `{policy}`. {suggest(policy, names)}")
    ledger, (scope, name) = _ledger(settings), given[0]
    quiet = Silence(
        f"s-{uuid.uuid4().hex[:6]}", scope, name, time.time() + lasting, reason, actor()
    )
    _save_silence(ledger, quiet, "silence")
    options.answer(
        output_format,
        {"silence": quiet.id, "until": stamp(quiet.until)},
        [f"Silenced {scope} {name} until {stamp(quiet.until)}. `healer undo {quiet.id}` ends it."],
    )


def _save_silence(ledger: Ledger, quiet: Silence, event: str) -> None:
    with ledger.store.transaction():
        ledger.store.save(quiet)
        target = Party(quiet.scope, quiet.name)
        ledger.audit(event, target, text=quiet.reason, silence=codec.plain(quiet))


@click.command()
@options.common()
@click.argument("incident_id", metavar="INCIDENT")
@click.option("--action", help="Needed if several actions wait.")
@click.option("--target", "targets", multiple=True, help="Only this one of its targets.")
@click.option("--for", "lasting", type=options.DURATION, default="1h", show_default=True)
def approve(
    settings: Settings,
    output_format: str,
    incident_id: str,
    action: str | None,
    targets: tuple[str, ...],
    lasting: float,
) -> None:
    """Allow one action, once, on the targets that `healer status` shows waiting for it."""
    ledger = _ledger(settings)
    incident = ledger.store.incident(incident_id)
    if incident is None or incident.closed is not None:
        raise BadInput(
            f"{incident_id} is no open incident. `healer status` lists them; a finding becomes one "
            "when `healer run` or `healer run-once` records it"
        )
    waiting = [
        verdict
        for verdict in incident.verdicts
        if verdict.reason in APPROVABLE
        and action in (None, verdict.action)
        and (not targets or verdict.target.name in targets)
    ]
    actions = sorted({verdict.action or "" for verdict in waiting})
    if not actions:
        raise BadInput(f"nothing like that waits for approval; see `healer explain {incident_id}`")
    if len(actions) > 1:
        raise BadInput(f"several actions wait; name one with --action: {', '.join(actions)}")
    until = time.time() + lasting
    with ledger.store.transaction():
        for verdict in waiting:
            key = uuid.uuid4().hex
            ledger.store.save(
                Approval(key, incident.id, actions[0], verdict.identity, until, actor())
            )
            ledger.audit(
                "approve",
                verdict.target,
                incident=incident.id,
                policy=verdict.policy,
                action=verdict.action,
                command=verdict.command,
                until=stamp(until),
            )
    names = some([verdict.target.name for verdict in waiting], 10)
    options.answer(
        output_format,
        {
            "incident": incident.id,
            "action": actions[0],
            "targets": [json.party(verdict.target) for verdict in waiting],
            "until": stamp(until),
        },
        [
            f"Approved for {span(lasting)}: {actions[0]} on {names}.",
            "The next acting pass sends it, if nothing has changed: the service's, or "
            "`healer run-once --apply`.",
        ],
    )


@click.command()
@options.common()
@click.argument("what", metavar="NODE|INCIDENT|SILENCE")
def undo(settings: Settings, output_format: str, what: str) -> None:
    """Lift healer's quarantine of a node, or end a silence. No guard blocks it."""
    ledger, now = _ledger(settings), time.time()
    history = ledger.store.history(now)
    if quiet := next((quiet for quiet in history.silences if quiet.id == what), None):
        _save_silence(ledger, replace(quiet, until=now), "undo")
        options.answer(output_format, {"undone": [what]}, [f"{quiet.name} is no longer silenced."])
        return
    snapshot = Observer().survey(settings, (), now)
    situation = situate(Situation(now), snapshot, (), history)
    holds = [
        hold for hold in history.standing if what == hold.incident or _names(what, hold.target)
    ]
    # The mark is healer's own, even if its record is another central manager's or is lost.
    if not holds:
        marked = situation.quarantined & snapshot.nodes.keys()
        nodes = (Party("startd", name, snapshot.nodes[name][0]) for name in marked)
        holds = [Hold("quarantine", n, "", now, now, "flag") for n in nodes if _names(what, n)]
    if not holds:
        standing = some(sorted(situation.quarantined), 10) or "none"
        raise BadInput(f"healer has nothing to undo for {what}. Nodes in quarantine: {standing}")
    failures = take_back(holds, situation, ledger, settings.timeout, by_person=True)
    if failures:
        raise HealerError("; ".join(f"{name}: {why}" for name, why in failures.items()))
    names = [hold.target.name for hold in holds]
    options.answer(output_format, {"undone": names}, [f"{some(names)} may start jobs again."])


def _names(what: str, node: Party) -> bool:
    return host_in(what).lower() in (
        node.name.lower(),
        node.name.lower().partition(".")[0],
    )
