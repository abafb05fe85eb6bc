"""`healer policies`: the merged policies, and where each value came from."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import click

from healer.cli import options
from healer.config import policies as policy_files
from healer.model.policies import Policy, Step
from healer.settings import Settings

_DURATIONS = ("lasting", "cooldown", "max_lost_work", "wait", "timeout")


@click.command()
@options.common()
def policies(settings: Settings, output_format: str) -> None:
    """Check and show the rules for what healer does.

    Each value is shown with the file that it came from.
    """
    loaded = policy_files.load(settings)
    documents, lines = [], []
    for policy in loaded.policies:
        origins = loaded.origins[policy.name]
        values, sources = {}, {}
        lines.append(f"[{policy.name}]")
        for field in fields(Policy)[1:]:
            key = "for" if field.name == "lasting" else field.name
            values[key] = _shown(field.name, getattr(policy, field.name))
            sources[key] = str(origins.get(field.name, "default"))
            if values[key] is not None:
                lines += _toml(key, values[key], _short(origins.get(field.name)))
        documents.append({"name": policy.name, **values, "sources": sources})
        lines.append("")
    options.answer(output_format, {"policies": documents}, lines[:-1])


def _shown(name: str, value: Any) -> Any:
    if name == "steps":
        return [_step(step) for step in value]
    if name in _DURATIONS and value is not None:
        unit, size = next(
            ((unit, size) for unit, size in (("h", 3600), ("m", 60)) if value and not value % size),
            ("s", 1),
        )
        return f"{value / size:.10g}{unit}"
    return value


def _step(step: Step) -> dict[str, Any]:
    usual = asdict(Step(""))
    if not step.is_notice:
        usual["wait"] = None
    given = {key: value for key, value in asdict(step).items() if value != usual[key]}
    return {"with" if key == "repair" else key: _shown(key, given[key]) for key in given}


def _toml(key: str, value: Any, origin: str) -> list[str]:
    if key != "steps":
        return [f"{f'{key} = {json.dumps(value)}':<44} # {origin}"]
    steps = (", ".join(f"{name} = {json.dumps(v)}" for name, v in step.items()) for step in value)
    return [f"{'steps = [':<44} # {origin}", *(f"  {{ {step} }}," for step in steps), "]"]


def _short(origin: Path | None) -> str:
    if origin is None:
        return "default"
    return f"shipped {origin.name}" if origin.parent == policy_files.SHIPPED else str(origin)
