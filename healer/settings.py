"""Settings: options first, then HEALER_* variables, the settings file, and the defaults."""

import difflib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    Field,
    ValidationError,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from healer.config.files import first_problem, known_keys, read_toml, spelled
from healer.config.values import Count, Duration, Expression, Grade, Mode
from healer.errors import BadInput
from healer.model.findings import Severity

# Or pydantic reads every installed package's metadata at each start, looking for plug-ins.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")

PREFIX = "HEALER_"
DEFAULT_FILE = Path("/etc/healer/healer.toml")
DEFAULT_POLICIES = Path("/etc/healer/policies.d")
DEFAULT_CATALOGUE = Path("/etc/healer/catalogue.d")
_SYSTEM_STATE = Path("/var/lib/healer")


def _state_dir() -> Path:
    if os.geteuid() == 0 or _SYSTEM_STATE.exists():
        return _SYSTEM_STATE
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "healer")


def _catalogue() -> Path | None:
    return DEFAULT_CATALOGUE if os.path.lexists(DEFAULT_CATALOGUE) else None


def _absolute(path: str) -> str:
    return path and str(Path(path.strip()).expanduser().absolute())


def _listed(value: Any) -> Any:
    """A variable holds a list as words, or as JSON."""
    if isinstance(value, str):
        return re.findall(r'"([^"]*)"', value) if value.startswith("[") else value.split()
    return value


class Recipient(BaseModel, frozen=True):
    """An entry of `webhooks` or `notify_urls`."""

    url: str = Field(repr=False)
    severity: Grade = Severity.INFO  # the least that it wants to hear of


def _recipients(value: Any) -> Any:
    """Each entry is a URL, or a table with `url` and `severity`."""
    has_tables = isinstance(value, str) and re.match(r'\[(\s*"[^"]*"\s*,)*\s*\{', value)
    entries = json.loads(value) if has_tables else _listed(value)
    entries = [entries] if isinstance(entries, dict) else entries
    if not isinstance(entries, list | tuple):
        return entries
    return [_recipient(entry, place) for place, entry in enumerate(entries, 1)]


def _recipient(entry: Any, place: int) -> Any:
    if not isinstance(entry, dict):
        return {"url": entry.strip()} if isinstance(entry, str) else entry
    table = {spelled(key): value for key, value in entry.items()}
    if not isinstance(table.get("url"), str) or table.keys() - Recipient.model_fields.keys():
        raise ValueError(f'entry {place} must read {{ url = "...", severity = "critical" }}')
    return table | {"url": table["url"].strip()}


def _webhooks(recipients: tuple[Recipient, ...]) -> tuple[Recipient, ...]:
    """The message gives an entry's place, because its text may be a secret."""
    for place, recipient in enumerate(recipients, 1):
        from pydantic import HttpUrl  # slow to import, and most commands never need it

        try:
            HttpUrl(recipient.url)
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise ValueError(
                f"entry {place} is not an http:// or https:// URL ({problem})"
            ) from None
    return recipients


def _listen(value: Any) -> tuple[str, int] | None:
    """Loopback, unless a host is named."""
    if value is None or isinstance(value, tuple):
        return value
    host, _, port = str(value).strip().rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 65536) or "/" in host:
        raise ValueError(f'{value!r} is not a port, or "HOST:PORT"')
    return host.strip("[]") or "127.0.0.1", int(port)


Recipients = Annotated[tuple[Recipient, ...], BeforeValidator(_recipients)]
Listen = Annotated[tuple[str, int] | None, BeforeValidator(_listen)]


class _SettingsFile(InitSettingsSource):
    """The file that an option or a variable has named."""

    def __call__(self) -> dict[str, Any]:
        path, keys = self.current_state.get("config"), Settings.model_fields.keys() - {"config"}
        return known_keys(read_toml(Path(path)), keys, str(path)) if path else {}


class Settings(BaseSettings):
    """docs/reference.md says what each one means."""

    model_config = SettingsConfigDict(
        frozen=True, env_prefix=PREFIX, env_ignore_empty=True, enable_decoding=False
    )

    config: Path | None = None
    pool: str | None = Field(None, pattern=r"^[\w.:\[\]<>?&=+%, -]+$")
    policies: Path | None = None
    catalogue: Path | None = Field(default_factory=_catalogue)
    state_dir: Path = Field(default_factory=_state_dir)
    mode: Mode = "dry-run"
    armed: Annotated[tuple[str, ...] | None, BeforeValidator(_listed)] = None
    interval: Duration = Field(60, gt=0)
    timeout: Duration = Field(20, gt=0)
    config_settle: Duration = 300
    fetch_logs: bool | None = None  # unset: wherever healer has the right, which it need not have
    slot_constraint: Expression = "true"
    schedd_constraint: Expression = "true"
    foreign_nodes: Expression = "false"
    foreign_glideins: bool = True
    max_per_hour: Count = 100
    storm_floor: Count = 5
    storm_share: float = Field(0.02, ge=0, le=1)
    quarantine_share: float = Field(0.05, ge=0, le=1)
    max_fences: Count = 200
    canary_schedd: Annotated[str, AfterValidator(str.strip)] = ""
    canary_submit: Annotated[str, AfterValidator(_absolute)] = ""
    audit_limit: ByteSize = Field(ByteSize(1 << 30), ge=1 << 16)
    recording_limit: ByteSize = ByteSize(256 << 20)
    webhooks: Annotated[Recipients, AfterValidator(_webhooks)] = Field((), repr=False)
    notify_urls: Recipients = Field((), repr=False)
    metrics_file: Path | None = None
    metrics_listen: Listen = None
    page_listen: Listen = None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, _SettingsFile(settings_cls, {})

    @property
    def good_for(self) -> float:
        """For how long a pass's result counts as the present: two slow passes may be missed."""
        return 3 * (self.interval + self.timeout)


def load(config: Path | None = None, *, for_anyone: bool = False, **options: Any) -> Settings:
    """`options` are the command line's; None means not given.

    `for_anyone`: a command that only answers a question does without the service's closed file.
    """
    _check_variables()
    if not (config or _is_variable("config")):
        path = Path(DEFAULT_FILE)
        config = path if (os.access(path, os.R_OK) if for_anyone else _is_there(path)) else None
    options["config"] = config
    given = {key: value for key, value in options.items() if value is not None}
    try:
        return Settings(**given)
    except ValidationError as error:
        key, problem = first_problem(error)
        raise BadInput(f"{_place_of(key, given)}: {problem}") from error


def _place_of(key: str, options: Mapping[str, Any]) -> str:
    if key in options:
        return f"--{key.replace('_', '-')}"
    if _is_variable(key):
        return f"{PREFIX}{key.upper()}"
    return f"{options.get('config') or EnvSettingsSource(Settings)()['config']}: `{key}`"


def _is_variable(key: str) -> bool:
    return key in EnvSettingsSource(Settings)()


def _is_there(path: Path) -> bool:
    """Settings that are closed to this account must not pass for none."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        raise BadInput(
            f"{path}: Permission denied. Run this with sudo -u healer, or give --config /dev/null "
            "to use the defaults"
        ) from None
    return True


def _check_variables() -> None:
    """Refuse a misspelt setting, but not a variable that merely shares the prefix."""
    valid = list(Settings.model_fields)
    for name in os.environ:
        key = spelled(name.upper().removeprefix(PREFIX))
        if name.upper().startswith(PREFIX) and key not in valid:
            for nearest in difflib.get_close_matches(key, valid, n=1, cutoff=0.75):
                raise BadInput(f"{name}: unknown setting. Did you mean {PREFIX}{nearest.upper()}?")
