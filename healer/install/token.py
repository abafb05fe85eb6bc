"""healer's token: what the present one allows, and how to get another.

An observing token is limited to READ. An acting one has ADMINISTRATOR, which includes READ. The
manager's role adds ADVERTISE_STARTD.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from healer.condor import config, workers
from healer.condor.bindings import htcondor
from healer.condor.tokens import claims_in
from healer.condor.tools import run_tool
from healer.errors import BadInput
from healer.install.host import ACCOUNT, PATIENCE

OBSERVING = ("READ",)
ACTING = ("ADMINISTRATOR",)
MANAGING = ("ADMINISTRATOR", "ADVERTISE_STARTD")


@dataclass(frozen=True)
class Token:
    """What a token says of itself. Only a daemon can tell whether the signature is good."""

    identity: str
    acting: bool
    expires: float | None
    advertises: bool = False  # so it may also remove a dead startd's ads

    def allows(self, rights: Sequence[str]) -> bool:
        return (self.acting or ACTING[0] not in rights) and (
            self.advertises or MANAGING[-1] not in rights
        )


def parse(text: str) -> Token | None:
    """The first token in a file's text."""
    claims = next(claims_in(text), {})
    try:
        # A token with no scope has every right of its identity.
        acting, advertises = (
            "scope" not in claims or f"condor:/{right}" in claims["scope"].split()
            for right in MANAGING
        )
        expires = float(claims["exp"]) if "exp" in claims else None
        return Token(str(claims["sub"]), acting, expires, advertises)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def read(file: Path) -> Token | None:
    return parse(file.read_text("utf-8", "replace")) if file.exists() else None


def knob(name: str) -> str:
    """From this host's HTCondor configuration."""
    _read_configuration()
    return str(htcondor().param.get(name) or "")


def _read_configuration() -> None:
    if isinstance(failed := config.load(PATIENCE), workers.Failed):
        raise BadInput(failed.text)


def identity(domain: str | None) -> str:
    """On its own host healer may authenticate by FS instead, as healer@UID_DOMAIN. With the same
    name in the token, one ALLOW entry covers both."""
    source, domain = ("--domain", domain) if domain else ("UID_DOMAIN", knob("UID_DOMAIN"))
    if not re.fullmatch(r"[\w.-]+", domain, re.ASCII):
        raise BadInput(
            f"{source} is `{domain}`, which is no domain name. Give one, as in --domain example.org"
        )
    return f"{ACCOUNT}@{domain}"


def pool_wide_identity(domain: str | None) -> str:
    """One that every host of a pool works out alike. By default UID_DOMAIN is each host's own
    name, while all hosts that accept the same tokens have one TRUST_DOMAIN."""
    if not domain and knob("UID_DOMAIN").lower() == knob("FULL_HOSTNAME").lower():
        domain = knob("TRUST_DOMAIN").partition(":")[0]
    return identity(domain)


def command(name: str, rights: Sequence[str], key: str | None, lifetime: float | None) -> list[str]:
    """It works only for root, on a host that has the pool's signing key."""
    return [
        *("condor_token_create", "-identity", name),
        *(word for right in rights for word in ("-authz", right)),
        *(("-key", key) if key else ()),
        *(("-lifetime", str(round(lifetime))) if lifetime else ()),
    ]


def run(arguments: list[str]) -> str | workers.Failed:
    """One of HTCondor's tools, with this host's configuration."""
    _read_configuration()
    return workers.run(lambda: run_tool(arguments), PATIENCE)
