"""The way in to htcondor2, and the translation of its failures. Call from a worker."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import classad2
import tenacity

from healer.condor.workers import CallError
from healer.model.probes import Failure

T = TypeVar("T")

_TOKEN = (
    "Give healer a token: condor_token_create -identity healer@DOMAIN -authz READ, saved in "
    "the SEC_TOKEN_DIRECTORY of the account that runs healer"
)
# The bindings raise the same words whatever went wrong; the cause is in their debug output.
_CAUSES = (
    (
        r"doesn't match (expected prefix|server's network address)",
        Failure.DENIED,
        "authentication failed: these bindings demand channel binding for the FS method, which "
        f"this older daemon lacks. {_TOKEN}",
    ),
    (
        r"AUTHENTICATE:100[34]"
        r"|(?i:required authentication .* failed|no methods in common|no auth methods)",
        Failure.DENIED,
        f"authentication failed. {_TOKEN}. If it has one, this daemon lacks the key that signed it",
    ),
    (
        r'"DENIED"|SECMAN:2010',
        Failure.DENIED,
        "authenticated, but not authorized: check the daemon's ALLOW_* and DENY_* lists and the "
        "token's -authz scopes",
    ),
    (r"Connection refused", Failure.UNREACHABLE, "connection refused"),
    (r"timed out|timeout reading", Failure.TIMEOUT, "no answer"),
    (r"(?i)unknown host|can't resolve", Failure.UNREACHABLE, "the name does not resolve"),
    # Said of a startd too. Behind a shared port, a dead daemon's connection opens and then closes.
    (
        r"Failed communication with collector|Failed to (connect to daemon|start command)",
        Failure.UNREACHABLE,
        "the connection failed, or was closed with no answer",
    ),
)


def htcondor() -> Any:
    """Imported late: the import reads HTCondor's configuration, and exits if that is broken."""
    import htcondor2

    return htcondor2


def usable(address: str) -> str:
    """An ad's address, checked: the bindings would take an empty one to mean the local daemon."""
    if not address.startswith("<"):
        raise CallError(Failure.UNREACHABLE, "its ad has no usable address")
    return address


def location(address: str) -> Any:
    """What the bindings take for any daemon. `send_command` refuses a startd's own ad, though the
    type changes nothing that is sent."""
    known = {"MyType": "DaemonMaster", "CondorVersion": htcondor().version()}
    return classad2.ClassAd({"MyAddress": usable(address), **known})


@contextlib.contextmanager
def captured_stderr() -> Iterator[Callable[[], str]]:
    saved = os.dup(2)
    with os.fdopen(os.memfd_create("stderr"), "rb") as file:
        os.dup2(file.fileno(), 2)
        try:
            yield lambda: os.pread(file.fileno(), 1 << 20, 0).decode(errors="replace")
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def explained(call: Callable[[], T]) -> T:
    """Make a call once. If it fails, raise CallError with the cause."""
    bindings = htcondor()
    with captured_stderr() as said:
        bindings.param["TOOL_DEBUG"] = "D_SECURITY"
        bindings.enable_debug()
        try:
            return call()
        except bindings.HTCondorException as error:
            output = f"{error}\n{said()}"
            for pattern, failure, text in _CAUSES:
                if re.search(pattern, output) and _fits(failure, output):
                    raise CallError(failure, text) from error
            raise CallError(Failure.UNREACHABLE, str(error)) from error
        finally:
            bindings.disable_debug()


def _fits(failure: Failure, output: str) -> bool:
    """A method that failed is no cause when a later one succeeded."""
    return (
        failure is not Failure.DENIED
        or "Authentication was a Success" not in output
        or bool(re.search(r'"DENIED"|SECMAN:2010', output))
    )


def read(call: Callable[[], T]) -> T:
    """Make a call that changes nothing, again if the connection fails."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, CallError) and error.failure is Failure.UNREACHABLE
        ),
        stop=tenacity.stop_after_attempt(3) | tenacity.stop_after_delay(2),
        wait=tenacity.wait_random(0.05, 0.25),
        reraise=True,
    )
    return retrying(lambda: explained(call))
