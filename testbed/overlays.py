"""Policy overlays that keep the shipped ladders and shorten only their times."""

import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from healer.config.values import duration
from healer.model.findings import Kind
from healer.model.policies import Policy, Step
from testbed.product import COMMAND, OURS

# Another release, run from the .venv of its own tree, would refuse today's actions.
_RELEASE = Path(__file__).parents[1] if COMMAND == OURS else Path(COMMAND).parents[2]
SHIPPED = _RELEASE / "policies"


def quick(lasted: int = 0, wait: int = 10, cooldown: int = 1) -> str:
    """Every policy with the same `for`, `wait` and `cooldown`, in seconds."""
    times = {"for": lasted, "wait": wait, "cooldown": cooldown}
    return _overlay(lambda key, _: times[key])


def scaled(factor: float) -> str:
    """Every policy with its times divided by one factor."""
    return _overlay(lambda _, seconds: max(1, round(seconds / factor)))


def shipped_for(name: str) -> float:
    """A shipped policy's `for`, in seconds."""
    return _seconds(_shipped()[name], "for")


def _shipped() -> dict[str, dict[str, Any]]:
    files = sorted(SHIPPED.glob("*.toml"))
    return {name: body for f in files for name, body in tomllib.loads(f.read_text()).items()}


def _seconds(table: dict[str, Any], key: str) -> float:
    if key not in table:
        policy = Policy("", Kind.CUSTOM)
        return {"for": policy.lasting, "cooldown": policy.cooldown, "wait": Step("").wait}[key]
    return duration(table[key])


def _overlay(shorten: Callable[[str, float], int]) -> str:
    def shortened(table: dict[str, Any], *keys: str) -> dict[str, str]:
        return {key: f"{shorten(key, _seconds(table, key))}s" for key in keys}

    def pairs(table: dict[str, Any]) -> list[str]:
        return [f"{key} = {json.dumps(value)}" for key, value in table.items()]

    lines = []
    for name, policy in _shipped().items():
        ladder = policy.get("steps", [{"action": "notify"}])
        steps = [", ".join(pairs(step | shortened(step, "wait"))) for step in ladder]
        lines += [f"[{name}]", *pairs(shortened(policy, "for", "cooldown"))]
        lines.append(f"steps = [{', '.join('{' + step + '}' for step in steps)}]\n")
    return "\n".join(lines)
