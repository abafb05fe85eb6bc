"""Whether healer's own token will last. Without it, healer cannot act, and perhaps not read.

HTCondor offers the first token of the pool's issuer, in the order of the files' names, and does not
look at its expiry: an old token that is left in the folder hides its replacement.
"""

import os
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from healer.condor.tokens import Token, files, is_ignored, own
from healer.doctor.check import Check, Status
from healer.model.ad import Ad
from healer.model.words import span, stamp
from healer.parties.thresholds import TOKEN_NOTICE_SECONDS


class Credential(NamedTuple):
    """What healer's token says. All is empty if it has none."""

    domain: str = ""  # of its identity
    issuer: str = ""
    may_act: bool = False

    @property
    def only_reads(self) -> bool:
        return bool(self.domain) and not self.may_act

    @property
    def to_act(self) -> str:
        return f"On this host, run as root: `{self.setup('manager')}`."

    def setup(self, role: str) -> str:
        """The command that gives a host this role, with rights for this identity."""
        domain = f" --domain {shlex.quote(self.domain)}" if self.domain else ""
        return f"healer setup --role {role}{domain} --arm"


def credential(knobs: Ad) -> Credential:
    for _, claims in own(knobs)[:1]:
        may_act = "scope" not in claims or "condor:/ADMINISTRATOR" in claims.text("scope").split()
        return Credential(claims.text("sub").partition("@")[2], claims.text("iss"), may_act)
    return Credential()


def check(knobs: Ad, now: float, *, blind: bool) -> Iterator[Check]:
    """`blind`: a daemon has refused healer. Otherwise another method may be what lets it in."""
    for file in filter(is_ignored, files(knobs)):
        text = (
            f"HTCondor ignores {file}: a token's file must belong to the account that uses it, "
            "and have mode 600."
        )
        name = shlex.quote(str(file))
        fix = f"As root: `chown {os.geteuid()} {name} && chmod 600 {name}`."
        yield Check("token", Status.WARN, text, fix)
    if tokens := own(knobs):
        yield _expiry(tokens[0], tokens[1:], now, blind)


def _expiry(token: Token, hidden: list[Token], now: float, blind: bool) -> Check:
    what = f"The token of {token.claims.text('sub')} in {token.file}"
    end = token.claims.count("exp")
    if not end or end > now + TOKEN_NOTICE_SECONDS:
        lasts = f"expires at {stamp(end)}" if end else "does not expire"
        return Check("token", Status.OK, f"{what} {lasts}.")
    when = f"expires in {span(end - now)}" if end > now else f"expired {span(now - end)} ago"
    fix = f"Make a new one on the central manager, and put it in that file: `{_renewal(token)}`."
    if later := [each for each in hidden if (each.claims.count("exp") or end + 1) > end]:
        fix = (
            "Remove that token. While it is there, HTCondor does not use the newer one in "
            f"{later[0].file}."
        )
    status = Status.FAIL if end <= now and blind else Status.WARN
    return Check("token", status, f"{what} {when}, at {stamp(end)}.", fix)


def _renewal(token: Token) -> str:
    rights = (scope.removeprefix("condor:/") for scope in token.claims.text("scope").split())
    limits = (word for right in rights for word in ("-authz", right))
    return shlex.join(["condor_token_create", "-identity", token.claims.text("sub"), *limits])
