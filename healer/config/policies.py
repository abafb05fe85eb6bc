"""The shipped policies, and an admin's changes to them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tomli
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from healer import catalogue
from healer.act import ACTIONS
from healer.config.files import first_problem, known_keys, read_toml, suggest, toml_files
from healer.config.values import Count, Duration, Expression, Grade, Mode, choice
from healer.detect.kinds import declared
from healer.errors import BadInput
from healer.model.findings import Kind
from healer.model.policies import Policy, Step
from healer.model.repairs import repair_name
from healer.settings import DEFAULT_POLICIES, Settings

_PACKAGE = Path(__file__).resolve().parent.parent
# The one copy lies beside the package in a checkout, and inside it in a wheel.
SHIPPED = next(
    path for path in (_PACKAGE / "policies", _PACKAGE.parent / "policies") if path.is_dir()
)

M = TypeVar("M", bound=BaseModel)


class _Step(BaseModel):
    action: Annotated[str, BeforeValidator(partial(choice, ACTIONS))]
    wait: Duration | None = None
    approve: bool | None = None
    fast: bool | None = None
    command: tuple[str, ...] | None = None
    timeout: Duration | None = Field(None, gt=0)
    when_empty: bool | None = None
    repair: Annotated[str, AfterValidator(repair_name)] | None = Field(None, alias="with")


class _Table(BaseModel):
    kind: Annotated[Kind, BeforeValidator(partial(choice, Kind))] | None = None
    cause: str | None = None
    lasting: Duration | None = Field(None, alias="for")
    where: Expression | None = None
    unless: Expression | None = None
    enabled: bool | None = None
    mode: Mode | None = None
    cooldown: Duration | None = None
    max_attempts: Count | None = None
    max_per_hour: Count | None = None
    max_lost_work: Duration | None = None
    severity: Grade | None = None
    steps: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Loaded:
    policies: tuple[Policy, ...]
    origins: Mapping[str, Mapping[str, Path]]  # by policy and field


def load(settings: Settings) -> Loaded:
    values: dict[str, dict[str, Any]] = {}
    origins: dict[str, dict[str, Path]] = {}
    for path in toml_files(SHIPPED, "policies") + _local_files(settings.policies):
        ours = path.parent == SHIPPED
        document = tomli.loads(path.read_text("utf-8")) if ours else read_toml(path)
        for written, table in document.items():
            name = written.strip().lower().replace("_", "-")
            given = _table(table, f"{path}: [{written}]")
            if name not in values and "kind" not in given:
                raise BadInput(
                    f"{path}: [{written}] is not a known policy. A new policy needs a `kind`. "
                    + suggest(name, values)
                )
            values.setdefault(name, {}).update(given)
            origins.setdefault(name, {}).update(dict.fromkeys(given, path))
    for name in settings.armed or ():
        if name not in values:
            raise BadInput(f"setting `armed`: no policy is named `{name}`. {suggest(name, values)}")
    made = (_policy(name, values[name], origins[name], settings.catalogue) for name in values)
    return Loaded(tuple(made), origins)


def _local_files(folder: Path | None) -> list[Path]:
    if folder is None:
        return toml_files(DEFAULT_POLICIES, "policies") if os.path.lexists(DEFAULT_POLICIES) else []
    return [] if folder.resolve() == SHIPPED else toml_files(folder, "policies")


def _table(table: Any, place: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise BadInput(f"{place}: a key must stand under a policy's name, such as [orphaned-claim]")
    given = _checked(_Table, table, place)
    if "steps" in given:
        steps = enumerate(given["steps"], 1)
        given["steps"] = tuple(_step(step, f"{place} step {number}") for number, step in steps)
    return given


def _step(table: dict[str, Any], place: str) -> Step:
    given = _checked(_Step, table, place)
    own = ACTIONS[given["action"]]
    keys = {_Step.model_fields[name].alias or name for name in given}
    for key in sorted(keys - set(own.step_keys)):
        if owners := [f"`{each.name}`" for each in ACTIONS.values() if key in each.step_keys]:
            raise BadInput(
                f"{place}: `{key}` can be used only with the action {' or '.join(owners)}"
            )
    if "with" in own.step_keys and "with" not in keys:
        raise BadInput(f'{place}: `{own.name}` needs `with`, such as with = "reboot"')
    if "command" in own.step_keys and not given.get("command"):
        example = '["/usr/local/bin/fix", "--now"]'
        raise BadInput(f"{place}: `{own.name}` needs `command`, such as {example}")
    return Step(**{"timeout": own.usual_timeout, **given})


def _checked(model: type[M], table: dict[str, Any], place: str) -> dict[str, Any]:
    keys = [field.alias or name for name, field in model.model_fields.items()]
    if "with" not in map(str.lower, table):  # or it is suggested for a mistyped `wait`
        keys = [key for key in keys if key != "with"]
    try:
        return model.model_validate(known_keys(table, keys, place)).model_dump(exclude_unset=True)
    except ValidationError as error:
        key, problem = first_problem(error)
        raise BadInput(f"{place}: `{key}`: {problem}") from error


def _policy(
    name: str, values: dict[str, Any], origins: Mapping[str, Path], site_entries: Path | None
) -> Policy:
    kind = values["kind"]
    if kind is Kind.CUSTOM and "where" not in values:
        raise BadInput(
            f"{origins['kind']}: [{name}]: a policy of kind `custom` needs `where`. Add a "
            "condition on the slot's ad, such as where = 'Disk < 1000'"
        )
    if "cause" in values:
        valid = [name] if kind is Kind.CUSTOM else [*declared()[kind].causes, "unknown"]
        if values["cause"] not in valid:
            entries = catalogue.load(site_entries).values()
            valid += {entry.cause for entry in entries if entry.kind == kind}
        try:
            values["cause"] = choice(valid, values["cause"])
        except ValueError as error:
            raise BadInput(f"{origins['cause']}: [{name}]: `cause`: {error}") from error
    return Policy(name, **values)
