"""Policy overlays that keep the shipped ladders and shorten only their times."""

import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

SHIPPED = Path(__file__).parents[1] / "policies"
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def quick(lasted: int = 0, wait: int = 10, cooldown: int = 1) -> str:
    """Every policy with the same `for`, `wait` and `cooldown`, in seconds."""
    times = {"for": lasted, "wait": wait, "cooldown": cooldown}
    return _overlay(lambda key, _: times[key], always=("for", "cooldown"))


def scaled(factor: float) -> str:
    """Every time that the shipped policies give, divided by one factor."""
    return _overlay(lambda _, shipped: max(1, round(seconds(shipped) / factor)), always=())


def shipped() -> dict[str, dict[str, Any]]:
    files = sorted(SHIPPED.glob("*.toml"))
    return {name: body for f in files for name, body in tomllib.loads(f.read_text()).items()}


def seconds(duration: str) -> int:
    return sum(int(n) * UNITS[unit] for n, unit in re.findall(r"(\d+)\s*([smhd])", duration))


def _overlay(shorten: Callable[[str, str], int], always: tuple[str, ...]) -> str:
    lines = []
    for name, policy in shipped().items():
        lines.append(f"[{name}]")
        for key in ("for", "cooldown"):
            if key in policy or key in always:
                lines.append(f'{key} = "{shorten(key, policy.get(key, ""))}s"')
        steps = []
        for step in policy["steps"]:
            if "wait" in step:
                step["wait"] = f"{shorten('wait', step['wait'])}s"
            steps.append("{" + ", ".join(f"{k} = {json.dumps(v)}" for k, v in step.items()) + "}")
        lines.append(f"steps = [{', '.join(steps)}]\n")
    return "\n".join(lines)
